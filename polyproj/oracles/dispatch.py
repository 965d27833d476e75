"""Choosing projection methods, and handing unfinished rows from one to the next."""

from dataclasses import replace
from functools import reduce
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from polyproj.core.arrays import Ints, all_true
from polyproj.core.errors import InfeasibleError, InputError, SolverError, reporting_examples
from polyproj.core.geometry import Geometry
from polyproj.oracles.methods import oracle, polyhedral, specialized
from polyproj.oracles.recognition import Block, blocks_of, join_blocks
from polyproj.sets.base import ConvexSet
from polyproj.sets.hull import Hull
from polyproj.sets.named.chain import Chain
from polyproj.sets.outputs import require_outputs
from polyproj.sets.polytope import Polytope
from polyproj.solvers.conic import polyhedra as conic
from polyproj.solvers.domain import raise_if_empty, require_nonnegative
from polyproj.solvers.problem import METHOD_NAMES, Problem, Solution

METHODS: dict[str, ModuleType] = {m.NAME: m for m in (specialized, polyhedral, oracle, conic)}


def split(convex_set: ConvexSet, geometry: Geometry) -> tuple[Block, ...] | None:
    """Return the blocks that ``method="auto"`` projects one by one, or None if it does not."""
    return blocks_of(convex_set) if specialized.obstacle(convex_set, geometry) else None


def obstacle(convex_set: ConvexSet, geometry: Geometry, method: str) -> str | None:
    """Say why a method cannot be forced on a set, or return None."""
    if method == specialized.NAME and (blocks := split(convex_set, geometry)):
        general = any(obstacle(block.set, geometry, method) for block in blocks)
        return "some of its independent blocks are not named sets" if general else None
    reason: str | None = METHODS[method].obstacle(convex_set, geometry)
    return reason


def solve(problem: Problem, method: str, state: dict[Any, Any]) -> Solution:
    """Project every row, or raise. `state` is that of an earlier solution, or empty."""
    convex_set, geometry = problem.convex_set, problem.geometry
    # A Chain is nonnegative, and builds its rows only if they are asked for.
    if geometry == "kl" and isinstance(convex_set, Polytope) and type(convex_set) is not Chain:
        require_nonnegative(convex_set._linear_system())
    if method != "auto" and (reason := obstacle(convex_set, geometry, method)):
        raise InputError(f"method={method!r} does not apply: {reason}. Use method='auto'")
    if problem.scores.size == 0:
        n = len(problem.scores)
        return Solution(problem.scores.copy(), np.zeros(n), np.zeros(n, np.int8), {})
    if method in ("auto", specialized.NAME) and (blocks := split(convex_set, geometry)):
        return _solve_blocks(problem, blocks, method, state)
    return _hand_down(problem, list(METHODS) if method == "auto" else [method], state)


def _hand_down(problem: Problem, names: list[str], state: dict[Any, Any]) -> Solution:
    """Give the rows to the first method that applies, and its unfinished rows to the rest."""
    name, *later = _from_first_that_applies(problem, names) or _refuse(problem)
    attempt = METHODS[name].solve(problem, state.get(name))
    method = np.full(len(attempt.points), METHOD_NAMES.index(name), np.int8)
    solution = Solution(attempt.points, attempt.residual, method, {name: attempt.state})
    if all_true(attempt.finished):
        return solution

    rows = np.flatnonzero(~attempt.finished)
    _raise_if_infeasible(problem, rows)
    if not _from_first_that_applies(problem, later):
        raise SolverError(_describe_failure(name, attempt.residual[rows]), row=int(rows[0]))
    with reporting_examples(rows.__getitem__):
        rest = _hand_down(problem.take(rows), later, {})
    solution.points[rows], solution.residual[rows] = rest.points, rest.residual
    solution.method[rows] = rest.method
    return solution


def _from_first_that_applies(problem: Problem, names: list[str]) -> list[str]:
    for position, name in enumerate(names):
        knows_pins = problem.pinned is None or name != specialized.NAME
        if knows_pins and not METHODS[name].obstacle(problem.convex_set, problem.geometry):
            return names[position:]
    return []


def _refuse(problem: Problem) -> NoReturn:
    kind = type(problem.convex_set).__name__
    if problem.pinned is not None:
        raise InputError(
            f"partly observed targets need constraints or, in the Euclidean geometry, an argmax, "
            f"which this {kind} lacks"
        )
    if isinstance(problem.convex_set, Hull):
        require_outputs(problem.convex_set)
        raise InputError(
            "geometry='kl' needs the vertices of a hull, and these cannot be listed: use "
            "geometry='euclidean', or project on the set that was given to Hull.of"
        )
    raise InputError(
        f"no method projects on {kind} with geometry={problem.geometry!r}: register one with "
        f"@register_projection({kind}, geometry={problem.geometry!r}), or subclass Polytope. "
        "For the Euclidean geometry, register_argmax is enough"
    )


def _describe_failure(name: str, residuals: Any) -> str:
    others = f", and on {len(residuals) - 1} more" if len(residuals) > 1 else ""
    residual = f" (residual {residuals[0]:.1e})" if 0 < residuals[0] < np.inf else ""
    return (
        f"method {name!r} found no projection that passes the checks on this row"
        f"{residual}{others}: scale the scores down, loosen tol, or try another method or solver"
    )


def _raise_if_infeasible(problem: Problem, rows: Ints) -> None:
    """Raise if the masks or pins of one of `rows` leave nothing of the set."""
    if not problem.masked and problem.pinned is None:
        return
    system = conic.system_of(problem.convex_set)
    if system is None:
        return
    raise_if_empty(system)
    for row in rows:
        zeroed, own = problem.scores[row] == -np.inf, system
        if problem.pinned is not None:
            values = np.full(system.n_columns, np.nan)
            values[: system.size] = problem.pinned[row]
            lower, upper = np.fmax(system.lower, values), np.fmin(system.upper, values)
            own = replace(system, lower=lower, upper=upper)
        try:
            raise_if_empty(own, zeroed if zeroed.any() else None)
        except InfeasibleError as error:
            error.row = int(row)
            raise


def _solve_blocks(
    problem: Problem, blocks: tuple[Block, ...], method: str, state: dict[Any, Any]
) -> Solution:
    """Project each block by its own best method, with its copies as one batch."""
    points, residuals, methods, states = [], [], [], {}
    for number, block in enumerate(blocks):
        n_copies = len(block.columns)
        try:
            with reporting_examples(n_copies.__rfloordiv__):
                part = solve(problem.on_block(block), method, state.get(number, {}))
        except InfeasibleError as error:
            if isinstance(error.row, int):  # Say it again in the user's own names.
                _raise_if_infeasible(problem, np.array([error.row]))
            raise
        points.append(part.points)
        residuals.append(_largest_by_row(part.residual, n_copies))
        methods.append(_largest_by_row(part.method, n_copies))
        states[number] = part.state
    whole = join_blocks(blocks, points, problem.scores.shape)
    return Solution(whole, reduce(np.maximum, residuals), reduce(np.maximum, methods), states)


def _largest_by_row(of_copies: Any, n_copies: int) -> Any:
    return of_copies if n_copies == 1 else of_copies.reshape(-1, n_copies).max(axis=1)
