"""The tests for the named sets, each made on all components at once.

All these sets have integral vertices (a permutahedron is only accepted where its integer
variables do), so `argmax` finds the same optimum whichever variables were declared integer.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.sets.base import ConvexSet
from polyproj.sets.named.birkhoff import Birkhoff
from polyproj.sets.named.budget import Budget
from polyproj.sets.named.order_simplex import OrderSimplex
from polyproj.sets.named.permutahedron import Permutahedron
from polyproj.sets.named.reals import Reals
from polyproj.sets.named.row_stochastic import RowStochastic
from polyproj.sets.named.simplex import Simplex
from polyproj.sets.named.unit_cube import UnitCube
from polyproj.solvers.structure.canonical import ROUNDING, Canonical
from polyproj.solvers.structure.runs import equal_rows, rank_in_group


class Match(NamedTuple):
    """Copies of a named set, which is only built if the match is used."""

    build: Callable[[], ConvexSet]
    columns: Ints


def named_matches(form: Canonical) -> Iterator[Match]:
    """Yield the named sets among the components; where two fit, the faster takes it."""
    untaken = form.eligible.copy()
    for family in (_boxes, _budgets, _order_simplices, _birkhoffs, _permutahedra):
        for match in list(family(form, untaken)) if untaken.any() else ():
            untaken[form.components.of_column[match.columns]] = False
            yield match


def _groups(found: Bools, *parameters: Ints | Floats) -> list[Ints]:
    """Return the found components, in groups that share their parameters."""
    members = np.flatnonzero(found)
    return [members[group] for group in equal_rows(np.column_stack(parameters)[members])]


def _boxes(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find the free variables, and the 0/1 variables that no row restricts."""
    system, components = form.system, form.components
    idle = form.is_sum & (system.row_lower <= 0) & (system.row_upper >= form.lengths)
    unit = components.all_columns((system.lower == 0) & (system.upper == 1))
    free = components.all_columns(np.isinf(system.lower) & np.isinf(system.upper) & ~system.integer)
    kinds = {
        UnitCube: unit & (form.n_rows <= 1) & form.all_rows(idle),
        Reals: free & (form.n_rows == 0),
    }
    for kind, found in kinds.items():
        columns = np.flatnonzero((untaken & found)[components.of_column])
        if len(columns):
            yield Match(partial(kind, len(columns)), columns[None])
    if system.n_columns == 1 and system.lower[0] == system.upper[0] == 1:
        yield Match(partial(Simplex, 1), np.zeros((1, 1), np.int64))


