"""The generic method: CVXPY finds the answer, and Newton steps from its multipliers refine it."""

import numpy as np

from polyproj.core.arrays import EPSILON, Floats
from polyproj.core.examples import take
from polyproj.core.geometry import Geometry, free_point
from polyproj.core.limits import Limits
from polyproj.core.memo import per_set
from polyproj.dsl.system import LinearSystem
from polyproj.kernels.polyhedral.matrix import WIDE_ROW
from polyproj.solvers.conic.polyhedral_model import ConicModel
from polyproj.solvers.domain import domain_of
from polyproj.solvers.newton import run_newton
from polyproj.solvers.presolve import Presolved
from polyproj.solvers.problem import DEFAULT_TOL, Problem

_AUXILIARY_UNIT = 2.0**6
_PROXIMAL_ROUNDS = 20
_RESCALINGS = 2


def project_on_rows(problem: Problem, system: LinearSystem, tol: float) -> tuple[Floats, Floats]:
    """Return the points and their recomputed residuals."""
    scales = np.abs(problem.finite_scores()).max(axis=1, initial=1.0)
    return _solve_linear(problem, system, tol, scales, _RESCALINGS)


def _solve_linear(
    problem: Problem, system: LinearSystem, tol: float, scales: Floats, rescalings: int
) -> tuple[Floats, Floats]:
    """Return the points and residuals, with each row's objective divided by its scale.

    Solvers lose their accuracy on multipliers that dwarf the variables. A row that fails so is
    solved again, at the scale that balances the two.
    """
    domain, size = domain_of(system, problem.geometry), system.size
    scores, limits = problem.finite_scores(), _limits(problem, domain, size)
    variables, multipliers = _solve_rows(problem, system, scores, limits, scales)
    answered = np.isfinite(variables).all(axis=1)
    variables[~answered] = 0.0

    residual = _natural_residual(domain, limits, problem.geometry, scores, variables, multipliers)
    refined, refined_residual = _refine(problem, domain, limits, scores, variables, multipliers)
    better = (refined_residual <= DEFAULT_TOL) | (refined_residual < residual)
    points = np.where(better[:, None], refined, variables[:, :size])
    residual = np.where(answered, np.where(better, refined_residual, residual), np.inf)

    balanced = np.abs(multipliers).max(1, initial=0.0) / np.abs(variables).max(1, initial=1.0)
    if rescalings and len(rows := np.flatnonzero(~(residual <= tol) & (balanced > 2 * scales))):
        again = _solve_linear(take(problem, rows), system, tol, balanced[rows], rescalings - 1)
        points[rows], residual[rows] = again
    return points, residual


def _limits(problem: Problem, domain: Presolved, size: int) -> Limits:
    """Return the limits with a row of bounds for each example."""
    lower, upper = (np.repeat(bound, len(problem.scores), axis=0) for bound in domain.limits[:2])
    lower[:, :size], upper[:, :size] = problem.tighten(lower[:, :size], upper[:, :size])
    return domain.limits._replace(lower=lower, upper=upper)


@per_set
def _idle_models(system: LinearSystem, *key: object) -> list[ConicModel]:
    """Keep the models that no thread is using: a CVXPY problem cannot be shared."""
    return []


def _solve_rows(
    problem: Problem, system: LinearSystem, scores: Floats, limits: Limits, scales: Floats
) -> tuple[Floats, Floats]:
    """Return CVXPY's variables (NaN where it has none) and multipliers."""
    domain, size = domain_of(system, problem.geometry), system.size
    pinnable = problem.masked or problem.pinned is not None
    key = (problem.geometry, problem.solver or "CLARABEL", pinnable)
    idle = _idle_models(system, *key)
    try:
        model = idle.pop()
    except IndexError:
        model = ConicModel(domain, size, *key)
    variables = np.full(limits.lower.shape, np.nan)
    multipliers = np.zeros((len(scores), domain.rows.shape[0]))
    always_fixed = domain.limits.lower[0] == domain.limits.upper[0]
    for row, (lower, upper) in enumerate(zip(limits.lower, limits.upper, strict=True)):
        pinned = np.where((lower == upper) & ~always_fixed, lower, np.nan)[:size]
        if np.all(lower <= upper) and (answer := model.solve(scores[row], pinned, scales[row])):
            variables[row], multipliers[row] = answer
    idle.append(model)
    return np.clip(variables, limits.lower, limits.upper), multipliers


