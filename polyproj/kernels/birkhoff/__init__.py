"""The doubly stochastic matrices.

The projection of θ is u = f(θᵢⱼ − aᵢ − bⱼ), where f is max(·, 0) or exp, and the multipliers a and
b make every row and column sum to 1. Vectors of length 2m hold the rows' values, then the columns'.

    assignment   the best permutation, and multipliers that prove it
    start        first multipliers, subtracted from the scores without rounding error
    iterate      the arrays of one solve, and the point that the multipliers give
    sinkhorn     cheap first steps under KL
    direction    the Newton system, reduced to the columns
    projection   the batch loop
"""

from polyproj.kernels.birkhoff.assignment import maximize
from polyproj.kernels.birkhoff.projection import project

__all__ = ["maximize", "project"]
