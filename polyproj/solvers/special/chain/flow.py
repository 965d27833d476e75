"""The flow that potentials give, on a stretch of the trellis that starts at a single node."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.exponential import exp
from polyproj.simd.jit import routine, spliced, vector_routine
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import fill, largest, largest_magnitude

_NEARLY_ONE = 1.1  # The flow of a step at the start. Closer to 1 takes more passes over its edges.


class Krylov(NamedTuple):
    """The work space of `iterative`, in flat arrays that any stretch uses from their start."""

    sources: NDArray[np.uint32]  # Of the edges that have a slope.
    targets: NDArray[np.uint32]
    slopes: Floats
    remainder: Floats  # For each node, as are the next two.
    direction: Floats
    image: Floats
    resistances: Floats  # Between each layer and the next.
    drops: Floats  # Of the potential, from each layer to the next.


class Flow(NamedTuple):
    """Arrays of edges have shape (length, n_tags, n_tags); of nodes, (length + 1, n_tags).

    Layer t has ``widths[t]`` nodes, in the first places. The other places of a node array hold 0.
    """

    widths: Ints
    reduced: Floats  # The scores, with the potentials of the start applied.
    multipliers: Floats  # What has been added to those potentials.
    excess: Floats  # What leaves each node, less what enters it.
    step: Floats  # Newton's step for the multipliers. It and the rest belong to `direction`.
    network: Floats  # For each node, its links within its layer and then to the next.
    leaks: Floats  # Each node's link to the ground.
    krylov: Krylov


@spliced
def stretch(flow: Flow, first: int, last: int) -> Flow:
    """Return the part from one layer to another."""
    edges = slice(first, last)
    nodes = slice(first, last + 1)
    return Flow(
        flow.widths[nodes],
        flow.reduced[edges],
        flow.multipliers[nodes],
        flow.excess[nodes],
        flow.step[nodes],
        flow.network[edges],
        flow.leaks[nodes],
        flow.krylov,
    )


@routine
def normalize_steps(flow: Flow, kl: bool) -> None:
    """Shift whole layers of potentials so that each step carries a flow of about 1."""
    for t in range(len(flow.reduced) - 1, -1, -1):
        n_sources = flow.widths[t]
        n_targets = flow.widths[t + 1]
        scores = flow.network[t].reshape(-1)[: n_sources * n_targets]
        for p in range(n_sources):
            for c in range(n_targets):
                scores[p * n_targets + c] = flow.reduced[t, p, c]
        level = _unit_level(scores, kl)
        fill(flow.multipliers[t, :n_sources], flow.multipliers[t + 1, 0] + level)


@vector_routine
def _unit_level(scores: Floats, kl: bool) -> float:
    """Return a level at which f(scores − level) sums to about 1."""
    highest = largest(scores)
    mass = 0.0
    if kl:
        for j in range(len(scores)):
            mass += exp(scores[j] - highest)
        return highest + math.log(mass)
    level = highest - 1.0
    for _ in range(len(scores)):  # Michelot's iteration, as in `sparsemax`.
        mass = 0.0
        count = 0
        for j in range(len(scores)):
            mass += larger(scores[j] - level, 0.0)
            if scores[j] > level:
                count += 1
        if mass < _NEARLY_ONE:
            break
        level += (mass - 1.0) / count
    return level


@routine
def evaluate(flow: Flow, point: Floats, kl: bool) -> float:
    """Write the flow that the potentials give, and return its largest imbalance."""
    for t in range(len(point)):
        ahead = flow.multipliers[t + 1]
        n_targets = flow.widths[t + 1]
        for p in range(flow.widths[t]):
            row = point[t, p]
            reduced = flow.reduced[t, p]
            here = flow.multipliers[t, p]
            if kl:
                for c in range(n_targets):
                    row[c] = exp(reduced[c] + (ahead[c] - here))
            else:
                for c in range(n_targets):
                    row[c] = larger(reduced[c] + (ahead[c] - here), 0.0)
    return measure(flow, point)


@vector_routine
def measure(flow: Flow, point: Floats) -> float:
    """Write each node's imbalance, and return the largest; inf if the flow overflows."""
    excess = flow.excess
    mass = 0.0
    fill(excess.reshape(-1), 0.0)
    excess[0, 0] = -1.0  # The unit of flow enters here.
    for t in range(len(point)):
        entering = excess[t + 1]
        for p in range(flow.widths[t]):
            row = point[t, p]
            leaving = 0.0
            for c in range(flow.widths[t + 1]):
                leaving += row[c]
                entering[c] -= row[c]
            excess[t, p] += leaving
            mass += leaving
    fill(excess[len(point)], 0.0)  # The last layer is grounded.
    if mass < np.inf:
        return largest_magnitude(excess.reshape(-1))
    return np.inf
