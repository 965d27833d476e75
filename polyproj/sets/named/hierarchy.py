"""The hull of the label sets that hold each label's ancestors."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from polyproj import kernels
from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.core.chunks import run_kernel
from polyproj.core.errors import InputError, InputTypeError
from polyproj.core.geometry import GEOMETRIES, Geometry
from polyproj.dsl.axes import AxisLike, as_declared, preview, read_axis
from polyproj.dsl.variables import Variable
from polyproj.sets.base import Traits
from polyproj.sets.naming import NamedPolytope
from polyproj.sets.registry import (
    Match,
    register_argmax,
    register_projection,
    register_recognizer,
    register_vjp,
)
from polyproj.solvers.structure.canonical import Canonical

# The scores at which each geometry's projection reaches 0 and 1.
_SATURATION = {"euclidean": (0.0, 1.0), "kl": (-np.inf, 1.0), "logistic": (-np.inf, np.inf)}


class Hierarchy(NamedPolytope):
    """The vectors in [0, 1] with no child above its parent. Its outputs are the 0/1 ones.

    Every projection is an isotonic regression of the scores. No child exceeds a parent in it, not
    even by rounding, so any threshold gives an output.

    Parameters
    ----------
    edges : iterable of (parent, child), or a networkx.DiGraph
        A tree, a forest, or any graph without cycles.
    labels : list or int, optional
        The labels in the order of the entries, with any that have no edge; or their number, if the
        edges hold positions. By default they are in order of first mention, or the graph's nodes.

    Examples
    --------
    >>> import polyproj as pp
    >>> topics = pp.Hierarchy([("sport", "football"), ("sport", "tennis")])
    >>> topics.names
    ('sport', 'football', 'tennis')
    >>> pp.project(topics, [0.2, 0.8, 0.1])
    array([0.5, 0.5, 0.1])
    """

    traits = Traits(integer=True, nonnegative=True, own_hull=True)
    _names_shape_it = True

    def __init__(self, edges: Any, *, labels: AxisLike | None = None) -> None:
        pairs = _read_pairs(edges)
        if labels is None:
            mentioned = getattr(edges, "nodes", (label for pair in pairs for label in pair))
            labels = list(dict.fromkeys(mentioned))
        if isinstance(labels, list | range) and list(labels) == list(range(len(labels))):
            labels = len(labels)
        size, names = read_axis(labels, "labels")
        self._edges = _from_the_top(pairs, names or range(size))
        labels = as_declared(names, size)
        super().__init__((labels,), edges=pairs, labels=labels)

    def _constraints(self, y: Variable) -> dict[str, Any]:
        parents, children = self._edges.T
        return {"a label needs its parent": y[children] <= y[parents]}


def _read_pairs(edges: Any) -> list[tuple[Any, ...]]:
    if hasattr(edges, "is_directed"):
        if not edges.is_directed():
            raise InputTypeError("the graph must be directed, from parent to child: use a DiGraph")
        edges = edges.edges()
    elif hasattr(edges, "shape"):  # An array, or a table of two columns.
        edges = np.asarray(edges).tolist()
    items = list(edges) if np.iterable(edges) else [edges]
    for item in items:
        is_pair = isinstance(item, list | tuple) and len(item) == 2
        if not (is_pair and all(isinstance(label, Hashable) for label in item)):
            raise InputTypeError(f"edges must be (parent, child) pairs, not {item!r}")
    return list(dict.fromkeys(map(tuple, items)))


def _from_the_top(pairs: list[tuple[Any, ...]], labels: Iterable[Any]) -> Ints:
    """Return the edges as positions, each after all those that lead to its parent."""
    position = {label: at for at, label in enumerate(labels)}
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for parent, child in pairs:
        for label in {parent, child}.difference(position):
            raise InputError(f"an edge has the label {label!r}, which is not in labels: add it")
        sorter.add(child, parent)
    try:
        rank = {label: at for at, label in enumerate(sorter.static_order())}
    except CycleError as error:
        cycle = preview(error.args[1])
        raise InputError(f"the edges form the cycle {cycle}: merge those labels") from None
    ordered = sorted(pairs, key=lambda pair: rank[pair[0]])
    return np.array([[position[a], position[b]] for a, b in ordered], np.int64).reshape(-1, 2)


def _project(hierarchy: Hierarchy, scores: Floats, geometry: Geometry) -> Floats:
    def fit(scores: Floats, points: Floats) -> None:
        kernels.hierarchy.fit(scores, points, hierarchy._edges, *_SATURATION[geometry])
        np.clip(GEOMETRIES[geometry].free_point(points), 0.0, 1.0, out=points)
        kernels.hierarchy.cap_children(points, hierarchy._edges)

    return run_kernel(fit, (scores,), hierarchy.size)


def _vjp(
    hierarchy: Hierarchy, _: Floats, points: Floats, cotangent: Floats, geometry: Geometry
) -> Floats:
    average, is_free = kernels.hierarchy.average_blocks, (points > 0) & (points < 1)
    means = run_kernel(average, (points, cotangent), hierarchy.size, hierarchy._edges)
    return np.where(is_free, means, 0.0) * GEOMETRIES[geometry].slope(points)


for geometry in GEOMETRIES:
    register_projection(Hierarchy, geometry)(partial(_project, geometry=geometry))
    register_vjp(Hierarchy, geometry)(partial(_vjp, geometry=geometry))


@register_argmax(Hierarchy)
def _argmax(hierarchy: Hierarchy, scores: Floats) -> Floats:
    """Take the labels whose isotonic fit is positive."""
    options = hierarchy._edges, 0.0, np.nextafter(0.0, 1.0)
    levels = run_kernel(kernels.hierarchy.fit, (scores,), hierarchy.size, *options)
    return np.asarray(np.heaviside(levels, 0.0))


@register_recognizer(rank=10)
def _recognize(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find the components in [0, 1] whose constraints, each a ≥ b, form no cycle."""
    system, components, (found, parents, children) = form.system, form.components, form.orders
    found = found & untaken & components.all_columns((system.lower == 0) & (system.upper == 1))
    if not found.any():
        return
    graph = sparse.coo_array((np.ones(len(parents)), (parents, children)), (system.n_columns,) * 2)
    cycles = connected_components(graph, connection="strong")[1]
    found &= form.all_rows(cycles[parents] != cycles[children])
    if len(columns := np.flatnonzero(found[components.of_column])):
        edges = np.searchsorted(columns, np.column_stack([parents, children])[found[form.of_row]])
        yield Match(partial(Hierarchy, edges, labels=len(columns)), columns[None])
