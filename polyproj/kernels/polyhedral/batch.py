"""Projecting a batch: each row gets ever more careful attempts until one is certified."""

import math
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.limits import Limits
from polyproj.kernels.jit import kernel, routine, spliced
from polyproj.kernels.polyhedral import normal
from polyproj.kernels.polyhedral.certificate import residual
from polyproj.kernels.polyhedral.continuation import (
    CAREFUL,
    QUICK,
    WARM,
    Plan,
    plan_attempt,
    predict_next_stage,
)
from polyproj.kernels.polyhedral.line_search import Step
from polyproj.kernels.polyhedral.matrix import Matrix
from polyproj.kernels.polyhedral.newton import newton
from polyproj.kernels.polyhedral.normal import NormalSpace
from polyproj.kernels.polyhedral.primal import Iterate, reduce_scores
from polyproj.kernels.vectors import fill

# A small gap does not bound the error where rows meet at a sharp angle, so aim well below tol.
_MARGIN = 1e-3


class Workspace(NamedTuple):
    """All the memory that one thread needs."""

    reduced: Floats
    slope: Floats
    spare: Floats
    last_stage: Floats
    step: Step
    normal: NormalSpace


def allocate(matrix: Matrix) -> Workspace:
    """Make a work space for one thread."""
    m, d = len(matrix.row_start) - 1, len(matrix.column_start) - 1
    reduced, slope, spare, combined = np.empty((4, d))
    last_stage, gap, rounding, direction, stop_time = np.empty((5, m))
    rows, stopping = np.empty((2, m), np.uint32)
    step = Step(rows, gap, rounding, direction, combined, stopping, stop_time)
    return Workspace(reduced, slope, spare, last_stage, step, normal.allocate(matrix))


@spliced
def _attempt(
    matrix: Matrix,
    limits: Limits,
    n_kl: int,
    scores: Floats,
    tol: float,
    plan: Plan,
    iterate: Iterate,
    space: Workspace,
) -> float:
    """Follow a plan from the iterate's multipliers, and return the certified residual."""
    last_scale, scale, restarted = 0.0, min(1.0, plan.first_scale), False
    while True:
        goal = plan.stage_goal if scale < 1.0 else _MARGIN * tol
        reduce_scores(matrix, scores, scale, iterate.multipliers, iterate.reduced)
        gap = newton(matrix, limits, n_kl, goal, plan.max_steps, iterate, space.step, space.normal)
        if scale < 1.0:
            last_scale, scale = (
                scale,
                predict_next_stage(
                    limits, last_scale, scale, space.last_stage, iterate.multipliers
                ),
            )
            continue
        error = residual(matrix, limits, n_kl, scores, iterate, space.spare, space.step.combined)
        if error <= tol or gap > tol or restarted:
            return error
        restarted = True  # Long steps leave rounding in the reduced scores; a restart clears it.


@routine
def _has_right_signs(limits: Limits, multipliers: Floats) -> bool:
    for i in range(len(multipliers)):
        limit = limits.row_upper[i] if multipliers[i] > 0.0 else limits.row_lower[i]
        if multipliers[i] != 0.0 and not abs(limit) + abs(multipliers[i]) < math.inf:
            return False
    return True


@kernel
def project_batch(
    matrix: Matrix,
    limits: Limits,
    n_kl: int,
    scores: Floats,
    tol: float,
    warm: bool,
    multipliers: Floats,
    points: Floats,
    residuals: Floats,
    space: Workspace,
) -> None:
    """Fill `points`, `multipliers` and `residuals`; if `warm`, start from `multipliers`.

    Each array of `limits` has a row per example, or one row for all.
    """
    for row in range(len(scores)):
        iterate = Iterate(multipliers[row], space.reduced, points[row], space.slope)
        own = Limits(
            limits.lower[row % len(limits.lower)],
            limits.upper[row % len(limits.upper)],
            limits.row_lower[row % len(limits.row_lower)],
            limits.row_upper[row % len(limits.row_upper)],
        )
        first = WARM if warm and _has_right_signs(own, iterate.multipliers) else QUICK
        for attempt in range(first, CAREFUL + 1):
            if attempt != WARM:
                fill(iterate.multipliers, 0.0)
            plan = plan_attempt(attempt, scores[row], len(iterate.multipliers))
            residuals[row] = _attempt(matrix, own, n_kl, scores[row], tol, plan, iterate, space)
            if residuals[row] <= tol:
                break
