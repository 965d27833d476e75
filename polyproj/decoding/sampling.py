"""Outputs to fit and test a loss on, found through the argmax where they are too many to list."""

import numpy as np
from scipy.linalg import qr

from polyproj.core.arrays import Floats
from polyproj.oracles.argmax_methods import argmax_flat
from polyproj.sets.base import ConvexSet
from polyproj.sets.outputs import is_binary, is_output
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product

_RANK_TOLERANCE = 1e-9
_MIN_DIRECTIONS = 4


def spanning_outputs(convex_set: ConvexSet, rng: np.random.Generator) -> Floats:
    """Return affinely independent outputs whose affine hull holds every output.

    It searches both ways along random directions across the hull of those found so far. If no
    output lies further out, none lies outside that hull at all, with probability 1.
    """
    size = convex_set.size
    found = argmax_flat(convex_set, rng.standard_normal((1, size)))
    while True:
        across = qr((found[1:] - found[0]).T)[0][:, len(found) - 1 :]
        n_directions = max(_MIN_DIRECTIONS, min(len(found), across.shape[1]))
        directions = rng.standard_normal((n_directions, across.shape[1])) @ across.T
        extremes = argmax_flat(convex_set, np.vstack([directions, -directions]))
        new = _independent((extremes - found[0]) @ across, np.abs(extremes - found[0]).max())
        if not len(new):
            return found
        found = np.vstack([found, extremes[new]])


def spanning_subset(outputs: Floats) -> Floats:
    """Return affinely independent rows of `outputs` with the same affine hull."""
    steps = outputs - outputs[0]
    return outputs[[0, *_independent(steps, np.abs(steps).max())]]


def _independent(vectors: Floats, scale: float) -> list[int]:
    if not vectors.size:
        return []
    triangle, order = qr(vectors.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > _RANK_TOLERANCE * scale)
    return [int(row) for row in order[:rank]]


def outputs_with_neighbours(
    convex_set: ConvexSet, n_samples: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return random outputs, and for each another output that tends to differ little from it."""
    shape = (n_samples, convex_set.size)
    # A common shift reaches outputs with few entries on and with many, the extremes included.
    scores = rng.standard_normal(shape) + 2 * rng.standard_normal((n_samples, 1))
    scores[:2] = np.abs(scores[:2]) * [[1], [-1]]
    outputs = argmax_flat(convex_set, scores)
    if is_binary(convex_set):  # Flip one entry, and change as few others as the set allows.
        nudged = (2 * outputs - 1) * rng.uniform(0.9, 1.0, shape)
        nudged[np.arange(n_samples), rng.integers(shape[1], size=n_samples)] *= -shape[1]
        return outputs, argmax_flat(convex_set, nudged)
    noise = rng.standard_normal(shape) * 10 ** rng.uniform(-2, 0, (n_samples, 1))
    neighbours = argmax_flat(convex_set, scores + noise)
    return _with_inner_outputs(convex_set, outputs, neighbours, rng)


def _with_inner_outputs(
    convex_set: ConvexSet, outputs: Floats, neighbours: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Add outputs that are not vertices, as whole-number and real variables have."""
    system = convex_set._linear_system() if isinstance(convex_set, Polytope | Product) else None
    if system is None:
        return outputs, neighbours
    weights = rng.random((len(outputs), 1))
    inner = weights * outputs + (1 - weights) * rng.permutation(outputs)
    # Both are rounded the same way, and the second first moves a unit towards a vertex.
    towards = outputs - inner
    nearby = inner + towards / np.maximum(1, np.abs(towards).max(axis=1, keepdims=True))
    integer = system.integer[: system.size]
    inner, nearby = (np.where(integer, np.rint(y), y) + 0.0 for y in (inner, nearby))
    nearby = np.where(is_output(convex_set, nearby)[:, None], nearby, outputs)
    valid = is_output(convex_set, inner)
    return np.vstack([outputs, inner[valid]]), np.vstack([neighbours, nearby[valid]])
