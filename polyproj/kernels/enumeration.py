"""Listing the integer points of a system, by depth-first search with propagation.

`rows` is ``(starts, columns, entries, row_lower, row_upper)`` and `uses` is the transposed
pattern, ``(starts, rows)``. A `box` has shape (2, n_columns). Each change of a bound goes on a
`trail`, as ``(column, old lower, old upper)``, so that backtracking can undo it.
"""

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.kernels.jit import kernel, routine

Rows = tuple[Ints, Ints, Floats, Floats, Floats]
Uses = tuple[Ints, Ints]
# The trail, the rows that wait for propagation, a flag for each of those, and the counters below.
State = tuple[Floats, Ints, Bools, Ints]

_TRAIL, _WAITING, _WORK_LEFT = 0, 1, 2
GAVE_UP = -1


@kernel
def list_points(
    rows: Rows, uses: Uses, integer: Bools, box: Floats, state: State, path: Ints, out: Floats
) -> int:
    """Fill `out` with the leading columns of the points, in lexicographic order; count them.

    Propagation uses the bounds of continuous columns but never settles them. `path` holds the
    column and the length of the trail at each choice. Gives up when `out` or the work runs out.
    """
    counters, size = state[3], out.shape[1]
    n_found = depth = column = 0
    while True:
        alive = _propagate(rows, uses, integer, box, state)
        if counters[_WORK_LEFT] < 0:
            return GAVE_UP
        if alive:
            column = _next_free(integer, box, column)
            if column < len(integer):
                path[depth, 0], path[depth, 1] = column, counters[_TRAIL]
                depth += 1
                _narrow(uses, box, state, column, box[0, column], box[0, column])
                continue
            if n_found == len(out):
                return GAVE_UP
            for entry in range(size):
                out[n_found, entry] = box[0, entry]
            n_found += 1
            counters[_WORK_LEFT] -= len(integer)
        if not depth:
            return n_found
        depth -= 1
        column = path[depth, 0]
        _undo(box, state, path[depth, 1])
        _narrow(uses, box, state, column, box[0, column] + 1, box[1, column])


@routine
def _next_free(integer: Bools, box: Floats, column: int) -> int:
    while column < len(integer) and not (integer[column] and box[0, column] < box[1, column]):
        column += 1
    return column


@routine
def _propagate(rows: Rows, uses: Uses, integer: Bools, box: Floats, state: State) -> bool:
    """Tighten the box by each waiting row, and return whether it may still hold a point."""
    _, waiting, is_waiting, counters = state
    alive = True
    while counters[_WAITING]:
        counters[_WAITING] -= 1
        row = waiting[counters[_WAITING]]
        is_waiting[row] = False
        alive = (
            alive and counters[_WORK_LEFT] >= 0 and _tighten(rows, uses, integer, box, state, row)
        )
    return alive


@routine
def _tighten(rows: Rows, uses: Uses, integer: Bools, box: Floats, state: State, row: int) -> bool:
    starts, columns, entries, row_lower, row_upper = rows
    least = most = 0.0
    for k in range(starts[row], starts[row + 1]):
        one, other = entries[k] * box[0, columns[k]], entries[k] * box[1, columns[k]]
        least += min(one, other)
        most += max(one, other)
    state[3][_WORK_LEFT] -= 2 + starts[row + 1] - starts[row]
    room_up, room_down = row_upper[row] - least, most - row_lower[row]
    if room_up < 0 or room_down < 0:
        return False
    for k in range(starts[row], starts[row + 1]):
        column, step = columns[k], abs(entries[k])
        lower, upper = box[0, column], box[1, column]
        if integer[column] and step * (upper - lower) > min(room_up, room_down):
            rise, fall = (room_up, room_down) if entries[k] > 0 else (room_down, room_up)
            new_lower = max(lower, upper - np.floor(fall / step))
            new_upper = min(upper, lower + np.floor(rise / step))
            if new_lower > new_upper:
                return False
            if new_upper - new_lower < upper - lower:
                _narrow(uses, box, state, column, new_lower, new_upper)
    return True


@routine
def _narrow(uses: Uses, box: Floats, state: State, column: int, lower: float, upper: float) -> None:
    trail, waiting, is_waiting, counters = state
    top = counters[_TRAIL]
    if top == len(trail):
        counters[_WORK_LEFT] = -1
        return
    trail[top, 0], trail[top, 1], trail[top, 2] = column, box[0, column], box[1, column]
    counters[_TRAIL] += 1
    box[0, column], box[1, column] = lower, upper
    starts, rows = uses
    counters[_WORK_LEFT] -= 1 + starts[column + 1] - starts[column]
    for k in range(starts[column], starts[column + 1]):
        if not is_waiting[rows[k]]:
            is_waiting[rows[k]] = True
            waiting[counters[_WAITING]] = rows[k]
            counters[_WAITING] += 1


@routine
def _undo(box: Floats, state: State, length: int) -> None:
    trail, counters = state[0], state[3]
    while counters[_TRAIL] > length:
        counters[_TRAIL] -= 1
        top = counters[_TRAIL]
        column = int(trail[top, 0])
        box[0, column], box[1, column] = trail[top, 1], trail[top, 2]
