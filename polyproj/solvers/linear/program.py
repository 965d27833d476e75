"""Linear and integer maximisation over a system by HiGHS, for costs of any size.

HiGHS cannot see a cost that is about a million times under the largest, as plain scores are
beside a soft mask of −1e9. Costs that come in such *tiers* are moved closer together, and the
answer is then proved best for the true costs. Failing that, the large costs decide their columns
first, and the small ones are maximised again with those fixed.
"""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.core.errors import InfeasibleError, UnboundedError
from polyproj.core.system import LinearSystem
from polyproj.solvers.linear.checked_search import Box, CheckedSearch
from polyproj.solvers.linear.checks import Checker, relaxed, rounded_inwards, sum_rounding, widened
from polyproj.solvers.linear.cost_scales import OUT_OF_SIGHT, top_tier
from polyproj.solvers.linear.highs import Answer, OutOfTimeError
from polyproj.solvers.linear.origin import origin_near

_DOMINANT = 2.0**12  # A cost this far over the others is usually as good as infinite.
_MAX_TIERS = 2  # One more would put the smallest costs out of sight again.
_TIED = 1e-9  # In whole multiples of a tier's unit.
_CHECKED_ENTRIES = 1 << 20  # Of the arrays in which points are checked at one time.


class _Tier(NamedTuple):
    """The part ``unit * multiples`` of the costs, in which the multiples are small and whole."""

    unit: float
    multiples: Floats


class LinearProgram:
    """Maximises ⟨costs, x⟩ over all the columns of a system.

    It is immutable, so threads can share it, and an answer depends on the arguments alone.
    """

    def __init__(self, system: LinearSystem) -> None:
        self._system = replace(system)  # A copy, so that a memo can hold it and free the original.

    def maximize(self, costs: Floats, *, integer: bool, zeroed: Bools | None = None) -> Floats:
        """Return a best point, with the leading columns marked in `zeroed` fixed at 0."""
        return self.solve(costs, integer=integer, zeroed=zeroed).x

    def solve(
        self,
        costs: Floats,
        *,
        integer: bool,
        zeroed: Bools | None = None,
        time_limit: float | None = None,
    ) -> Answer:
        """Maximise, and settle for the best point so far after `time_limit` seconds."""
        search = self._integer_search if integer else self._relaxed_search
        deadline = math.inf if time_limit is None else time.monotonic() + time_limit
        box = masked_box(search.system, zeroed)
        answer = _best(search, np.asarray(costs, dtype=np.float64), box, deadline)
        if answer is None:
            raise InfeasibleError("no point meets the constraints")
        return answer

    def completion(self, leading: Floats) -> Floats | None:
        """Return values of the other columns that make an output of the leading ones, if any do."""
        search = self._integer_search
        is_integer = search.system.integer[: len(leading)]
        if (leading != np.rint(leading))[is_integer].any():
            return None
        reals = np.where(is_integer, 0.0, leading)
        if origin_near(reals).any():  # Their rounding is more than a solver tolerates.
            search = CheckedSearch(_with_room_for(reals, search.system))
        box = _fixed(search.box, np.arange(len(leading)), leading)
        answer = search.best(np.zeros(search.system.n_columns), box)
        if answer is None:
            return None
        return answer.x[len(leading) :]

    @cached_property
    def _integer_search(self) -> CheckedSearch:
        return CheckedSearch(self._system)

    @cached_property
    def _relaxed_search(self) -> CheckedSearch:
        return CheckedSearch(relaxed(self._system))


def _with_room_for(leading: Floats, system: LinearSystem) -> LinearSystem:
    """Widen the rows by the rounding of their sums at these values of the leading columns."""
    room = sum_rounding(system) * (abs(system.matrix[:, : len(leading)]) @ np.abs(leading))
    return widened(system, room)


