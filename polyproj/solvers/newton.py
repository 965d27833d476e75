"""Running the compiled Newton solver on a batch."""

import threading

import numpy as np

from polyproj.core.arrays import Floats, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.limits import Limits
from polyproj.core.memory import require_memory
from polyproj.kernels.polyhedral.batch import Workspace, allocate, project_batch
from polyproj.kernels.polyhedral.matrix import Matrix

_last = threading.local()


def run_newton(
    matrix: Matrix, limits: Limits, n_kl: int, scores: Floats, tol: float, start: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Return the points, their certified residuals, and the rows' multipliers.

    The first `n_kl` columns are in the KL geometry. `start` holds multipliers to try first.
    """
    scores = read_only(scores)
    shape = (len(scores), len(matrix.row_start) - 1)
    what = "a multiplier for each example and constraint"
    require_memory(8 * shape[0] * shape[1], what, "project fewer rows at a time")
    warm = start is not None and start.shape == shape
    multipliers = np.array(start) if warm else np.empty(shape)
    points, residual = np.empty(scores.shape), np.empty(len(scores))

    def work(rows: slice) -> None:
        own = limits.take(rows)
        results = multipliers[rows], points[rows], residual[rows]
        project_batch(matrix, own, n_kl, scores[rows], tol, warm, *results, _workspace(matrix))

    run_chunks(work, len(scores), 20 * (len(matrix.value) + scores.shape[1]))
    return points, residual, multipliers


def _workspace(matrix: Matrix) -> Workspace:
    """Return this thread's work space, which is kept: making one costs more than a small row."""
    if getattr(_last, "matrix", None) is not matrix:
        _last.space, _last.matrix = allocate(matrix), matrix
    space: Workspace = _last.space
    return space
