"""The arrays of one solve, first potentials, and the flow that potentials give."""

import math
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.kernels.exponential import exp
from polyproj.kernels.jit import routine, vector_routine
from polyproj.kernels.vectors import add_multiple, fill, larger, largest, largest_magnitude


class Flow(NamedTuple):
    """Arrays of edges have shape (length, n_tags, n_tags); of nodes, (length + 1, n_tags)."""

    tops: Floats  # The largest score of each step.
    to_end: Floats  # The best score from each node to the end; -inf where no path passes.
    from_start: Floats
    reduced: Floats  # The scores, with the first potentials applied.
    multipliers: Floats  # What has been added to the first potentials.
    excess: Floats  # What leaves each node, less what enters it.
    step: Floats
    network: Floats  # For each node, its links within its layer and then to the next.
    leaks: Floats


@routine
def find_arrivals(scores: Floats, flow: Flow) -> None:
    """Write the best score from the start to each node, and strike out those that none reaches."""
    length, n_tags = scores.shape[:2]
    fill(flow.from_start[0], -np.inf)
    flow.from_start[0, 0] = 0.0
    for t in range(length):
        arrivals, top = flow.from_start[t + 1], flow.tops[t]
        fill(arrivals, -np.inf)
        for p in range(n_tags if t else 1):
            so_far, row = flow.from_start[t, p], scores[t, p]
            if so_far == -np.inf:
                flow.to_end[t, p] = -np.inf
            for c in range(n_tags):
                arrivals[c] = larger(arrivals[c], so_far + (row[c] - top))


@routine
def start_from_paths(flow: Flow, first: Floats) -> None:
    """Write potentials under which no reduced score is positive, and the best path's are 0.

    The solution's potentials then lie close by, however large the scores.
    """
    length, n_tags = len(flow.tops), first.shape[1]
    for t in range(length):
        for p in range(n_tags):
            middle = 0.5 * (flow.to_end[t, p] - flow.from_start[t, p] + flow.to_end[0, 0])
            first[t, p] = middle if flow.to_end[t, p] > -np.inf else 0.0
    fill(first[length], 0.0)


@routine
def reduce_scores(scores: Floats, flow: Flow, first: Floats) -> None:
    """Apply the first potentials, and mask the edges that lie on no path."""
    length, n_tags = scores.shape[:2]
    for t in range(length + 1):
        fill(flow.multipliers[t], 0.0)
    for t in range(length):
        top, ahead, is_open = flow.tops[t], first[t + 1], flow.to_end[t + 1]
        for p in range(n_tags):
            row, own, here = flow.reduced[t, p], scores[t, p], first[t, p]
            for c in range(n_tags):
                row[c] = (own[c] - top) + (ahead[c] - here) if is_open[c] > -np.inf else -np.inf
            if flow.to_end[t, p] == -np.inf:
                fill(row, -np.inf)


@routine
def normalize_steps(flow: Flow, kl: bool) -> None:
    """Shift whole layers of potentials so that each step carries a flow of about 1."""
    for t in range(len(flow.tops) - 1, -1, -1):
        level = _unit_level(flow.reduced[t].reshape(-1), kl)
        fill(flow.multipliers[t], flow.multipliers[t + 1, 0] + level)


@vector_routine
def _unit_level(scores: Floats, kl: bool) -> float:
    highest, mass = largest(scores), 0.0
    if kl:
        for j in range(len(scores)):
            mass += exp(scores[j] - highest)
        return highest + math.log(mass)
    level = highest - 1.0
    for _ in range(len(scores)):  # Michelot's iteration.
        mass, count = 0.0, 0
        for j in range(len(scores)):
            mass += larger(scores[j] - level, 0.0)
            count += scores[j] > level
        if mass < 1.1:
            break
        level += (mass - 1.0) / count
    return level


@routine
def evaluate(flow: Flow, point: Floats, kl: bool) -> float:
    """Write the flow that the potentials give, and return its largest imbalance."""
    length, n_tags = point.shape[:2]
    for t in range(length):
        ahead = flow.multipliers[t + 1]
        for p in range(n_tags if t else 1):
            row, reduced, here = point[t, p], flow.reduced[t, p], flow.multipliers[t, p]
            if kl:
                for c in range(n_tags):
                    row[c] = exp(reduced[c] + (ahead[c] - here))
            else:
                for c in range(n_tags):
                    row[c] = larger(reduced[c] + (ahead[c] - here), 0.0)
    return measure(point, flow.excess)


@vector_routine
def measure(point: Floats, excess: Floats) -> float:
    """Write each node's imbalance, and return the largest; inf if the flow overflows."""
    length, n_tags = point.shape[:2]
    fill(excess[0], 0.0)
    excess[0, 0], residual, mass = -1.0, 0.0, 0.0
    for t in range(length):
        fill(excess[t + 1], 0.0)
        for p in range(n_tags if t else 1):
            row, leaving = point[t, p], 0.0
            for c in range(n_tags):
                leaving += row[c]
            if leaving > 0.0:
                add_multiple(excess[t + 1], -1.0, row)
            excess[t, p] += leaving
            mass += leaving
        residual = max(residual, largest_magnitude(excess[t]))
    fill(excess[length], 0.0)
    return residual if mass < np.inf else np.inf
