"""What a file holds for each kind of set. Field names are part of the format: never change one."""

import math
from collections.abc import Callable
from typing import Any

from polyproj.core.arrays import Floats
from polyproj.dsl.axes import Names
from polyproj.dsl.labels import Span
from polyproj.files.records import Fields, Kind, attributes
from polyproj.files.table import assemble, variable_on
from polyproj.sets.cones import Cone, ConicSet, ConicSystem
from polyproj.sets.hull import Hull, outputs_owner
from polyproj.sets.named.birkhoff import Birkhoff
from polyproj.sets.named.budget import Budget
from polyproj.sets.named.chain import Chain
from polyproj.sets.named.label_counts import LabelCounts
from polyproj.sets.named.order_simplex import OrderSimplex
from polyproj.sets.named.pairwise_orders import PairwiseOrders
from polyproj.sets.named.permutahedron import Permutahedron
from polyproj.sets.named.reals import Reals
from polyproj.sets.named.row_stochastic import RowStochastic
from polyproj.sets.named.simplex import Simplex
from polyproj.sets.named.unit_cube import UnitCube
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product


def _axis(names: Names | None, length: int) -> list[str] | int:
    return list(names) if names else length


def _axes(span: Span) -> list[Any]:
    return list(map(_axis, span.axis_names, span.shape))


def _polytope_fields(polytope: Polytope) -> Fields:
    system, labels = polytope._declaration.system, polytope._declaration.labels
    return {
        "variables": [_axes(span) for span in labels.columns],
        "constraints": [[span.name, span.place, _axes(span)] for span in labels.rows],
        **attributes("matrix", "row_lower", "row_upper", "lower", "upper", "integer")(system),
    }


def _shape(axes: list[Any]) -> tuple[int, ...]:
    return tuple(len(axis) if isinstance(axis, list) else axis for axis in axes)


def _build_polytope(
    variables: list[Any],
    constraints: list[Any],
    matrix: Any,
    row_lower: Floats,
    row_upper: Floats,
    lower: Floats,
    upper: Floats,
    integer: Any,
) -> Polytope:
    declared, start = [], 0
    for axes in variables:
        columns = slice(start, start := start + math.prod(_shape(axes)))
        declared.append(variable_on(tuple(axes), columns, lower, upper, integer))
    spans, start = [], 0
    for name, place, axes in constraints:
        names = tuple(Names(axis) if isinstance(axis, list) else None for axis in axes)
        spans.append(Span(start, name, place, _shape(axes), names))
        start += math.prod(_shape(axes))
    if start != len(row_lower):
        raise ValueError("the constraints' names do not fit the matrix")
    return assemble(declared, matrix, row_lower, row_upper, spans)


def _hull_fields(hull: Hull) -> Fields:
    return {"of": outputs_owner(hull)} if hull.vertices is None else {"vertices": hull.vertices}


def _build_hull(vertices: Any = None, of: Any = None) -> Hull:
    return Hull(vertices) if of is None else Hull.of(of)


def _conic_fields(conic_set: ConicSet) -> Fields:
    system = conic_set._conic_system
    cones = [[cone.kind, cone.rows.start, cone.rows.stop, cone.exponent] for cone in system.cones]
    return {"shape": conic_set.shape, "cones": cones, **attributes("matrix", "offset")(system)}


def _build_conic(shape: tuple[int, ...], cones: list[Any], matrix: Any, offset: Floats) -> ConicSet:
    listed = tuple(Cone(kind, slice(start, stop), power) for kind, start, stop, power in cones)
    return ConicSet(shape, ConicSystem(matrix, offset, listed, math.prod(shape)))


def _named(cls: type, fields: Callable[[Any], Fields]) -> Kind:
    """Return the kind of a set that is stored as its constructor's arguments."""
    return Kind(cls.__name__, cls, fields, cls)


SET_KINDS = (
    Kind("Polytope", Polytope, _polytope_fields, _build_polytope),
    Kind("Hull", Hull, _hull_fields, _build_hull),
    Kind("Product", Product, attributes("sets"), lambda sets: Product(*sets)),
    Kind("from_cvxpy", ConicSet, _conic_fields, _build_conic),
    _named(Reals, lambda s: {"shape": s.variable.axes}),
    _named(UnitCube, lambda s: {"shape": s.variable.axes}),
    _named(Simplex, lambda s: {"n_classes": s.variable.axes[0]}),
    _named(OrderSimplex, lambda s: {"n_classes": _axis(s._classes, s.n_classes)}),
    _named(Budget, lambda s: {"n_labels": s.variable.axes[0], "lower": s.lower, "upper": s.upper}),
    _named(Birkhoff, lambda s: {"m": s.variable.axes[1]}),
    _named(RowStochastic, lambda s: {"m": s.variable.axes[1]}),
    _named(Permutahedron, attributes("weights")),
    _named(PairwiseOrders, lambda s: {"m": _axis(s._labels, s.m)}),
    _named(LabelCounts, lambda s: {"n_labels": s.variable.axes[0], "counts": list(s.counts)}),
    _named(Chain, lambda s: {"length": s.length, "n_tags": _axis(s._tags, s.n_tags)}),
)
