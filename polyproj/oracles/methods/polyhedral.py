"""The compiled dual Newton solver, for bounds and linear rows on one variable."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.geometry import Geometry
from polyproj.core.limits import Limits
from polyproj.kernels.polyhedral.matrix import Matrix
from polyproj.sets.base import ConvexSet
from polyproj.solvers.domain import domain_of
from polyproj.solvers.newton import run_newton
from polyproj.solvers.problem import DEFAULT_TOL, Attempt, Problem

NAME = "polyhedral"


def obstacle(convex_set: ConvexSet, geometry: Geometry) -> str | None:
    """Say why the method does not apply, or return None."""
    system = convex_set._linear_system()
    if system is None:
        return "the set is not given by linear constraints"
    if system.has_auxiliary:
        return "the set's constraints use auxiliary variables"
    return None


def solve(problem: Problem, state: Floats | None) -> Attempt:
    """Project each row, starting from the multipliers in `state` if there are any."""
    system = problem.convex_set._linear_system()
    assert system is not None
    domain = domain_of(system, problem.geometry)
    return solve_within(domain.matrix, domain.limits, problem, state)


def solve_within(matrix: Matrix, limits: Limits, problem: Problem, state: Floats | None) -> Attempt:
    """Project on presolved rows, whose `limits` have a row per example or one for all."""
    tol = problem.tol or DEFAULT_TOL
    lower, upper = problem.tighten(limits.lower, limits.upper)
    n_kl = problem.convex_set.size if problem.geometry == "kl" else 0
    limits = Limits(lower, upper, limits.row_lower, limits.row_upper)
    points, residual, multipliers = run_newton(
        matrix, limits, n_kl, problem.finite_scores(), tol, state
    )
    return Attempt(points, residual, np.less_equal(residual, tol), multipliers)
