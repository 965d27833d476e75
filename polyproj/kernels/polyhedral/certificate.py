"""The optimality conditions, recomputed from the scores, the multipliers and the point."""

import math

from polyproj.core.arrays import EPSILON, Floats
from polyproj.core.limits import Limits
from polyproj.kernels.jit import routine
from polyproj.kernels.polyhedral.matrix import Matrix, entries
from polyproj.kernels.polyhedral.primal import Iterate, coordinate, row_gap

_OVERFLOW = 1e300


@routine
def residual(
    matrix: Matrix,
    limits: Limits,
    n_kl: int,
    scores: Floats,
    iterate: Iterate,
    reduced: Floats,
    magnitude: Floats,
) -> float:
    """Return the largest error in feasibility, complementarity and stationarity.

    The point may be the projection of scores that are off by their own rounding.
    `reduced` and `magnitude` are work space.
    """
    worst = 0.0
    for i in range(len(iterate.multipliers)):
        gap = row_gap(matrix, limits, i, iterate)
        if not gap.error < math.inf:
            return math.inf
        worst = max(worst, gap.error)
    _recompute(matrix, scores, iterate.multipliers, reduced, magnitude)
    allowance = 32.0 * EPSILON * _size_in_play(limits, n_kl, scores, iterate.point)
    for j in range(len(scores)):
        lower, upper, point = limits.lower[j], limits.upper[j], iterate.point[j]
        drift = abs(reduced[j] - iterate.reduced[j]) + EPSILON * magnitude[j] - allowance
        if not (drift < math.inf and abs(point) < _OVERFLOW and lower <= point <= upper):
            return math.inf
        if drift > 0.0:
            above = coordinate(iterate.reduced[j] + drift, lower, upper, j < n_kl)[0]
            below = coordinate(iterate.reduced[j] - drift, lower, upper, j < n_kl)[0]
            worst = max(worst, (above - below) / (2.0 * max(1.0, point) if j < n_kl else 2.0))
    return worst


@routine
def _recompute(
    matrix: Matrix, scores: Floats, multipliers: Floats, reduced: Floats, magnitude: Floats
) -> None:
    """Compute θ − Aᵀλ, and the size of its terms: large multipliers prove nothing precise."""
    for j in range(len(scores)):
        reduced[j], magnitude[j] = scores[j], 0.0
    for i in range(len(multipliers)):
        if multipliers[i] != 0.0:
            for p in entries(matrix, i):
                term = multipliers[i] * matrix.value[p]
                reduced[matrix.column[p]] -= term
                magnitude[matrix.column[p]] += abs(term)


@routine
def _size_in_play(limits: Limits, n_kl: int, scores: Floats, point: Floats) -> float:
    """Return ‖θ‖₁ + ‖∇Ω(u)‖₁ roughly, without scores like −1e30 that only hold a bound."""
    total = 0.0
    for j in range(len(scores)):
        resting = point[j] == (limits.lower[j] if scores[j] < 0.0 else limits.upper[j])
        total += (0.0 if resting else abs(scores[j])) + (1.0 if j < n_kl else abs(point[j]))
    return total
