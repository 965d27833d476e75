"""Projecting on the sets of `from_cvxpy`.

shapes       each cone's test of membership, and the projection on its dual
    smooth       that projection for the exponential and power cones
model        the problem as CVXPY is given it
conditions   the optimality conditions: their residual, and Newton steps on them
rows         the loop over a batch
"""
