"""A network, and its best flows for a batch of scores."""

from typing import TYPE_CHECKING

import numpy as np

from polyproj.core.arrays import Floats, Ints, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.examples import offsets

if TYPE_CHECKING:
    from polyproj.solvers.network.tree import Arcs, Tree

_PASSES = 20  # Over the arcs, in a typical solve.


class Network:
    """Arc k leads from the node ``tails[k]`` to ``heads[k]``."""

    def __init__(self, tails: Ints, heads: Ints, n_nodes: int) -> None:
        self._n_nodes = n_nodes
        self._ends = np.pad([tails, heads], ((0, 0), (0, n_nodes))).astype(np.uint32)
        self._by_head = np.argsort(heads, kind="stable").astype(np.uint32)
        self._head_start = offsets(np.bincount(heads, minlength=n_nodes)).astype(np.uint32)

    def best_flows(self, scores: Floats, lower: Floats, upper: Floats, n_wanted: int) -> Floats:
        """Return the best flow on the first `n_wanted` arcs; NaN for an example without one.

        The scores are those of the first arcs, and -inf fixes a flow at 0. The bounds are those of
        all arcs, with a row for each example or one for all.
        """
        from polyproj.solvers.network.simplex import maximize

        scores = read_only(scores)
        flows = np.empty((len(scores), n_wanted))

        def work(chunk: slice) -> None:
            rows = chunk if len(lower) > 1 else slice(1)
            maximize(scores[chunk], lower[rows], upper[rows], flows[chunk], *self._work_space())

        run_chunks(work, len(scores), _PASSES * self._ends.shape[1])
        return flows

    def _work_space(self) -> tuple["Arcs", "Tree"]:
        from polyproj.solvers.network.tree import Arcs, Tree

        tail, head = self._ends.copy()  # Those of the artificial arcs change.
        whole = np.empty((3, len(tail)), np.int64)
        real = np.empty((4, len(tail)))
        arcs = Arcs._make([tail, head, self._by_head, self._head_start, *whole, *real])
        return arcs, Tree._make(np.empty((len(Tree._fields), self._n_nodes + 1), np.int64))
