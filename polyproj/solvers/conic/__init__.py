"""Projecting with CVXPY, and refining and checking its answers.

polyhedra    on linear constraints
cones        on the sets of `from_cvxpy`, with `conditions`, `shapes` and `smooth`
model        the problem as CVXPY is given it, and `solving` it
"""
