"""The projection's Jacobian times a vector."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyproj.core.arrays import Floats, Ints
from polyproj.core.errors import InputError, reporting_examples
from polyproj.core.geometry import Geometry, check_geometry
from polyproj.oracles.derivatives import named
from polyproj.oracles.methods.siblings import family_domain
from polyproj.oracles.projection import project_flat
from polyproj.oracles.recognition import Block, blocks_of, join_blocks
from polyproj.sets.base import ConvexSet, as_points
from polyproj.sets.batch import PerExample, Sets, Siblings, by_set, by_shape, read_sets
from polyproj.sets.cones import ConicSet
from polyproj.sets.polytope import Polytope
from polyproj.solvers.conic.polyhedra import system_of
from polyproj.solvers.derivatives import lifted, probing
from polyproj.solvers.derivatives import normal_equations as rows
from polyproj.solvers.derivatives.projected import Projected
from polyproj.solvers.problem import Solution


def project_vjp(
    convex_set: Sets,
    /,
    scores: ArrayLike,
    cotangent: ArrayLike,
    *,
    geometry: Geometry = "euclidean",
) -> NDArray[Any]:
    """Multiply a vector by the Jacobian of `project` at `scores`.

    The Jacobian is symmetric, so this is the forward product too. It comes from the face that the
    projection lies on; at a kink, it is the Jacobian on one of the sides that meet there.

    Parameters
    ----------
    convex_set : ConvexSet, or a list of them with one per example
        A polyhedron: given by linear constraints, by its vertices, or by its argmax.
    scores, cotangent : array_like of shape (..., *set.shape)
    geometry : {"euclidean", "kl"}

    Returns
    -------
    ndarray of shape (..., *set.shape)
        The gradient of ⟨cotangent, project(scores)⟩ in the scores; 0 where a score is -inf.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project_vjp(pp.Simplex(3), [0.9, 0.6, -0.4], [1.0, 0.0, 0.0]).round(9)
    array([ 0.5, -0.5,  0. ])
    """
    product: NDArray[Any] = by_shape(
        partial(_project_vjp, geometry=check_geometry(geometry)),
        read_sets(convex_set),
        scores=scores,
        cotangent=cotangent,
    )
    return product


def _project_vjp(
    convex_set: ConvexSet, scores: ArrayLike, cotangent: ArrayLike, geometry: Geometry
) -> NDArray[Any]:
    batch = as_points(convex_set, scores, "scores", allow="masks")
    vectors = as_points(convex_set, cotangent, "cotangent")
    if vectors.batch_shape != batch.batch_shape:
        raise InputError(
            f"cotangent has batch shape {vectors.batch_shape}, but scores has "
            f"{batch.batch_shape}: give one cotangent for each row of scores"
        )
    with batch.reporting_positions():
        solution = project_flat(convex_set, batch.rows, geometry)
        return batch.restore(jacobian(convex_set, batch.rows, solution, geometry)(vectors.rows))


def jacobian(
    convex_set: ConvexSet, scores: Floats, solution: Solution, geometry: Geometry
) -> Callable[[Floats], Floats]:
    """Return the function that multiplies each flat row by the Jacobian of its projection."""
    at = Projected(geometry, scores, solution.points, solution.residual)
    return partial(multiply, convex_set, at)


def multiply(convex_set: ConvexSet, at: Projected, vectors: Floats) -> Floats:
    """Multiply each flat row by the Jacobian of its projection. NaN in a row stays in that row."""
    if vectors.size == 0:
        return np.zeros(vectors.shape)
    if isinstance(convex_set, PerExample):
        alone, together = (partial(f, at=at, vectors=vectors) for f in (_on_rows, _on_siblings))
        return by_set(alone, convex_set, np.arange(len(vectors)), siblings=together)
    if closed_form := named.closed_form(convex_set, at):
        return closed_form(convex_set, at, vectors)
    if blocks := blocks_of(convex_set):
        return _on_blocks(blocks, at, vectors)
    if isinstance(convex_set, Polytope) and not convex_set._linear_system().has_auxiliary:
        return rows.multiply(convex_set._linear_system(), at, vectors)
    if isinstance(convex_set, ConicSet):
        return _on_cones(convex_set, at, vectors)
    if (reason := probing.obstacle(convex_set, at)) is None:
        return probing.multiply(convex_set, at, vectors)
    if (system := system_of(convex_set)) is not None:
        return lifted.multiply(system, at, vectors)
    raise InputError(
        f"the projection on this {type(convex_set).__name__} cannot be differentiated: it has no "
        f"linear constraints, and {reason}. ProjectionLoss has a gradient on every set"
    )


def _on_cones(convex_set: ConicSet, at: Projected, vectors: Floats) -> Floats:
    if (system := convex_set._conic_system.linear) is None:
        raise InputError(
            f"the projection on {convex_set!r} cannot be differentiated: only a set whose "
            "constraints are all piecewise linear can. ProjectionLoss has a gradient on every set"
        )
    return lifted.multiply(system, at, vectors)


def _on_rows(convex_set: ConvexSet, own: Ints, at: Projected, vectors: Floats) -> Floats:
    return multiply(convex_set, at.take(own), vectors[own])


def _on_siblings(sets: Siblings, own: Ints, at: Projected, vectors: Floats) -> Floats:
    domain = family_domain(sets.family, "euclidean")
    limits = domain.limits_of(sets.members)
    out, hard = rows.by_normal_equations(domain.matrix, limits, at.take(own), vectors[own])
    if len(hard):
        with reporting_examples(hard):
            alone = partial(_on_rows, at=at, vectors=vectors)
            out[hard] = by_set(alone, sets._for_rows(hard), own[hard])
    return out


def _on_blocks(blocks: tuple[Block, ...], at: Projected, vectors: Floats) -> Floats:
    products = []
    for block in blocks:
        with reporting_examples(len(block.columns).__rfloordiv__):
            products.append(multiply(block.set, at.part(block), block.gather(vectors)))
    return join_blocks(blocks, products, vectors.shape)
