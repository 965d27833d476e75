"""Projecting a batch in groups, with each example of a group in a SIMD lane of its own.

This is the Newton method of `careful`, with no decision left that differs between examples. All
lanes do the same operations, so the work on indices is shared among them: every row is factorised,
and one that is not working in a lane is masked there. There is one attempt, of few steps.

Invariant: no number passes between lanes, and a lane that has converged stands still. Each answer
is certified. An example that fails is left to `careful`, which goes on from where it stands.
"""

import math
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.limits import Limits
from polyproj.simd.jit import inlined, kernel, routine, short_loop, spliced
from polyproj.simd.lanes import WIDTH, Lanes, any_lane, as_lanes, lane_arrays, where
from polyproj.simd.links import Link
from polyproj.simd.vectors import fill
from polyproj.solvers.polyhedral.certificate import MARGIN, residual
from polyproj.solvers.polyhedral.cholesky import Factor, substitute
from polyproj.solvers.polyhedral.clipped_search import Step, take_step
from polyproj.solvers.polyhedral.continuation import predict_next_stage, size_of
from polyproj.solvers.polyhedral.matrix import Indices, Matrix, with_values
from polyproj.solvers.polyhedral.model import (
    FIRST_DAMPING,
    damp,
    is_slack,
    measure_gaps,
    next_damping,
)
from polyproj.solvers.polyhedral.primal import Iterate, reduce_scores, update_point
from polyproj.solvers.polyhedral.symbolic import Pattern, factor_in, factorize

_EASY_SIZE = 8.0  # Larger scores are reached in stages.
_STAGE_GOAL = 0.2  # The gap that ends a stage, which only has to predict the next.
_STAGE_STEPS = 5  # A stage ends after these in any case: a slow lane keeps the others waiting.
_LAST_STEPS = 50  # For the full scores. An example that needs more is cheaper alone.
_ENTERING = 0.02  # Of the largest gap. More working rows cost lanes nothing.


class Workspace(NamedTuple):
    """All the memory that one thread needs. Each array has shape (n, WIDTH)."""

    # For each variable:
    scores: Floats
    lower: Floats
    upper: Floats
    reduced: Floats
    point: Floats
    slope: Floats
    combined: Floats
    # For each row:
    row_lower: Floats
    row_upper: Floats
    multipliers: Floats
    last_stage: Floats
    gap: Floats
    rounding: Floats
    direction: Floats
    inverse_pivot: Floats
    dense_row: Floats
    # For each entry of the factor:
    factor: Floats
    # One number:
    residual: Floats


class Coefficients(NamedTuple):
    """The matrices of examples that each have their own, and room for those of a group."""

    table: Floats  # A row of entries for each example.
    pairs: Indices  # The two entries that each of a `Pattern`'s products multiplies.
    values: Floats
    products: Floats


def allocate(matrix: Matrix, pattern: Pattern) -> Workspace:
    """Make a work space for one thread."""
    by_column = lane_arrays(count=7, length=len(matrix.column_start) - 1)
    by_row = lane_arrays(count=9, length=len(pattern.rows))
    (factor,) = lane_arrays(count=1, length=len(pattern.column))
    (residuals,) = lane_arrays(count=1, length=1)
    return Workspace._make([*by_column, *by_row, factor, residuals])


@routine
def load(examples: Floats, first: int, group: Floats) -> None:
    """Put the examples from `first` on in the lanes. The last one fills any lanes that are left."""
    for lane in range(group.shape[1]):
        example = np.uint64(min(first + lane, len(examples) - 1))
        for j in range(len(group)):
            short_loop()
            group[j, lane] = examples[example, j]


@routine
def store(group: Floats, first: int, examples: Floats) -> None:
    """Write the lanes to the examples from `first` on."""
    for lane in range(min(group.shape[1], len(examples) - first)):
        for j in range(len(group)):
            short_loop()
            examples[np.uint64(first + lane), j] = group[j, lane]


@inlined
def load_limits(limits: Limits, first: int, space: Workspace) -> Limits:
    """Return the limits of a group. Those that all examples share are loaded only once."""
    if first == 0 or len(limits.lower) > 1:
        load(limits.lower, first, space.lower)
        load(limits.upper, first, space.upper)
    if first == 0 or len(limits.row_lower) > 1:
        load(limits.row_lower, first, space.row_lower)
        load(limits.row_upper, first, space.row_upper)
    return Limits(
        as_lanes(space.lower),
        as_lanes(space.upper),
        as_lanes(space.row_lower),
        as_lanes(space.row_upper),
    )


@inlined
def _drop_wrong_signs(limits: Limits, multipliers: Floats) -> None:
    """Zero the multipliers of a warm start that hold a row at no limit."""
    for i in range(len(multipliers)):
        limit = where(multipliers[i] > 0.0, limits.row_upper[i], limits.row_lower[i])
        is_finite = abs(limit) + abs(multipliers[i]) < math.inf
        multipliers[i] = where(is_finite, multipliers[i], 0.0)


