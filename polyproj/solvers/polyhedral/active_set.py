"""Finding Euclidean multipliers one constraint at a time, where the factor is small and dense.

This is the dual method of Goldfarb and Idnani (1983). The most violated constraint gets a growing
multiplier until it is met, while those of the *active* constraints move so that these stay tight.
One that reaches 0 leaves. A bound counts as a constraint, and the bounds come before the rows.

Invariant: the point is the projection on the active constraints, and `inverse` is that of their
Gram matrix. Updating it may lose digits. So the multipliers only start Newton's method, which
certifies them or goes on from them.

A row of a matrix is padded to whole `Lanes`, which here hold entries of one example.
"""

import math
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.limits import Limits
from polyproj.simd.jit import inlined, kernel, routine, short_loop
from polyproj.simd.lanes import WIDTH, as_lanes, larger, padded_rows
from polyproj.simd.vectors import add_padded, copy, fill
from polyproj.solvers.polyhedral.matrix import Indices, Matrix, entries, span, with_values
from polyproj.solvers.polyhedral.primal import limits_of

_DEPENDENT = 1e-11  # A constraint with this share of its square outside the active ones' span.
_STEPS_PER_VARIABLE = 20
_NOISE = 1e-13  # Relative. A smaller violation or response may be rounding.
_NONE = -1


class Workspace(NamedTuple):
    """All the memory that one thread needs."""

    # For each constraint:
    gram: Floats
    values: Floats
    lower: Floats  # Infinite while it is active, so that it cannot be chosen again.
    upper: Floats
    weights: Floats  # Turn a violation into a distance.
    spare: Floats
    # For each active constraint:
    inverse: Floats
    active: Indices
    places: Indices  # Scratch space, as `spare` is.
    sides: Floats  # The sign that its multiplier must have; 0 for an equality.
    multipliers: Floats
    response: Floats  # How fast its multiplier falls as the entering one grows.


def allocate(matrix: Matrix) -> Workspace:
    """Make a work space for one thread."""
    n_columns = len(matrix.column_start) - 1
    n_constraints = n_columns + len(matrix.row_start) - 1
    n_places = n_columns + 1
    values, lower, upper, weights, spare = padded_rows(5, n_constraints)
    sides, multipliers, response = padded_rows(3, n_places)
    return Workspace(
        gram=padded_rows(n_constraints, n_constraints),
        values=values,
        lower=lower,
        upper=upper,
        weights=weights,
        spare=spare,
        inverse=padded_rows(n_places, n_places),
        active=np.empty(n_places, np.uint32),
        places=np.empty(n_places, np.uint32),
        sides=sides,
        multipliers=multipliers,
        response=response,
    )


@kernel
def activate_batch(
    pattern: Matrix,
    values: Floats,
    limits: Limits,
    scores: Floats,
    multipliers: Floats,
    space: Workspace,
) -> None:
    """Write the rows' multipliers. `values` has a row for each example, or one for all."""
    n_columns = scores.shape[1]
    for example in range(len(scores)):
        if example < len(values):
            _write_gram(with_values(pattern, values[example]), space)
        n_active = _solve(limits_of(limits, example), scores[example], space)
        fill(multipliers[example], 0.0)
        for k in range(n_active):
            has_its_sign = space.sides[k] * space.multipliers[k] >= 0.0
            if space.active[k] >= n_columns and has_its_sign:
                multipliers[example, space.active[k] - n_columns] = space.multipliers[k]


