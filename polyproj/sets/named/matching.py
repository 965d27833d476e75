"""The hull of the matchings between two sides."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from polyproj import kernels
from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.core.chunks import run_chunks
from polyproj.dsl.axes import AxisLike, as_declared, read_axis
from polyproj.dsl.variables import Variable
from polyproj.sets.base import Traits
from polyproj.sets.naming import NamedPolytope, read_flag
from polyproj.sets.registry import Match, register_argmax, register_own, register_recognizer
from polyproj.solvers.structure.canonical import Canonical
from polyproj.solvers.structure.grids import grids_in
from polyproj.solvers.transport import best_matchings


class Matching(NamedPolytope):
    """Matchings, as 0/1 matrices with at most one 1 in each row and each column.

    The set is their exact hull, and `argmax` finds shortest augmenting paths.

    Parameters
    ----------
    n_rows, n_columns : int or list of str
        The number of items on each side, or their names.
    partial : bool
        Whether any item may stay unmatched. Otherwise all of the shorter side is matched.

    Examples
    --------
    >>> import polyproj as pp
    >>> scores = [[2.0, 1.0, -1.0], [3.0, -2.0, -1.0]]
    >>> pp.argmax(pp.Matching(2, 3), scores)
    array([[0, 1, 0],
           [1, 0, 0]])
    >>> pp.argmax(pp.Matching(2, 2, partial=True), [[1.0, -1.0], [3.0, -2.0]])
    array([[0, 0],
           [1, 0]])
    """

    traits = Traits(integer=True, nonnegative=True, own_hull=True)

    def __init__(self, n_rows: AxisLike, n_columns: AxisLike, *, partial: bool = False) -> None:
        self.n_rows, row_names = read_axis(n_rows, "n_rows")
        self.n_columns, column_names = read_axis(n_columns, "n_columns")
        self.partial = read_flag(partial, "partial")
        axes = as_declared(row_names, self.n_rows), as_declared(column_names, self.n_columns)
        super().__init__(axes, n_rows=axes[0], n_columns=axes[1], partial=self.partial)

    def _constraints(self, y: Variable) -> dict[str, Any]:
        rules = {}
        for line, sums in (("row", y.sum(axis=1)), ("column", y.sum(axis=0))):
            if self.partial or sums.shape[0] > min(self.shape):
                rules[f"each {line} has at most one match"] = sums <= 1
            else:
                rules[f"each {line} has one match"] = sums == 1
        return rules


@register_argmax(Matching)
def _argmax(matching: Matching, scores: Floats) -> Floats:
    return best_matchings(scores, matching.partial)


@register_own("count", Matching)
def _count(matching: Matching) -> int:
    shorter, longer = sorted(matching.shape)
    sizes = range(0 if matching.partial else shorter, shorter + 1)
    return sum(math.comb(shorter, size) * math.perm(longer, size) for size in sizes)


@register_own("ragged argmax", Matching)
def _argmax_of_each(matchings: Sequence[Matching], scores: Floats, starts: Ints) -> Floats:
    shapes = np.array([each.shape for each in matchings], np.int64)
    points, is_partial = np.empty(len(scores)), np.array([each.partial for each in matchings])

    def work(some: slice) -> None:
        kernels.birkhoff.maximize_each(scores, points, starts[some], shapes[some], is_partial[some])

    run_chunks(work, len(matchings), len(scores) // len(matchings))
    return points


@register_recognizer(rank=8)
def _recognize(form: Canonical, untaken: Bools) -> Iterator[Match]:
    for (m, n), columns, lower, upper in grids_in(form, untaken):
        is_shorter = np.repeat([m <= n, n <= m], [m, n])
        for is_partial, least in ((False, is_shorter), (True, 0)):
            if (found := ((lower == least) & (upper == 1)).all(axis=1)).any():
                yield Match(partial(Matching, m, n, partial=is_partial), columns[found])
