"""Running the compiled Newton solver on a batch."""

import threading

import numpy as np

from polyproj.core.arrays import Floats, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.limits import Limits
from polyproj.core.memory import require_memory
from polyproj.kernels.polyhedral.batch import Workspace, allocate, project_batch
from polyproj.kernels.polyhedral.cholesky import count_products
from polyproj.kernels.polyhedral.matrix import Matrix

# Clarabel takes some 50 steps, each a factorisation and 200 operations per entry of the problem.
# A row may take twice that, and what it costs to set CVXPY up.
_FACTORIZATIONS, _WORK_PER_ENTRY, LEAST_WORK = 100, 2e4, 5e7
_USUAL_SHARE = 1e-3  # Of the allowance. Rows that may last over half a second then count as heavy.
_MOST_WORK = 1e15  # Days, yet small enough that spending from it is not lost to rounding.

_last = threading.local()


def run_newton(
    matrix: Matrix,
    limits: Limits,
    n_kl: int,
    scores: Floats,
    tol: float,
    start: Floats | None,
    effort: float = 1.0,
) -> tuple[Floats, Floats, Floats]:
    """Return the points, their certified residuals, and the rows' multipliers.

    The first `n_kl` columns are in the KL geometry. `start` holds multipliers to try first.
    A row is given up after `effort` times the usual allowance of work.
    """
    scores = read_only(scores)
    shape = (len(scores), len(matrix.row_start) - 1)
    what = "a multiplier for each example and constraint"
    require_memory(8 * shape[0] * shape[1], what, "project fewer rows at a time")
    warm = start is not None and start.shape == shape
    multipliers = np.array(start) if warm else np.empty(shape)
    points, residual = np.empty(scores.shape), np.empty(len(scores))
    usual = work_allowance(matrix)
    allowance = min(effort * usual, _MOST_WORK)

    def work(rows: slice) -> None:
        space = _workspace(matrix)
        while rows.start < rows.stop:
            given = limits.take(rows), n_kl, scores[rows], tol, allowance, warm
            results = multipliers[rows], points[rows], residual[rows]
            rows = slice(rows.start + project_batch(matrix, *given, *results, space), rows.stop)

    run_chunks(work, len(scores), int(_USUAL_SHARE * (max(usual, allowance) - LEAST_WORK)))
    return points, residual, multipliers


def work_allowance(matrix: Matrix) -> float:
    """Return the work that one row may take: a small multiple of what CVXPY would."""
    if getattr(_last, "priced", None) is not matrix:
        n_entries = len(matrix.value) + len(matrix.row_start) + len(matrix.column_start)
        work = _WORK_PER_ENTRY * n_entries + _FACTORIZATIONS * _factorization_work(matrix)
        _last.allowance, _last.priced = LEAST_WORK + work, matrix
    return float(_last.allowance)


def _factorization_work(matrix: Matrix) -> float:
    """Estimate an interior-point solver's factorisation, which leaves long columns for last."""
    lengths = np.diff(matrix.column_start).astype(np.float64)
    long = lengths**2 > len(matrix.value)
    factor, elimination = _workspace(matrix).normal[:2]
    by_rows = count_products(matrix, (~long).astype(np.float64), factor, elimination)
    by_columns = len(lengths) ** 3 / 6 + len(lengths) * len(matrix.value)
    return float(min(by_rows + long.sum() * lengths[long].sum(), by_columns))


def _workspace(matrix: Matrix) -> Workspace:
    """Return this thread's work space, which is kept: making one costs more than a small row."""
    if getattr(_last, "matrix", None) is not matrix:
        _last.space, _last.matrix = allocate(matrix), matrix
    space: Workspace = _last.space
    return space
