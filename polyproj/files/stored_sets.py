"""What a file holds for each kind of set. Field names are part of the format: never change one.

A named set is stored as its constructor's arguments, whose names are public and so never change.
"""

import math
from operator import methodcaller
from typing import Any

from polyproj.core.arrays import Floats
from polyproj.dsl.axes import Names
from polyproj.dsl.labels import Span
from polyproj.dsl.variables import variable_on
from polyproj.files.records import Fields, Kind, attributes
from polyproj.files.table import assemble
from polyproj.sets.cones import ConicSet
from polyproj.sets.hull import Hull, HullOfSet
from polyproj.sets.named import named_types
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product
from polyproj.solvers.conic.system import Cone, ConicSystem


def _polytope_fields(polytope: Polytope) -> Fields:
    system, labels = polytope._declaration.system, polytope._declaration.labels
    return {
        "variables": [list(span.axes) for span in labels.columns],
        "constraints": [[span.name, span.place, list(span.axes)] for span in labels.rows],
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


def _build_hull(vertices: Any = None, of: Any = None) -> Hull:
    return Hull(vertices) if of is None else Hull.of(of)


def _conic_fields(conic_set: ConicSet) -> Fields:
    system = conic_set._conic_system
    cones = [[cone.kind, cone.rows.start, cone.rows.stop, cone.exponent] for cone in system.cones]
    return {"shape": conic_set.shape, "cones": cones, **attributes("matrix", "offset")(system)}


def _build_conic(shape: tuple[int, ...], cones: list[Any], matrix: Any, offset: Floats) -> ConicSet:
    listed = tuple(Cone(kind, slice(start, stop), power) for kind, start, stop, power in cones)
    return ConicSet(shape, ConicSystem(matrix, offset, listed, math.prod(shape)))


SET_KINDS = (
    Kind("Polytope", Polytope, _polytope_fields, _build_polytope),
    Kind("Hull", Hull, Hull.arguments, _build_hull),
    Kind("Hull", HullOfSet, HullOfSet.arguments, _build_hull),
    Kind("Product", Product, Product.arguments, lambda sets: Product(*sets)),
    Kind("from_cvxpy", ConicSet, _conic_fields, _build_conic),
    *(Kind(cls.__name__, cls, methodcaller("arguments"), cls) for cls in named_types()),
)