@inlined
def _add_rows(target: Floats, factors: Floats, table: Floats, rows: Indices, length: int) -> None:
    """Add a combination of some padded rows. Each sum stays in registers."""
    for block in span(0, (length + WIDTH - 1) // WIDTH):
        total = as_lanes(target)[block]
        for k in span(0, len(rows)):
            short_loop()
            total += factors[k] * as_lanes(table[np.uint64(rows[k])])[block]
        as_lanes(target)[block] = total


@routine
def _write_gram(matrix: Matrix, space: Workspace) -> None:
    """Write the inner products of all pairs of constraints."""
    gram = space.gram
    n_columns = len(matrix.column_start) - 1
    n_rows = len(gram) - n_columns
    for j in range(n_columns):
        gram[j, j] = 1.0
    for i in range(n_rows):
        for p in entries(matrix, i):
            gram[matrix.column[p], n_columns + i] = matrix.value[p]
    for i in range(n_rows):
        its_entries = slice(matrix.row_start[i], matrix.row_start[i + 1])
        row = gram[n_columns + i]
        fill(row, 0.0)
        _add_rows(row, matrix.value[its_entries], gram, matrix.column[its_entries], len(gram))
    for c in range(len(gram)):
        space.weights[c] = 1.0 / math.sqrt(gram[c, c]) if gram[c, c] > 0.0 else 0.0


@routine
def _solve(limits: Limits, scores: Floats, space: Workspace) -> int:
    """Meet one violated constraint after another, and return how many are active in the end."""
    n_active = _start(limits, scores, space)
    noise = 0.0
    for k in range(len(scores)):
        noise = max(noise, _NOISE * abs(space.values[k]))
    for k in range(n_active):  # Steps are as long as these, and their rounding adds up.
        noise += _NOISE * abs(space.multipliers[k])
    entering = _NONE
    side = 0.0
    multiplier = 0.0
    for _ in range(_STEPS_PER_VARIABLE * len(scores)):
        if entering == _NONE:
            entering = _most_violated(space, noise)
            if entering == _NONE:
                break
            side = 1.0 if space.values[entering] > space.upper[entering] else -1.0
            multiplier = 0.0
        curvature = _respond(entering, n_active, space)
        step, leaving = _first_to_leave(side, n_active, space)
        if curvature > _DEPENDENT * space.gram[entering, entering] and n_active < len(scores):
            limit = space.upper[entering] if side > 0.0 else space.lower[entering]
            full_step = side * (space.values[entering] - limit) / curvature
            if full_step <= step:
                step = full_step
                leaving = _NONE
        if not step < math.inf:  # The set seems to be empty.
            break
        _move(entering, side * step, n_active, space)
        multiplier += side * step
        if leaving == _NONE:
            _activate(entering, multiplier, curvature, n_active, space)
            n_active += 1
            entering = _NONE
        else:
            n_active -= 1
            _release(limits, leaving, n_active, space)
    return n_active


@inlined
def _start(limits: Limits, scores: Floats, space: Workspace) -> int:
    """Clip the scores, and activate the bounds that this takes. Return how many those are."""
    n_columns = len(scores)
    copy(limits.lower, space.lower)
    copy(limits.upper, space.upper)
    copy(limits.row_lower, space.lower[n_columns:])
    copy(limits.row_upper, space.upper[n_columns:])
    fill(space.values, 0.0)
    fill(space.response, 0.0)
    n_active = 0
    for j in range(n_columns):
        entry = min(max(scores[j], limits.lower[j]), limits.upper[j])
        add_padded(space.values, entry, space.gram[j], len(space.gram))
        if entry != scores[j]:
            fill(space.inverse[n_active], 0.0)
            space.inverse[n_active, n_active] = 1.0
            _list(j, scores[j] - entry, n_active, space)
            n_active += 1
    return n_active


@inlined
def _most_violated(space: Workspace, noise: float) -> int:
    distances = space.spare
    farthest = noise
    for c in range(len(distances)):
        violation = larger(space.values[c] - space.upper[c], space.lower[c] - space.values[c])
        distances[c] = larger(violation, 0.0) * space.weights[c]
        farthest = larger(farthest, distances[c])
    if farthest > noise:
        for c in range(len(space.gram)):
            if distances[c] == farthest:
                return c
    return _NONE


@inlined
def _respond(entering: int, n_active: int, space: Workspace) -> float:
    """Write the `response`, and return how fast the entering constraint's own value falls."""
    products = space.gram[entering]
    n_met = 0  # Active constraints that share a variable with this one.
    for k in span(0, n_active):
        short_loop()
        space.places[n_met] = k
        space.spare[n_met] = products[space.active[k]]
        n_met += space.spare[n_met] != 0.0
    fill(space.response, 0.0)
    _add_rows(space.response, space.spare, space.inverse, space.places[:n_met], n_active)
    curvature = products[entering]
    for k in span(0, n_met):
        short_loop()
        curvature -= space.spare[k] * space.response[space.places[k]]
    return float(curvature)


@inlined
def _first_to_leave(side: float, n_active: int, space: Workspace) -> tuple[float, int]:
    """Return the step at which an active multiplier first reaches 0, and its place."""
    steps = space.spare
    for k in span(0, n_active):
        rate = side * space.response[k]
        steps[k] = space.multipliers[k] / rate if rate * space.sides[k] > 0.0 else math.inf
    shortest = math.inf
    first = _NONE
    for k in range(n_active):
        first = k if steps[k] < shortest else first
        shortest = min(shortest, steps[k])
    return max(shortest, 0.0), first


@inlined
def _move(entering: int, change: float, n_active: int, space: Workspace) -> None:
    """Change the entering multiplier, and all that follows from it."""
    add_padded(space.multipliers, -change, space.response, n_active)
    add_padded(space.values, -change, space.gram[entering], len(space.gram))
    n_moved = 0
    for k in span(0, n_active):
        short_loop()
        space.places[n_moved] = space.active[k]
        space.spare[n_moved] = change * space.response[k]
        n_moved += abs(space.response[k]) > _NOISE
    _add_rows(space.values, space.spare, space.gram, space.places[:n_moved], len(space.gram))


@inlined
def _list(constraint: int, multiplier: float, place: int, space: Workspace) -> None:
    is_equality = space.lower[constraint] == space.upper[constraint]
    space.active[place] = constraint
    space.multipliers[place] = multiplier
    space.sides[place] = 0.0 if is_equality else math.copysign(1.0, multiplier)
    space.lower[constraint] = -math.inf
    space.upper[constraint] = math.inf


@inlined
def _activate(
    entering: int, multiplier: float, curvature: float, place: int, space: Workspace
) -> None:
    """Border the inverse. Past the active constraints, its rows hold zeros."""
    _list(entering, multiplier, place, space)
    fill(space.inverse[place], 0.0)
    space.response[place] = -1.0
    _add_square(space.response, 1.0 / curvature, place + 1, space)


@inlined
def _release(limits: Limits, place: int, last: int, space: Workspace) -> None:
    """Take a constraint out of the inverse, and give its place to the last."""
    inverse = space.inverse
    copy(inverse[place], space.response)
    _add_square(space.response, -1.0 / inverse[place, place], last + 1, space)
    copy(inverse[last], inverse[place])
    for k in span(0, last):
        inverse[k, place] = inverse[k, last]
        inverse[k, last] = 0.0

    constraint = np.int64(space.active[place])
    row = constraint - len(limits.lower)
    space.lower[constraint] = limits.lower[constraint] if row < 0 else limits.row_lower[row]
    space.upper[constraint] = limits.upper[constraint] if row < 0 else limits.row_upper[row]
    space.active[place] = space.active[last]
    space.sides[place] = space.sides[last]
    space.multipliers[place] = space.multipliers[last]


@inlined
def _add_square(vector: Floats, factor: float, length: int, space: Workspace) -> None:
    """Add a multiple of a vector's outer product with itself to the inverse."""
    for k in span(0, length):
        short_loop()
        if abs(vector[k]) > _NOISE:
            add_padded(space.inverse[k], factor * vector[k], vector, length)
