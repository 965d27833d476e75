"""Projecting on the hull of a set's outputs, through its argmax alone."""
