"""The Jacobian on bounds and linear rows of one variable."""

import numpy as np

from polyproj.core.arrays import Bools, Floats, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.limits import Limits
from polyproj.kernels.polyhedral.jacobian import allocate, multiply_batch
from polyproj.kernels.polyhedral.matrix import Matrix
from polyproj.solvers.derivatives.projected import Projected


def multiply(matrix: Matrix, limits: Limits, at: Projected) -> tuple[Floats, Bools]:
    """Return the products, and which were conditioned well enough to be trusted."""
    scores, points, residual, vectors = map(read_only, at[:4])
    out, unsettled = np.empty(at.vectors.shape), np.empty(len(at.vectors), dtype=bool)

    def work(chunk: slice) -> None:
        given = scores[chunk], points[chunk], residual[chunk], vectors[chunk]
        own = *given, out[chunk], unsettled[chunk]
        multiply_batch(matrix, limits.take(chunk), at.geometry == "kl", *own, allocate(matrix))

    run_chunks(work, len(out), 5 * (len(matrix.value) + at.vectors.shape[1]))
    return out, ~unsettled
