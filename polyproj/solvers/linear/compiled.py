"""The compiled search: it answers the examples that it can prove, and leaves the rest to HiGHS.

For a small integer program, a call to HiGHS costs far more than the solving. This file prepares a
batch for the branch and bound of `search`, which runs on a dense tableau without leaving compiled
code. An answer counts only if it has passed two independent tests: the search has proved that no
point is better, and the point meets the rows as they were declared.
"""

import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.core.chunks import run_chunks
from polyproj.core.limits import Limits
from polyproj.core.system import LinearSystem
from polyproj.solvers.linear.checks import (
    Checker,
    Lattice,
    coefficient_range,
    common_steps,
    implied_bounds,
    sum_rounding,
)
from polyproj.solvers.linear.cost_scales import resolution

_MAX_TABLEAU = 1 << 20  # Entries. A pivot touches them all, so larger systems go to HiGHS.
_MAX_STACK = 1 << 23  # Entries that one thread keeps for waiting nodes.
_FRAME_MARGIN = 8  # A frame's vectors take no more room than this many rows and columns.
_SPARE_DEPTH = 64  # A search splits a 0/1 column once on its way down, but others more often.

# Work is counted in entries of the tableau, so that no answer depends on a clock.
_BUDGET = 1 << 28  # For one example, before HiGHS takes over.
_WORK_PER_SECOND = 1 << 30  # Turns a time limit into work.

# Between these costs, no product leaves the range of floats.
_MIN_COST = 1e-200
_MAX_COST = 1e200
_MAX_BOUND = 2.0**20  # On the size of a variable, so that the rounding of a row has a bound.
_MAX_DOUBT = 0.25  # In steps. A row whose sum is less certain is not counted in steps.


class _Box(NamedTuple):
    """The limits of the tableau's variables: the columns, and then the scaled rows."""

    lower: Floats
    upper: Floats


def fits_tableau(system: LinearSystem) -> bool:
    """Return whether a system is small enough for the compiled search."""
    return 0 < (system.n_rows + 1) * system.n_columns <= _MAX_TABLEAU


class CompiledSearch:
    """Maximises by the dual simplex method, with branch and bound, from the same start each time.

    It is immutable, so threads can share it, and an answer depends on its own example alone.
    """

    def __init__(self, system: LinearSystem) -> None:
        from polyproj.solvers.linear.certificate import Rows
        from polyproj.solvers.polyhedral.matrix import Matrix

        self._system = replace(system)  # A copy, so that a memo can hold it and free the original.
        self._lattice = Lattice(system)
        self._checker = Checker(system)
        self._scaled = _ScaledRows(system)
        matrix = Matrix.of(system.matrix)._replace(value=self._scaled.entries)
        self._rows = Rows(matrix, self._scaled.rounding, system.integer.copy())
        self._limits = self._lattice.rounded_inwards(_boxed_limits(system))
        self._box = self._box_of(self._limits)

    def maximize(
        self, scores: Floats, limits: Limits | None, time_limit: float | None
    ) -> tuple[Floats, Bools]:
        """Return a point over all the columns for each row of scores, and which are proved best."""
        if limits is None:
            limits = self._limits
            box = self._box
        else:
            limits = self._lattice.rounded_inwards(limits)
            box = self._box_of(limits)
        budget = _BUDGET
        if time_limit is not None:
            budget = int(min(_BUDGET, time_limit * _WORK_PER_SECOND))

        n = self._system.n_columns
        costs, box = self._masked(scores, box)
        tried = np.flatnonzero(_is_tame(costs, box.lower[:, :n], box.upper[:, :n]))
        if len(tried) < len(scores):
            costs = costs[tried]
            box = _Box(box.lower[tried], box.upper[tried])

        points = np.zeros((len(scores), n))
        proved = np.zeros(len(scores), dtype=bool)
        points[tried], proved[tried] = self._search(costs, box, budget)
        proved &= self._checker.accepts(points, limits)
        return points + 0.0, proved  # Adding 0 turns -0.0 into 0.0.

    def _box_of(self, limits: Limits) -> _Box:
        row_lower = -self._scaled.upper_limits(-limits.row_lower)
        row_upper = self._scaled.upper_limits(limits.row_upper)
        return _Box(np.hstack([limits.lower, row_lower]), np.hstack([limits.upper, row_upper]))

    def _masked(self, scores: Floats, box: _Box) -> tuple[Floats, _Box]:
        """Return the costs and the box of each example, with its masked columns fixed at 0."""
        size = self._system.size
        lower, upper = np.empty((2, len(scores), box.lower.shape[-1]))
        lower[:] = box.lower
        upper[:] = box.upper
        masked = scores == -np.inf
        if masked.any():
            np.maximum(lower[:, :size], 0.0, out=lower[:, :size], where=masked)
            np.minimum(upper[:, :size], 0.0, out=upper[:, :size], where=masked)
        # A fixed column adds the same to every point, so it gets no cost.
        costs = np.zeros((len(scores), self._system.n_columns))
        np.copyto(costs[:, :size], scores, where=lower[:, :size] < upper[:, :size])
        return costs, _Box(lower, upper)

    def _search(self, costs: Floats, box: _Box, budget: int) -> tuple[Floats, Bools]:
        from polyproj.solvers.linear.search import Examples, allocate, search_batch

        m = self._system.n_rows
        n = self._system.n_columns
        tolerances = resolution(costs, box.upper[:, :n] - box.lower[:, :n], self._system.integer)
        depth = _stack_depth(self._system)
        points = np.empty(costs.shape)
        proved = np.empty(len(costs), dtype=bool)
        abandoned = threading.Event()

        def work(chunk: slice) -> None:
            space = allocate(m, n, depth)
            first = chunk.start
            # Examples differ too much to size chunks by, so the kernel pauses to let Ctrl-C in.
            while first < chunk.stop and not abandoned.is_set():
                rest = slice(first, chunk.stop)
                examples = Examples(costs[rest], box.lower[rest], box.upper[rest], tolerances[rest])
                first += search_batch(
                    self._rows, examples, budget, _BUDGET, points[rest], proved[rest], space
                )

        try:
            run_chunks(work, len(points), (m + 1) * n)
        finally:
            abandoned.set()
        return points, proved


