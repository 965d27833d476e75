"""Finding multipliers one row at a time, where a factor would cost too much.

In the Euclidean geometry this is the method of Hildreth (1957), over-relaxed. Under KL, on rows
that are plain sums, it is the iterative proportional fitting of Deming and Stephan (1940). Neither
needs a linear system, and redundant rows slow neither. Their multipliers only start `careful`,
which certifies them or goes on from them.
"""

import math

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.limits import Limits
from polyproj.simd.jit import kernel, routine, short_loop, vector_routine
from polyproj.simd.links import KL, free_point
from polyproj.simd.vectors import fill
from polyproj.solvers.polyhedral.matrix import Matrix, add_row, entries, span, with_values
from polyproj.solvers.polyhedral.primal import limits_of, reduce_scores

_RELAXATION = 1.6  # Anything under 2 converges. This takes half the sweeps that 1 does.
_MOST_SWEEPS = 20_000
_WORTH_SCALING = 0.7  # Newton's method is faster once a sweep leaves this share of the gap.


@kernel
def sweep_batch(
    pattern: Matrix,
    values: Floats,
    limits: Limits,
    scores: Floats,
    goal: float,
    multipliers: Floats,
    reduced: Floats,
) -> None:
    """Improve `multipliers` until no row asks for a move over `goal`. `reduced` is work space."""
    for example in range(len(scores)):
        matrix = with_values(pattern, values[example % len(values)])
        example_limits = limits_of(limits, example)
        reduce_scores(matrix, scores[example], 1.0, multipliers[example], reduced)
        for _ in range(_MOST_SWEEPS):
            if not _sweep(matrix, example_limits, multipliers[example], reduced) > goal:
                break


@routine
def _sweep(matrix: Matrix, limits: Limits, multipliers: Floats, reduced: Floats) -> float:
    """Move each multiplier towards meeting its row, and return the largest gap that moved one."""
    largest = 0.0
    for i in range(len(multipliers)):
        activity = 0.0
        curvature = 0.0
        for p in entries(matrix, i):
            short_loop()
            j = matrix.column[p]
            activity += matrix.value[p] * min(max(reduced[j], limits.lower[j]), limits.upper[j])
            curvature += matrix.value[p] ** 2
        if curvature == 0.0:
            continue
        rate = _RELAXATION / curvature
        at_upper = multipliers[i] + rate * (activity - limits.row_upper[i])
        at_lower = multipliers[i] + rate * (activity - limits.row_lower[i])
        change = max(at_upper, 0.0) + min(at_lower, 0.0) - multipliers[i]
        if change != 0.0:
            multipliers[i] += change
            add_row(matrix, i, -change, reduced)
            largest = max(largest, abs(change) * curvature)
    return largest


@kernel
def scale_batch(
    pattern: Matrix,
    limits: Limits,
    scores: Floats,
    goal: float,
    multipliers: Floats,
    free: Floats,
) -> None:
    """Write multipliers for KL, on rows whose entries are all 1. `free` is work space."""
    for example in range(len(scores)):
        example_limits = limits_of(limits, example)
        fill(multipliers[example], 0.0)
        for j in span(0, len(free)):
            free[j], _ = free_point(scores[example, j], KL)
        last_gap = math.inf
        gap = _scale(pattern, example_limits, multipliers[example], free)
        while goal < gap < _WORTH_SCALING * last_gap:
            last_gap = gap
            gap = _scale(pattern, example_limits, multipliers[example], free)


@vector_routine
def _scale(matrix: Matrix, limits: Limits, multipliers: Floats, free: Floats) -> float:
    """Scale each row's entries, before clipping, to meet it; return the largest gap."""
    largest = 0.0
    for i in range(len(multipliers)):
        activity = 0.0
        for p in entries(matrix, i):
            j = matrix.column[p]
            activity += min(max(free[j], limits.lower[j]), limits.upper[j])
        at_upper = multipliers[i] + np.log(activity / limits.row_upper[i])
        at_lower = multipliers[i] + np.log(activity / max(limits.row_lower[i], 0.0))
        change = max(at_upper, 0.0) + min(at_lower, 0.0) - multipliers[i]
        if 0.0 < abs(change) < math.inf:
            multipliers[i] += change
            factor = np.exp(-change)
            for p in entries(matrix, i):
                free[matrix.column[p]] *= factor
            largest = max(largest, abs(factor - 1.0) * activity)
    return largest
