"""The tag sequences."""

from functools import partial

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.chunks import run_chunks
from polyproj.kernels.chain.paths import viterbi
from polyproj.kernels.chain.projection import project
from polyproj.sets.named.chain import Chain
from polyproj.sets.registry import register_argmax, register_projection

_PASSES = 20  # Over the trellis, in a typical solve.


def _project(
    chain: Chain, scores: Floats, tol: float, state: Floats | None, *, kl: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the points, their largest imbalance at a node, and the nodes' potentials."""
    points, residuals = np.zeros(scores.shape), np.empty(len(scores))
    flat = np.full((len(scores), (chain.length + 1) * chain.n_tags), np.nan)
    potentials = flat.reshape(len(scores), chain.length + 1, chain.n_tags)
    if state is not None and state.shape == flat.shape:
        flat[:] = state
        potentials[:, -1] = 0.0  # The state may be that of another set.

    def solve(rows: slice) -> None:
        project(scores[rows], points[rows], potentials[rows], residuals[rows], float(tol), kl)

    run_chunks(solve, len(scores), _PASSES * chain.size)
    return points, residuals, flat


register_projection(Chain, "euclidean", iterative=True)(partial(_project, kl=False))
register_projection(Chain, "kl", iterative=True)(partial(_project, kl=True))


@register_argmax(Chain)
def _argmax(chain: Chain, scores: Floats) -> Floats:
    paths = np.zeros(scores.shape)
    run_chunks(lambda rows: viterbi(scores[rows], paths[rows]), len(scores), chain.size)
    return paths
