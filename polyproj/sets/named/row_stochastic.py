"""The hull of the square matrices with one-hot rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from polyproj.core.arrays import Bools
from polyproj.dsl.axes import AxisLike, preview, read_axis
from polyproj.dsl.variables import binary
from polyproj.sets.base import Traits
from polyproj.sets.named.simplex import register_simplices, simplices_in
from polyproj.sets.polytope import Polytope
from polyproj.sets.registry import Match, register_recognizer
from polyproj.solvers.structure.canonical import Canonical


class RowStochastic(Polytope):
    """The m × m matrices with u ≥ 0 whose rows each sum to 1: a cheap superset of `Birkhoff`.

    Its outputs have one 1 in each row.

    Parameters
    ----------
    m : int or list of str
        The number of labels, or their names, which name the columns.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.RowStochastic(2), [[0.9, 0.1], [0.7, 0.5]])
    array([[0.9, 0.1],
           [0.6, 0.4]])
    """

    traits = Traits(integer=True, nonnegative=True, own_hull=True)

    def __init__(self, m: AxisLike) -> None:
        self.m, names = read_axis(m, "m")
        y = binary((self.m, names or self.m))
        super().__init__(y, {"each row sums to 1": y.sum(axis=1) == 1})

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments by name."""
        return {"m": self.variable.axes[1]}

    def __repr__(self) -> str:
        labels = self.variable.axis_names[1]
        return f"{type(self).__name__}({preview(labels) if labels else self.m})"


register_simplices(RowStochastic)


@register_recognizer(rank=2)
def _recognize(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find a set that is m simplices of size m, and nothing else."""
    for columns in simplices_in(form, untaken):
        if len(columns) ** 2 == columns.size == form.system.size:
            yield Match(partial(RowStochastic, len(columns)), columns.reshape(1, -1))
