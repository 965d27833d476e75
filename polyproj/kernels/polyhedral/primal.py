"""One projection problem, its iterate, and the closed form that links the two."""

from typing import NamedTuple

from polyproj.core.arrays import EPSILON, Floats
from polyproj.core.limits import Limits
from polyproj.kernels.exponential import exp
from polyproj.kernels.jit import inlined, routine
from polyproj.kernels.polyhedral.matrix import Matrix, add_row, measure_row, span


class Iterate(NamedTuple):
    """Multipliers λ, reduced scores z = θ − Aᵀλ, the point u(z), and its slope u′(z).

    Steps update z in place. Recomputed from large scores it would carry their rounding, and no
    point could then meet the rows more closely than that.
    """

    multipliers: Floats
    reduced: Floats
    point: Floats
    slope: Floats


class Gap(NamedTuple):
    """How far a row is above its limit, the rounding in that, and the error to hold against tol."""

    value: float
    rounding: float
    error: float


@inlined
def coordinate(reduced: float, lower: float, upper: float, kl: bool) -> tuple[float, float]:
    """Return u(z) and u′(z) for one variable."""
    free = exp(reduced - 1.0) if kl else reduced
    slope = free if kl else 1.0
    inside = (lower <= free) & (free <= upper) & (lower < upper)
    return min(max(free, lower), upper), slope if inside else 0.0


@routine
def update_point(limits: Limits, n_kl: int, iterate: Iterate) -> None:
    """Set the point and its slope; the first `n_kl` variables are in the KL geometry."""
    reduced, lower, upper = iterate.reduced, limits.lower, limits.upper
    for j in span(0, n_kl):
        iterate.point[j], iterate.slope[j] = coordinate(reduced[j], lower[j], upper[j], True)
    for j in span(n_kl, len(reduced)):
        iterate.point[j], iterate.slope[j] = coordinate(reduced[j], lower[j], upper[j], False)


@routine
def reduce_scores(
    matrix: Matrix, scores: Floats, scale: float, multipliers: Floats, out: Floats
) -> None:
    """Set `out` to scale·θ − Aᵀλ."""
    for j in range(len(scores)):
        out[j] = scale * scores[j]
    for i in range(len(multipliers)):
        if multipliers[i] != 0.0:
            add_row(matrix, i, -multipliers[i], out)


@inlined
def row_gap(matrix: Matrix, limits: Limits, i: int, iterate: Iterate) -> Gap:
    """Measure row i against the limit that its multiplier holds it at, or else the nearest."""
    activity, magnitude, unit = measure_row(matrix, i, iterate.point)
    multiplier, lower, upper = iterate.multipliers[i], limits.row_lower[i], limits.row_upper[i]
    floor = upper if multiplier > 0.0 else lower
    ceiling = lower if multiplier < 0.0 else upper
    gap, rounding = activity - min(max(activity, floor), ceiling), 4.0 * EPSILON * magnitude
    error = abs(gap) - rounding
    if unit < 1.0:
        error = max(error, (abs(gap) - 100.0 * rounding) / unit)
    return Gap(gap, rounding, error)
