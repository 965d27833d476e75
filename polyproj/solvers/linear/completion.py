"""Guessing the auxiliary variables of a point, which proves without a solver that it is in the set.

Each row bounds a variable, given the bounds of the others. Passes over the auxiliary variables
narrow them in that way, and a last pass fixes each in turn at its value nearest to 0. Where they
stand for logic, a flow or an absolute value, that usually meets every row. A failure proves
nothing.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import EPSILON, Bools, Floats, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.limits import Limits
from polyproj.core.memo import per_set
from polyproj.core.system import LinearSystem
from polyproj.simd.jit import inlined, kernel, routine, short_loop
from polyproj.solvers.polyhedral.matrix import Matrix, entries, measure_row, span
from polyproj.solvers.polyhedral.primal import limits_of

_MOST_PASSES = 6
_FAR = 2.0**10  # Times the point's largest entry, it stands in for a missing bound.
_SLACK = 1e-11  # By which a row or a bound may be missed: a thousandth of what `contains` allows.
_PASSES = 10  # Over the matrix, for an example.


class _Ranges(NamedTuple):
    """The least and the most value of each variable, and of each row."""

    low: Floats
    high: Floats
    row_low: Floats
    row_high: Floats


def complete(
    system: LinearSystem, points: Floats, limits: Limits | None = None, *, whole: bool
) -> tuple[Floats, Bools]:
    """Return the points with guessed auxiliary variables, and which of those meet the rows.

    With `whole`, the guesses for integer variables are whole. `limits` stand in for the system's.
    """
    rows, columns, own_limits = _prepared(system)
    if limits is None:
        limits = own_limits
    points = read_only(points)
    is_whole = system.integer & whole
    completed = np.empty((len(points), system.n_columns))
    fits = np.empty(len(points), dtype=bool)

    def work(chunk: slice) -> None:
        ranges = _Ranges(*np.empty((2, system.n_columns)), *np.empty((2, system.n_rows)))
        results = completed[chunk], fits[chunk]
        _complete(rows, columns, limits.take(chunk), is_whole, points[chunk], *results, ranges)

    run_chunks(work, len(points), _PASSES * system.matrix.nnz)
    return completed, fits


@per_set
def _prepared(system: LinearSystem) -> tuple[Matrix, Matrix, Limits]:
    """Return the matrix by rows and by columns, and the limits as one row."""
    limits = Limits._make(limit[None].copy() for limit in system.limits)
    return Matrix.of(system.matrix), Matrix.of(system.matrix.T.tocsr()), limits


@kernel
def _complete(
    rows: Matrix,
    columns: Matrix,
    limits: Limits,
    is_whole: Bools,
    points: Floats,
    completed: Floats,
    fits: Bools,
    ranges: _Ranges,
) -> None:
    size = points.shape[1]
    for example in range(len(points)):
        its_limits = limits_of(limits, example)
        _start(rows, its_limits, points[example], ranges)
        for n_passes in range(_MOST_PASSES):
            has_narrowed = False
            for k in range(size, len(is_whole)):
                # Going there and back carries what is known to both ends of a chain.
                j = k if n_passes % 2 == 0 else size + len(is_whole) - 1 - k
                if ranges.low[j] < ranges.high[j]:
                    low, high = _interval(columns, its_limits, j, is_whole[j], ranges)
                    has_narrowed |= _narrow(columns, j, low, high, ranges)
            if not has_narrowed:
                break
        for j in range(len(is_whole)):
            if ranges.low[j] < ranges.high[j]:
                low, high = _interval(columns, its_limits, j, is_whole[j], ranges)
                value = min(max(0.0, low), high)
                _narrow(columns, j, value, value, ranges)
            completed[example, j] = ranges.low[j]
        fits[example] = _meets(rows, its_limits, completed[example])


@inlined
def _start(rows: Matrix, limits: Limits, point: Floats, ranges: _Ranges) -> None:
    far = _FAR
    for j in span(0, len(point)):
        ranges.low[j] = point[j]
        ranges.high[j] = point[j]
        far = max(far, np.ceil(_FAR * abs(point[j])))
    for j in span(len(point), len(ranges.low)):
        ranges.low[j] = max(limits.lower[j], min(limits.upper[j], 0.0) - far)
        ranges.high[j] = min(limits.upper[j], max(limits.lower[j], 0.0) + far)
    for i in span(0, len(ranges.row_low)):
        least = 0.0
        most = 0.0
        for p in entries(rows, i):
            short_loop()
            at_low = rows.value[p] * ranges.low[rows.column[p]]
            at_high = rows.value[p] * ranges.high[rows.column[p]]
            least += min(at_low, at_high)
            most += max(at_low, at_high)
        ranges.row_low[i] = least
        ranges.row_high[i] = most


@routine
def _interval(
    columns: Matrix, limits: Limits, j: int, is_whole: bool, ranges: _Ranges
) -> tuple[float, float]:
    """Return the range that a variable's rows leave it. If they leave none, it is one number."""
    low = ranges.low[j]
    high = ranges.high[j]
    for p in entries(columns, j):
        short_loop()
        i = columns.column[p]
        room_above = (limits.row_upper[i] - ranges.row_low[i]) / abs(columns.value[p])
        room_below = (ranges.row_high[i] - limits.row_lower[i]) / abs(columns.value[p])
        is_positive = columns.value[p] > 0.0
        high = min(high, ranges.low[j] + (room_above if is_positive else room_below))
        low = max(low, ranges.high[j] - (room_below if is_positive else room_above))
    if is_whole:
        low = np.ceil(low - _SLACK)
        high = np.floor(high + _SLACK)
    return low, max(low, high)


@routine
def _narrow(columns: Matrix, j: int, low: float, high: float, ranges: _Ranges) -> bool:
    """Give a variable a new range, and tell whether it is narrower beyond rounding."""
    rise = low - ranges.low[j]
    fall = high - ranges.high[j]
    for p in entries(columns, j):
        short_loop()
        value = columns.value[p]
        ranges.row_low[columns.column[p]] += value * (rise if value > 0.0 else fall)
        ranges.row_high[columns.column[p]] += value * (fall if value > 0.0 else rise)
    ranges.low[j] = low
    ranges.high[j] = high
    return bool(rise - fall > _SLACK)


@inlined
def _meets(rows: Matrix, limits: Limits, point: Floats) -> bool:
    """Check a point from scratch. Rounding counts against it, so a large guess excuses nothing."""
    is_met = True
    for j in span(0, len(point)):
        is_met &= limits.lower[j] - _SLACK <= point[j] <= limits.upper[j] + _SLACK
    for i in span(0, len(limits.row_lower)):
        activity, magnitude, unit = measure_row(rows, i, point)
        slack = _SLACK * unit - EPSILON * magnitude
        is_met &= limits.row_lower[i] - slack <= activity <= limits.row_upper[i] + slack
    return is_met
