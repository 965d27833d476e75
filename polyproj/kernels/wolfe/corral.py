"""The vertices of one row, and the triangular factor of their edges.

Edge i runs from vertex 0 to vertex i, so index 0 of `factor` and `gains` is unused. The target
enters only through the gains, so that its large entries cannot swallow the point's small ones.
"""

import math
from typing import NamedTuple

from polyproj.core.arrays import Floats
from polyproj.kernels.jit import inlined, routine, vector_routine
from polyproj.kernels.vectors import add_multiple, copy, dot, fill, rounding_error

_FLATTEST = 1e-11  # A vertex is taken to stand at least this far off the others' affine hull.


class Corral(NamedTuple):
    """The arrays of one row; or of a batch, with one more axis in front."""

    target: Floats
    metric: Floats
    point: Floats
    vertices: Floats
    weights: Floats
    gains: Floats  # ⟨metric·target, edge⟩
    factor: Floats  # Lower triangular; times its transpose, the edges' inner products.


@vector_routine
def along_edge(corral: Corral, i: int, vector: Floats) -> float:
    """Return the inner product, in the metric, of edge i and a vector."""
    vertex, base, result = corral.vertices[i], corral.vertices[0], 0.0
    for j in range(len(vector)):
        result += (vertex[j] - base[j]) * (corral.metric[j] * vector[j])
    return result


@routine
def add_edge(corral: Corral, i: int, multiple: float, vector: Floats) -> None:
    """Add a multiple of edge i to a vector."""
    vertex, base = corral.vertices[i], corral.vertices[0]
    for j in range(len(vector)):
        vector[j] += multiple * (vertex[j] - base[j])


@routine
def set_gain(corral: Corral, i: int) -> None:
    """Compute the gain of edge i, in a compensated sum."""
    vertex, base, result, lost = corral.vertices[i], corral.vertices[0], 0.0, 0.0
    for j in range(len(base)):
        if vertex[j] != base[j]:
            term = (vertex[j] - base[j]) * corral.metric[j] * corral.target[j]
            lost += rounding_error(result, term)
            result += term
    corral.gains[i] = result + lost


@routine
def solve_forward(factor: Floats, count: int, values: Floats) -> None:
    """Divide ``values[1:count]`` by the factor."""
    for i in range(1, count):
        values[i] = (values[i] - dot(factor[i, 1:i], values[1:i])) / factor[i, i]


@routine
def solve_backward(factor: Floats, count: int, values: Floats) -> None:
    """Divide ``values[1:count]`` by the factor's transpose."""
    for i in range(count - 1, 0, -1):
        values[i] /= factor[i, i]
        add_multiple(values[1:i], -values[i], factor[i, 1:i])


@routine
def extend(corral: Corral, count: int, shares: Floats, remainder: Floats) -> None:
    """Give the factor a row for vertex `count`, by Gram-Schmidt with reorthogonalisation."""
    row = corral.factor[count]
    fill(row, 0.0)
    fill(remainder, 0.0)
    add_edge(corral, count, 1.0, remainder)
    whole = length = _length(corral, remainder)
    for _ in range(2):
        for i in range(1, count):
            shares[i] = along_edge(corral, i, remainder)
        solve_forward(corral.factor, count, shares)
        add_multiple(row[1:count], 1.0, shares[1:count])
        solve_backward(corral.factor, count, shares)
        for i in range(1, count):
            add_edge(corral, i, -shares[i], remainder)
        length = _length(corral, remainder)
        if length > 0.1 * whole:
            break
    row[count] = max(length, _FLATTEST * whole)


@routine
def remove(corral: Corral, count: int, index: int) -> None:
    """Drop one of `count` vertices, and make the factor triangular again by plane rotations."""
    factor, first = corral.factor, max(index, 1)
    if index == 0:  # Vertex 1 becomes the base.
        for i in range(2, count):
            factor[i, 1] -= factor[1, 1]
    for i in range(index, count - 1):
        copy(corral.vertices[i + 1], corral.vertices[i])
        copy(factor[i + 1, : i + 2], factor[i])
        corral.weights[i], corral.gains[i] = corral.weights[i + 1], corral.gains[i + 1]
    for i in range(first, count - 1):
        length = math.hypot(factor[i, i], factor[i, i + 1])
        cosine, sine = factor[i, i] / length, factor[i, i + 1] / length
        for k in range(i, count - 1):
            left, right = factor[k, i], factor[k, i + 1]
            factor[k, i] = cosine * left + sine * right
            factor[k, i + 1] = cosine * right - sine * left
        if index == 0:
            set_gain(corral, i)


@inlined
def _length(corral: Corral, vector: Floats) -> float:
    result = 0.0
    for j in range(len(vector)):
        result += corral.metric[j] * vector[j] * vector[j]
    return math.sqrt(result)