def are_outputs(system: LinearSystem, points: Floats) -> Bools:
    """Check points exactly; a guess, or else a solver, supplies missing auxiliary columns."""
    if points.shape[1] < system.n_columns:
        from polyproj.solvers.linear.completion import complete

        completed, fits = complete(system, points, whole=True)
        fits[fits] = are_outputs(system, completed[fits])
        if not fits.all():
            program = LinearProgram(system)
            distinct, copies = np.unique(points[~fits], axis=0, return_inverse=True)
            fits[~fits] = np.array([program.completion(y) is not None for y in distinct])[copies]
        return fits
    checker = Checker(rounded_inwards(system))
    n_chunks = 1 + len(points) * (system.n_rows + system.n_columns) // _CHECKED_ENTRIES
    return np.concatenate([checker.accepts(chunk) for chunk in np.array_split(points, n_chunks)])


def masked_box(system: LinearSystem, zeroed: Bools | None) -> Box:
    """Return the bounds with some columns fixed at 0; they cross where 0 is outside them."""
    box = Box(system.lower, system.upper)
    if zeroed is None:
        return box
    return _fixed(box, np.flatnonzero(zeroed), 0.0)


def _fixed(box: Box, columns: Ints, values: Floats | float) -> Box:
    lower = box.lower.copy()
    upper = box.upper.copy()
    lower[columns] = np.maximum(lower[columns], values)
    upper[columns] = np.minimum(upper[columns], values)
    return Box(lower, upper)


def _best(search: CheckedSearch, costs: Floats, box: Box, deadline: float) -> Answer | None:
    """Maximise, also where some costs are too small for a solver to see beside the others."""
    costs = np.where(box.is_free, costs, 0.0)
    tiers, rest = _peel_tiers(costs)
    if tiers:
        with suppress(UnboundedError):  # A part of the costs may be unbounded where they are not.
            answer = _best_with_tiers_shrunk(search, tiers, rest, box, deadline)
            if answer is not None:
                return answer
    answer = search.best(costs, box, deadline)
    small = np.abs(costs) < OUT_OF_SIGHT * np.abs(costs).max(initial=0.0)
    if answer is None or answer.gap or not costs[small].any():
        return answer
    # Keep what the large costs have decided, and look again at the small ones.
    large = np.flatnonzero(~small)
    try:
        refined = _best(search, costs, _fixed(box, large, answer.x[large]), deadline)
    except OutOfTimeError:
        return Answer(answer.x, _shortfall(costs * small, answer.x, box))
    return answer if refined is None else refined


def _peel_tiers(costs: Floats) -> tuple[list[_Tier], Floats]:
    """Write costs as Σ unit · multiples + rest, with each unit far above all that follows.

    Soft masks such as −1e9, and offsets common to many scores, have this form.
    """
    tiers: list[_Tier] = []
    while len(tiers) < _MAX_TIERS and costs.any():
        (unit,), multiples, rest = top_tier(costs)
        if not 0 < np.abs(rest).max() < OUT_OF_SIGHT * unit:
            break
        tiers.append(_Tier(float(unit), multiples))
        costs = rest
    return tiers, costs


def _best_with_tiers_shrunk(
    search: CheckedSearch, tiers: list[_Tier], rest: Floats, box: Box, deadline: float
) -> Answer | None:
    """Maximise with the tiers brought close enough together for a solver to see them all.

    A point that is best for the shrunk costs, and also for each leading part of them, is best
    for any wider gaps between the tiers. None means that this proof failed.
    """
    leading = [tiers[0].multiples]
    for tier in tiers[1:]:
        leading.append(_DOMINANT * leading[-1] + tier.multiples)
    step = np.abs(rest).max()
    answer = _best(search, _DOMINANT * leading[-1] + rest / step, box, deadline)
    if answer is None:
        return None
    gap = float(step) * answer.gap
    for tier, part in zip(tiers, leading, strict=True):
        shortfall = _shortfall(part, answer.x, box)
        if shortfall and not answer.gap:  # The box alone is no proof, so ask the solver.
            with suppress(OutOfTimeError):
                rival = search.best(part, box, deadline)
                if rival is None or part @ (rival.x - answer.x) > _TIED:
                    return None
                shortfall = rival.gap
        gap += tier.unit * shortfall
    return Answer(answer.x, gap)


def _shortfall(costs: Floats, x: Floats, box: Box) -> float:
    """Return how far the value of `x` lies under that of the best corner of the box."""
    used = costs != 0
    corner = np.where(costs > 0, box.upper, box.lower)
    return float(costs[used] @ (corner - x)[used])
