"""Sparse L·D·Lᵀ of A·diag(weights)·Aᵀ on the working rows, one row of L at a time.

Row k of L solves a triangular system with the rows before it. Its nonzeros are the nodes on the
paths from the nonzeros of the product's row k to the root of the elimination tree. This is the
up-looking method of Davis (2005), "Algorithm 849: a concise sparse Cholesky factorization package".

The working rows and the nonzero weights change at every step and are usually few, so the pattern
is found on the way, from a tree that grows with the factor. The product itself is never stored.
Everything is indexed by the rows' numbers in A.

Invariant: between rows, `dense_row` is all zero, and the factor is that of the rows seen so far.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import inlined, kernel, routine, short_loop
from polyproj.simd.lanes import Lanes, where
from polyproj.simd.vectors import fill
from polyproj.solvers.polyhedral.budget import Budget, is_spent, spend
from polyproj.solvers.polyhedral.matrix import Indices, Matrix, entries, span

# Of each diagonal entry, added to it: rounding must not turn a dependent row's pivot negative.
_RELATIVE_SHIFT = 1e-14
_SMALLEST_PIVOT = 1e-300  # A row with a smaller one is left out, as its inverse could overflow.
_ENTRY_WORK = 8.0  # Of finding, storing and using an entry of L, beside its products.


class Factor(NamedTuple):
    """L below its unit diagonal, and D. Row k of L is stored from ``start[k]`` to ``stop[k]``."""

    start: Indices
    stop: Indices
    column: Indices
    value: Floats
    inverse_pivot: Floats


class Elimination(NamedTuple):
    """Work space: the rows seen so far, stored by columns, and the elimination tree."""

    column_stop: Indices  # Column j's entries so far end here, and begin at its `column_start`.
    entry_row: Indices
    entry_value: Floats  # Times the weight of its column.
    parent: Indices  # A root is its own parent.
    visited_by: Indices  # The last row whose pattern holds this node.
    pattern: Indices  # A stack that grows down from the end. Its start holds one path.
    dense_row: Floats


def allocate(matrix: Matrix, capacity: int) -> tuple[Factor, Elimination]:
    """Make room for a factor of at most `capacity` entries."""
    n_rows = len(matrix.row_start) - 1
    n_columns = len(matrix.column_start) - 1
    n_entries = len(matrix.value)
    capacity = min(capacity, n_rows * (n_rows - 1) // 2)
    factor = Factor(
        start=np.empty(n_rows, np.uint32),
        stop=np.empty(n_rows, np.uint32),
        column=np.empty(capacity, np.uint32),
        value=np.empty(capacity),
        inverse_pivot=np.empty(n_rows),
    )
    elimination = Elimination(
        column_stop=np.empty(n_columns, np.uint32),
        entry_row=np.empty(n_entries, np.uint32),
        entry_value=np.empty(n_entries),
        parent=np.empty(n_rows, np.uint32),
        visited_by=np.empty(n_rows, np.uint32),
        pattern=np.empty(n_rows, np.uint32),
        dense_row=np.zeros(n_rows),
    )
    return factor, elimination


@routine
def factorize(
    matrix: Matrix,
    rows: Indices,
    weights: Floats,
    shift: float,
    work_limit: float,
    factor: Factor,
    space: Elimination,
    budget: Budget,
) -> bool:
    """Factorise the matrix plus shift·I; give up past `work_limit`, the budget or the capacity."""
    _forget_rows(matrix, space)
    used = 0
    work = 0.0
    for k in rows:
        diagonal, top, gathered = _gather(matrix, k, weights, space)
        row_length = len(space.pattern) - top
        is_full = used + row_length > len(factor.value)
        if is_full or work > work_limit or is_spent(budget):
            fill(space.dense_row, 0.0)
            return False
        used, products = _record_pattern(k, used, top, factor, space)
        factor.inverse_pivot[k] = eliminate(k, diagonal, shift, factor, space.dense_row)
        work += products
        spend(budget, gathered + products + _ENTRY_WORK * row_length)
    return True


@kernel
def find_pattern(matrix: Matrix, weights: Floats, factor: Factor, space: Elimination) -> float:
    """Set the factor's pattern for all rows; return its work, or inf if it is past the capacity."""
    _forget_rows(matrix, space)
    used = 0
    work = 0.0
    for k in range(len(factor.start)):
        _, top, gathered = _gather(matrix, k, weights, space)
        for position in span(top, len(space.pattern)):
            space.dense_row[space.pattern[position]] = 0.0
        row_length = len(space.pattern) - top
        if used + row_length > len(factor.value):
            return np.inf
        used, products = _record_pattern(k, used, top, factor, space)
        work += gathered + products
    return work


