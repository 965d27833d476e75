"""The constraint matrix, by rows, and its products.

The vectors may hold `Lanes`. So may the entries, where each example has its own coefficients.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from polyproj.core.arrays import Floats
from polyproj.core.examples import offsets
from polyproj.simd.jit import inlined, routine, short_loop, spliced, vector_routine
from polyproj.simd.lanes import Lanes, larger, where
from polyproj.simd.vectors import fill, rounding_error

# Indices are unsigned so that Numba does not test each one for wrapping around.
Indices = NDArray[np.uint32]

_PLAIN_SUM_TERMS = 500  # A longer sum can round by more than the gap that the solver aims for.
WIDE_ROW = 100.0  # The ratio of coefficients past which tolerances follow the smallest.


class Matrix(NamedTuple):
    """Compressed sparse rows, in the order in which the factorisation eliminates them."""

    row_start: Indices
    column: Indices
    value: Floats
    column_start: Indices  # Where each column would begin if the matrix were stored by columns.

    @classmethod
    def of(cls, rows: sparse.csr_array) -> "Matrix":
        """Return SciPy's rows, with the same entries."""
        column_counts = np.bincount(rows.indices, minlength=rows.shape[1])
        return cls(
            row_start=rows.indptr.astype(np.uint32),
            column=rows.indices.astype(np.uint32),
            value=rows.data,
            column_start=offsets(column_counts).astype(np.uint32),
        )


@spliced
def with_values(matrix: Matrix, values: Floats) -> Matrix:
    """Return the same pattern with other entries."""
    return Matrix(matrix.row_start, matrix.column, values, matrix.column_start)


@inlined
def span(start: int, stop: int) -> range:
    """Return a range whose values are unsigned too."""
    return range(np.uint64(start), np.uint64(stop))


@inlined
def entries(matrix: Matrix, row: int) -> range:
    """Return the positions of a row's entries."""
    return span(matrix.row_start[row], matrix.row_start[row + 1])


@inlined
def row_dot(matrix: Matrix, row: int, vector: Floats) -> Lanes:
    """Return ⟨A[row], vector⟩."""
    total = 0.0
    for p in entries(matrix, row):
        short_loop()
        total += matrix.value[p] * vector[matrix.column[p]]
    return total


@inlined
def measure_row(matrix: Matrix, row: int, point: Floats) -> tuple[Lanes, Lanes, Lanes]:
    """Return the row's value at a point, the size of its terms, and the unit of its tolerances.

    The unit is 1 unless some coefficient is tiny beside the largest, as in a big-M row. A tiny
    gap may then hide a large error in that coefficient's variable.
    """
    if _is_full(matrix, row, point):
        activity, magnitude, smallest = _measure_full_row(matrix, row, point)
    else:
        activity = 0.0
        magnitude = 0.0
        smallest = 1.0
        for p in entries(matrix, row):
            short_loop()
            term = matrix.value[p] * point[matrix.column[p]]
            activity += term
            magnitude += abs(term)
            smallest = min(smallest, where(matrix.value[p] != 0.0, abs(matrix.value[p]), 1.0))
    if matrix.row_start[row + 1] - matrix.row_start[row] > _PLAIN_SUM_TERMS:
        activity = _compensated_dot(matrix, row, point)
    return activity, magnitude, min(1.0, WIDE_ROW * smallest)


@inlined
def _is_full(matrix: Matrix, row: int, vector: Floats) -> bool:
    """Tell whether a row has every column. Its loops then need no indices, and so vectorise."""
    return bool(matrix.row_start[row + 1] - matrix.row_start[row] == len(vector))


@vector_routine
def _measure_full_row(matrix: Matrix, row: int, point: Floats) -> tuple[Lanes, Lanes, Lanes]:
    first = matrix.row_start[row]
    activity = 0.0
    magnitude = 0.0
    negated = -1.0
    for j in span(0, len(point)):
        value = matrix.value[first + j]
        activity += value * point[j]
        magnitude += abs(value * point[j])
        negated = larger(negated, where(value != 0.0, -abs(value), -1.0))
    return activity, magnitude, -negated


@routine
def _compensated_dot(matrix: Matrix, row: int, vector: Floats) -> Lanes:
    """Return ⟨A[row], vector⟩, with what each addition rounds away added back at the end."""
    total = 0.0
    lost = 0.0
    for p in entries(matrix, row):
        short_loop()
        term = matrix.value[p] * vector[matrix.column[p]]
        lost += rounding_error(total, term)
        total += term
    return total + lost


@inlined
def add_row(matrix: Matrix, row: int, factor: Lanes, vector: Floats) -> None:
    """Add factor·A[row] to `vector`."""
    if _is_full(matrix, row, vector):
        for j in span(0, len(vector)):
            vector[j] += factor * matrix.value[matrix.row_start[row] + j]
        return
    for p in entries(matrix, row):
        short_loop()
        vector[matrix.column[p]] += factor * matrix.value[p]


@inlined
def combine_rows(matrix: Matrix, rows: Indices, factors: Floats, out: Floats) -> None:
    """Set `out` to Σ factors[i]·A[i] over `rows`."""
    fill(out, 0.0)
    for i in rows:
        add_row(matrix, i, factors[i], out)
