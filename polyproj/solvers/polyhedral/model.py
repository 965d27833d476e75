"""The quadratic model of the dual that a Newton step minimises: its gradient and its damping.

The Hessian is singular where rows are dependent, or all their variables are clipped. So a multiple
of the largest gap is added to its diagonal, as in the method of Levenberg and Marquardt. That
vanishes at the optimum, and leaves the last steps their speed.
"""

from typing import Any

from polyproj.core.arrays import Floats
from polyproj.core.limits import Limits
from polyproj.simd.jit import inlined, routine
from polyproj.simd.lanes import Lanes, any_lane, where
from polyproj.simd.links import Link, free_point, slope_at
from polyproj.solvers.polyhedral.matrix import Matrix, span
from polyproj.solvers.polyhedral.primal import Iterate, row_gap

# The Hessian is shifted by damping·gap, and the damping follows the length of the last step.
FIRST_DAMPING = 1e-2
_LEAST_DAMPING = 1e-12
_MOST_DAMPING = 0.1
_SHORT_STEP = 0.3  # A step that is cut to less than this trusted the model too far.
_FULL_STEP = 0.9  # A longer one could have trusted it further.
_MOST_RISE = 10.0  # Of the damping, after a short step.
_FALL = 100.0  # Of the damping, after a full step.
_LONG_ROW = 32.0  # A longer row spreads its gap over many variables, so it counts for less.
_NEAR = 0.1  # A first gap under this is taken for a good warm start.
_REACH = 3.0  # In gaps: how far past its bound a variable still counts in the Hessian.
_NO_REACH = 1e-300  # Not 0, since distances are divided by it.


@routine
def measure_gaps(
    matrix: Matrix, limits: Limits, iterate: Iterate, gaps: Floats, rounding: Floats
) -> tuple[Lanes, Lanes]:
    """Set the gaps and their rounding; return the largest error, and the largest gap."""
    error = 0.0
    worst = 0.0
    for i in range(len(gaps)):
        gap = row_gap(matrix, limits, i, iterate)
        is_met = is_slack(limits, iterate, i) & (gap.error <= 0.0)
        gaps[i] = where(is_met, 0.0, gap.value)
        length = matrix.row_start[i + 1] - matrix.row_start[i]
        share = 1.0
        if length > _LONG_ROW:
            share = _LONG_ROW / length
        rounding[i] = gap.rounding / share  # A long row's limit may be a rounded sum itself.
        error = max(error, gap.error)
        worst = max(worst, share * (abs(gap.value) - gap.rounding))
    return error, worst


@inlined
def is_slack(limits: Limits, iterate: Iterate, i: int) -> Any:
    """Whether row i is an inequality that no multiplier holds."""
    return (iterate.multipliers[i] == 0.0) & (limits.row_lower[i] < limits.row_upper[i])


@routine
def damp(
    limits: Limits, link: Link, is_first: bool, damping: Lanes, worst: Lanes, iterate: Iterate
) -> Lanes:
    """Soften the slopes, and return what to add to the Hessian's diagonal.

    A good warm start gets neither: if it is on the right face, one exact step ends it.
    """
    is_euclidean = link.size == 0
    is_exact = (worst < _NEAR) & (is_first and is_euclidean)
    reach = where(is_exact, _NO_REACH, _REACH * worst)
    _soften_bounds(limits, link, reach, iterate)
    gap = worst
    if is_euclidean:  # Its slopes are at most 1, and a larger shift would swamp them.
        gap = min(worst, 1.0)
    return where(is_exact, _LEAST_DAMPING, damping) * gap


@inlined
def next_damping(damping: Lanes, length: Lanes) -> Lanes:
    """Damp more after a short step, and less after a full one."""
    more = min(_MOST_DAMPING, damping / max(length, 1.0 / _MOST_RISE))
    less = max(_LEAST_DAMPING, damping / (_FALL * max(length, _FULL_STEP)))
    return where(length < _SHORT_STEP, more, where(length > _FULL_STEP, less, damping))


@inlined
def _soften_bounds(limits: Limits, link: Link, reach: Lanes, iterate: Iterate) -> None:
    """Give some slope to clipped variables that the step may set free.

    The true Hessian is blind to them, and each would cut a step short. Seeing them coming takes
    a half to a third of the steps on flows and assignments; `reach` vanishes with the gap.
    """
    reduced = iterate.reduced
    point = iterate.point
    slope = iterate.slope
    inverse_reach = 1.0 / max(reach, _NO_REACH)
    for j in span(0, link.size):
        is_clipped = (slope[j] == 0.0) & (point[j] > 0.0) & (limits.lower[j] < limits.upper[j])
        if any_lane(is_clipped):
            free, _ = free_point(reduced[j], link.kind)
            distance = abs(free - point[j])
            soft = slope_at(point[j], link.kind) * _nearness(distance * inverse_reach)
            slope[j] = where(is_clipped, soft, slope[j])
    for j in span(link.size, len(point)):
        soft = _nearness(abs(reduced[j] - point[j]) * inverse_reach)
        slope[j] = max(slope[j], where(limits.lower[j] < limits.upper[j], soft, 0.0))


@inlined
def _nearness(distance: Lanes) -> Lanes:
    """Return the share of its slope that a clipped variable keeps: ½ at 0, and none from 1 on."""
    closeness = max(0.0, 1.0 - distance)
    return 0.5 * closeness * closeness
