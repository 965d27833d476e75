"""The hull of the rearrangements of a vector."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError
from polyproj.dsl.axes import preview
from polyproj.dsl.declaration import Declaration
from polyproj.dsl.operands import as_constant
from polyproj.dsl.system import LinearSystem
from polyproj.dsl.variables import binary, real
from polyproj.sets.base import ConvexSet

_MOST_AUXILIARY_COLUMNS = 4_000_000


class Permutahedron(ConvexSet):
    """The hull of the rearrangements of some weights, which are its outputs.

    A ranking is encoded by giving each label the weight of its rank.

    Parameters
    ----------
    weights : array_like of shape (m,)
        Any finite numbers, in any order, ties included. The shape is ``(m,)``.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.Permutahedron([3, 2, 1]), [0.0, 5.0, 0.4])
    array([1.3, 3. , 1.7])
    """

    def __init__(self, weights: ArrayLike) -> None:
        self.weights = as_constant(weights, "a weight").copy()
        if self.weights.ndim != 1 or not self.weights.size:
            raise InputError(
                f"weights must be a vector with an entry per rank, such as [3, 2, 1], "
                f"not of shape {self.weights.shape}"
            )
        self.weights.flags.writeable = False
        super().__init__(self.weights.shape)

    @cached_property
    def _declaration(self) -> Declaration | None:
        """An assignment of the distinct weights to the entries, in place of 2ᵐ inequalities."""
        values, counts = np.unique(self.weights, return_counts=True)
        if self.size * len(values) > _MOST_AUXILIARY_COLUMNS:
            return None
        y = real(self.size, values[0], values[-1])
        takes = binary((self.size, len(values)))
        rules = {
            "each entry takes one weight": takes.sum(axis=1) == 1,
            "each weight is used up": takes.sum(axis=0) == counts,
            "each entry equals its weight": y == takes @ values,
        }
        return Declaration.of(y).extended(rules)

    def _linear_system(self) -> LinearSystem | None:
        return self._declaration.system if self._declaration else None

    def _violation(self, rows: Floats) -> Floats:
        """Return by how much the k largest entries of a row outweigh the k largest weights."""
        excess = np.cumsum(np.sort(rows)[:, ::-1] - np.sort(self.weights)[::-1], axis=1)
        violation: Floats = np.maximum(excess.max(axis=1), -excess[:, -1])
        return violation

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_declaration"}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({preview(self.weights.tolist())})"
