"""Balancing the flow on a given working set, one stretch at a time.

Where a layer has a single working node, the whole flow passes through it, so what happens on one
side cannot affect the other. Such layers cut the trellis into *stretches*: each runs from a layer
`first` of one node to the next such layer `last`, or to the end. Each is a small projection of its
own, solved by Newton's method. A stretch of a single edge needs no solving: it carries 1.

Only differences of potentials matter. So the stretches are solved from the last to the first, each
with the potentials of its last layer held still. That moves the potential of its first node, and
all earlier ones must move with it, so that their edges keep their flow. These moves add up in
`shift`, which each layer receives when the sweep reaches it.

Within a stretch, a layer's working nodes are packed into its first *places*, p and c below.
`trellis.tags` gives the tag in each place.
"""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import routine, spliced
from polyproj.simd.vectors import fill
from polyproj.solvers.special import damped_newton
from polyproj.solvers.special.chain.direction import find_direction
from polyproj.solvers.special.chain.flow import Flow, evaluate, measure, normalize_steps, stretch
from polyproj.solvers.special.chain.working_set import Trellis
from polyproj.solvers.special.damped_newton import newton_method

# Where the potentials come from.
WARM = 0  # From other scores. They get a few steps, and none if they are far off.
COLD = 1  # From the best paths.
GROWN = 2  # From these scores, before nodes were added. Only stretches with a new node change.

_FAR = 8.0  # A long detour leaves a larger imbalance at its ends. A cold start is then faster.

_converge = newton_method(evaluate, find_direction)


@spliced
def solve_stretches(
    scores: Floats, trellis: Trellis, potentials: Floats, goal: float, start: int, kl: bool
) -> float:
    """Update the potentials, and the trellis's flow and masses. Return the largest imbalance."""
    last = len(scores)
    shift = 0.0
    worst_residual = 0.0
    while last > 0:
        first, last, shift = _next_unsolved(scores, trellis, potentials, last, shift, start, kl)
        if first == last:
            break
        flow = stretch(trellis.flow, first, last)
        _load_stretch(scores, trellis, potentials, first, last)
        residual = _balance(flow, trellis.point[first:last], goal, start, kl)
        _store_stretch(trellis, potentials, first, last)
        worst_residual = max(worst_residual, residual)
        shift += flow.multipliers[0, 0]
        last = first
    if abs(shift) < np.inf:
        return worst_residual
    return np.inf  # The potentials have overflowed.


@routine
def _next_unsolved(
    scores: Floats,
    trellis: Trellis,
    potentials: Floats,
    last: int,
    shift: float,
    start: int,
    kl: bool,
) -> tuple[int, int, float]:
    """Sweep back from layer `last` to the next stretch that needs Newton's method.

    Return its first and last layers, both 0 if there is none, and the new shift. On the way, this
    lists each layer's nodes, settles the single edges, and passes over the solved stretches.
    """
    widths = trellis.flow.widths
    if last == len(scores):  # The sweep begins. Any other `last` has been listed as a `first`.
        _enter_layer(trellis, potentials[last], last, shift)
    has_new_node = False
    for first in range(last - 1, -1, -1):
        if trellis.has_new_node[first + 1]:
            has_new_node = True
        trellis.has_new_node[first + 1] = False
        _enter_layer(trellis, potentials[first], first, shift)
        if widths[first] != 1:
            continue  # The stretch begins further back.
        if last == first + 1 and widths[last] == 1:
            shift += _settle_single_edge(scores, trellis, potentials, first, kl)
        elif has_new_node or start != GROWN:
            return first, last, shift
        last = first
        has_new_node = False
    return 0, 0, shift


@routine
def _enter_layer(trellis: Trellis, potentials: Floats, t: int, shift: float) -> None:
    """Shift the potentials of layer t, and write the tags and the number of its working nodes."""
    width = 0
    for tag in range(len(potentials)):
        potentials[tag] += shift
        trellis.tags[t, width] = tag  # Always store and sometimes advance: no branch.
        width += int(not np.isnan(potentials[tag]))
    trellis.flow.widths[t] = width


@spliced
def _settle_single_edge(
    scores: Floats, trellis: Trellis, potentials: Floats, t: int, kl: bool
) -> float:
    """Send the flow along the only edge of step t. Return the move of its source's potential."""
    source = trellis.tags[t, 0]
    target = trellis.tags[t + 1, 0]
    full_score = 0.0 if kl else 1.0  # The reduced score that f turns into a flow of 1.
    score = scores[t, source, target] - trellis.tops[t]
    potential = score + potentials[t + 1, target] - full_score
    move = potential - potentials[t, source]
    potentials[t, source] = potential
    trellis.point[t, 0, 0] = 1.0
    fill(trellis.masses[t + 1], 0.0)
    trellis.masses[t + 1, target] = 1.0
    return float(move)


@routine
def _load_stretch(
    scores: Floats, trellis: Trellis, potentials: Floats, first: int, last: int
) -> None:
    """Write the reduced scores of a stretch, so that Newton's multipliers can start from 0."""
    flow = trellis.flow
    fill(flow.multipliers[first : last + 1].reshape(-1), 0.0)
    for t in range(first, last):
        top = trellis.tops[t]
        ahead = potentials[t + 1]
        targets = trellis.tags[t + 1]
        for p in range(flow.widths[t]):
            source = trellis.tags[t, p]
            reduced = flow.reduced[t, p]
            outgoing = scores[t, source]
            here = potentials[t, source]
            for c in range(flow.widths[t + 1]):
                reduced[c] = (outgoing[targets[c]] - top) + (ahead[targets[c]] - here)


@spliced
def _balance(flow: Flow, point: Floats, goal: float, start: int, kl: bool) -> float:
    """Run Newton's method on one stretch, and return its largest imbalance."""
    if start == COLD or len(point) == 1:  # For a single step, this is nearly the answer.
        normalize_steps(flow, kl)
    residual = evaluate(flow, point, kl)
    n_steps = damped_newton.COLD_STEPS
    if start == GROWN and residual > _FAR:
        return residual
    if start == WARM:
        if residual > damped_newton.WARM_RESIDUAL:
            return residual
        n_steps = damped_newton.WARM_STEPS
    _converge(flow, point, residual, goal, n_steps, kl)
    if not kl:
        _clear_traces(flow, point, 2.0 * goal)
    return measure(flow, point)


@routine
def _clear_traces(flow: Flow, point: Floats, noise: float) -> None:
    """Clear what Newton's method leaves on entries that it brings down to exactly 0."""
    for t in range(len(point)):
        for p in range(flow.widths[t]):
            for c in range(flow.widths[t + 1]):
                carried = point[t, p, c]
                point[t, p, c] = carried if carried > noise else 0.0


@routine
def _store_stretch(trellis: Trellis, potentials: Floats, first: int, last: int) -> None:
    """Add a solved stretch's multipliers to the potentials, and write its nodes' masses."""
    flow = trellis.flow
    tags = trellis.tags
    masses = trellis.masses
    for t in range(first, last):
        fill(masses[t + 1], 0.0)
        for p in range(flow.widths[t]):
            potentials[t, tags[t, p]] += flow.multipliers[t, p]
            for c in range(flow.widths[t + 1]):
                masses[t + 1, tags[t + 1, c]] += trellis.point[t, p, c]
