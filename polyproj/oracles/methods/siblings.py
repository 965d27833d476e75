"""Projecting on a set per example; sets with one matrix go through the compiled solver together."""

from dataclasses import replace
from typing import Any

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.core.errors import InputError
from polyproj.core.geometry import Geometry
from polyproj.core.memo import per_set
from polyproj.oracles import dispatch
from polyproj.oracles.methods import polyhedral
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import PerExample, Siblings, blaming, join_rows
from polyproj.sets.grouping import Family
from polyproj.solvers.domain import require_nonnegative
from polyproj.solvers.presolve import Presolved, presolve_limits
from polyproj.solvers.problem import METHOD_NAMES, Problem, Solution


def solve(problem: Problem, method: str, state: dict[Any, Any]) -> Solution:
    """Project as `dispatch.solve` does, on a set or on a `PerExample`."""
    sets = problem.convex_set
    if not isinstance(sets, PerExample):
        return dispatch.solve(problem, method, state)
    parts = sets.parts if method in ("auto", polyhedral.NAME) else sets.distinct
    return _solve_parts(problem, parts, method if len(sets) else "auto", state)


def _solve_parts(
    problem: Problem, parts: list[tuple[Ints, ConvexSet]], method: str, state: dict[Any, Any]
) -> Solution:
    results, states = [], {}
    for number, (rows, part) in enumerate(parts):
        own = replace(problem if len(parts) == 1 else problem.take(rows), convex_set=part)
        key = number, len(rows)
        solver = _solve_siblings if isinstance(part, Siblings) else dispatch.solve
        with blaming(rows):
            solution = solver(own, method, state.get(key, {}))
        results.append((solution.points, solution.residual, solution.method))
        states[key] = solution.state
    points, residual, methods = join_rows([rows for rows, _ in parts], results)
    return Solution(points, residual, methods, states)


def _solve_siblings(problem: Problem, method: str, state: dict[Any, Any]) -> Solution:
    """Solve with a row of limits per example. Its own set then finishes a row, or says why not."""
    sets = problem.convex_set
    assert isinstance(sets, Siblings)
    domain = family_domain(sets.family, problem.geometry)
    limits = domain.limits_of(sets.members)
    attempt = polyhedral.solve_within(domain.matrix, limits, problem, state.get(polyhedral.NAME))
    methods = np.full(len(sets), METHOD_NAMES.index(polyhedral.NAME), np.int8)
    solution = Solution(attempt.points, attempt.residual, methods, {polyhedral.NAME: attempt.state})
    rows = np.flatnonzero(~(attempt.finished & domain.consistent[sets.members]))
    if len(rows):
        with blaming(rows):
            rest = _solve_parts(problem.take(rows), sets._for_rows(rows).distinct, method, {})
        solution.points[rows], solution.residual[rows] = rest.points, rest.residual
        solution.method[rows] = rest.method
    return solution


@per_set
def family_domain(family: Family, geometry: Geometry) -> Presolved:
    """Presolve a family. A member that may leave the geometry's domain counts as inconsistent."""
    domain = presolve_limits(family.envelope._linear_system(), *family.limits)
    if geometry == "euclidean":
        return domain
    lower: Floats = domain.limits.lower
    doubtful = (lower < 0).any(axis=1)
    if doubtful.any() and not _is_nonnegative(family):
        domain = replace(domain, consistent=domain.consistent & ~doubtful)
    return replace(domain, limits=domain.limits._replace(lower=np.maximum(lower, 0.0)))


def _is_nonnegative(family: Family) -> bool:
    try:
        require_nonnegative(family.envelope._linear_system())
    except InputError:
        return False
    return True
