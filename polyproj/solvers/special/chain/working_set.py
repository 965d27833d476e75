"""The nodes that the flow may use: those whose potential is not NaN.

A Euclidean projection uses few. They are guessed from the best paths, and the guess grows until no
detour through other nodes would gain anything. Under KL they are all the nodes on some path.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.jit import allocator, routine
from polyproj.simd.vectors import copy, count_above, fill, largest
from polyproj.solvers.special.chain.flow import Flow, Krylov
from polyproj.solvers.special.chain.paths import best_move, best_onward, count_sources, relax

_REACH = 2.0  # A lone detour gains at most this: it leaves two edges that carry the whole flow.
_GROUND = 1e-300  # The last layer's potentials must be 0, which is to say under this.
_CROWD = 4.0  # Among more nodes than this, the reach shrinks in proportion.
_GROWTH = 2  # New nodes in a round, for each that a layer has. Fewer take more rounds.
_MOST_TRIALS = 20  # To part gains that may be tied.
_SHRINKING = 0.8  # Of the reach, in one trial. Closer to 1 takes more passes over the layer.


class Trellis(NamedTuple):
    """The arrays of one solve. Nodes are indexed by tag."""

    tops: Floats  # The largest score of each step.
    to_end: Floats  # The best score from each node to the end. `grow` overwrites it,
    arrivals: Floats  # and this one, from the start to each node.
    masses: Floats  # The flow through each node.
    line: Floats  # Scratch space for one layer.
    has_new_node: Ints  # Which layers have gained a node since they were solved.
    tags: Ints  # The tag in each place of the flow's layers.
    point: Floats  # The flow on the edges between those places.
    flow: Flow


@allocator
def new_trellis(length: int, n_tags: int) -> Trellis:
    """Allocate the arrays for chains of this length."""
    nodes = np.empty((7, length + 1, n_tags))
    edges = np.empty((2, length, n_tags, n_tags))
    layers = np.empty((2, length + 1), np.int64)
    tags = np.empty((length + 1, n_tags), np.int64)
    network = np.empty((length, n_tags, 2 * n_tags))
    ends = np.empty((2, length * n_tags**2), np.uint32)
    vectors = np.empty((5, (length + 1) * n_tags))
    krylov = Krylov(
        sources=ends[0],
        targets=ends[1],
        slopes=network.reshape(-1),  # Only one of the two is in use at a time.
        remainder=vectors[0],
        direction=vectors[1],
        image=vectors[2],
        resistances=vectors[3],
        drops=vectors[4],
    )
    flow = Flow(
        widths=layers[0],
        reduced=edges[0],
        multipliers=nodes[0],
        excess=nodes[1],
        step=nodes[2],
        network=network,
        leaks=nodes[3],
        krylov=krylov,
    )
    return Trellis(
        tops=np.empty(length),
        to_end=nodes[4],
        arrivals=nodes[5],
        masses=nodes[6],
        line=np.empty(n_tags),
        has_new_node=layers[1],
        tags=tags,
        point=edges[1],
        flow=flow,
    )


@routine
def start_from_paths(
    scores: Floats, trellis: Trellis, potentials: Floats, keep: bool, kl: bool
) -> None:
    """Choose nodes, and potentials that make the best path's reduced scores 0 and none positive.

    The solution's potentials then lie close by, however large the scores. Both `to_end` and the
    negated `arrivals` are such potentials, and their mean leaves slack on more of the other edges.
    With `keep`, the nodes that are in the working set stay.
    """
    length, n_tags = scores.shape[:2]
    to_end = trellis.to_end
    arrivals = trellis.arrivals
    through = trellis.line  # The score of the best path through each node of a layer.
    best_tag = int(np.int64(0))  # For a literal 0, Numba would compile `best_move` once more.
    for t in range(length + 1):
        for p in range(n_tags):
            through[p] = arrivals[t, p] + to_end[t, p]
        least = -np.inf if kl else _least_promising(through)
        for p in range(n_tags):
            potential = 0.0
            if t < length:
                potential = 0.5 * (to_end[t, p] - arrivals[t, p] + to_end[0, 0])
            # One best path is always in, so that rounding cannot leave the nodes unconnected.
            is_chosen = through[p] > least or p == best_tag
            is_kept = keep and not np.isnan(potentials[t, p])
            potentials[t, p] = potential if is_chosen or is_kept else np.nan
        if t < length:
            best_tag = best_move(scores, trellis.tops, to_end, t, best_tag)


@routine
def _least_promising(through: Floats) -> float:
    """Guess how good a node's best path must be. Where many share the flow, detours gain less."""
    top = largest(through)
    reach = _REACH
    while count_above(through, top - reach) * reach > _CROWD * _REACH:
        reach *= _SHRINKING
    return top - reach