def _stack_depth(system: LinearSystem) -> int:
    """Return how many nodes may wait at once."""
    n_integer = int(system.integer.sum())
    if n_integer == 0:
        return 0
    frame_size = (system.n_rows + _FRAME_MARGIN) * (system.n_columns + _FRAME_MARGIN)
    return min(n_integer + _SPARE_DEPTH, _MAX_STACK // frame_size)


def _boxed_limits(system: LinearSystem) -> Limits:
    """Return a system's limits, with the bounds that its rows imply where it lacks some."""
    if np.isfinite(system.lower).all() and np.isfinite(system.upper).all():
        return system.limits
    return Limits(*implied_bounds(system), system.row_lower, system.row_upper)


def _is_tame(costs: Floats, lower: Floats, upper: Floats) -> Bools:
    """Return which examples have a box that is bounded and not empty, and moderate costs."""
    sizes = np.abs(costs)
    is_tame = (lower >= -_MAX_BOUND) & (lower <= upper) & (upper <= _MAX_BOUND)
    is_tame &= (sizes <= _MAX_COST) & ((sizes >= _MIN_COST) | (sizes == 0))
    return np.asarray(is_tame.all(axis=1))


class _ScaledRows:
    """Rows that every output meets, if its entries are within `_MAX_BOUND`.

    A row of integer columns whose coefficients are multiples of one step, such as prices in
    cents, is counted in steps. Its sums are then exact, so a proof need not allow for rounding.
    A power of 2, which loses nothing, then brings each row to about 1.
    """

    def __init__(self, system: LinearSystem) -> None:
        step = common_steps(system)
        _, largest = coefficient_range(system)
        # In steps. It is not finite for a row with a real column, or without a step.
        sizes = abs(system.matrix) @ np.where(system.integer, 1.0, np.inf) / step
        # How far a row's checked sum may be from a whole count of steps.
        doubt = 3 * sum_rounding(system) * _MAX_BOUND * sizes
        self._is_exact = doubt < _MAX_DOUBT
        self._step = np.where(self._is_exact, step, 1.0)
        self._doubt = np.where(self._is_exact, doubt, 0.0)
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
