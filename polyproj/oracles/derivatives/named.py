"""The Jacobians of the named sets, in closed form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from polyproj.core.arrays import Floats, read_only
from polyproj.core.chunks import run_chunks
from polyproj.kernels import jacobians
from polyproj.kernels.sorting import descending_order
from polyproj.sets.base import ConvexSet
from polyproj.sets.named.budget import Budget
from polyproj.sets.named.order_simplex import OrderSimplex
from polyproj.sets.named.permutahedron import Permutahedron
from polyproj.sets.named.reals import Reals
from polyproj.sets.named.row_stochastic import RowStochastic
from polyproj.sets.named.simplex import Simplex
from polyproj.sets.named.unit_cube import UnitCube
from polyproj.solvers.derivatives.projected import Projected

ClosedForm = Callable[[Any, Projected, Floats], Floats]


def closed_form(convex_set: ConvexSet, at: Projected) -> ClosedForm | None:
    """Return the closed form for the set's exact type, if the points are exact enough for it."""
    if type(convex_set) is Permutahedron:
        return _on_permutahedron
    return None if at.residual.any() else _ON_EXACT_POINTS.get(type(convex_set))


def _on_reals(_reals: Reals, at: Projected, vectors: Floats) -> Floats:
    return np.where(at.scores == -np.inf, 0.0, vectors)


def _on_cube(cube: UnitCube, at: Projected, vectors: Floats) -> Floats:
    return _run(jacobians.on_cube, (at.points, vectors), cube.size, at.kl)


def _on_simplices(simplices: Simplex | RowStochastic, at: Projected, vectors: Floats) -> Floats:
    return _run(jacobians.on_simplex, (at.points, vectors), simplices.shape[-1], at.kl)


def _on_budget(budget: Budget, at: Projected, vectors: Floats) -> Floats:
    arrays = at.scores, at.points, vectors
    return _run(jacobians.on_budget, arrays, budget.size, budget.lower, budget.upper, at.kl)


def _on_order_simplex(order: OrderSimplex, at: Projected, vectors: Floats) -> Floats:
    return _run(jacobians.on_order_simplex, (at.points, vectors), order.size, at.kl)


def _on_permutahedron(hull: Permutahedron, at: Projected, vectors: Floats) -> Floats:
    weights = np.sort(hull.weights)[::-1].copy()
    errors = np.broadcast_to(at.residual[:, None], vectors.shape)

    def sort_and_run(out: Floats, points: Floats, *others: Floats) -> None:
        scores, residuals, own = others
        order = descending_order(points)
        jacobians.on_permutahedron(out, points, scores, residuals, own, order, weights, at.kl)

    return _run(sort_and_run, (at.points, at.scores, errors, vectors), hull.size)


def _run(
    kernel: Callable[..., None], arrays: tuple[Floats, ...], row_length: int, *parameters: object
) -> Floats:
    """Return what ``kernel(out, *arrays, *parameters)`` writes, for arrays cut into rows."""
    out = np.empty(arrays[0].shape)
    results = out.reshape(-1, row_length)
    inputs = [read_only(np.ascontiguousarray(a, float)).reshape(-1, row_length) for a in arrays]

    def work(rows: slice) -> None:
        kernel(results[rows], *(each[rows] for each in inputs), *parameters)

    run_chunks(work, len(results), row_length)
    return out


_ON_EXACT_POINTS: dict[type, ClosedForm] = {
    Budget: _on_budget,
    OrderSimplex: _on_order_simplex,
    Reals: _on_reals,
    RowStochastic: _on_simplices,
    Simplex: _on_simplices,
    UnitCube: _on_cube,
}