@routine
def resume(trellis: Trellis, potentials: Floats, kl: bool) -> bool:
    """Fit the potentials of other scores to this trellis. Return False if they cannot serve."""
    for t in range(len(potentials)):
        limit = _GROUND if t == len(potentials) - 1 else np.inf
        n_working = 0
        for p in range(potentials.shape[1]):
            if trellis.arrivals[t, p] + trellis.to_end[t, p] == -np.inf:  # It is on no path.
                potentials[t, p] = np.nan
            elif abs(potentials[t, p]) < limit:
                n_working += 1
            elif kl or not np.isnan(potentials[t, p]):  # KL needs every node that is on a path.
                return False
        if n_working == 0:
            return False
    return True


@routine
def grow(scores: Floats, trellis: Trellis, potentials: Floats, noise: float) -> bool:
    """Add the nodes of the detours that gain most. Return whether any node was new.

    A detour leaves the flow, passes through nodes that have none, and rejoins it or ends. It gains
    if its reduced scores sum to more than `noise`. If none does, the negated arrivals are
    potentials at which no edge of a node without flow would carry any.
    """
    if not _find_detours(scores, trellis, potentials, noise):
        return False
    length, n_tags = scores.shape[:2]
    onward = trellis.to_end  # The best reduced score from each node back to the flow.
    gains = trellis.line
    has_grown = False
    fill(onward[length], 0.0)
    for t in range(length, 0, -1):
        for p in range(n_tags):
            if trellis.masses[t, p] != 0.0:
                onward[t, p] = potentials[t, p]
            elif t < length:
                onward[t, p] = best_onward(scores[t, p], trellis.tops[t], onward[t + 1])
            is_outside = np.isnan(potentials[t, p])
            gains[p] = trellis.arrivals[t, p] + onward[t, p] if is_outside else -np.inf
        least = _least_gain(gains, noise, most=_GROWTH * trellis.flow.widths[t])
        for p in range(n_tags):
            if gains[p] > least:  # The two ends of its detour share the gain.
                potentials[t, p] = onward[t, p] - 0.5 * gains[p] if t < length else 0.0
                trellis.has_new_node[t] = True
                has_grown = True
    return has_grown


@routine
def _find_detours(scores: Floats, trellis: Trellis, potentials: Floats, noise: float) -> bool:
    """Write the arrivals, and tell whether a detour gains.

    This is Viterbi's pass, except that each node with flow starts afresh from its potential.
    """
    length, n_tags = scores.shape[:2]
    arrivals = trellis.arrivals
    masses = trellis.masses
    by_detour = trellis.line  # The next layer's best arrivals from nodes without flow.
    has_gain = False
    arrivals[0, 0] = -potentials[0, 0]
    for t in range(length):
        n_sources = count_sources(t, n_tags)
        fill(by_detour, -np.inf)
        for p in range(n_sources):
            if masses[t, p] == 0.0:
                relax(by_detour, arrivals[t, p], scores[t, p], trellis.tops[t])
        copy(by_detour, arrivals[t + 1])
        for p in range(n_sources):
            if masses[t, p] != 0.0:
                relax(arrivals[t + 1], arrivals[t, p], scores[t, p], trellis.tops[t])
        for c in range(n_tags):
            if masses[t + 1, c] != 0.0:
                arrivals[t + 1, c] = -potentials[t + 1, c]
                has_gain |= by_detour[c] + potentials[t + 1, c] > noise
            elif t + 1 == length:
                has_gain |= arrivals[length, c] > noise
    return has_gain


@routine
def _least_gain(gains: Floats, noise: float, most: int) -> float:
    """Return a level that about `most` of the gains exceed, and the largest if that is no noise."""
    top = largest(gains)
    least = noise
    for _ in range(_MOST_TRIALS):
        if count_above(gains, least) <= most:
            break
        least = top - _SHRINKING * (top - least)
    return least
