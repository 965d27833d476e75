"""The best derivation of a forest, for one example or for one in each SIMD lane.

A pass upwards gives each node the value of its best edge: the gain of the edge's label, plus the
values of the two nodes that it leaves. A walk down from the root then takes those edges. This is
Viterbi's algorithm on a trellis, and CKY on a chart. A score of -inf rules out its entry's labels.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from polyproj.core.arrays import EPSILON, Bools, Floats, Ints
from polyproj.simd.jit import inlined, kernel, routine
from polyproj.simd.lanes import WIDTH, Lanes, as_lanes, as_one_lane, empty_lanes, larger
from polyproj.simd.vectors import fill
from polyproj.solvers.forest.graph import END, LABEL, LEFT, NO_LABEL, RIGHT, Forest

_ONE = np.uint64(1)  # Numba tests a signed index for being negative.
_HUGE = 1e300
_FEWEST_EXAMPLES = 5  # With fewer, a pass in lanes takes longer than a pass for each.
_EDGES_PER_LABEL = 3  # With fewer, to spread the scores over the lanes costs more than they save.


class Chart(NamedTuple):
    """Work space, with a column for each lane. Lanes give the same answers as one column does."""

    gains: Floats  # For each label.
    values: Floats  # For each node.
    bounds: Floats  # One number a lane: what a derivation can gain on all its labels together.
    stack: Ints  # The nodes that a walk has yet to derive.


def lanes_for_best(forest: Forest, n_examples: int) -> int:
    """Return how many lanes are worth filling."""
    if len(forest.edges) < _EDGES_PER_LABEL * len(forest.values):
        return 1
    return lanes_for(n_examples)


def lanes_for(n_examples: int) -> int:
    """Return how many lanes are worth filling, where the passes take most of the time."""
    if n_examples >= _FEWEST_EXAMPLES and is_jitted(maximize):
        return WIDTH
    return 1


def new_chart(forest: Forest, n_lanes: int) -> Chart:
    """Return work space. The gain of no label and the value of END are 0, and stay so."""
    numbers = empty_lanes(len(forest.values) + forest.n_nodes, n_lanes)
    numbers.fill(0.0)
    return Chart(
        gains=numbers[: len(forest.values)],
        values=numbers[len(forest.values) :],
        bounds=np.empty(n_lanes),
        stack=np.empty(len(forest.levels) + 2, np.int64),
    )


@kernel
def maximize(
    forest: Forest, chart: Chart, scores: Floats, outputs: Floats, is_clear: Bools
) -> None:
    """Write each example's best output, and whether rounding leaves no doubt that it alone is."""
    for first in range(0, len(scores), len(chart.bounds)):
        n_lanes = min(len(chart.bounds), len(scores) - first)
        for lane in range(n_lanes):
            set_scores(forest, chart, lane, scores[first + lane])
        measure(forest, chart)
        for lane in range(n_lanes):
            size = size_of_sums(forest, chart, lane)
            margin = 0.0
            if size < _HUGE:
                margin = trace(forest, chart, lane, outputs[first + lane])
            is_clear[first + lane] = margin > 4 * EPSILON * (forest.most_labels + 2) * size


@routine
def set_scores(forest: Forest, chart: Chart, lane: int, scores: Floats) -> None:
    """Put an example's scores in a lane."""
    gains = chart.gains[:, lane]
    total = 0.0
    highest = 0.0
    for label in range(_ONE, np.uint64(len(gains))):
        gain = gain_of(forest, scores, label)
        gains[label] = gain
        total += larger(gain, 0.0)
        highest = larger(highest, gain)
    chart.bounds[lane] = highest * forest.most_labels
    if not forest.repeats:
        chart.bounds[lane] = min(chart.bounds[lane], total)


@inlined
def gain_of(forest: Forest, scores: Floats, label: int) -> float:
    """Return what taking a label adds to a derivation's score."""
    score = scores[forest.entries[label]]
    return float(score * forest.values[label] if score > -np.inf else score)


@routine
def size_of_sums(forest: Forest, chart: Chart, lane: int) -> float:
    """Bound the sums that were rounded. It is inf or NaN if no output is left, or on overflow."""
    # A derivation that could compete loses no more on some labels than it gains on the others.
    return float(4 * chart.bounds[lane] + abs(chart.values[forest.root, lane]))


@routine
def measure(forest: Forest, chart: Chart) -> None:
    """Find the best value of each node, in every lane and in plain arithmetic."""
    if len(chart.bounds) == WIDTH:
        _measure(forest, as_lanes(chart.gains), as_lanes(chart.values))
    else:
        _measure(forest, as_one_lane(chart.gains), as_one_lane(chart.values))


@routine
def _measure(forest: Forest, gains: Floats, values: Floats) -> None:
    for node in range(_ONE, np.uint64(len(values))):
        edge: Any = np.uint64(forest.starts[node])
        stop = forest.starts[node + _ONE]
        if edge == stop:  # The root of a forest without outputs.
            values[node] = -np.inf
            continue
        best = through(forest, edge, gains, values)
        while edge + _ONE < stop:
            edge += _ONE
            best = max(best, through(forest, edge, gains, values))
        values[node] = best


@inlined
def through(forest: Forest, edge: int, gains: Floats, values: Floats) -> Lanes:
    """Return the gain of an edge, plus the values of the nodes that it leaves."""
    value = values[forest.edges[edge, LEFT]]
    label = forest.edges[edge, LABEL]
    right = forest.edges[edge, RIGHT]
    # Most edges lack one of these, in a pattern that the processor predicts.
    if label != NO_LABEL:
        value += gains[label]
    if right != END:
        value += values[right]
    return value


@routine
def trace(forest: Forest, chart: Chart, lane: int, output: Floats) -> float:
    """Write the best output of a lane with finite sums, and return its lead over the runner-up."""
    gains = chart.gains[:, lane]
    values = chart.values[:, lane]
    fill(output, 0.0)
    margin = np.inf
    n_waiting = begin(forest, chart.stack)
    while n_waiting > 0:
        node = chart.stack[n_waiting - 1]
        chosen = first_edge(forest, node)
        best = -np.inf
        second = -np.inf
        for edge in range(chosen, first_edge(forest, node + 1)):
            value = through(forest, edge, gains, values)
            chosen = edge if value > best else chosen
            second = larger(second, min(value, best))
            best = larger(best, value)
        margin = min(margin, best - second)
        n_waiting = take(forest, chosen, chart.stack, n_waiting, output)
    return margin


@inlined
def first_edge(forest: Forest, node: int) -> int:
    """Return the number of a node's first edge, as a signed integer."""
    return int(np.int64(forest.starts[node]))


@inlined
def begin(forest: Forest, stack: Ints) -> int:
    """Start a walk down from the root, and return how many nodes are waiting."""
    stack[0] = forest.root
    return int(forest.root != END)


@inlined
def take(forest: Forest, edge: int, stack: Ints, n_waiting: int, output: Floats) -> int:
    """Derive the node on top of the stack by one of its edges; return how many nodes then wait."""
    label = forest.edges[edge, LABEL]
    output[forest.entries[label]] += forest.values[label]
    n_waiting -= 1
    for side in (RIGHT, LEFT):
        stack[n_waiting] = forest.edges[edge, side]
        n_waiting += forest.edges[edge, side] != END
    return n_waiting
