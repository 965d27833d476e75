"""What can be read off the rows of a system with no solver: checks, and implied bounds."""

from dataclasses import replace

import numpy as np

from polyproj.core.arrays import EPSILON, Bools, Floats
from polyproj.core.limits import Limits
from polyproj.core.system import Labels, LinearSystem
from polyproj.core.tightening import TIGHTENING_ROUNDS, tightened
from polyproj.core.tolerances import (
    INEXACT,
    REAL_TOLERANCE,
    entry_tolerance,
    relative_rounding,
    sum_precision,
)

_ROUNDING = 8 * EPSILON  # What a coefficient may have lost on its way here, relative to its size.
_UNDER_A_STEP = 0.25  # The most that rounding may excuse, so that no whole step is ever excused.
_DECIMAL_STEPS = (1.0, 0.1, 0.01, 0.001, 0.0001)
_MOST_STEPS = 2.0**30  # In a coefficient. With more, it could be near a whole count by chance.


class Checker:
    """Tests points against rows: exactly in integer columns, and to 1e-9 in the others.

    Exactly means up to the rounding of the sum itself, so that 0.1 + 0.2 <= 0.3 holds, and
    1e9·x + y <= 1e9 does not hold at (1, 1). Sums of whole numbers under 2⁵³ are not rounded.
    """

    def __init__(self, system: LinearSystem) -> None:
        self._system = replace(system)  # A copy, so that a memo can hold it and free the original.
        self._magnitudes = abs(system.matrix)
        self._rounding = sum_rounding(system)[:, None]
        self._widths = system.upper - system.lower
        self._is_mixed = not system.integer.all()
        self._exact_below = exact_below(system)[:, None]

    def rounding(self, points: Floats) -> Floats:
        """Bound the rounding of each row's sum at whole points, in shape (n_points, n_rows)."""
        sizes = self._magnitudes @ np.abs(points.T)
        return np.asarray(np.where(sizes < self._exact_below, 0.0, self._rounding * sizes).T)

    def slack(self, points: Floats) -> Floats:
        """Return by how much each point may miss each row, in shape (n_points, n_rows)."""
        sizes = self._magnitudes @ np.abs(points.T)
        slack = self._rounding * sizes
        # A whole sum is exact, but its limit may still be a rounded one.
        np.minimum(slack, _UNDER_A_STEP, out=slack, where=sizes < self._exact_below)
        if self._is_mixed:
            slack += self._magnitudes @ self._entry_slack(points).T
        return np.asarray(slack.T)

    def violated(self, points: Floats, limits: Limits | None = None) -> Bools:
        """Return which rows each point breaks, in shape (n_points, n_rows)."""
        if limits is None:
            limits = self._system.limits
        activity = (self._system.matrix @ points.T).T
        slack = self.slack(points)
        over = activity - slack > limits.row_upper
        return np.asarray(over | (activity + slack < limits.row_lower))

    def accepts(self, points: Floats, limits: Limits | None = None) -> Bools:
        """Return which points meet the rows, the bounds and integrality."""
        if limits is None:
            limits = self._system.limits
        slack = self._entry_slack(points)
        fits = (points + slack >= limits.lower) & (points - slack <= limits.upper)
        fits &= ~self._system.integer | (points == np.rint(points))
        return np.asarray(fits.all(axis=1) & ~self.violated(points, limits).any(axis=1))

    def _entry_slack(self, points: Floats) -> Floats:
        return np.where(self._system.integer, 0.0, entry_tolerance(np.abs(points), self._widths))


def sum_rounding(system: LinearSystem) -> Floats:
    """Bound the rounding error of each row's sum, relative to the sum of its terms' sizes."""
    return relative_rounding(np.diff(system.matrix.indptr))


def rounding_room(system: LinearSystem, points: Floats, precision: float) -> Floats:
    """Bound how far rounding moves each row's sum, in shape (n_rows, n_points).

    The points have this relative precision, and their real entries may come from a solver.
    """
    magnitudes = abs(system.matrix)
    sizes = np.abs(points.T)
    is_integer = system.integer[:, None]
    of_type = sum_precision(precision, np.diff(system.matrix.indptr))[:, None]
    if precision > EPSILON:
        # A short type holds the whole numbers of an output exactly, so a big M earns no room.
        is_whole = (sizes == np.rint(sizes)) & (sizes * precision <= 2)
        is_output_like = (is_whole | ~is_integer).all(axis=0)
        is_exact = is_integer & is_output_like
        room = of_type * (magnitudes @ (sizes * ~is_exact))
        return np.asarray(room + sum_rounding(system)[:, None] * (magnitudes @ sizes))
    room = of_type * (magnitudes @ sizes)
    if not system.integer.all():
        room += sum_rounding(system)[:, None] * (magnitudes @ (sizes * ~is_integer))
    return np.asarray(room)


def exact_below(system: LinearSystem) -> Floats:
    """Return the size under which each row sums whole points exactly; 0 if it has fractions."""
    sizes = np.full(system.n_rows, INEXACT)
    sizes[system.entry_rows[system.matrix.data != np.rint(system.matrix.data)]] = 0.0
    return sizes


