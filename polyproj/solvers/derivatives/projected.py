"""What a derivative needs to know of a projection."""

from dataclasses import dataclass

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.core.geometry import Geometry
from polyproj.oracles.recognition import Block


@dataclass(frozen=True, slots=True)
class Projected:
    """Flat rows of scores and their projections.

    Attributes
    ----------
    scores : ndarray of shape (n, size)
        In any floating type: most closed forms never read them.
    points : ndarray of shape (n, size)
    residual : ndarray of shape (n,)
        By how much a point may miss the constraints that hold it.
    """

    geometry: Geometry
    scores: Floats
    points: Floats
    residual: Floats

    @property
    def kl(self) -> bool:
        """Whether the geometry is KL."""
        return self.geometry == "kl"

    def take(self, rows: Ints | slice) -> "Projected":
        """Return some rows."""
        return Projected(self.geometry, self.scores[rows], self.points[rows], self.residual[rows])

    def part(self, block: Block) -> "Projected":
        """Return the block's entries, one row per copy."""
        scores, points = block.gather(self.scores), block.gather(self.points)
        return Projected(self.geometry, scores, points, self.residual.repeat(len(block.columns)))

    def slopes(self) -> Floats:
        """Return the derivative that each entry would have if only its mask constrained it."""
        return np.where(self.scores == -np.inf, 0.0, np.maximum(self.points, 0) if self.kl else 1.0)
