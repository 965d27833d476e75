"""Projecting one example at a time, by ever more careful attempts until one is certified.

There are three attempts: from a warm start, quickly from zero, and carefully from zero. Each
reaches the scores in the stages of its `continuation.Plan`, solves for them in full, and has its
answer certified. An example ends when that succeeds, or when its budget of work is spent.

Invariant: the point, multipliers and residual that are stored for an example come from one
attempt, the best so far. So the caller can trust the residual, however the example ended.
"""

import math
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.limits import Limits
from polyproj.simd.jit import kernel, routine, spliced
from polyproj.simd.links import Link
from polyproj.simd.vectors import copy, fill
from polyproj.solvers.polyhedral import normal
from polyproj.solvers.polyhedral.budget import is_spent
from polyproj.solvers.polyhedral.certificate import MARGIN, residual
from polyproj.solvers.polyhedral.continuation import (
    CAREFUL,
    QUICK,
    WARM,
    Plan,
    plan_attempt,
    predict_next_stage,
)
from polyproj.solvers.polyhedral.line_search import Step
from polyproj.solvers.polyhedral.matrix import Matrix, with_values
from polyproj.solvers.polyhedral.newton import newton
from polyproj.solvers.polyhedral.normal import NormalSpace
from polyproj.solvers.polyhedral.primal import Iterate, limits_of, reduce_scores
from polyproj.solvers.polyhedral.shifting import Shifted, may_shift, shift, unshift

# The work after which a batch returns to Python, which can then take Ctrl-C.
_WORK_PER_CALL = 1e8

# The solves for the full scores, in order. Each later one removes another source of rounding.
_FIRST_SOLVE = 0
_RESTARTED_SOLVE = 1
_SHIFTED_SOLVE = 2


class Workspace(NamedTuple):
    """All the memory that one thread needs."""

    iterate: Iterate
    last_stage: Floats  # The multipliers of the stage before.
    spare: Floats  # A number for each variable.
    shifted: Shifted
    step: Step
    normal: NormalSpace


def allocate(matrix: Matrix, n_dense: int) -> Workspace:
    """Make a work space for one thread."""
    n_rows = len(matrix.row_start) - 1
    n_columns = len(matrix.column_start) - 1
    normal_space = normal.allocate(matrix, n_dense)
    iterate = Iterate(
        multipliers=np.empty(n_rows),
        reduced=np.empty(n_columns),
        point=np.empty(n_columns),
        slope=np.empty(n_columns),
    )
    shifted = Shifted(
        scores=np.empty(n_columns),
        row_lower=np.empty(n_rows),
        row_upper=np.empty(n_rows),
        moved=np.empty(n_rows),
    )
    step = Step(
        rows=np.empty(n_rows, np.uint32),
        gap=np.empty(n_rows),
        rounding=np.empty(n_rows),
        direction=np.empty(n_rows),
        combined=np.empty(n_columns),
        stopping=np.empty(n_rows, np.uint32),
        stop_time=np.empty(n_rows),
        budget=normal_space.budget,
    )
    return Workspace(
        iterate=iterate,
        last_stage=np.empty(n_rows),
        spare=np.empty(n_columns),
        shifted=shifted,
        step=step,
        normal=normal_space,
    )


