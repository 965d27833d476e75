"""The same factor as `cholesky` finds, by dense arithmetic: for a few rows that all meet.

The rows of each array here are padded to whole `Lanes`, which hold entries of one example.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import inlined, routine, short_loop
from polyproj.simd.lanes import WIDTH, as_lanes, padded_rows
from polyproj.solvers.polyhedral.budget import Budget, spend
from polyproj.solvers.polyhedral.cholesky import Factor, invert_pivot
from polyproj.solvers.polyhedral.matrix import Indices, Matrix, entries, span

_SPEED_UP = 8.0  # Of a product here, over one in a sparse factor.


class Dense(NamedTuple):
    """Work space, with a place for each working row."""

    columns: Floats  # The working rows' entries in each column, times its weight.
    gram: Floats  # Only its lower triangle is used.
    diagonal: Floats
    spare: Floats


def allocate(matrix: Matrix, n_rows: int) -> Dense:
    """Make room for so many working rows."""
    n_columns = len(matrix.column_start) - 1
    return Dense(
        columns=padded_rows(n_columns, n_rows),
        gram=padded_rows(n_rows, n_rows),
        diagonal=np.empty(n_rows),
        spare=padded_rows(1, n_rows)[0],
    )


@routine
def factorize(
    matrix: Matrix,
    rows: Indices,
    weights: Floats,
    shift: float,
    factor: Factor,
    space: Dense,
    budget: Budget,
) -> None:
    """Factorise the matrix plus shift·I. Each pivot is eliminated from the rows after it."""
    n = len(rows)
    n_entries = _write_gram(matrix, rows, weights, space)
    spend(budget, n_entries + n * (n_entries + n * n / 6) / _SPEED_UP)
    gram = space.gram
    for k in span(0, n):
        space.diagonal[k] = gram[k, k]
        factor.start[rows[k]] = factor.stop[rows[k]] = k * (k - 1) // 2
    column = space.spare
    for k in range(n):
        diagonal = space.diagonal[k]
        inverse_pivot = invert_pivot(diagonal, diagonal - gram[k, k], shift)
        factor.inverse_pivot[rows[k]] = inverse_pivot
        for i in span(k + 1, n):
            short_loop()
            column[i] = gram[i, k]
        for i in span(k + 1, n):
            short_loop()
            if column[i] == 0.0:
                continue
            multiple = column[i] * inverse_pivot
            place = factor.stop[rows[i]]
            factor.column[place] = rows[k]
            factor.value[place] = multiple
            factor.stop[rows[i]] = place + 1
            target = as_lanes(gram[i])
            for block in span((k + 1) // WIDTH, _n_blocks(i)):
                short_loop()
                target[block] -= multiple * as_lanes(column)[block]


@inlined
def _n_blocks(place: int) -> int:
    """Return how many `Lanes` reach as far as a place."""
    return int(np.int64(place) // WIDTH + 1)


@inlined
def _write_gram(matrix: Matrix, rows: Indices, weights: Floats, space: Dense) -> int:
    """Write A·diag(weights)·Aᵀ on the working rows, and count their entries."""
    for j in span(0, len(weights)):
        for block in span(0, _n_blocks(len(rows) - 1)):
            short_loop()
            as_lanes(space.columns[j])[block] = 0.0
    n_entries = 0
    for k in span(0, len(rows)):
        for p in entries(matrix, rows[k]):
            short_loop()
            j = matrix.column[p]
            space.columns[j, k] = matrix.value[p] * weights[j]
            n_entries += 1
    for k in span(0, len(rows)):
        for block in span(0, _n_blocks(k)):
            total = 0.0
            for p in entries(matrix, rows[k]):
                short_loop()
                total += matrix.value[p] * as_lanes(space.columns[matrix.column[p]])[block]
            as_lanes(space.gram[k])[block] = total
    return n_entries
