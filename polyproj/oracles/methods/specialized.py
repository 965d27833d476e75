"""The projection that is registered for the set's type."""

from typing import Any

import numpy as np

from polyproj.core.arrays import Floats, all_true, read_only
from polyproj.core.errors import InputError
from polyproj.core.geometry import Geometry
from polyproj.sets.base import ConvexSet
from polyproj.sets.registry import registered_projection
from polyproj.solvers.problem import DEFAULT_TOL, Attempt, Problem

NAME = "specialized"


def obstacle(convex_set: ConvexSet, geometry: Geometry) -> str | None:
    """Say why the method does not apply, or return None."""
    if registered_projection(convex_set, geometry) is None:
        return (
            f"no {geometry} projection is registered for {type(convex_set).__name__}, "
            "and it is not recognised as a named set"
        )
    return None


def solve(problem: Problem, state: Floats | None) -> Attempt:
    """Call the registered function, and check what can be checked of its answer at no cost."""
    convex_set, tol = problem.convex_set, problem.tol or DEFAULT_TOL
    registered = registered_projection(convex_set, problem.geometry)
    assert registered is not None
    scores = read_only(problem.scores.reshape(len(problem.scores), *convex_set.shape))
    if registered.iterative:
        start = None if state is None else state.copy()
        answer, residual, state = registered.function(convex_set, scores, tol, start)
    else:
        answer, residual = registered.function(convex_set, scores), np.zeros(len(scores))
    points = _as_rows(answer, scores, registered.function)
    finished = residual <= tol
    if not all_true(np.isfinite(points)):
        finished &= np.isfinite(points).all(axis=1)
    if problem.masked:
        finished &= ~np.any((problem.scores == -np.inf) & (points != 0), axis=1)
    return Attempt(points, residual, finished, state)


def _as_rows(answer: Any, scores: Floats, function: Any) -> Floats:
    points = np.asarray(answer, dtype=np.float64, order="C")
    if points.shape != scores.shape:
        raise InputError(
            f"the registered projection {getattr(function, '__name__', function)} returned shape "
            f"{points.shape}: it must return the shape of its scores, {scores.shape}"
        )
    if not points.flags.writeable:  # It is, or may be, the user's own array.
        points = points.copy()
    return points.reshape(len(points), -1)
