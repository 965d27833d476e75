"""Damped Newton steps on the dual of one example, from a given iterate.

A step moves only the multipliers of the working rows: the equalities, the rows that a multiplier
holds, and the most violated others. Its direction solves the damped model on those rows, and its
length comes from `line_search`.

Invariant: a multiplier is positive only if its row has an upper limit, and negative only if it has
a lower one. So the dual is finite at every iterate.
"""

import math

from polyproj.core.limits import Limits
from polyproj.simd.jit import inlined, routine
from polyproj.simd.links import Link
from polyproj.solvers.polyhedral.budget import is_spent, spend
from polyproj.solvers.polyhedral.certificate import MARGIN
from polyproj.solvers.polyhedral.line_search import Step, take_step
from polyproj.solvers.polyhedral.matrix import Matrix
from polyproj.solvers.polyhedral.model import (
    FIRST_DAMPING,
    damp,
    is_slack,
    measure_gaps,
    next_damping,
)
from polyproj.solvers.polyhedral.normal import NormalSpace, solve_normal
from polyproj.solvers.polyhedral.primal import Iterate, update_point

_STALLED_STEP = 0.03  # After a shorter step, the next direction is worth more factorisations.
_ENTERING = 0.1  # Of the largest gap: less violated rows wait, as many are met on the way.
_PASSES = 4.0  # Over the rows and the point in a step, beside its linear system and line search.
# Where more rows would enter than there are variables, the threshold rises by this share of its
# way to the largest gap, at most this many times. Each time costs a pass over the rows.
_THRESHOLD_RISE = 0.3
_MAX_RISES = 8


@routine
def newton(
    matrix: Matrix,
    limits: Limits,
    link: Link,
    goal: float,
    max_steps: int,
    iterate: Iterate,
    step: Step,
    space: NormalSpace,
) -> float:
    """Step until no row's error is over `goal`, or steps or work run out; return the largest."""
    damping = FIRST_DAMPING
    length = 1.0
    steps_left = max_steps
    while True:
        update_point(limits, link, iterate)
        error, worst = measure_gaps(matrix, limits, iterate, step.gap, step.rounding)
        if not goal < error < math.inf or steps_left <= 0 or is_spent(step.budget):
            return float(error)
        if MARGIN * error <= goal and _is_all_rounding(step):
            return float(error)
        spend(step.budget, _PASSES * (len(matrix.value) + len(step.gap) + len(iterate.point)))
        n_working = _choose_rows(limits, iterate, step, worst)
        is_first = steps_left == max_steps
        shift = damp(limits, link, is_first, damping, worst, iterate)

        # Find the direction. After a stall, find it again without the rows that spoil it.
        is_stalled = length < _STALLED_STEP
        while True:
            rows = step.rows[:n_working]
            solve_normal(matrix, rows, iterate.slope, shift, step.gap, step.direction, space)
            if is_spent(step.budget):  # The direction may be unfinished.
                return float(error)
            if is_stalled:
                n_working = _drop_wrong_signs(limits, iterate, step, n_working)
            if n_working == len(rows):
                break

        length = take_step(matrix, limits, link, rows, step, iterate)
        damping = next_damping(damping, length)
        steps_left -= 1
        if is_stalled and not length > 0.0:  # Even the better direction leads nowhere.
            steps_left = 0


@routine
def _is_all_rounding(step: Step) -> bool:
    """Tell whether rounding explains the gaps. Between dependent rows, no step removes that."""
    for i in range(len(step.gap)):  # noqa: SIM110
        if abs(step.gap[i]) > step.rounding[i]:
            return False
    return True


@routine
def _choose_rows(limits: Limits, iterate: Iterate, step: Step, worst: float) -> int:
    """List the rows that are held, and the most violated others: at most one per variable."""
    room = len(iterate.point)
    threshold = _ENTERING * worst
    if len(step.gap) > room:
        for _ in range(_MAX_RISES):
            if _count_entering(limits, iterate, step, threshold) <= room:
                break
            threshold += _THRESHOLD_RISE * (worst - threshold)

    # Each row is written, and kept only if it is counted: a branch would often be mispredicted.
    count = 0
    for i in range(len(step.gap)):
        is_held = not is_slack(limits, iterate, i)
        enters = (not is_held) & (abs(step.gap[i]) > threshold) & (room > 0)
        step.rows[count] = i
        count += int(is_held | enters)
        room -= int(enters)
    return count


@inlined
def _count_entering(limits: Limits, iterate: Iterate, step: Step, threshold: float) -> int:
    """Count the rows that no multiplier holds, and that are violated by more than `threshold`."""
    count = 0
    for i in range(len(step.gap)):
        enters = (abs(step.gap[i]) > threshold) & is_slack(limits, iterate, i)
        count += int(enters)  # With `if`, the loop would not vectorise.
    return count


@routine
def _drop_wrong_signs(limits: Limits, iterate: Iterate, step: Step, n_working: int) -> int:
    """Remove the entering rows whose multipliers would set off on the wrong side of 0.

    The line search ignores such rows, which is usually enough and saves a factorisation.
    """
    count = 0
    for i in step.rows[:n_working]:
        is_wrong = is_slack(limits, iterate, i) & (step.direction[i] * step.gap[i] < 0.0)
        if not is_wrong:
            step.rows[count] = i
            count += 1
    return count
