"""Projecting a batch: from the last multipliers where they are close, and otherwise from cold."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.kernels.birkhoff.assignment import new_matching, subtract
from polyproj.kernels.birkhoff.direction import find_direction
from polyproj.kernels.birkhoff.iterate import Iterate, evaluate, measure, new_iterate
from polyproj.kernels.birkhoff.sinkhorn import rescale
from polyproj.kernels.birkhoff.start import start_from_assignment, start_narrow
from polyproj.kernels.damped_newton import (
    COLD_STEPS,
    WARM_RESIDUAL,
    WARM_STEPS,
    goal_for,
    newton_method,
)
from polyproj.kernels.jit import kernel, routine
from polyproj.kernels.vectors import add_multiple, fill, total

_STARTS = _WARM, _NARROW, _ASSIGNMENT = (0, 1, 2)  # The cheapest first.
_converge = newton_method(evaluate, find_direction)


@routine
def _solve(iterate: Iterate, point: Floats, goal: float, warm: bool, kl: bool) -> float:
    """Project the reduced scores to a residual of `goal`, and return the residual reached."""
    fill(iterate.multipliers, 0.0)
    residual = evaluate(iterate, point, kl)
    if warm and residual > WARM_RESIDUAL:
        return residual
    if kl and residual > goal:
        residual = rescale(iterate, point, goal)
    return _converge(iterate, point, residual, goal, WARM_STEPS if warm else COLD_STEPS, kl)


@routine
def _snap(point: Floats, noise: float) -> None:
    """Clear what Newton's method leaves on entries that it brings down to exactly 0."""
    size = len(point)
    for i in range(size):
        for j in range(size):
            point[i, j] = point[i, j] if point[i, j] > noise else 0.0
        row_sum = total(point[i])
        if row_sum > 0.0:
            for j in range(size):
                point[i, j] /= row_sum  # A lone entry becomes exactly 1.


@kernel
def project(
    scores: Floats, points: Floats, multipliers: Floats, residuals: Floats, tol: float, kl: bool
) -> None:
    """Project each matrix, updating its `multipliers`; NaN there asks for a cold start."""
    size = scores.shape[1]
    iterate, matching = new_iterate(size), new_matching(size)
    reduced, scratch = iterate.reduced, iterate.matrix
    goal = goal_for(tol)
    for example in range(len(scores)):
        matrix, point, offsets = scores[example], points[example], multipliers[example]
        ready = False
        for start in _STARTS:
            if start == _ASSIGNMENT:
                ready = start_from_assignment(matrix, reduced, offsets, matching, scratch, kl)
            elif start == _NARROW:
                ready = start_narrow(matrix, reduced, offsets, scratch[0], kl)
            else:
                ready = bool(np.isfinite(total(offsets)))
                if ready:
                    subtract(matrix, offsets, reduced)
            if ready and _solve(iterate, point, goal, start == _WARM, kl) <= goal:
                break
        if ready:
            add_multiple(offsets, 1.0, iterate.multipliers)
            if not kl:
                _snap(point, min(2.0 * goal, 0.25 * tol / size))
            residuals[example] = measure(point, iterate.excess)
        else:  # The mask leaves no permutation.
            fill(point.ravel(), np.nan)
            fill(offsets, np.nan)
            residuals[example] = np.inf
