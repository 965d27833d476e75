"""The first tree of the simplex method. Any will do, but this one saves most of the pivots.

Each node hangs by its best path to a demand, as Dijkstra's search finds it. That is the answer to
a shortest-path problem, and it places all but a few rows of a transport plan. The demands and the
other nodes hang from the root, by artificial arcs that carry their imbalance.
"""

import heapq

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import allocator, inlined, routine, spliced
from polyproj.simd.vectors import fill
from polyproj.solvers.network.tree import NONE, Arcs, Tree, attach, signed
from polyproj.solvers.polyhedral.matrix import span


@spliced
def start(arcs: Arcs, tree: Tree, largest_score: int) -> None:
    """Build a tree for the arcs' flows, with no potentials yet."""
    root = len(tree.parent) - 1
    n_real = len(arcs.flow) - root
    excess = arcs.flow[n_real:]
    fill(excess, 0.0)
    for arc in span(0, n_real):
        if arcs.flow[arc] != 0.0:
            excess[arcs.head[arc]] += arcs.flow[arc]
            excess[arcs.tail[arc]] -= arcs.flow[arc]
    _find_paths(arcs, tree, excess)
    _hang_nodes(arcs, tree, excess, artificial_score=-(root + 1) * (largest_score + 1))


@allocator
def _find_paths(arcs: Arcs, tree: Tree, excess: Floats) -> None:
    """Write the first arc of each node's path to ``tree.arc``. No path leads through a supply."""
    lengths = tree.potential  # These two arrays are not yet in use.
    is_settled = tree.depth
    fill(tree.arc, NONE)
    fill(is_settled, False)
    frontier = [(0, node) for node in range(len(excess)) if excess[node] < 0.0]
    while len(frontier):
        length, node = heapq.heappop(frontier)
        if is_settled[node]:
            continue
        is_settled[node] = True
        for position in span(arcs.head_start[node], arcs.head_start[node + 1]):
            arc = arcs.by_head[position]
            tail = signed(arcs.tail[arc])
            through = length - arcs.score[arc]
            is_shorter = tree.arc[tail] == NONE or through < lengths[tail]
            if is_shorter and not is_settled[tail] and _can_carry(arcs, arc, excess):
                tree.arc[tail] = arc
                lengths[tail] = through
                if excess[tail] == 0.0:
                    heapq.heappush(frontier, (through, tail))


@inlined
def _can_carry(arcs: Arcs, arc: int, excess: Floats) -> bool:
    """Tell whether an arc can take its tail's supply straight to a demand, and have room left."""
    supply = excess[arcs.tail[arc]]
    has_room = 0.0 <= supply < arcs.upper[arc] - arcs.flow[arc]
    return bool(has_room and (supply == 0.0 or excess[arcs.head[arc]] < 0.0))


@routine
def _hang_nodes(arcs: Arcs, tree: Tree, excess: Floats, artificial_score: int) -> None:
    root = len(excess)
    fill(tree.first_child, NONE)
    tree.potential[root] = 0
    tree.depth[root] = 0
    for node in range(root):
        arc = tree.arc[node]
        if arc != NONE:
            arcs.flow[arc] += excess[node]
            arcs.rise[arc] = 0
            arcs.fall[arc] = 0
            excess[arcs.head[arc]] += excess[node]
            excess[node] = 0.0
            attach(tree, node, signed(arcs.head[arc]), arc)

    for node in range(root):
        arc = len(arcs.flow) - root + node
        if excess[node] >= 0.0:
            arcs.tail[arc] = node
            arcs.head[arc] = root
        else:
            arcs.tail[arc] = root
            arcs.head[arc] = node
            arcs.score[arc] = artificial_score
        arcs.flow[arc] = abs(excess[node])
        arcs.lower[arc] = 0.0
        arcs.upper[arc] = np.inf
        if tree.arc[node] == NONE:
            attach(tree, node, root, arc)
