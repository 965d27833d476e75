"""Rough diagonals of the Jacobian of marginals, from how far each lies from its bounds."""

from functools import partial

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.geometry import Geometry
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import Siblings, by_set

_AT_BOUND = 1e-7
_FREE_SLOPE = 0.6  # A free entry has slope 1, less what the active constraints take.


def slopes(convex_set: ConvexSet, points: Floats, geometry: Geometry) -> Floats:
    """Estimate the derivative of each entry of some projections in its own score."""
    estimate = partial(_slopes, geometry=geometry)
    return by_set(estimate, convex_set, points, siblings=estimate)


def _slopes(convex_set: ConvexSet, points: Floats, geometry: Geometry) -> Floats:
    lower, upper = _bounds(convex_set)
    if geometry == "euclidean":
        free = (points > lower + _AT_BOUND) & (points < upper - _AT_BOUND)
        return np.where(free, _FREE_SLOPE, 0.0)
    return np.maximum(points * (1.0 - points / np.maximum(upper, _AT_BOUND)), 0.0)


def _bounds(convex_set: ConvexSet) -> tuple[Floats, Floats]:
    if isinstance(convex_set, Siblings):
        lower, upper, _, _ = convex_set.family.limits
        return lower[convex_set.members], upper[convex_set.members]
    system = convex_set._linear_system()
    if system is None:
        return np.full(convex_set.size, -np.inf), np.full(convex_set.size, np.inf)
    return system.lower[: system.size], system.upper[: system.size]
