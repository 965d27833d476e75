"""Evidence on a claimed projection that does not rest on the method that gave it."""

from contextlib import suppress

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.core.errors import PolyprojError
from polyproj.core.geometry import Geometry
from polyproj.diagnostics.choices import whole_set_methods
from polyproj.diagnostics.relaxation import Relaxation
from polyproj.oracles.argmax_methods import ARGMAX, argmax_flat
from polyproj.oracles.membership import MEMBERSHIP, violations
from polyproj.oracles.plan import plan
from polyproj.oracles.projection import attempt
from polyproj.sets.base import ConvexSet


def has_direct_test(convex_set: ConvexSet) -> bool:
    """Return whether membership is decided by arithmetic, with no projection."""
    chosen = plan(convex_set, MEMBERSHIP)
    return chosen.name != "projection" and all(has_direct_test(each.set) for each in chosen.blocks)


def violation(convex_set: ConvexSet, points: Floats) -> Floats | None:
    """Return how far each row is outside the set; None if only its own projection could tell."""
    general = [m for m in whole_set_methods(convex_set, "euclidean") if m != "specialized"]
    if has_direct_test(convex_set):
        return violations(convex_set, points)
    if not general:
        return None
    nearest, finished = attempt(convex_set, points, "euclidean", general[0])
    distances = np.abs(nearest.points - points).max(axis=1, initial=0.0)
    return np.where(finished, np.maximum(distances - nearest.residual, 0.0), 0.0)


def ascent(scores: Floats, points: Floats, geometry: Geometry, floor: float) -> Floats:
    """Return θ − ∇Ω(u), or 0 where masked. Under KL, u is raised by `floor` to keep it finite."""
    slope = points if geometry == "euclidean" else 1 + np.log(np.maximum(points, 0.0) + floor)
    return np.where(scores == -np.inf, 0.0, scores - slope)


def best_rival(
    convex_set: ConvexSet, direction: Floats, point: Floats, masked: Bools, deadline: float
) -> Floats | None:
    """Return a point of the set that lies far in a direction, if the set has a way to find one."""
    # Any failure, even of a user's argmax, only means that there is less evidence.
    with suppress(Exception):
        if plan(convex_set, ARGMAX, True).name not in (None, "solver"):
            scores = np.where(masked, -np.inf, direction)[None]
            return np.asarray(argmax_flat(convex_set, scores, relax=True)[0])
    if (system := convex_set._linear_system()) is None:
        return None
    relaxation = Relaxation(system, deadline)
    radius = np.where(masked, 0.0, 1 + np.abs(point))  # The set may be unbounded.
    with suppress(PolyprojError):
        vertex = relaxation.vertex(direction, relaxation.box_around(point, radius))
        return None if vertex is None else vertex[: system.size]
    return None


def least_error(direction: Floats, point: Floats, rivals: Floats, geometry: Geometry) -> float:
    """Return by how much some entry of `point` must at least differ from the projection.

    At the projection u, no point v of the set has ⟨g, v − u⟩ > 0, with g from `ascent`. An error
    of δ an entry raises that by at most δ(‖g‖₁ + ‖v − u‖₁), or by δ(‖g‖₁ + 2d) under KL with
    a floor of δ.
    """
    steps = rivals - point
    reach = np.abs(steps).sum(axis=1) if geometry == "euclidean" else 2.0 * len(point)
    scale = np.maximum(np.abs(direction).sum() + reach, np.finfo(np.float64).tiny)
    return float(np.max(steps @ direction / scale, initial=0.0))
