"""The doubly stochastic matrices."""

from functools import partial

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.chunks import run_chunks
from polyproj.kernels.birkhoff.assignment import maximize
from polyproj.kernels.birkhoff.projection import project
from polyproj.sets.named.birkhoff import Birkhoff
from polyproj.sets.registry import register_argmax, register_projection

_PASSES = 20  # Over the matrix, in a typical solve.


def _project(
    birkhoff: Birkhoff, scores: Floats, tol: float, state: Floats | None, *, kl: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the points, their largest error in a row or column sum, and their multipliers."""
    points, residuals = np.empty(scores.shape), np.empty(len(scores))
    multipliers = np.full((len(scores), 2 * birkhoff.m), np.nan)
    if state is not None and state.shape == multipliers.shape:
        multipliers[:] = state

    def solve(rows: slice) -> None:
        project(scores[rows], points[rows], multipliers[rows], residuals[rows], float(tol), kl)

    run_chunks(solve, len(scores), _PASSES * birkhoff.size)
    return points, residuals, multipliers


register_projection(Birkhoff, "euclidean", iterative=True)(partial(_project, kl=False))
register_projection(Birkhoff, "kl", iterative=True)(partial(_project, kl=True))


@register_argmax(Birkhoff)
def _argmax(birkhoff: Birkhoff, scores: Floats) -> Floats:
    points = np.empty(scores.shape)
    run_chunks(lambda rows: maximize(scores[rows], points[rows]), len(scores), birkhoff.size)
    return points
