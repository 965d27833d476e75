"""Rows in the units that suit the compiled search: about 1 in size, and exact where they can be."""

import numpy as np

from polyproj.core.arrays import EPSILON, Floats
from polyproj.dsl.system import LinearSystem
from polyproj.solvers.linear.checks import coefficient_range, sum_rounding

MAX_BOUND = 2.0**20  # On the size of a variable.
_DECIMAL_STEPS = (1.0, 0.1, 0.01, 0.001, 0.0001)
_MAX_DOUBT = 0.25  # In steps.


class ScaledRows:
    """Rows that every output meets, if its entries are within `MAX_BOUND`.

    A row of integer columns whose coefficients are multiples of one step, such as prices in
    cents, is counted in steps. Its sums are then exact, so a proof need not allow for rounding.
    A power of 2, which loses nothing, then brings each row to about 1.
    """

    def __init__(self, system: LinearSystem) -> None:
        smallest, largest = coefficient_range(system)
        self._is_exact = np.zeros(system.n_rows, dtype=bool)
        self._step, self._doubt = np.ones(system.n_rows), np.zeros(system.n_rows)
        for step in (smallest, *(np.full(system.n_rows, size) for size in _DECIMAL_STEPS)):
            doubt = _doubt(system, step)
            found = ~self._is_exact & (doubt < _MAX_DOUBT)
            self._step[found], self._doubt[found] = step[found], doubt[found]
            self._is_exact |= found
        self._exponent = -np.rint(np.log2(largest / self._step)).astype(np.int32)
        rows = system.entry_rows
        steps = system.matrix.data / self._step[rows]
        steps = np.where(self._is_exact[rows], np.rint(steps), steps)
        self.entries: Floats = np.ldexp(steps, self._exponent[rows])
        self.rounding: Floats = np.where(self._is_exact, 0.0, sum_rounding(system))

    def upper_limits(self, limits: Floats) -> Floats:
        """Convert upper limits of the rows; convert lower ones as ``-upper_limits(-limits)``."""
        with np.errstate(over="ignore"):  # Such a limit is out of every point's reach.
            steps = np.where(self._is_exact, np.floor(limits / self._step + self._doubt), limits)
            return np.asarray(np.ldexp(steps, self._exponent))


def _doubt(system: LinearSystem, step: Floats) -> Floats:
    """Bound how far a row's checked sum is from a whole count of steps; inf if there is none."""
    rows = system.entry_rows
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.abs(system.matrix.data) / step[rows]
        is_whole = np.abs(steps - np.rint(steps)) <= 4 * EPSILON * steps
        is_whole &= system.integer[system.matrix.indices]
        size = np.bincount(rows, np.where(is_whole, steps, np.inf), system.n_rows)
        return np.asarray(3 * sum_rounding(system) * MAX_BOUND * size)