def coefficient_range(system: LinearSystem) -> tuple[Floats, Floats]:
    """Return the smallest and the largest size of a coefficient in each row; 1 if it has none."""
    smallest = np.ones(system.n_rows)
    largest = np.ones(system.n_rows)
    used = np.diff(system.matrix.indptr) > 0
    sizes = np.abs(system.matrix.data)
    starts = system.matrix.indptr[:-1][used]
    smallest[used] = np.minimum.reduceat(sizes, starts)
    largest[used] = np.maximum.reduceat(sizes, starts)
    return smallest, largest


def common_steps(system: LinearSystem) -> Floats:
    """Return a step of which each row's coefficients are multiples, such as a cent; else NaN."""
    smallest, _ = coefficient_range(system)
    decimal_steps = np.outer(_DECIMAL_STEPS, np.ones(system.n_rows))
    rows = system.entry_rows
    steps = np.full(system.n_rows, np.nan)
    for candidate in (smallest, *decimal_steps):
        with np.errstate(over="ignore", invalid="ignore"):
            multiples = np.abs(system.matrix.data) / candidate[rows]
            is_whole = np.abs(multiples - np.rint(multiples)) <= 4 * EPSILON * multiples
        is_whole &= multiples < _MOST_STEPS
        divides_row = np.bincount(rows, ~is_whole, system.n_rows) == 0
        steps = np.where(np.isnan(steps) & divides_row, candidate, steps)
    return steps


def relaxed(system: LinearSystem) -> LinearSystem:
    """Drop integrality."""
    return replace(system, integer=np.zeros_like(system.integer))


class Lattice:
    """The columns and rows of a system that only take whole steps."""

    def __init__(self, system: LinearSystem) -> None:
        self.step, _ = coefficient_range(system)
        multiples = system.matrix.data / self.step[system.entry_rows]
        uneven = ~system.integer[system.matrix.indices] | (multiples != np.rint(multiples))
        self.whole = np.bincount(system.entry_rows[uneven], minlength=system.n_rows) == 0
        self._integer = system.integer
        self._rounding = sum_rounding(system)

    def rounded_inwards(self, limits: Limits) -> Limits:
        """Round their limits to whole steps; no output is lost."""
        lower, upper, row_lower, row_upper = limits
        step = self.step
        rounding = self._rounding
        return Limits(
            np.where(self._integer, -_floor(-lower), lower),
            np.where(self._integer, _floor(upper), upper),
            np.where(self.whole, -_floor(-row_lower / step, rounding) * step, row_lower),
            np.where(self.whole, _floor(row_upper / step, rounding) * step, row_upper),
        )


def rounded_inwards(system: LinearSystem) -> LinearSystem:
    """Round the bounds of the columns and rows that only take whole steps; no output is lost."""
    return with_limits(system, Lattice(system).rounded_inwards(system.limits))


def with_limits(system: LinearSystem, limits: Limits) -> LinearSystem:
    """Return the same matrix under other limits."""
    return replace(system, **limits._asdict())


def widened(system: LinearSystem, room: Floats) -> LinearSystem:
    """Move both limits of each row outwards."""
    return replace(system, row_lower=system.row_lower - room, row_upper=system.row_upper + room)


def floor_within(values: Floats, doubt: Floats) -> Floats:
    """Round down, except what only rounding of up to `doubt` has put under an integer."""
    return np.asarray(np.floor(values + np.minimum(doubt, _UNDER_A_STEP)))


def _floor(values: Floats, rounding: Floats | float = _ROUNDING) -> Floats:
    return floor_within(values, rounding * np.abs(values))


def implied_bounds(system: LinearSystem) -> tuple[Floats, Floats]:
    """Return bounds that every output meets, tightened row by row.

    A real column only gets a bound that it lacks, and one loose enough never to be reached.
    """
    system = rounded_inwards(system)
    for _ in range(TIGHTENING_ROUNDS):
        lower, upper = tightened(system, REAL_TOLERANCE)
        lower = -_next_upper(-system.lower, -lower, system.integer)
        upper = _next_upper(system.upper, upper, system.integer)
        if not ((lower > system.lower) | (upper < system.upper)).any():
            break
        system = replace(system, lower=lower, upper=upper)
    return system.lower, system.upper


def _next_upper(upper: Floats, implied: Floats, integer: Bools) -> Floats:
    whole = np.floor(implied)
    if_integer = np.minimum(upper, whole)
    if_real = np.where(upper == np.inf, whole + 2, upper)
    return np.where(integer, if_integer, if_real)


def with_entries_fixed(system: LinearSystem, is_free: Bools, values: Floats) -> LinearSystem:
    """Return the system on some of the set's entries. The others have `values`, 0 at the free."""
    point = np.pad(values, (0, system.n_columns - system.size))
    is_kept = np.pad(is_free, (0, system.n_columns - system.size), constant_values=True)
    taken = system.matrix @ point
    (room,) = Checker(system).rounding(point[None])
    return LinearSystem(
        matrix=system.matrix[:, is_kept],
        row_lower=system.row_lower - taken - room,
        row_upper=system.row_upper - taken + room,
        lower=system.lower[is_kept],
        upper=system.upper[is_kept],
        integer=system.integer[is_kept],
        size=int(is_free.sum()),
        labels=Labels(),
    )
