"""The network simplex method, exact for scores of any size.

An arc outside the tree closes a cycle in it. If that cycle gains, flow is sent round it until an
arc reaches a bound, and that arc leaves the tree. The flow is best when no cycle gains. It begins
on artificial arcs, whose score is so low that they are emptied if the network has any flow at all.

Invariant: every node can send some flow to the root within the tree. That keeps pivots of size 0
from going round for ever (Cunningham, "A network simplex method", 1976).

The scores are rounded to whole numbers of up to 60 bits, so gains are exact. Rounding changes the
gain of a cycle by less than the number of nodes. So an arc that gains or loses more than that has
its flow in every best solution (Tardos, "A strongly polynomial minimum cost circulation algorithm",
1985). Such arcs are fixed, and the others are solved again on the next digits of their scores.
"""

import math

import numpy as np

from polyproj.core.arrays import EPSILON, Floats
from polyproj.simd.jit import inlined, kernel, routine, spliced
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import fill, largest_magnitude
from polyproj.solvers.network.start import start
from polyproj.solvers.network.tree import (
    NONE,
    Arcs,
    Tree,
    gain,
    meeting_point,
    refresh,
    rehang,
    signed,
)
from polyproj.solvers.polyhedral.matrix import span

_BITS = 60  # For the sum of the scores on a path. A gain adds up a few of those.
_LARGEST_EXPONENT = 1000
_PIVOTS_PER_ARC = 100  # Only rounding in fractional flows could take more.


@kernel
def maximize(
    scores: Floats, lower: Floats, upper: Floats, flows: Floats, arcs: Arcs, tree: Tree
) -> None:
    """Write each example's best flow on the first arcs; NaN if it has none, or none is best.

    The scores are those of the first arcs too. The bounds have a row for each example, or one.
    """
    n_nodes = len(tree.parent) - 1
    n_real = len(arcs.flow) - n_nodes
    for example in range(len(scores)):
        row = example % len(lower)
        is_solved = _load(scores[example], lower[row], upper[row], arcs)
        largest_score = _take_digits(arcs, tree)
        start(arcs, tree, largest_score)
        rounding = min(0.5, EPSILON * n_nodes * largest_magnitude(arcs.flow))
        while is_solved:
            is_solved = _optimize(arcs, tree) and largest_magnitude(arcs.flow[n_real:]) <= rounding
            if not _fix_clear_arcs(arcs, tree):
                break
            _take_digits(arcs, tree)
        for arc in range(flows.shape[1]):
            flow = min(max(arcs.flow[arc], arcs.lower[arc]), arcs.upper[arc])
            flows[example, arc] = flow + 0.0 if is_solved else np.nan


@routine
def _load(scores: Floats, lower: Floats, upper: Floats, arcs: Arcs) -> bool:
    """Give each arc the flow nearest to 0, and tell whether all have one. A mask asks for 0."""
    fill(arcs.score, 0)
    fill(arcs.remainder, 0.0)
    has_flows = True
    for arc in range(len(lower)):
        least = lower[arc]
        most = upper[arc]
        if arc < len(scores) and scores[arc] == -np.inf:
            least = max(least, 0.0)
            most = min(most, 0.0)
        if arc < len(scores) and least < most:
            arcs.remainder[arc] = scores[arc]
        has_flows &= least <= most
        arcs.lower[arc] = least
        arcs.upper[arc] = most
        arcs.flow[arc] = min(max(0.0, least), most)
        _allow_moves(arcs, arc)
    return has_flows


@inlined
def _allow_moves(arcs: Arcs, arc: int) -> None:
    arcs.rise[arc] = int(arcs.flow[arc] < arcs.upper[arc])
    arcs.fall[arc] = -int(arcs.flow[arc] > arcs.lower[arc])


@routine
def _take_digits(arcs: Arcs, tree: Tree) -> int:
    """Magnify the scores, and move whole parts of the remainders into them. Return their limit."""
    size = 0.0
    for arc in range(len(arcs.score)):
        size = larger(size, abs(arcs.score[arc]) + abs(arcs.remainder[arc]))
    bits = _BITS - math.frexp(float(len(tree.parent)))[1]
    factor = math.ldexp(1.0, min(bits - math.frexp(size)[1], _LARGEST_EXPONENT))
    for arc in range(len(arcs.score)):
        magnified = factor * arcs.remainder[arc]
        whole = np.rint(magnified)
        arcs.score[arc] = int(factor * arcs.score[arc]) + int(whole)
        arcs.remainder[arc] = magnified - whole
    return 1 << bits


