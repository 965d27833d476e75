"""The hull of permutation matrices."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from polyproj import kernels
from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.core.chunks import run_chunks, run_iterative
from polyproj.dsl.axes import AxisLike, as_declared, read_axis
from polyproj.dsl.variables import Variable
from polyproj.sets.base import Traits
from polyproj.sets.naming import NamedPolytope
from polyproj.sets.registry import Match, register_argmax, register_projection, register_recognizer
from polyproj.solvers.structure.canonical import Canonical
from polyproj.solvers.structure.runs import alike, rank_in_group


class Birkhoff(NamedPolytope):
    """The doubly stochastic m × m matrices: u ≥ 0, and each row and column sums to 1.

    Its outputs are the permutation matrices, indexed ``[rank, label]``.

    Parameters
    ----------
    m : int or list of str
        The number of labels, or their names.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.Birkhoff(2), [[0.9, 0.1], [0.3, 0.5]])
    array([[0.75, 0.25],
           [0.25, 0.75]])
    """

    traits = Traits(integer=True, nonnegative=True, own_hull=True)
    _encoding = "permutation matrices"

    def __init__(self, m: AxisLike) -> None:
        self.m, names = read_axis(m, "m, the side of the square matrices,")
        super().__init__((self.m, names or self.m), m=as_declared(names, self.m))

    def _constraints(self, y: Variable) -> dict[str, Any]:
        return {"one label per rank": y.sum(axis=1) == 1, "one rank per label": y.sum(axis=0) == 1}


def _project(
    birkhoff: Birkhoff, scores: Floats, tol: float, state: Floats | None, *, kl: bool
) -> tuple[Floats, Floats, Floats]:
    return run_iterative(kernels.birkhoff.project, scores, (2 * birkhoff.m,), state, float(tol), kl)


for geometry in ("euclidean", "kl"):
    register_projection(Birkhoff, geometry, iterative=True)(partial(_project, kl=geometry == "kl"))


@register_argmax(Birkhoff)
def _argmax(birkhoff: Birkhoff, scores: Floats) -> Floats:
    points, maximize = np.empty(scores.shape), kernels.birkhoff.maximize
    run_chunks(lambda chunk: maximize(scores[chunk], points[chunk]), len(scores), birkhoff.size)
    return points


@register_recognizer(rank=6)
def _recognize(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find the components whose rows are the lines of a square grid, each summing to 1."""
    system, components = form.system, form.components
    m = np.rint(np.sqrt(components.sizes)).astype(np.int64)
    found = untaken & (m > 1) & (m * m == components.sizes)
    found &= form.all_rows(form.is_sum & (form.lengths == m[form.of_row]))
    found &= components.all_columns((system.lower == 0) & (system.upper >= 1))
    if not found.any():
        return
    is_vertical = _cross_the_first_row(form)
    found &= _every_line_sums_to_one(form, is_vertical, m)

    m_of_column = m[components.of_column]
    coordinates = np.stack([m_of_column - 1] * 2)  # A line that was left out comes last.
    lines = rank_in_group(2 * form.of_row + is_vertical)
    found &= form.all_rows(lines < m[form.of_row])
    entries = (is_vertical[system.entry_rows].astype(np.int64), system.matrix.indices)
    coordinates[entries] = lines[system.entry_rows]
    n_lines = np.zeros_like(coordinates)
    np.add.at(n_lines, entries, 1)
    places = coordinates[0] * m_of_column + coordinates[1]
    order = components.arranged_by(places)
    fills_grid = np.empty(system.n_columns, dtype=bool)
    fills_grid[order] = places[order] == rank_in_group(components.of_column[order])
    found &= components.all_columns(fills_grid & (n_lines <= 1).all(axis=0))
    for members in alike(found, m):
        columns = components.columns(members, order)
        yield Match(partial(Birkhoff, math.isqrt(columns.shape[1])), columns)


def _cross_the_first_row(form: Canonical) -> Bools:
    """Tell which rows share a column with the first row of their component."""
    matrix, is_first = form.system.matrix, rank_in_group(form.of_row) == 0
    crosses: Bools = ~is_first & (abs(matrix) @ (abs(matrix).T @ is_first) > 0)
    return crosses


def _every_line_sums_to_one(form: Canonical, is_vertical: Bools, m: Ints) -> Bools:
    """Both directions have one total, so equalities in one make ≤ or ≥ in the other tight."""
    lower, upper = form.system.row_lower, form.system.row_upper
    at_most, at_least = (lower <= 1) & (upper == 1), (lower == 1) & (upper >= 1)
    exact = at_most & at_least
    tight = form.all_rows(exact | is_vertical) | form.all_rows(exact | ~is_vertical)
    tight &= form.all_rows(at_most) | form.all_rows(at_least)
    one_left_out = (form.n_rows == 2 * m - 1) & form.all_rows(exact)
    holds: Bools = ((form.n_rows == 2 * m) & tight) | one_left_out
    return holds