@routine
def substitute(factor: Factor, rows: Indices, right_side: Floats, out: Floats) -> None:
    """Solve L·D·Lᵀ·out = right_side: forwards through L, then D, then backwards through Lᵀ."""
    for k in rows:
        out[k] = right_side[k] - _dot(factor, k, out)
    for k in rows:
        out[k] *= factor.inverse_pivot[k]
    for position in range(len(rows) - 1, -1, -1):
        k = rows[position]
        solved = out[k]
        for p in span(factor.start[k], factor.stop[k]):
            short_loop()
            out[factor.column[p]] -= factor.value[p] * solved


@inlined
def _forget_rows(matrix: Matrix, space: Elimination) -> None:
    """Empty each column, so that no row has been seen."""
    for j in range(len(space.column_stop)):
        space.column_stop[j] = matrix.column_start[j]


@inlined
def _gather(matrix: Matrix, k: int, weights: Floats, space: Elimination) -> tuple[float, int, int]:
    """Put the product's row k in `dense_row`, and the columns of L's in ``pattern[top:]``.

    Return the diagonal entry, `top`, and the work.
    """
    space.parent[k] = k
    space.visited_by[k] = k
    diagonal = 0.0
    top = len(space.pattern)
    products = np.int64(0)
    for p in entries(matrix, k):
        j = matrix.column[p]
        if weights[j] == 0.0:
            continue
        value = matrix.value[p]
        stop = space.column_stop[j]
        for q in span(matrix.column_start[j], stop):  # The earlier rows that share this column.
            i = space.entry_row[q]
            space.dense_row[i] += value * space.entry_value[q]
            if space.visited_by[i] != k:
                top = _climb(i, k, top, space)
        # Later rows will meet this entry in its column.
        space.entry_row[stop] = k
        space.entry_value[stop] = value * weights[j]
        space.column_stop[j] = stop + 1
        diagonal += value * value * weights[j]
        products += np.int64(stop) - np.int64(matrix.column_start[j])
    return diagonal, top, int(products)


@inlined
def _climb(node: int, k: int, top: int, space: Elimination) -> int:
    """Push the unvisited path from `node` towards the root, so that children precede parents."""
    length = 0
    while space.visited_by[node] != k:
        space.visited_by[node] = k
        space.pattern[length] = node
        length += 1
        if space.parent[node] == node:  # Row k is the first to reach this root.
            space.parent[node] = k
        node = space.parent[node]
    for position in range(length - 1, -1, -1):
        short_loop()
        top -= 1
        space.pattern[top] = space.pattern[position]
    return top


@inlined
def _record_pattern(
    k: int, used: int, top: int, factor: Factor, space: Elimination
) -> tuple[int, float]:
    """Give row k of L the columns ``pattern[top:]``; return L's new size, and the row's work."""
    factor.start[k] = used
    products = 0.0
    for position in span(top, len(space.pattern)):
        short_loop()
        i = space.pattern[position]
        factor.column[used] = i
        products += factor.stop[i] - factor.start[i]
        used += 1
    factor.stop[k] = used
    return used, products


@inlined
def eliminate(k: int, diagonal: Lanes, shift: Lanes, factor: Factor, dense_row: Floats) -> Lanes:
    """Turn `dense_row` into row k of L, and clear it; return the inverse of the pivot."""
    removed = 0.0
    for p in span(factor.start[k], factor.stop[k]):
        i = factor.column[p]
        entry = dense_row[i] - _dot(factor, i, dense_row)
        dense_row[i] = entry
        factor.value[p] = entry * factor.inverse_pivot[i]
        removed += entry * factor.value[p]
    for p in span(factor.start[k], factor.stop[k]):
        short_loop()
        dense_row[factor.column[p]] = 0.0
    return invert_pivot(diagonal, removed, shift)


@inlined
def invert_pivot(diagonal: Lanes, removed: Lanes, shift: Lanes) -> Lanes:
    """Return the inverse of what elimination leaves of a diagonal entry; 0 if that is nothing."""
    pivot = max(diagonal - removed, 0.0) + shift + _RELATIVE_SHIFT * diagonal
    return where(pivot > _SMALLEST_PIVOT, 1.0 / max(pivot, _SMALLEST_PIVOT), 0.0)


@inlined
def _dot(factor: Factor, row: int, vector: Floats) -> Lanes:
    """Return ⟨L[row], vector⟩, without the diagonal."""
    total = 0.0
    for p in span(factor.start[row], factor.stop[row]):
        short_loop()
        total += factor.value[p] * vector[factor.column[p]]
    return total