@routine
def _optimize(arcs: Arcs, tree: Tree) -> bool:
    """Pivot until no cycle gains, each time on the best arc of a block. Tell whether that ended."""
    root = len(tree.parent) - 1
    for node in range(root):
        if tree.parent[node] == root:
            refresh(arcs, tree, node)
    n_real = len(arcs.flow) - root
    block_size = int(math.sqrt(n_real)) + 1
    pivots_left = _PIVOTS_PER_ARC * len(arcs.flow)
    first = 0
    n_idle = 0  # The arcs that were seen since the last pivot.
    while n_idle < n_real:
        stop = min(first + block_size, n_real)
        entering = _best_arc(arcs, tree, first, stop)
        n_idle += stop - first
        first = stop % n_real
        if entering != NONE:
            n_idle = 0
            pivots_left -= 1
            if not (pivots_left > 0 and _pivot(arcs, tree, entering)):
                return False
    return True


@inlined
def _best_arc(arcs: Arcs, tree: Tree, first: int, stop: int) -> int:
    best = NONE
    most = 0
    for arc in span(first, stop):
        its_gain = gain(arcs, tree, arc)
        attainable = max(arcs.rise[arc] * its_gain, arcs.fall[arc] * its_gain)
        best = signed(arc) if attainable > most else best
        most = max(most, attainable)
    return best


@spliced
def _pivot(arcs: Arcs, tree: Tree, entering: int) -> bool:
    """Send flow round the cycle of an arc, and exchange arcs. Return False if nothing limits it.

    The flow goes down from the `apex` to `source`, over the entering arc, and up from `target`.
    Of the arcs that limit it, the last on that way leaves, which keeps the invariant.
    """
    rises = gain(arcs, tree, entering) > 0
    source = signed(arcs.tail[entering] if rises else arcs.head[entering])
    target = signed(arcs.head[entering] if rises else arcs.tail[entering])
    apex = meeting_point(tree, source, target)
    room_down, below_source = _narrowest(arcs, tree, source, apex, upwards=False)
    room_up, below_target = _narrowest(arcs, tree, target, apex, upwards=True)
    own_room = _room(arcs, entering, rises)
    amount = min(room_down, own_room, room_up)
    if amount == np.inf:
        return False
    if amount > 0.0:
        _send(arcs, tree, source, apex, amount, upwards=False)
        _add_flow(arcs, entering, amount, rises)
        _send(arcs, tree, target, apex, amount, upwards=True)

    arcs.rise[entering] = 0
    arcs.fall[entering] = 0
    if room_up == amount:
        _allow_moves(arcs, tree.arc[below_target])
        rehang(arcs, tree, below_target, target, source, entering)
    elif own_room == amount:
        _allow_moves(arcs, entering)
    else:
        _allow_moves(arcs, tree.arc[below_source])
        rehang(arcs, tree, below_source, source, target, entering)
    return True


@inlined
def _room(arcs: Arcs, arc: int, rises: bool) -> float:
    if rises:
        return float(arcs.upper[arc] - arcs.flow[arc])
    return float(arcs.flow[arc] - arcs.lower[arc])


@inlined
def _add_flow(arcs: Arcs, arc: int, amount: float, rises: bool) -> None:
    """Move an arc's flow. One that reaches its bound lands on it, whatever the rounding."""
    if amount >= _room(arcs, arc, rises):
        arcs.flow[arc] = arcs.upper[arc] if rises else arcs.lower[arc]
    else:
        arcs.flow[arc] += amount if rises else -amount


@inlined
def _narrowest(arcs: Arcs, tree: Tree, node: int, apex: int, upwards: bool) -> tuple[float, int]:
    """Return the least room between a node and the apex, and the node under its last arc."""
    least = np.inf
    narrowest = node
    while node != apex:
        arc = tree.arc[node]
        room = _room(arcs, arc, (arcs.tail[arc] == node) == upwards)
        if room < least or (upwards and room == least):
            least = room
            narrowest = node
        node = tree.parent[node]
    return least, narrowest


@inlined
def _send(arcs: Arcs, tree: Tree, node: int, apex: int, amount: float, upwards: bool) -> None:
    while node != apex:
        arc = tree.arc[node]
        _add_flow(arcs, arc, amount, (arcs.tail[arc] == node) == upwards)
        node = tree.parent[node]


@routine
def _fix_clear_arcs(arcs: Arcs, tree: Tree) -> bool:
    """Replace scores by gains, and fix the arcs beyond doubt. Tell if digits could still matter."""
    n_real = len(arcs.flow) - (len(tree.parent) - 1)
    has_rival = False
    has_digits = False
    for arc in span(0, n_real):
        arcs.score[arc] = gain(arcs, tree, arc)
        if abs(arcs.score[arc]) > len(tree.parent):
            arcs.score[arc] = 0
            arcs.remainder[arc] = 0.0
            arcs.rise[arc] = 0
            arcs.fall[arc] = 0
        has_rival |= arcs.rise[arc] != arcs.fall[arc]
        has_digits |= arcs.remainder[arc] != 0.0
    fill(arcs.score[n_real:], 0)  # Those in the tree gain nothing, and the others never return.
    return has_rival and has_digits
