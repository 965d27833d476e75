"""The projection's Jacobian times a vector, from the face that the projection lies on.

With D the slopes u′ and A the tight rows, J = D − D·Aᵀ·(A·D·Aᵀ)⁺·A·D. It needs no multipliers,
so it serves whichever method found the point.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.core.limits import Limits
from polyproj.kernels.jit import kernel, routine
from polyproj.kernels.polyhedral import normal
from polyproj.kernels.polyhedral.cholesky import substitute
from polyproj.kernels.polyhedral.matrix import Indices, Matrix, add_row, measure_row
from polyproj.kernels.polyhedral.normal import NormalSpace, solve_normal

_TIGHT = 1e-9
_SETTLED = 1e-13
_ACCEPTABLE = 1e-11
_MAX_REFINEMENTS = 20
_SHIFT = 1e-13  # Under KL, this keeps rows of vanishing entries from amplifying rounding.


class Workspace(NamedTuple):
    """All the memory that one thread needs."""

    rows: Indices
    slope: Floats
    remainder: Floats
    image: Floats
    correction: Floats
    normal: NormalSpace


def allocate(matrix: Matrix) -> Workspace:
    """Make a work space for one thread."""
    m, d = len(matrix.row_start) - 1, len(matrix.column_start) - 1
    vectors = np.empty(d), np.empty(d), np.empty(m), np.empty(m)
    return Workspace(np.empty(m, np.uint32), *vectors, normal.allocate(matrix))


@routine
def _find_face(
    matrix: Matrix,
    limits: Limits,
    own: int,
    kl: bool,
    scores: Floats,
    point: Floats,
    residual: float,
    space: Workspace,
) -> int:
    """Set the slopes, list the tight rows, and return how many those are."""
    for j in range(len(point)):
        margin = (1e-12 + 2.0 * residual) * (point[j] if kl else 1.0) + 1e-14 * abs(point[j])
        inside = limits.lower[own, j] + margin < point[j] < limits.upper[own, j] - margin
        space.slope[j] = (point[j] if kl else 1.0) if inside and scores[j] > -np.inf else 0.0
    count = 0
    for i in range(len(space.rows)):
        activity, magnitude, unit = measure_row(matrix, i, point)
        slack = min(activity - limits.row_lower[own, i], limits.row_upper[own, i] - activity)
        space.rows[count] = i
        count += slack <= unit * (_TIGHT + 2.0 * residual) + 1e-12 * magnitude
    return count


@routine
def _multiply(matrix: Matrix, rows: Indices, vector: Floats, out: Floats, space: Workspace) -> bool:
    """Take the tight rows' span out of `vector`; return whether that fell short.

    Dependent rows need a shift, which the repeats undo.
    """
    size = largest = worst = 0.0
    for j in range(len(vector)):
        space.remainder[j] = vector[j] if space.slope[j] != 0.0 else 0.0
        out[j] = space.slope[j] * space.remainder[j]
        size, largest = max(size, abs(out[j])), max(largest, abs(space.remainder[j]))
    factorized = False
    for _ in range(_MAX_REFINEMENTS):
        worst, shift = 0.0, _SHIFT
        for i in rows:
            space.image[i], _, unit = measure_row(matrix, i, out)
            worst, shift = max(worst, abs(space.image[i]) / unit), min(shift, _SHIFT * unit * unit)
        if worst <= _SETTLED * size < np.inf:
            break
        if factorized:
            substitute(space.normal.factor, rows, space.image, space.correction)
        else:
            factorized = solve_normal(
                matrix, rows, space.slope, shift, space.image, space.correction, space.normal
            )
        for i in rows:
            add_row(matrix, i, -space.correction[i], space.remainder)
        for j in range(len(vector)):
            out[j] = space.slope[j] * space.remainder[j]
    return worst > _ACCEPTABLE * max(size, largest)


@kernel
def multiply_batch(
    matrix: Matrix,
    limits: Limits,
    kl: bool,
    scores: Floats,
    points: Floats,
    residuals: Floats,
    vectors: Floats,
    out: Floats,
    unsettled: Bools,
    space: Workspace,
) -> None:
    """Set each row of `out` to the Jacobian at that row of `points`, times that of `vectors`."""
    for row in range(len(points)):
        own = row % len(limits.lower)  # There are limits for each example, or one for all.
        count = _find_face(matrix, limits, own, kl, scores[row], points[row], residuals[row], space)
        unsettled[row] = _multiply(matrix, space.rows[:count], vectors[row], out[row], space)