@spliced
def _newton(
    matrix: Matrix,
    products: Matrix,
    limits: Limits,
    link: Link,
    goal: float,
    max_steps: int,
    iterate: Iterate,
    step: Step,
    factor: Factor,
    dense_row: Floats,
) -> None:
    """Step until no lane has an error over `goal`, or the steps run out."""
    damping = FIRST_DAMPING
    for n_steps in range(max_steps + 1):
        update_point(limits, link, iterate)
        error, worst = measure_gaps(matrix, limits, iterate, step.gap, step.rounding)
        is_live = (goal < error) & (error < math.inf)
        if n_steps == max_steps or not any_lane(is_live):
            break
        is_first = n_steps == 0
        shift = damp(limits, link, is_first, damping, worst, iterate)
        for i in range(len(step.gap)):  # Mask the rows that are not working.
            waits = is_slack(limits, iterate, i) & (abs(step.gap[i]) <= _ENTERING * worst)
            factor.inverse_pivot[i] = where(waits, 0.0, 1.0)
        factorize(products, iterate.slope, shift, factor, dense_row)
        substitute(factor, step.rows, step.gap, step.direction)
        length = take_step(matrix, limits, link, is_live, step, iterate)
        damping = next_damping(damping, length)


@spliced
def _solve(
    matrix: Matrix,
    pattern: Pattern,
    limits: Limits,
    link: Link,
    tol: float,
    warm: bool,
    space: Workspace,
) -> Lanes:
    """Solve the group that is loaded, in stages if its scores are large; return its residuals."""
    scores = as_lanes(space.scores)
    multipliers = as_lanes(space.multipliers)
    iterate = Iterate(
        multipliers=multipliers,
        reduced=as_lanes(space.reduced),
        point=as_lanes(space.point),
        slope=as_lanes(space.slope),
    )
    step = Step(
        rows=pattern.rows,
        gap=as_lanes(space.gap),
        rounding=as_lanes(space.rounding),
        direction=as_lanes(space.direction),
        combined=as_lanes(space.combined),
    )
    factor = factor_in(pattern, space.factor, space.inverse_pivot)
    dense_row = as_lanes(space.dense_row)
    last_stage = as_lanes(space.last_stage)

    easy_scale = min(1.0, _EASY_SIZE / size_of(scores, skip_masks=True))
    scale = where(warm, 1.0, easy_scale)
    last_scale = 0.0 * scale  # Zero, as `Lanes`: a plain 0 would compile the prediction twice.
    while True:
        is_last = not any_lane(scale < 1.0)
        if is_last:
            goal = MARGIN * tol
            steps = _LAST_STEPS
        else:
            goal = _STAGE_GOAL
            steps = _STAGE_STEPS
        reduce_scores(matrix, scores, scale, multipliers, iterate.reduced)
        _newton(
            matrix, pattern.products, limits, link, goal, steps, iterate, step, factor, dense_row
        )
        if is_last:  # The slopes and the step are done with, and serve as work space.
            return residual(matrix, limits, link, scores, iterate, iterate.slope, step.combined)
        next_scale = predict_next_stage(limits, last_scale, scale, last_stage, multipliers)
        last_scale = scale
        scale = next_scale


@kernel
def project_groups(
    matrix: Matrix,
    pattern: Pattern,
    limits: Limits,
    link: Link,
    scores: Floats,
    tol: float,
    warm: bool,
    multipliers: Floats,
    points: Floats,
    residuals: Floats,
    space: Workspace,
) -> None:
    """Fill `points`, `multipliers` and `residuals`; if `warm`, start from `multipliers`."""
    for first in range(0, len(scores), WIDTH):
        results = multipliers, points, residuals
        _project_group(matrix, pattern, limits, link, scores, tol, warm, results, first, space)


@kernel
def project_own_groups(
    matrix: Matrix,
    pattern: Pattern,
    limits: Limits,
    link: Link,
    scores: Floats,
    tol: float,
    warm: bool,
    multipliers: Floats,
    points: Floats,
    residuals: Floats,
    space: Workspace,
    coefficients: Coefficients,
) -> None:
    """Do as `project_groups` does, with each example's own coefficients in its lane."""
    values = as_lanes(coefficients.values)
    products = as_lanes(coefficients.products)
    own_matrix = with_values(matrix, values)
    own_products = with_values(pattern.products, products)
    own_pattern = Pattern(pattern.rows, pattern.start, pattern.stop, pattern.column, own_products)
    for first in range(0, len(scores), WIDTH):
        load(coefficients.table, first, coefficients.values)
        for p in range(len(products)):
            products[p] = values[coefficients.pairs[0, p]] * values[coefficients.pairs[1, p]]
        results = multipliers, points, residuals
        _project_group(
            own_matrix, own_pattern, limits, link, scores, tol, warm, results, first, space
        )


@spliced
def _project_group(
    matrix: Matrix,
    pattern: Pattern,
    limits: Limits,
    link: Link,
    scores: Floats,
    tol: float,
    warm: bool,
    results: tuple[Floats, Floats, Floats],
    first: int,
    space: Workspace,
) -> None:
    multipliers, points, residuals = results
    group_limits = load_limits(limits, first, space)
    load(scores, first, space.scores)
    if warm:
        load(multipliers, first, space.multipliers)
        _drop_wrong_signs(group_limits, as_lanes(space.multipliers))
    else:
        fill(as_lanes(space.multipliers), 0.0)
    as_lanes(space.residual)[0] = _solve(matrix, pattern, group_limits, link, tol, warm, space)
    store(space.point, first, points)
    store(space.multipliers, first, multipliers)
    for lane in range(min(WIDTH, len(scores) - first)):
        residuals[first + lane] = space.residual[0, lane]
