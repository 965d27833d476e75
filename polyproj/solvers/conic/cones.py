"""Projecting a batch on a conic system, row by row."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import InfeasibleError, InputError
from polyproj.core.memo import per_set
from polyproj.solvers.conic.conditions import Answer, Conditions
from polyproj.solvers.conic.model import ConesModel, Objective
from polyproj.solvers.conic.system import ConicSystem
from polyproj.solvers.problem import NO_POINT_LEFT, Problem

_NEAR, _INSIDE = 1e-3, 1e-9
_CLEARLY_NEGATIVE = -1e-6
_CHECKER = "CLARABEL"  # For questions about the set, whichever solver projects.


def project_on_cones(problem: Problem, system: ConicSystem) -> tuple[Floats, Floats]:
    """Return the points and their recomputed residuals."""
    _require_a_point(system)
    if problem.geometry == "kl":
        _require_nonnegative(system)
    scores = problem.finite_scores()
    fixed, clashing = problem.tighten(*np.full((2, *scores.shape), np.nan))
    points, residuals = np.zeros(scores.shape), np.full(len(scores), np.inf)
    for row in range(len(scores)):
        conditions = Conditions(system, problem.geometry, scores[row], fixed[row])
        answer = _answer(conditions, problem.solver or _CHECKER)
        if answer is not None:
            points[row], residuals[row] = answer[0][: system.size], conditions.residual(answer)
        doubtful = residuals[row] > _NEAR
        if (fixed[row] > clashing[row]).any() or (doubtful and _is_empty(system, fixed[row])):
            raise InfeasibleError(NO_POINT_LEFT, row=row)
    points = np.where(np.isnan(fixed), points, fixed)
    return (np.maximum(points, 0.0) if problem.geometry == "kl" else points), residuals


def _answer(conditions: Conditions, solver: str) -> Answer | None:
    system, scores, fixed = conditions.system, conditions.scores, conditions.fixed
    with _model(system, conditions.geometry, solver, fixed) as model:
        answer = model.solve(scores, fixed)
    if answer is None:
        return None
    if refined := conditions.refined(answer):
        return refined
    distance = np.abs(answer[0][: system.size] - scores).max()
    if conditions.geometry == "euclidean" and distance < _NEAR:
        # A squared distance of 1e-10 would push a point of the boundary inwards by 1e-5.
        with _model(system, "distance", _CHECKER, fixed) as model:
            closest = model.solve(scores, fixed)
        if closest and conditions.residual(inside := (closest[0], 0 * closest[1])) <= _INSIDE:
            return inside
    return answer


@contextmanager
def _model(
    system: ConicSystem, objective: Objective, solver: str, fixed: Floats
) -> Iterator[ConesModel]:
    """Lend a model that no other thread is using."""
    key = objective, solver, not np.isnan(fixed).all()
    idle = _idle_models(system, *key)
    try:
        model = idle.pop()
    except IndexError:
        model = ConesModel(system, *key)
    yield model
    idle.append(model)


@per_set
def _idle_models(system: ConicSystem, *key: object) -> list[ConesModel]:
    return []


def _is_empty(system: ConicSystem, fixed: Floats) -> bool:
    with _model(system, "linear", _CHECKER, fixed) as model:
        model.solve(np.zeros(system.size), fixed)
        return model.status.startswith("infeasible")


@per_set
def _require_a_point(system: ConicSystem) -> None:
    if _is_empty(system, np.full(system.size, np.nan)):
        raise InfeasibleError(
            "the set is empty: no point meets the constraints given to from_cvxpy"
        )


@per_set
def _require_nonnegative(system: ConicSystem) -> None:
    free = np.full(system.size, np.nan)
    with _model(system, "linear", _CHECKER, free) as model:
        for column in range(system.size):
            lowest = model.solve(-1.0 * (np.arange(system.size) == column), free)
            unbounded = lowest is None and model.status.startswith("unbounded")
            if unbounded or (lowest and lowest[0][column] < _CLEARLY_NEGATIVE):
                raise InputError(
                    f"geometry='kl' needs a set within u >= 0, but flat entry {column} can be "
                    "negative: add that constraint, or use geometry='euclidean'"
                )
