"""Wolfe's minimum-norm-point algorithm, for a set that is the hull of what its argmax returns."""

from typing import Any

import numpy as np

from polyproj.core.errors import InfeasibleError, reporting_examples
from polyproj.core.geometry import Geometry
from polyproj.core.memo import per_set
from polyproj.oracles.recognition import is_own_hull
from polyproj.sets.base import ConvexSet
from polyproj.sets.outputs import has_outputs
from polyproj.solvers.problem import DEFAULT_TOL, Attempt, Problem

NAME = "oracle"


def obstacle(convex_set: ConvexSet, geometry: Geometry) -> str | None:
    """Say why the method does not apply, or return None."""
    if geometry != "euclidean":
        return "projecting through an argmax serves the Euclidean geometry only"
    if not has_outputs(convex_set):
        return "the set has no argmax"
    if not is_own_hull(convex_set):
        return "the set's constraints may allow more than the hull of its outputs, Hull.of(set)"
    return None


def solve(problem: Problem, state: Any) -> Attempt:
    """Project each row, starting from the vertices in `state` if they are this set's."""
    from polyproj.solvers.min_norm.fixed import nearest
    from polyproj.solvers.min_norm.search import parts

    convex_set, tol = problem.convex_set, problem.tol or DEFAULT_TOL
    scores = problem.finite_scores()
    lower, upper = problem.tighten(*np.full((2, *scores.shape), np.nan))
    if (clashes := (lower > upper).any(axis=1)).any():
        message = "an entry is both masked and observed to be non-zero: unmask it"
        raise InfeasibleError(message, row=int(clashes.argmax()))

    origin = _identity(convex_set), len(scores)
    starts = state[1] if state is not None and state[0] == origin else {}
    points, residual, supports = np.empty(scores.shape), np.empty(len(scores)), {}
    for rows in parts(*scores.shape):
        with reporting_examples(rows.start.__add__):
            points[rows], residual[rows], supports[rows.start] = nearest(
                convex_set, scores[rows], lower[rows], tol, starts.get(rows.start)
            )
    finished = (residual <= tol) & np.isfinite(points).all(axis=1)
    new_state: Any = origin, supports
    return Attempt(points, residual, finished, new_state)


@per_set
def _identity(convex_set: ConvexSet) -> object:
    """Return a token that no other set ever has, unlike its `id`."""
    return object()
