"""Isotonic regression on a directed acyclic graph: the nearest levels with no child over a parent.

The problem is to minimise Σ (level − score)². Think of scores as mass. An edge's multiplier is the
mass that it moves from its child up to its parent, and a node's level is what it holds in the end.
The levels are optimal if no child is over a parent, no edge moves mass down, and only edges with
equal levels at both ends move any.

This is a dual active-set method (Goldfarb and Idnani, 1983): the last two conditions always hold,
and violated edges are mended one by one until the first does too. The invariant:

- The *active* edges, those that may move mass, form a forest. Each of its trees is a *block*,
  whose nodes all lie at the mean of their scores.
- Cut an active edge, and the part of the block on its child's side has a mean of at least that
  level. So the edge does move mass up.

To mend an edge (`_join`), let it move more and more mass. Its parent's block rises and its child's
falls, until they meet and become one. If the level of either passes the mean of one of its subtrees
on the way, so that an edge would start to move mass down, that subtree is first shed as a block of
its own. Each join raises the dual objective, so no forest recurs.

The work is a scan of the edges, and then the size of the blocks for each violation. Indices are
cast to `np.uint64` in the inner loops, since that spares Numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.jit import inlined, kernel, routine, spliced
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import copy, fill

_NONE = -1
_PARENT = 0  # The columns of an array of edges.
_CHILD = 1
_ROUNDING = 4e-16  # A child may be this far over its parent, relatively. Less could cycle.
# The visits to nodes and edges that one example may take. Beyond, the general solver is faster.
_WORK_PER_ITEM = 400
_LEAST_WORK = 10_000_000


class _Forest(NamedTuple):
    """The active edges, as a linked list of their *ends* at each node.

    Edge e has the end 2e at its parent, and 2e + 1 at its child. So ``end ^ 1`` is the other end.
    """

    node_at: Ints  # For each end.
    first_end: Ints  # For each node: the head of its list, or `_NONE`.
    next_end: Ints  # For each end: the next at the same node, or `_NONE`.


class _Walk(NamedTuple):
    """One or two blocks, each listed outwards from a root. The arrays are indexed by *place*.

    The subtree of a place is its node, and all that the walk reached through that node.
    """

    nodes: Ints
    entered_by: Ints  # The end at this node of the edge that the walk came along.
    came_from: Ints  # The place at the other end of that edge.
    sums: Floats  # Of the subtree's scores.
    sizes: Floats  # Of the subtree.


@kernel
def fit(scores: Floats, levels: Floats, edges: Ints, floor: float, ceiling: float) -> None:
    """Write each example's levels, or NaN if they take too long or overflow.

    The caller clips the levels to [floor, ceiling], so violations that this hides are left alone.
    `edges` holds (parent, child) pairs. Those of one parent stand together, after all that lead
    to that parent.
    """
    n_nodes = scores.shape[1]
    live_edges = np.empty((len(edges), 2), np.int64)
    indices = np.empty((4, n_nodes + 1), np.int64)  # `_walk_block` writes one place ahead.
    numbers = np.empty((3, n_nodes))
    forest = _Forest(
        node_at=live_edges.reshape(-1),
        first_end=indices[0],
        next_end=np.empty(edges.size, np.int64),
    )
    walk = _Walk(
        nodes=indices[1],
        entered_by=indices[2],
        came_from=indices[3],
        sums=numbers[0],
        sizes=numbers[1],
    )
    highest = numbers[2]
    for example in range(len(scores)):
        fitted = levels[example]
        _start(scores[example], fitted, edges, forest.first_end)
        n_live = _list_live_edges(fitted, edges, floor, highest, live_edges)
        if not _mend_all(
            scores[example], fitted, live_edges[:n_live], forest, walk, floor, ceiling
        ):
            fill(fitted, np.nan)


@routine
def _start(scores: Floats, levels: Floats, edges: Ints, first_end: Ints) -> None:
    """Make each node a block, at its score; or at -inf, if it is masked or under one that is."""
    copy(scores, levels)
    n_masked = 0
    for node in range(len(scores)):
        first_end[node] = _NONE
        if scores[node] == -np.inf:
            n_masked += 1
    if n_masked > 0:
        for edge in range(len(edges)):
            if levels[edges[edge, _PARENT]] == -np.inf:
                levels[edges[edge, _CHILD]] = -np.inf


@routine
def _list_live_edges(
    levels: Floats, edges: Ints, floor: float, highest: Floats, live_edges: Ints
) -> int:
    """List, from the bottom up, the edges under which some level exceeds the floor. Count them.

    Nodes under any other edge never gain mass, so they end at the floor whatever happens above.
    """
    copy(levels, highest)  # For each node, the highest level at it or under it.
    n_live = 0
    for edge in range(len(edges) - 1, -1, -1):
        parent = np.uint64(edges[edge, _PARENT])
        child = np.uint64(edges[edge, _CHILD])
        highest[parent] = larger(highest[parent], highest[child])
        # Always store and sometimes advance, since a branch here is hard to predict.
        live_edges[np.uint64(n_live), _PARENT] = parent
        live_edges[np.uint64(n_live), _CHILD] = child
        n_live += int(highest[child] > floor)
    return n_live


@routine
def _mend_all(
    scores: Floats,
    levels: Floats,
    edges: Ints,
    forest: _Forest,
    walk: _Walk,
    floor: float,
    ceiling: float,
) -> bool:
    """Scan the parents until none has a child over it. Return False on giving up."""
    work_left = max(_WORK_PER_ITEM * (len(levels) + len(edges)), _LEAST_WORK)
    is_settled = False
    while not is_settled:
        is_settled = True
        first = 0  # The first edge of the parent whose turn it is.
        while first < len(edges):
            # A parent takes its highest child first, since a lower one might have to be shed.
            edge, child_level, stop = _highest_child(levels, edges, first)
            parent = np.uint64(edges[first, _PARENT])
            parent_level = levels[parent]
            is_violated = child_level - parent_level > _ROUNDING * abs(parent_level)
            survives_clipping = (child_level > floor) & (parent_level < ceiling)
            if is_violated & survives_clipping:
                is_settled = False
                work_left -= _join(scores, levels, forest, walk, edge) + (stop - first)
                has_overflowed = not abs(levels[parent]) < np.inf
                if work_left < 0 or has_overflowed:
                    return False
            else:
                first = stop
    return True


@spliced
def _highest_child(levels: Floats, edges: Ints, first: int) -> tuple[int, float, int]:
    """Return the edge to a parent's highest child, that child's level, and where its edges stop."""
    parent = edges[first, _PARENT]
    highest = -np.inf
    best_edge = first
    edge = first
    while edge < len(edges) and edges[np.uint64(edge), _PARENT] == parent:
        child = np.uint64(edges[np.uint64(edge), _CHILD])
        level = levels[child]
        if level > highest:
            best_edge = edge
        highest = larger(highest, level)
        edge += 1
    return best_edge, highest, edge


@routine
def _join(scores: Floats, levels: Floats, forest: _Forest, walk: _Walk, edge: int) -> int:
    """Make a violated edge active, shedding subtrees as needed. Count the nodes visited."""
    parent_end = 2 * edge
    child_end = 2 * edge + 1
    front = int(np.int64(0))  # For a literal 0, Numba would compile `_walk_block` once more.
    n_visited = 0
    while True:
        # The parent's block takes the places before `middle`, and the child's those up to `stop`.
        middle = _walk_block(scores, forest, walk, forest.node_at[parent_end], front)
        stop = _walk_block(scores, forest, walk, forest.node_at[child_end], middle)
        n_visited += stop
        joint_level = (walk.sums[0] + walk.sums[middle]) / stop
        leaving = _first_to_leave(walk, middle, stop, joint_level)
        if leaving == _NONE:
            _link(forest, parent_end)
            _link(forest, child_end)
            _set_level(levels, walk, stop, joint_level)
            return n_visited
        end = walk.entered_by[leaving]
        _unlink(forest, end)
        _unlink(forest, end ^ 1)
        n_shed = _walk_block(scores, forest, walk, forest.node_at[end], front)
        _set_level(levels, walk, n_shed, walk.sums[0] / n_shed)


@spliced
def _first_to_leave(walk: _Walk, middle: int, stop: int, joint_level: float) -> int:
    """Return the place of the first subtree to be shed; `_NONE` if the blocks meet before any is.

    Time is measured by the mass that the new edge has moved. The rising block can shed a subtree
    that hangs down from it, and the falling block one that stands up from it. Either leaves when
    the level of its block reaches its own mean.
    """
    sums = walk.sums
    sizes = walk.sizes
    least_mass = middle * joint_level - sums[0]  # When the blocks meet.
    leaving = _NONE
    for place in range(1, stop):
        is_rising = place < middle
        root = 0 if is_rising else middle
        subtree_mean = sums[place] / sizes[place]
        block_gain = sizes[root] * subtree_mean - sums[root]
        mass = block_gain if is_rising else -block_gain
        hangs_down = (walk.entered_by[place] & 1) == _CHILD
        can_leave = (place != middle) & (hangs_down == is_rising)
        if can_leave & (mass < least_mass):
            least_mass = mass
            leaving = place
    return leaving


@inlined
def _walk_block(scores: Floats, forest: _Forest, walk: _Walk, root: int, start: int) -> int:
    """List the block of `root`, breadth first, from place `start` on. Return where it stops."""
    walk.nodes[start] = root
    walk.entered_by[start] = _NONE
    place = start
    stop = start + 1
    while place < stop:
        here = np.uint64(place)
        node = np.uint64(walk.nodes[here])
        way_back = walk.entered_by[here]
        end = forest.first_end[node]
        walk.sums[here] = scores[node]
        walk.sizes[here] = 1.0
        while end != _NONE:
            # The way back is written too, and then overwritten: a branch is hard to predict.
            free = np.uint64(stop)
            walk.nodes[free] = forest.node_at[np.uint64(end ^ 1)]
            walk.entered_by[free] = end ^ 1
            walk.came_from[free] = place
            stop += int(end != way_back)
            end = forest.next_end[np.uint64(end)]
        place += 1
    for place in range(stop - 1, start, -1):  # Add up the subtrees, from the leaves inwards.
        here = np.uint64(place)
        inner = np.uint64(walk.came_from[here])
        walk.sums[inner] += walk.sums[here]
        walk.sizes[inner] += walk.sizes[here]
    return stop


@inlined
def _set_level(levels: Floats, walk: _Walk, stop: int, level: float) -> None:
    for place in range(stop):
        levels[walk.nodes[place]] = level


@inlined
def _link(forest: _Forest, end: int) -> None:
    """Put an end at the head of its node's list."""
    node = forest.node_at[end]
    forest.next_end[end] = forest.first_end[node]
    forest.first_end[node] = end