def _budgets(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find the components with one row, their sum, between whole numbers."""
    system, components = form.system, form.components
    fewest, most = np.zeros((2, components.count))
    fewest[form.of_row] = np.maximum(system.row_lower, 0)
    most[form.of_row] = np.minimum(system.row_upper, form.lengths)
    capped = (system.upper == 1) | ((system.upper > 1) & (most <= 1)[components.of_column])
    found = untaken & (form.n_rows == 1) & form.all_rows(form.is_sum)
    found &= components.all_columns((system.lower == 0) & capped)
    found &= (fewest == np.rint(fewest)) & (most == np.rint(most)) & (fewest <= most)
    for members in _groups(found, components.sizes, fewest, most):
        columns = components.columns(members)
        size, lower, upper = columns.shape[1], int(fewest[members[0]]), int(most[members[0]])
        if not lower == upper == 1:
            yield Match(partial(Budget, size, lower=lower, upper=upper), columns)
        elif len(members) == size and columns.size == system.size:
            yield Match(partial(RowStochastic, size), columns.reshape(1, -1))
        else:
            yield Match(partial(Simplex, size), columns)


def _order_simplices(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find the components whose rows, each a ≥ b, form one path from 1 down to 0."""
    system, components = form.system, form.components
    # The bounds keep a difference within ±1, so a limit beyond that says nothing.
    falls = (system.row_lower == 0) & (system.row_upper >= 1)
    rises = (system.row_upper == 0) & (system.row_lower <= -1)
    found = untaken & (components.sizes > 1) & (form.n_rows == components.sizes - 1)
    found &= form.all_rows((form.lengths == 2) & ~form.is_sum & (falls | rises))
    if not found.any():
        return
    rows = found[form.of_row]
    larger = np.where(falls, form.entry(0), form.entry(1))[rows]
    smaller = np.where(falls, form.entry(1), form.entry(0))[rows]
    n_below = np.bincount(larger, minlength=system.n_columns)
    n_above = np.bincount(smaller, minlength=system.n_columns)
    top = np.where(n_above == 0, system.upper == 1, system.upper >= 1)
    bottom = np.where(n_below == 0, system.lower == 0, system.lower <= 0)
    found &= components.all_columns((n_below <= 1) & (n_above <= 1) & top & bottom)
    order = components.arranged_by(_depths(larger, smaller, system.n_columns))
    for members in _groups(found, components.sizes):
        columns = components.columns(members, order)
        yield Match(partial(OrderSimplex, columns.shape[1] + 1), columns)


def _depths(parents: Ints, children: Ints, size: int) -> Ints:
    """Return each node's depth in a forest, by pointer doubling."""
    ancestors, depths = np.arange(size), np.zeros(size, np.int64)
    ancestors[children], depths[children] = parents, 1
    for _ in range(size.bit_length()):
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    return depths


def _birkhoffs(form: Canonical, untaken: Bools) -> Iterator[Match]:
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
    for members in _groups(found, m):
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


def _permutahedra(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find the components that bound the sum of every subset, or of its complement."""
    system, components = form.system, form.components
    sizes = components.sizes
    is_total = (form.lengths == sizes[form.of_row]) & (system.row_lower == system.row_upper)
    found = untaken & (sizes > 2) & form.all_rows(form.is_sum) & ~form.all_rows(~is_total)
    found &= np.log2(form.n_rows + sizes) >= sizes - 1
    for members in _groups(found, sizes):
        columns = components.columns(members)
        weights = _subset_weights(form, members, columns)
        # A mask fixes an entry at 0. Among negative weights that is no face of the set, and
        # there the declaration has outputs that are no rearrangement.
        valid = (weights >= 0).all(axis=1)
        valid &= (weights == np.rint(weights)).all(axis=1) | ~system.integer[columns].any(axis=1)
        for group in equal_rows(weights[valid]):
            yield Match(partial(Permutahedron, weights[valid][group[0]]), columns[valid][group])


def _subset_weights(form: Canonical, members: Ints, columns: Ints) -> Floats:
    """Return the weights of each member, largest first, or NaN if it is no permutahedron."""
    system, (n_members, size) = form.system, columns.shape
    bit = np.zeros(system.n_columns)
    bit[columns] = singletons = 2 ** np.arange(size)
    rows = np.flatnonzero(np.isin(form.of_row, members))
    subsets = np.searchsorted(members, form.of_row[rows]), (system.matrix @ bit)[rows].astype(int)
    lower, upper = np.full((n_members, 2**size), -np.inf), np.full((n_members, 2**size), np.inf)
    lower[:, 0] = upper[:, 0] = 0
    lower[:, singletons], upper[:, singletons] = system.lower[columns], system.upper[columns]
    lower[subsets], upper[subsets] = system.row_lower[rows], system.row_upper[rows]
    most = np.minimum(upper, upper[:, -1:] - lower[:, ::-1])
    most[np.isinf(most)] = np.nan

    by_count = most[:, 2 ** np.arange(size + 1) - 1]
    weights: Floats = np.diff(by_count)
    slack = ROUNDING * np.abs(most).max(axis=1, keepdims=True)
    symmetric = np.abs(most - by_count[:, np.bitwise_count(np.arange(2**size))]) <= slack
    weights[~(symmetric.all(axis=1) & (np.diff(weights) <= slack).all(axis=1))] = np.nan
    return weights
