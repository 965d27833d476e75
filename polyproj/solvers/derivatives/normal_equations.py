"""The Jacobian on bounds and linear rows of one variable."""

import numpy as np

from polyproj.core.arrays import Floats, Ints, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.errors import reporting_examples
from polyproj.core.limits import Limits
from polyproj.dsl.system import LinearSystem
from polyproj.kernels.polyhedral.jacobian import allocate, multiply_batch
from polyproj.kernels.polyhedral.matrix import Matrix
from polyproj.solvers.derivatives import lifted
from polyproj.solvers.derivatives.projected import Projected
from polyproj.solvers.presolve import presolve


def multiply(system: LinearSystem, at: Projected, vectors: Floats) -> Floats:
    """Solve the normal equations; redo by orthogonal factors the rows too ill-conditioned."""
    out, hard = by_normal_equations(presolve(system).matrix, presolve(system).limits, at, vectors)
    if len(hard):
        with reporting_examples(hard.__getitem__):
            out[hard] = lifted.multiply(system, at.take(hard), vectors[hard])
    return out


def by_normal_equations(
    matrix: Matrix, limits: Limits, at: Projected, vectors: Floats
) -> tuple[Floats, Ints]:
    """Return the products, and the rows in which they cannot be trusted."""
    arrays = at.scores, at.points, at.residual, vectors
    scores, points, residual, vectors = (read_only(np.ascontiguousarray(a, float)) for a in arrays)
    out, unsettled = np.empty(vectors.shape), np.empty(len(vectors), dtype=bool)

    def work(rows: slice) -> None:
        own = scores[rows], points[rows], residual[rows], vectors[rows], out[rows], unsettled[rows]
        multiply_batch(matrix, limits.take(rows), at.kl, *own, allocate(matrix))

    run_chunks(work, len(out), 5 * (len(matrix.value) + vectors.shape[1]))
    return out, np.flatnonzero(unsettled)
