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
    arrays = [read_only(each) for each in (at.scores, at.points, at.residual, at.vectors)]
    out, unsettled = np.empty(at.vectors.shape), np.empty(len(at.vectors), dtype=bool)

    def work(chunk: slice) -> None:
        own = (each[chunk] for each in (*arrays, out, unsettled))
        multiply_batch(matrix, limits.take(chunk), at.geometry == "kl", *own, allocate(matrix))

    run_chunks(work, len(out), 5 * (len(matrix.value) + out.shape[1]))
    return out, ~unsettled
