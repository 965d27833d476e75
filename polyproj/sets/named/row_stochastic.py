"""The hull of the square matrices with one-hot rows."""

import numpy as np
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
import math
from polyproj import kernels
from polyproj.core.arrays import EPSILON, Bools, Floats, Ints
from polyproj.core.chunks import run_chunks, run_kernel
from polyproj.core.geometry import GEOMETRIES
from polyproj.dsl.axes import as_declared
from polyproj.sets.base import Traits, are_whole
from polyproj.sets.registry import Match, register_argmax, register_marginals, register_projection, register_recognizer, register_vjp
from polyproj.solvers.gibbs import Gibbs, in_chunks, over_one_hots, require_some_output, softmax
from polyproj.solvers.structure.canonical import ROUNDING, Canonical
from polyproj.solvers.structure.runs import alike, equal_rows, rank_in_group
from polyproj.sets.named.simplex import register_simplices, simplices_in
from polyproj.dsl.axes import AxisLike, preview, read_axis
from polyproj.dsl.variables import binary
from polyproj.sets.polytope import Polytope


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
