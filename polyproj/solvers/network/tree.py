"""A spanning tree of a network, with potentials at which none of its arcs gains or loses.

The *gain* of an arc is its score, plus the potential of its tail, less that of its head. The last
node is the root, and has a potential of 0.
"""

from typing import Any, NamedTuple

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.jit import inlined, routine
from polyproj.solvers.polyhedral.matrix import Indices

NONE = -1


class Arcs(NamedTuple):
    """The network's arcs, and then an artificial one between each node and the root."""

    tail: Indices
    head: Indices
    by_head: Indices  # The network's arcs, in the order of their heads.
    head_start: Indices  # Where those into each node begin.
    score: Ints
    rise: Ints  # 1 if the arc may enter the tree by carrying more, and otherwise 0.
    fall: Ints  # −1 if it may by carrying less.
    remainder: Floats  # What rounding the score has left over.
    lower: Floats
    upper: Floats
    flow: Floats


class Tree(NamedTuple):
    """An array for each property of the nodes."""

    parent: Ints
    arc: Ints  # The one that joins the node to its parent, in either direction.
    depth: Ints
    potential: Ints
    first_child: Ints
    next_sibling: Ints
    previous_sibling: Ints


@inlined
def signed(index: Any) -> int:
    """Return a stored index as a plain number. Numba makes floats where the two kinds meet."""
    return int(np.int64(index))


@inlined
def gain(arcs: Arcs, tree: Tree, arc: int) -> int:
    """Return what a unit of flow earns on the cycle that the arc closes in the tree."""
    return int(arcs.score[arc] + tree.potential[arcs.tail[arc]] - tree.potential[arcs.head[arc]])


@routine
def attach(tree: Tree, node: int, parent: int, arc: int) -> None:
    """Make a node the first child of another."""
    sibling = tree.first_child[parent]
    tree.parent[node] = parent
    tree.arc[node] = arc
    tree.next_sibling[node] = sibling
    tree.previous_sibling[node] = NONE
    tree.first_child[parent] = node
    if sibling != NONE:
        tree.previous_sibling[sibling] = node


@inlined
def _detach(tree: Tree, node: int) -> None:
    before = tree.previous_sibling[node]
    after = tree.next_sibling[node]
    if before == NONE:
        tree.first_child[tree.parent[node]] = after
    else:
        tree.next_sibling[before] = after
    if after != NONE:
        tree.previous_sibling[after] = before


@routine
def rehang(arcs: Arcs, tree: Tree, top: int, new_top: int, parent: int, arc: int) -> None:
    """Cut off the subtree of `top`, and hang it by its node `new_top` from `parent`."""
    node = new_top
    while parent != top:  # Turn round the path between the two tops.
        old_parent = tree.parent[node]
        old_arc = tree.arc[node]
        _detach(tree, node)
        attach(tree, node, parent, arc)
        parent = node
        arc = old_arc
        node = old_parent
    refresh(arcs, tree, new_top)


@routine
def refresh(arcs: Arcs, tree: Tree, top: int) -> None:
    """Set the depths and the potentials of a subtree, from those of its parent."""
    node = top
    while True:
        parent = tree.parent[node]
        arc = tree.arc[node]
        difference = arcs.score[arc] if arcs.head[arc] == node else -arcs.score[arc]
        tree.potential[node] = tree.potential[parent] + difference
        tree.depth[node] = tree.depth[parent] + 1
        if tree.first_child[node] != NONE:
            node = tree.first_child[node]
            continue
        while node != top and tree.next_sibling[node] == NONE:
            node = tree.parent[node]
        if node == top:
            return
        node = tree.next_sibling[node]


@inlined
def meeting_point(tree: Tree, one: int, other: int) -> int:
    """Return the lowest node that is above both, or is one of them."""
    while one != other:
        if tree.depth[one] >= tree.depth[other]:
            one = tree.parent[one]
        else:
            other = tree.parent[other]
    return one
