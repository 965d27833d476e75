"""Wolfe's algorithm on a batch: one call to the argmax per round, for all unfinished rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyproj.core.arrays import EPSILON, Bools, Floats, Ints
from polyproj.core.chunks import run_chunks
from polyproj.core.errors import reporting_examples
from polyproj.kernels.wolfe.corral import Corral
from polyproj.kernels.wolfe.rounds import advance, restart
from polyproj.solvers.min_norm.oracle import Oracle
from polyproj.solvers.newton import LEAST_WORK

_PART_ENTRIES = 1 << 24
_USUAL_VERTICES = 128
_SPARE_SLOTS = 8
_NOISE = 16 * EPSILON
_MIN_ROUNDS, _ROUNDS_PER_ENTRY = 2000, 100
_PASSES, _ROUND_WORK = 8.0, 1e5  # In a round: over a row's vertices, and in Python and the argmax.


@dataclass(frozen=True)
class Supports:
    """The vertices that each row averages, and their weights: `counts[i]` of them for row i."""

    vertices: Floats
    weights: Floats
    counts: Ints


def parts(n_rows: int, size: int) -> list[slice]:
    """Cut a batch into parts whose vertices fit in memory."""
    step = max(1, _PART_ENTRIES // max(1, size * min(size + 2, _USUAL_VERTICES)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class Search:
    """Minimises ½ Σ metric·(u − target)² over the hull of the outputs that are 0 where `zeroed`.

    An example is given up once it has taken more work than `allowance`, if given, returns.

    Attributes
    ----------
    corrals : Corral
        Its `point` holds the answers. Its `target` may be changed between runs.
    gaps : ndarray of shape (n,)
        The duality gaps, beyond rounding.
    """

    def __init__(
        self,
        oracle: Oracle,
        target: Floats,
        metric: Floats,
        zeroed: Bools,
        start: Supports | None = None,
        allowance: Callable[[], float] | None = None,
    ) -> None:
        oracle.require_maximizer()
        n, size = target.shape
        self._oracle, self._zeroed = oracle, zeroed
        self._allowance, self._spent = allowance, np.zeros(n)
        self._counts, self.gaps = np.zeros(n, dtype=np.int64), np.full(n, np.inf)
        slots = np.zeros((n, 0, size)), np.zeros((n, 0)), np.zeros((n, 0)), np.zeros((n, 0, 0))
        self.corrals = Corral(target.copy(), metric.copy(), np.zeros((n, size)), *slots)
        self._make_room(1)
        if start is not None:
            self._adopt(start)
        if len(cold := np.flatnonzero(self._counts == 0)):
            centre = 0.5 if oracle.is_binary else 0.0  # Then the best vertex is the nearest.
            self.corrals.vertices[cold, 0] = self.best(cold, (metric * (target - centre))[cold])
            self.corrals.weights[cold, 0], self._counts[cold] = 1.0, 1

    def run(self, rows: Ints, tol: float) -> None:
        """Bring some rows within `tol` of their answers; one that gets stuck keeps a large gap."""
        size = self._oracle.size
        run_chunks(lambda part: restart(self.corrals, self._counts, rows[part]), len(rows), size)
        left = rows
        for _ in range(_MIN_ROUNDS + _ROUNDS_PER_ENTRY * size):
            if not len(left):
                return
            left = self._within_allowance(self._round(left, tol))
        self.gaps[left] = np.inf

    def best(self, rows: Ints, directions: Floats) -> Floats:
        """Return the best output for a direction of each of these rows."""
        with reporting_examples(rows):
            return self._oracle.argmax(np.where(self._zeroed[rows], -np.inf, directions))

    def supports(self) -> Supports:
        """Return the vertices and weights of every row."""
        used = self._used()
        return Supports(self.corrals.vertices[used], self.corrals.weights[used], self._counts)

    def _round(self, rows: Ints, tol: float) -> Ints:
        """Offer each row one vertex, and return the rows that are still unfinished."""
        most = int(self._counts[rows].max())
        self._make_room(most)
        corrals, done = self.corrals, np.zeros(len(self._counts), dtype=bool)
        residuals = corrals.target[rows] - corrals.point[rows]
        # An exact integer solver would work hard to honour what is only rounding error.
        residuals[np.abs(residuals) <= _NOISE * np.abs(corrals.point[rows]).max(1)[:, None]] = 0.0
        offered = self.best(rows, corrals.metric[rows] * residuals)

        def work(part: slice) -> None:
            advance(corrals, self._counts, rows[part], offered[part], tol, self.gaps, done)

        run_chunks(work, len(rows), most * self._oracle.size)
        return rows[~done[rows]]

    def _within_allowance(self, rows: Ints) -> Ints:
        """Charge the rows for a round, and return those that may go on."""
        self._spent[rows] += _ROUND_WORK + _PASSES * self._oracle.size * self._counts[rows]
        if self._allowance is None or self._spent.max() <= LEAST_WORK:  # Asking is costly.
            return rows
        over = self._spent[rows] > self._allowance()
        self.gaps[rows[over]] = np.inf
        return rows[~over]

    def _adopt(self, start: Supports) -> None:
        """Start from earlier vertices, without those that are now masked."""
        n = len(self._counts)
        owners = np.repeat(np.arange(n), start.counts)
        kept = (start.weights > 0) & ~np.any(self._zeroed[owners] & (start.vertices != 0), axis=1)
        self._counts = np.bincount(owners[kept], minlength=n)
        self._make_room(int(self._counts.max()))
        used = self._used()
        self.corrals.vertices[used] = start.vertices[kept]
        self.corrals.weights[used] = start.weights[kept]

    def _used(self) -> Bools:
        return np.arange(self.corrals.weights.shape[1]) < self._counts[:, None]

    def _make_room(self, count: int) -> None:
        """Leave a free slot beyond `count` vertices."""
        old = self.corrals
        if count < (slots := old.weights.shape[1]):
            return
        wanted = min(count + max(_SPARE_SLOTS, count // 2), self._oracle.size + 3)
        same, more = (0, 0), (0, wanted - slots)
        self.corrals = old._replace(
            vertices=np.pad(old.vertices, (same, more, same)),
            weights=np.pad(old.weights, (same, more)),
            gains=np.pad(old.gains, (same, more)),
            factor=np.pad(old.factor, (same, more, more)),
        )