@routine
def _unlink(forest: _Forest, end: int) -> None:
    """Take an end out of its node's list."""
    node = forest.node_at[end]
    previous = forest.first_end[node]
    if previous == end:
        forest.first_end[node] = forest.next_end[end]
        return
    while forest.next_end[previous] != end:
        previous = forest.next_end[previous]
    forest.next_end[previous] = forest.next_end[end]


@kernel
def cap_children(points: Floats, edges: Ints) -> None:
    """Lower, in place, each entry that rounding has left above a parent."""
    for point in points:
        for edge in range(len(edges)):
            above = point[np.uint64(edges[edge, _PARENT])]
            child = np.uint64(edges[edge, _CHILD])
            if point[child] > above:
                point[child] = above


@kernel
def average_blocks(points: Floats, vectors: Floats, means: Floats, edges: Ints) -> None:
    """Average each vector over the connected sets of equal, positive entries.

    That is the Jacobian of the fit, since such a block moves as one. The blocks are found by
    union-find: each has a leader, which holds its size and its mean.
    """
    leaders = np.empty(points.shape[1], np.int64)
    sizes = np.empty(points.shape[1])
    for example in range(len(points)):
        point = points[example]
        mean = means[example]
        for node in range(len(point)):
            leaders[node] = node
            sizes[node] = 1.0
            mean[node] = vectors[example, node]
        for edge in range(len(edges)):
            parent = edges[edge, _PARENT]
            child = edges[edge, _CHILD]
            if point[parent] > 0.0 and point[parent] == point[child]:
                kept = _leader(leaders, parent)
                merged = _leader(leaders, child)
                if kept != merged:
                    leaders[merged] = kept
                    sizes[kept] += sizes[merged]
                    mean[kept] += (mean[merged] - mean[kept]) * (sizes[merged] / sizes[kept])
        for node in range(len(point)):
            mean[node] = mean[_leader(leaders, node)]


@routine
def _leader(leaders: Ints, node: int) -> int:
    """Return the leader of a node's block, halving the path to it on the way."""
    while leaders[node] != node:
        leaders[node] = leaders[leaders[node]]
        node = leaders[node]
    return node
