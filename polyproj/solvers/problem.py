"""What a projection method is given, and what it gives back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.core.geometry import Geometry
from polyproj.oracles.recognition import Block
from polyproj.sets.base import ConvexSet

DEFAULT_TOL = 1e-9
METHOD_NAMES = ("specialized", "polyhedral", "oracle", "cvxpy")


@dataclass(slots=True)
class Problem:
    """Rows of scores to project on one set.

    Attributes
    ----------
    scores : ndarray of shape (n, size)
    masked : bool
        Whether any score may be -inf.
    pinned : ndarray of shape (n, size) or None
        Values that entries must take; NaN leaves an entry free.
    """

    convex_set: ConvexSet
    geometry: Geometry
    scores: Floats
    masked: bool
    pinned: Floats | None = None
    tol: float | None = None
    solver: str | None = None

    def take(self, rows: Ints) -> "Problem":
        """Return the problem of some rows."""
        pinned = None if self.pinned is None else self.pinned[rows]
        convex_set = self.convex_set._for_rows(rows)
        return replace(self, convex_set=convex_set, scores=self.scores[rows], pinned=pinned)

    def on_block(self, block: Block) -> "Problem":
        """Return the problem of one block, with a row for each of its copies."""
        scores = block.gather(self.scores)
        pinned = None if self.pinned is None else block.gather(self.pinned)
        return Problem(block.set, self.geometry, scores, self.masked, pinned, self.tol, self.solver)

    def finite_scores(self) -> Floats:
        """Return the scores with 0 for each mask."""
        return np.where(self.scores == -np.inf, 0.0, self.scores) if self.masked else self.scores

    def tighten(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Return bounds on the set's own entries, one row per example if masks or pins fix some."""
        if self.masked:
            zeros = np.where(self.scores == -np.inf, 0.0, np.nan)
            lower, upper = np.fmax(lower, zeros), np.fmin(upper, zeros)
        if self.pinned is not None:
            lower, upper = np.fmax(lower, self.pinned), np.fmin(upper, self.pinned)
        return lower, upper


@dataclass(slots=True)
class Attempt:
    """One method's answers. Only the `finished` rows can be trusted."""

    points: Floats
    residual: Floats
    finished: Bools
    state: Floats | None = None


@dataclass(slots=True)
class Solution:
    """The projections of all rows.

    Attributes
    ----------
    points : ndarray of shape (n, size)
    residual : ndarray of shape (n,)
        0 for a closed form.
    method : ndarray of shape (n,)
        Positions in `METHOD_NAMES`.
    state : dict
        What the next call may start from: by method name, or by the number of a block.
    """

    points: Floats
    residual: Floats
    method: NDArray[np.int8]
    state: dict[Any, Any]

    def without_points(self) -> "Solution":
        """Return a solution that serves only as a warm start, and takes less memory."""
        return Solution(np.empty((0, 0)), np.empty(0), np.empty(0, np.int8), self.state)