def _natural_residual(
    domain: Presolved,
    limits: Limits,
    geometry: Geometry,
    scores: Floats,
    variables: Floats,
    multipliers: Floats,
) -> Floats:
    """Return how far an answer is from a fixed point of the optimality conditions."""
    size = scores.shape[1]
    pull = multipliers @ domain.rows
    best = np.hstack([free_point(scores - pull[:, :size], geometry), (variables - pull)[:, size:]])
    stationarity = np.abs(variables - np.clip(best, limits.lower, limits.upper)).max(axis=1)
    activity = variables @ domain.rows.T
    held = np.clip(activity + multipliers, limits.row_lower, limits.row_upper)
    smallest = np.minimum.reduceat(np.abs(domain.rows.data), domain.rows.indptr[:-1])
    unit = np.minimum(1.0, WIDE_ROW * smallest)
    complementarity = (np.abs(activity - held) / unit).max(axis=1, initial=0.0)
    rounding = EPSILON * np.abs(pull).max(axis=1)
    return np.asarray(np.maximum(stationarity + rounding, complementarity))


def _refine(
    problem: Problem,
    domain: Presolved,
    limits: Limits,
    scores: Floats,
    variables: Floats,
    multipliers: Floats,
) -> tuple[Floats, Floats]:
    """Return the points and residuals after Newton steps.

    Newton's method needs every variable regularised, so auxiliary ones are drawn weakly to where
    they last were: measured in a large unit, they are projected like the others. The force that
    this exerts is part of the residual, and vanishes as the rounds converge.
    """
    size = scores.shape[1]
    unit = np.where(np.arange(variables.shape[1]) < size, 1.0, _AUXILIARY_UNIT)
    matrix = domain.matrix._replace(value=domain.matrix.value * unit[domain.matrix.column])
    scaled = limits._replace(lower=limits.lower / unit, upper=limits.upper / unit)
    n_kl = size if problem.geometry == "kl" else 0
    tol = min(problem.tol or DEFAULT_TOL, DEFAULT_TOL)
    multipliers = _without_slack_rows(domain, variables, multipliers)
    points = variables / unit
    rows, residual = np.arange(len(points)), np.empty(len(points))
    for _ in range(_PROXIMAL_ROUNDS):
        anchors = points[rows, size:]
        extended = np.hstack([scores[rows], anchors])
        own = scaled._replace(lower=scaled.lower[rows], upper=scaled.upper[rows])
        points[rows], errors, multipliers[rows] = run_newton(
            matrix, own, n_kl, extended, tol, multipliers[rows]
        )
        force = np.abs(points[rows, size:] - anchors).max(axis=1, initial=0.0) / _AUXILIARY_UNIT
        residual[rows] = np.maximum(errors, force)
        # A row that failed has had its allowance of work.
        if not len(rows := rows[(force > 1e-2 * tol) & (errors <= tol)]):
            break
    return points[:, :size], residual


def _without_slack_rows(domain: Presolved, variables: Floats, multipliers: Floats) -> Floats:
    """Zero the multipliers that an interior-point solver leaves just off 0."""
    activity = variables @ domain.rows.T
    limit = np.where(multipliers > 0, domain.limits.row_upper, domain.limits.row_lower)
    return np.where(np.abs(activity - limit) < np.abs(multipliers), multipliers, 0.0)
