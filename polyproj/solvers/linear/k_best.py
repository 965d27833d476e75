"""The k best outputs from a way to find the best within a box, by Lawler's partitioning.

Each output that is taken cuts the rest of its box into smaller ones: in the j-th, the entries
before j equal the output's, and entry j is lower, or higher. So each output that is not yet taken
lies in exactly one box, and the next is the best of any box.

Few of those boxes are ever solved. An output that differs from the very best in entry j is no
better than the best that does, which is found once for each j. So entries are cut in that order,
and a box waits until its bound beats every output that has been found.

A box is an array of shape (2, size): its lower bounds, then its upper ones.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.core.chunks import chunk_size, small_chunks
from polyproj.core.errors import InfeasibleError
from polyproj.core.limits import Limits
from polyproj.core.system import LinearSystem
from polyproj.solvers.linear.batch import maximize_batch
from polyproj.solvers.min_norm.oracle import Oracle
from polyproj.solvers.network.recognition import best_flows, network_of

_GROWTH = 64.0  # Of a weight that failed to force its entries: fewer tries, against more blur.
_LARGEST_EXPONENT = 900
_FIRST_ENTRIES = 10_000  # Of the first boxes that are solved together. More would waste solves.
_LOWER = 0
_UPPER = 1


Loss = tuple[float, float]
BestWithin = Callable[[Floats], Floats]  # The best output of each box; NaN for an empty one.


class _Solved(NamedTuple):
    """The best output of a box. These sort by loss, and among equals by age."""

    loss: Loss
    age: int
    output: Floats
    box: Floats


class _Waiting(NamedTuple):
    """The boxes of ``entries[first:]`` around an output that was taken, and their least loss."""

    bound: Loss
    age: int
    parent: _Solved
    entries: Ints
    first: int


def by_forcing(oracle: Oracle, scores: Floats, k: int) -> list[Floats]:
    """Rank 0/1 outputs. Fixed entries get large scores: an answer that obeys them is the best."""
    scores = in_range(scores)
    sizes = np.abs(scores[np.isfinite(scores) & (scores != 0)])
    # The least weight that works is used, as a larger one would blur the other scores.
    first_weight = 4 * np.quantile(sizes, 0.25) if len(sizes) else 1.0
    enough = 2 * sizes.sum()  # If even this weight is not obeyed, the box is empty.

    def best_within(boxes: Floats) -> Floats:
        lower = boxes[:, _LOWER]
        upper = boxes[:, _UPPER]
        best = np.full(lower.shape, np.nan)
        unsolved = np.arange(len(boxes))
        weight = first_weight
        while len(unsolved):
            is_fixed = (lower[unsolved] == upper[unsolved]) & (scores > -np.inf)
            forcing = weight * (2 * lower[unsolved] - 1)
            outputs = oracle.probe(np.where(is_fixed, forcing, scores))
            obeys = ((lower[unsolved] <= outputs) & (outputs <= upper[unsolved])).all(axis=1)
            best[unsolved[obeys]] = outputs[obeys]
            if weight > enough:
                break
            unsolved = unsolved[~obeys]
            weight = _GROWTH * weight
        return best

    cube = np.array([np.zeros(len(scores)), scores > -np.inf])
    return _ranked(best_within, scores, cube, k, same_sum=oracle.has_constant_sum)


def by_limits(system: LinearSystem, scores: Floats, k: int) -> list[Floats]:
    """Rank the outputs of an integer program, by solving it under other bounds."""
    size = system.size
    scores = in_range(scores)
    has_whole_limits = all((limit == np.rint(limit)).all() for limit in system.limits)

    def best_within(boxes: Floats) -> Floats:
        limits = Limits._make(np.tile(limit, (len(boxes), 1)) for limit in system.limits)
        limits.lower[:, :size] = boxes[:, _LOWER]
        limits.upper[:, :size] = boxes[:, _UPPER]
        if has_whole_limits and network_of(system):
            copies = np.tile(scores, (len(boxes), 1))
            return best_flows(system, copies, limits, relax=False)[0]
        best = np.full((len(boxes), size), np.nan)
        for box in range(len(boxes)):
            its_limits = limits.take(slice(box, box + 1))
            with suppress(InfeasibleError):
                outputs, _ = maximize_batch(
                    system, scores[None], relax=False, time_limit=None, limits=its_limits
                )
                best[box] = outputs[0]
        return best

    bounds = np.array([system.lower[:size], system.upper[:size]])
    return _ranked(best_within, scores, bounds, k, same_sum=False)


def _ranked(
    best_within: BestWithin, scores: Floats, box: Floats, k: int, *, same_sum: bool
) -> list[Floats]:
    """Return up to k outputs. With `same_sum`, any 0/1 output lacks a 1 that another has."""
    return list(itertools.islice(_Ranking(best_within, scores, same_sum).outputs(box, k), k))


class _Ranking:
    """The boxes that are solved, and those that wait. Each list is a heap."""

    def __init__(self, best_within: BestWithin, scores: Floats, same_sum: bool) -> None:
        self._best_within = best_within
        self._scores = scores
        self._same_sum = same_sum
        self._clock = itertools.count()
        self._solved: list[_Solved] = []
        self._waiting: list[_Waiting] = []

    def outputs(self, box: Floats, k: int) -> Iterator[Floats]:
        """Yield the outputs of a box, best first. Past the first k, some are left out."""
        firsts = self._solve(box[None])
        if not firsts:
            return
        (self._best,) = firsts
        yield self._best.output
        self._bounds = self._find_bounds()
        self._by_bound = np.array(sorted(self._bounds, key=self._bounds.__getitem__), np.int64)
        self._divide(self._best)
        while self._solved or self._waiting:
            if self._waiting and not (
                self._solved and self._solved[0].loss <= self._waiting[0].bound
            ):
                self._solve_next_boxes()
            else:
                winner = heapq.heappop(self._solved)
                yield winner.output
                self._divide(winner)
            if len(self._solved) > 2 * k:  # The others can never be taken.
                self._solved = heapq.nsmallest(k, self._solved)

    def _solve(self, boxes: Floats) -> list[_Solved]:
        """Return the best output of each box that has one."""
        return [
            _Solved(_loss(self._scores, output), next(self._clock), output.copy(), box.copy())
            for output, box in zip(self._best_within(boxes), boxes, strict=True)
            if not np.isnan(output).any()
        ]

    def _may_differ(self, parent: _Solved) -> Bools:
        """Tell in which entries another output of the parent's box must be looked for."""
        is_free = parent.box[_LOWER] < parent.box[_UPPER]
        if self._same_sum:
            return np.asarray(is_free & (parent.output != 0))
        return np.asarray(is_free)

    def _find_bounds(self) -> dict[int, Loss]:
        """Return the least loss at which each entry differs from the best output's, if it can."""
        best = self._best
        entries = np.flatnonzero(self._may_differ(best))
        bounds: dict[int, Loss] = {}
        for chunk in small_chunks(len(entries), len(best.output)):
            boxes = np.tile(best.box, (len(entries[chunk]), 1, 1))
            for rival in self._solve(_excluding(best.output, boxes, entries[chunk])):
                entry = int((rival.box != best.box).any(axis=0).argmax())  # The one it cuts.
                bounds[entry] = min(rival.loss, bounds.get(entry, rival.loss))
        return bounds

    def _divide(self, parent: _Solved) -> None:
        """Let the rest of a box wait. Entries that differ from the best's have no bound."""
        is_changed = parent.output != self._best.output
        unchanged = self._by_bound[~is_changed[self._by_bound]]
        entries = np.append(np.flatnonzero(is_changed), unchanged)
        self._wait(parent, entries[self._may_differ(parent)[entries]], 0)

    def _wait(self, parent: _Solved, entries: Ints, first: int) -> None:
        if first >= len(entries):
            return
        entry = entries[first]
        bound = parent.loss
        if parent.output[entry] == self._best.output[entry]:
            bound = self._bounds[entry]
        heapq.heappush(self._waiting, _Waiting(bound, next(self._clock), parent, entries, first))

    def _solve_next_boxes(self) -> None:
        """Solve some of the boxes with the least bound: as many again as their parent has had."""
        _, _, parent, entries, first = heapq.heappop(self._waiting)
        size = len(self._scores)
        stop = first + min(1 + max(first, _FIRST_ENTRIES // size), chunk_size(size))
        for candidate in self._solve(_parts(parent, entries[:stop], first)):
            heapq.heappush(self._solved, candidate)
        self._wait(parent, entries, stop)


def _parts(parent: _Solved, entries: Ints, first: int) -> Floats:
    """Return the boxes of ``entries[first:]``, in each of which the earlier entries are fixed."""
    places = np.full(len(parent.output), len(entries))
    places[entries] = np.arange(len(entries))
    is_earlier = places < np.arange(first, len(entries))[:, None, None]
    boxes = np.where(is_earlier, parent.output, parent.box)
    return _excluding(parent.output, boxes, entries[first:])


def _excluding(output: Floats, boxes: Floats, entries: Ints) -> Floats:
    """Return the parts of each box in which its entry is above the output's, or below."""
    values = output[entries]
    rows = np.arange(len(boxes))
    can_rise = values + 1 <= boxes[rows, _UPPER, entries]
    above = boxes[can_rise]
    above[rows[: len(above)], _LOWER, entries[can_rise]] = values[can_rise] + 1
    can_fall = values - 1 >= boxes[rows, _LOWER, entries]
    below = boxes[can_fall]
    below[rows[: len(below)], _UPPER, entries[can_fall]] = values[can_fall] - 1
    return np.concatenate([above, below])


def _loss(scores: Floats, output: Floats) -> Loss:
    """Return −⟨scores, output⟩ in two parts, so that a large score does not swallow the others."""
    terms = (-scores[output != 0] * output[output != 0]).tolist()
    total = math.fsum(terms)
    remainder = math.fsum([*terms, -total])
    return total, remainder


def in_range(scores: Floats) -> Floats:
    """Scale huge scores down by a power of 2, so that their sums cannot overflow."""
    largest = np.abs(scores).max(initial=0.0, where=np.isfinite(scores))
    _, exponent = math.frexp(largest)
    return np.ldexp(scores, min(0, _LARGEST_EXPONENT - exponent))
