"""Damped Newton steps on the dual, from a given iterate."""

import math

from polyproj.core.limits import Limits
from polyproj.kernels.jit import inlined, routine
from polyproj.kernels.polyhedral.budget import is_spent, spend
from polyproj.kernels.polyhedral.line_search import Step, take_step
from polyproj.kernels.polyhedral.matrix import Matrix, span
from polyproj.kernels.polyhedral.normal import NormalSpace, solve_normal
from polyproj.kernels.polyhedral.primal import Iterate, row_gap, update_point

# The Hessian is shifted by damping·gap, and the damping follows the length of the last step.
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e-12, 0.1
_STALLED_STEP, _SHORT_STEP, _FULL_STEP = 0.03, 0.3, 0.9
_LONG_ROW = 32.0  # A longer row spreads its gap over many variables, so it counts for less.
_NEAR = 0.1  # A first gap under this is taken for a good warm start.
_REACH = 3.0  # In gaps: how far past its bound a variable still counts in the Hessian.
_ENTERING = 0.1  # Of the largest gap: less violated rows wait, as many are met on the way.
_PASSES = 4.0  # Over the rows and the point in a step, beside its linear system and line search.


@routine
def newton(
    matrix: Matrix,
    limits: Limits,
    n_kl: int,
    goal: float,
    max_steps: int,
    iterate: Iterate,
    step: Step,
    space: NormalSpace,
) -> float:
    """Step until no row's error is over `goal`, or steps or work run out; return the largest."""
    damping, length, steps_left = _FIRST_DAMPING, 1.0, max_steps
    while True:
        update_point(limits, n_kl, iterate)
        error, worst, n_entering = _measure_gaps(matrix, limits, iterate, step)
        if not goal < error < math.inf or steps_left <= 0 or is_spent(step.budget):
            return error
        spend(step.budget, _PASSES * (len(matrix.value) + len(step.gap) + len(iterate.point)))
        n_working = _choose_rows(limits, iterate, step, worst, n_entering)
        if steps_left == max_steps and worst < _NEAR and n_kl == 0:
            shift = _LEAST_DAMPING * worst  # If this is the right face, one exact step ends it.
        else:
            _soften_bounds(limits, n_kl, _REACH * worst, iterate)
            shift = damping * (worst if n_kl else min(worst, 1.0))
        stalled = length < _STALLED_STEP
        while True:
            rows = step.rows[:n_working]
            solve_normal(matrix, rows, iterate.slope, shift, step.gap, step.direction, space)
            if stalled:
                n_working = _drop_wrong_signs(limits, iterate, step, n_working)
            if is_spent(step.budget):  # The direction may be unfinished.
                return error
            if n_working == len(rows):
                break
        length = take_step(matrix, limits, n_kl, rows, step, iterate)
        steps_left = steps_left - 1 if length > 0.0 or not stalled else 0
        if length < _SHORT_STEP:
            damping = min(_MOST_DAMPING, damping / max(length, 0.1))
        elif length > _FULL_STEP:
            damping = max(_LEAST_DAMPING, damping / (100.0 * length))


@routine
def _measure_gaps(
    matrix: Matrix, limits: Limits, iterate: Iterate, step: Step
) -> tuple[float, float, int]:
    """Set the gaps; return the largest error, the largest gap, and how many rows would enter."""
    error, worst, n_entering = 0.0, 0.0, 0
    for i in range(len(step.gap)):
        gap = row_gap(matrix, limits, i, iterate)
        if not gap.error < math.inf:
            return math.inf, math.inf, 0
        slack = _is_slack(limits, iterate, i)
        step.gap[i] = 0.0 if slack & (gap.error <= 0.0) else gap.value
        step.rounding[i] = gap.rounding
        length = matrix.row_start[i + 1] - matrix.row_start[i]
        share = _LONG_ROW / length if length > _LONG_ROW else 1.0
        error, worst = max(error, gap.error), max(worst, share * (abs(gap.value) - gap.rounding))
        n_entering += slack & (gap.error > 0.0)
    return error, worst, n_entering


@inlined
def _is_slack(limits: Limits, iterate: Iterate, i: int) -> bool:
    """Whether row i is an inequality that no multiplier holds."""
    return bool((iterate.multipliers[i] == 0.0) & (limits.row_lower[i] < limits.row_upper[i]))


@routine
def _choose_rows(
    limits: Limits, iterate: Iterate, step: Step, worst: float, n_entering: int
) -> int:
    """List the rows that are held, and the most violated others: at most one per variable."""
    room, threshold = len(iterate.point), _ENTERING * worst
    for _ in range(8):
        if n_entering <= room:
            break
        threshold += 0.3 * (worst - threshold)
        n_entering = 0
        for i in range(len(step.gap)):
            n_entering += (abs(step.gap[i]) > threshold) & _is_slack(limits, iterate, i)
    count = 0
    for i in range(len(step.gap)):
        slack = _is_slack(limits, iterate, i)
        enters = slack & (abs(step.gap[i]) > threshold) & (room > 0)
        step.rows[count] = i
        count += enters | (not slack)
        room -= enters
    return count


@routine
def _drop_wrong_signs(limits: Limits, iterate: Iterate, step: Step, n_working: int) -> int:
    """Remove the entering rows whose multipliers would set off on the wrong side of 0.

    The line search ignores such rows, which is usually enough and saves a factorisation.
    """
    count = 0
    for i in step.rows[:n_working]:
        step.rows[count] = i
        count += not (_is_slack(limits, iterate, i) & (step.direction[i] * step.gap[i] < 0.0))
    return count


@routine
def _soften_bounds(limits: Limits, n_kl: int, reach: float, iterate: Iterate) -> None:
    """Give some slope to clipped variables that the step may set free.

    The true Hessian is blind to them, and each would cut a step short. Seeing them coming takes
    a half to a third of the steps on flows and assignments; `reach` vanishes with the gap.
    """
    reduced, point, slope = iterate.reduced, iterate.point, iterate.slope
    for j in span(0, n_kl):
        if slope[j] == 0.0 and point[j] > 0.0 and limits.lower[j] < limits.upper[j]:
            log_point = 0.0 if point[j] == 1.0 else math.log(point[j])
            slope[j] = point[j] * _nearness(abs(reduced[j] - 1.0 - log_point) * point[j], reach)
    for j in span(n_kl, len(point)):
        soft = _nearness(abs(reduced[j] - point[j]), reach)
        slope[j] = max(slope[j], soft if limits.lower[j] < limits.upper[j] else 0.0)


@inlined
def _nearness(distance: float, reach: float) -> float:
    closeness = max(0.0, 1.0 - distance * (1.0 / reach))
    return 0.5 * closeness * closeness