@kernel
def project_batch(
    pattern: Matrix,
    values: Floats,
    limits: Limits,
    link: Link,
    scores: Floats,
    tol: float,
    allowance: float,
    warm: bool,
    multipliers: Floats,
    points: Floats,
    residuals: Floats,
    space: Workspace,
) -> int:
    """Fill `points`, `multipliers` and `residuals`; if `warm`, start from `multipliers`.

    `values` and each of `limits` have a row per example, or one row for all. An example may take
    `allowance` of work. Return how many were dealt with: the caller goes on with the rest.
    """
    iterate = space.iterate
    budget = space.step.budget
    spent = 0.0
    for example in range(len(scores)):
        matrix = with_values(pattern, values[example % len(values)])
        example_limits = limits_of(limits, example)
        budget[0] = allowance
        first_attempt = QUICK
        if warm and _has_right_signs(example_limits, multipliers[example]):
            first_attempt = WARM

        for attempt in range(first_attempt, CAREFUL + 1):
            if attempt == WARM:
                copy(multipliers[example], iterate.multipliers)
            else:
                fill(iterate.multipliers, 0.0)
            plan = plan_attempt(attempt, scores[example], len(iterate.multipliers))
            _run_stages(matrix, example_limits, link, scores[example], plan, space)
            error = _finish(matrix, example_limits, link, scores[example], tol, plan, space)
            # The best attempt is kept even if it fails: a near miss may serve the caller.
            if attempt == first_attempt or error < residuals[example]:
                residuals[example] = error
                copy(iterate.point, points[example])
                copy(iterate.multipliers, multipliers[example])
            if error <= tol or is_spent(budget):
                break

        spent += allowance - budget[0]
        if spent > _WORK_PER_CALL:
            return example + 1
    return len(scores)


@routine
def _has_right_signs(limits: Limits, multipliers: Floats) -> bool:
    """Tell whether each multiplier of a warm start is finite, and holds its row at a real limit."""
    for i in range(len(multipliers)):
        if multipliers[i] == 0.0:
            continue
        limit = limits.row_upper[i] if multipliers[i] > 0.0 else limits.row_lower[i]
        if not abs(limit) + abs(multipliers[i]) < math.inf:
            return False
    return True


@spliced
def _run_stages(
    matrix: Matrix, limits: Limits, link: Link, scores: Floats, plan: Plan, space: Workspace
) -> None:
    """Solve for growing fractions of the scores, and leave multipliers that suit the whole."""
    iterate = space.iterate
    multipliers = iterate.multipliers
    last_scale = 0.0
    scale = plan.first_scale
    while scale < 1.0:
        reduce_scores(matrix, scores, scale, multipliers, iterate.reduced)
        newton(
            matrix, limits, link, plan.stage_goal, plan.max_steps, iterate, space.step, space.normal
        )
        next_scale = predict_next_stage(limits, last_scale, scale, space.last_stage, multipliers)
        last_scale = scale
        scale = next_scale


@spliced
def _finish(
    matrix: Matrix,
    limits: Limits,
    link: Link,
    scores: Floats,
    tol: float,
    plan: Plan,
    space: Workspace,
) -> float:
    """Solve for the full scores, from the iterate's multipliers; return the certified residual.

    If the rows are met and the certificate still fails, the cause is rounding. Long steps leave
    some in the reduced scores, which a restart clears. What remains after that is the rounding of
    the multipliers themselves, which shifting removes. The shifted solve is certified on the
    shifted problem, which has the same projection if the multipliers keep their signs. Its result
    replaces the restarted solve's, even if it is worse.
    """
    iterate = space.iterate
    multipliers = iterate.multipliers
    step = space.step
    goal = MARGIN * tol

    # Shifting changes the scores and the rows' limits, so all solves work on a copy of them.
    shifted = space.shifted
    copy(scores, shifted.scores)
    copy(limits.row_lower, shifted.row_lower)
    copy(limits.row_upper, shifted.row_upper)
    working = Limits(limits.lower, limits.upper, shifted.row_lower, shifted.row_upper)

    solve = _FIRST_SOLVE
    while True:
        reduce_scores(matrix, shifted.scores, 1.0, multipliers, iterate.reduced)
        gap = newton(matrix, working, link, goal, plan.max_steps, iterate, step, space.normal)
        error: float = residual(
            matrix, working, link, shifted.scores, iterate, space.spare, step.combined
        )
        if solve == _SHIFTED_SOLVE:
            kept_signs = unshift(limits.row_lower, limits.row_upper, shifted.moved, multipliers)
            if not kept_signs:
                return math.inf
            return error
        if error <= tol or gap > tol:
            return error
        if solve == _RESTARTED_SOLVE:
            if not may_shift(iterate, tol):
                return error
            shift(matrix, multipliers, shifted, space.spare)
        solve += 1
