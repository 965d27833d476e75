"""The best path through a trellis (Viterbi), and the distribution over all (forward-backward).

Both start from each node's *value*, its best score to the end. A best path follows edges that lose
nothing against the values. For p(path) ∝ exp(score), a backward pass finds each edge's probability
given its source, and a forward pass multiplies these along the paths. Every exponent is measured
from the values, so that nothing overflows and large scores do not cancel.
"""

import math

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.exponential import exp
from polyproj.simd.jit import inlined, kernel, routine
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import add_multiple, fill, largest, total


@inlined
def count_sources(t: int, n_tags: int) -> int:
    """Return how many nodes of layer t a path can leave. All paths start at tag 0."""
    if t == 0:
        return 1
    return n_tags


@routine
def find_values(scores: Floats, tops: Floats, values: Floats) -> bool:
    """Write the best score from each node to the end, and return whether there is a path.

    Each step's scores count from its entry in `tops`, so that a shared offset costs no precision.
    """
    length, n_tags = scores.shape[:2]
    fill(values[length], 0.0)
    for t in range(length - 1, -1, -1):
        n_sources = count_sources(t, n_tags)
        top = -np.inf
        for p in range(n_sources):
            top = larger(top, largest(scores[t, p]))
        tops[t] = top if top > -np.inf else 0.0
        fill(values[t], -np.inf)
        for p in range(n_sources):
            values[t, p] = best_onward(scores[t, p], tops[t], values[t + 1])
    return bool(values[0, 0] > -np.inf)


@inlined
def best_onward(scores: Floats, top: float, values: Floats) -> float:
    """Return the value of a node, from its edges and the values of the next layer."""
    best = -np.inf
    for c in range(len(scores)):
        best = larger(best, (scores[c] - top) + values[c])
    return best


@routine
def find_arrivals(scores: Floats, tops: Floats, arrivals: Floats) -> None:
    """Write the best score from the start to each node."""
    length, n_tags = scores.shape[:2]
    fill(arrivals[0], -np.inf)
    arrivals[0, 0] = 0.0
    for t in range(length):
        fill(arrivals[t + 1], -np.inf)
        for p in range(count_sources(t, n_tags)):
            relax(arrivals[t + 1], arrivals[t, p], scores[t, p], tops[t])


@inlined
def relax(arrivals: Floats, so_far: float, scores: Floats, top: float) -> None:
    """Raise the arrivals at the next layer to what the edges of one node offer."""
    for c in range(len(arrivals)):
        arrivals[c] = larger(arrivals[c], so_far + (scores[c] - top))


@routine
def best_move(scores: Floats, tops: Floats, values: Floats, t: int, p: int) -> int:
    """Return the first tag by which a best path leaves the node [t, p]."""
    last_tag: int = scores.shape[2] - 1
    for c in range(last_tag):
        falls_short = (scores[t, p, c] - tops[t]) + values[t + 1, c] < values[t, p]
        if not falls_short:
            return c
    return last_tag


@routine
def _mark_best_path(scores: Floats, tops: Floats, values: Floats, path: Floats) -> None:
    p = int(np.int64(0))  # For a literal 0, Numba would compile `best_move` once more.
    for t in range(len(scores)):
        c = best_move(scores, tops, values, t, p)
        path[t, p, c] = 1.0
        p = c


@kernel
def viterbi(scores: Floats, paths: Floats) -> None:
    """Mark each example's first best path in zeroed `paths`; NaN if the masks leave none."""
    length, n_tags = scores.shape[1:3]
    tops = np.empty(length)
    values = np.empty((length + 1, n_tags))
    for example in range(len(scores)):
        if find_values(scores[example], tops, values):
            _mark_best_path(scores[example], tops, values, paths[example])
        else:
            paths[example, 0, 0, 0] = np.nan


@routine
def _backward(scores: Floats, tops: Floats, values: Floats, logs: Floats, moves: Floats) -> None:
    """Write each edge's probability given its source, and each node's log-sum over its value."""
    length, n_tags = scores.shape[:2]
    fill(logs[length], 0.0)
    for t in range(length - 1, -1, -1):
        fill(logs[t], 0.0)
        for p in range(n_tags):
            if values[t, p] > -np.inf:
                row = moves[t, p]
                outgoing = scores[t, p]
                ahead = values[t + 1]
                logs_ahead = logs[t + 1]
                top = tops[t]
                value = values[t, p]
                for c in range(n_tags):
                    row[c] = (((outgoing[c] - top) + ahead[c]) - value) + logs_ahead[c]
                highest = largest(row)
                for c in range(n_tags):
                    row[c] = exp(row[c] - highest)
                mass = total(row)
                _scale(row, 1.0 / mass)
                logs[t, p] = highest + math.log(mass)


@routine
def _scale(values: Floats, factor: float) -> None:
    for i in range(len(values)):
        values[i] *= factor


@kernel
def forward_backward(scores: Floats, marginals: Floats, modes: Floats, surprisals: Floats) -> None:
    """Fill zeroed `marginals` and `modes`, and −log p(mode); NaN there if there is no path."""
    length, n_tags = scores.shape[1:3]
    tops = np.empty(length)
    values = np.empty((length + 1, n_tags))
    logs = np.empty((length + 1, n_tags))
    reached = np.empty((length + 1, n_tags))  # The probability of each node.
    for example in range(len(scores)):
        if not find_values(scores[example], tops, values):
            surprisals[example] = np.nan
            continue
        _mark_best_path(scores[example], tops, values, modes[example])
        _backward(scores[example], tops, values, logs, marginals[example])
        surprisals[example] = logs[0, 0]
        fill(reached[0], 0.0)
        reached[0, 0] = 1.0
        for t in range(length):
            fill(reached[t + 1], 0.0)
            for p in range(n_tags):
                _scale(marginals[example, t, p], reached[t, p])
                add_multiple(reached[t + 1], 1.0, marginals[example, t, p])
