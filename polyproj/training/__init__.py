"""Fitting a score map to targets: the objective, and the optimisers that minimise it."""
