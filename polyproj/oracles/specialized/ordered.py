"""The sets that reduce to isotonic regression: the order simplex and the permutahedron."""

from collections.abc import Callable

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError
from polyproj.kernels import order_simplex, permutahedron
from polyproj.kernels.sorting import descending_order
from polyproj.oracles.specialized.batches import map_rows
from polyproj.sets.named.order_simplex import OrderSimplex
from polyproj.sets.named.permutahedron import Permutahedron
from polyproj.sets.registry import register_argmax, register_projection


@register_projection(OrderSimplex)
def _order_euclidean(order: OrderSimplex, scores: Floats) -> Floats:
    return map_rows(order_simplex.project, scores, order.size, False)


@register_projection(OrderSimplex, "kl")
def _order_kl(order: OrderSimplex, scores: Floats) -> Floats:
    return map_rows(order_simplex.project, scores, order.size, True)


@register_argmax(OrderSimplex)
def _order_argmax(order: OrderSimplex, scores: Floats) -> Floats:
    return map_rows(order_simplex.maximize, scores, order.size)


@register_projection(Permutahedron)
def _permutahedron_euclidean(hull: Permutahedron, scores: Floats) -> Floats:
    return _map_sorted_rows(permutahedron.project, hull, scores, False)


@register_projection(Permutahedron, "kl")
def _permutahedron_kl(hull: Permutahedron, scores: Floats) -> Floats:
    if hull.weights.min() < 0:
        raise InputError(
            f"the KL geometry needs a set within u ≥ 0, but the weight {hull.weights.min():g} is "
            "negative: use geometry='euclidean', or shift the weights"
        )
    return _map_sorted_rows(permutahedron.project, hull, scores, True)


@register_argmax(Permutahedron)
def _permutahedron_argmax(hull: Permutahedron, scores: Floats) -> Floats:
    return _map_sorted_rows(permutahedron.maximize, hull, scores)


def _map_sorted_rows(
    kernel: Callable[..., None], hull: Permutahedron, scores: Floats, *parameters: object
) -> Floats:
    weights = np.sort(hull.weights)[::-1].copy()

    def sort_and_run(rows: Floats, points: Floats) -> None:
        kernel(rows, points, descending_order(rows), weights, *parameters)

    return map_rows(sort_and_run, scores, hull.size)
