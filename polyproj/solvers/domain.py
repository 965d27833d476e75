"""The rows that the general methods work on: presolved, not empty, and fit for the geometry."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.core.errors import InfeasibleError, InputError, UnboundedError, blaming
from polyproj.core.geometry import Geometry
from polyproj.core.memo import per_set
from polyproj.dsl.system import LinearSystem
from polyproj.solvers.family import Family
from polyproj.solvers.newton import run_newton
from polyproj.solvers.presolve import Presolved, presolve, presolve_limits
from polyproj.solvers.problem import DEFAULT_TOL, Problem

_CLEARLY_POSITIVE = 1e-7
_ZERO = 1e-13
_TRIAL_EFFORT = 0.25  # The trial only saves a linear program.


@per_set
def domain_of(system: LinearSystem, geometry: Geometry) -> Presolved:
    """Presolve a system, or raise if it is empty or if KL is not defined on all of it.

    One trial projection settles both for most sets, so that no linear program is needed.
    """
    domain = presolve(system)
    if not domain.consistent.all():
        raise_if_empty(system)
        raise InfeasibleError("the set is empty: two of its limits cross, by a very small amount")
    if geometry == "euclidean":
        _centre(system, domain, n_kl=0)
        return domain
    require_nonnegative(system)
    lower, upper = domain.limits.lower.copy(), domain.limits.upper.copy()
    lower[0, : system.size] = np.maximum(lower[0, : system.size], 0.0)
    domain = replace(domain, limits=domain.limits._replace(lower=lower, upper=upper))
    centre = _centre(system, domain, n_kl=system.size)
    # An entry that the rows force to 0 would need an infinite multiplier: make it a bound.
    suspects = ~(centre > _CLEARLY_POSITIVE) & (lower[0] == 0) & (upper[0] > 0)
    suspects[system.size :] = False
    upper[0, _always_zero(system, suspects)] = 0.0
    return domain


@per_set
def family_domain(family: Family, geometry: Geometry) -> Presolved:
    """Presolve a family. A member that may leave the geometry's domain counts as inconsistent."""
    domain = presolve_limits(family.envelope, *family.limits)
    if geometry == "euclidean":
        return domain
    lower = domain.limits.lower
    try:
        require_nonnegative(family.envelope)
    except InputError:
        domain = replace(domain, consistent=domain.consistent & (lower >= 0).all(axis=1))
    return replace(domain, limits=domain.limits._replace(lower=np.maximum(lower, 0.0)))


@per_set
def require_nonnegative(system: LinearSystem) -> None:
    """Raise unless the set lies in u ≥ 0, where the KL geometry is defined."""
    doubtful = np.flatnonzero(presolve(system).limits.lower[0, : system.size] < 0)
    if len(doubtful) == 0:
        return
    from polyproj.solvers.linear.program import LinearProgram

    program = LinearProgram(system)
    for column in doubtful.tolist():
        try:
            costs = -1.0 * (np.arange(system.n_columns) == column)
            lowest = program.maximize(costs, integer=False)[column]
        except UnboundedError:
            lowest = -np.inf
        if lowest < -_ZERO:
            raise InputError(
                f"geometry='kl' needs a set within u >= 0, but {system.labels.column(column)} can "
                f"be negative (down to {lowest:g}): give it a lower bound of 0, or use "
                "geometry='euclidean'"
            )


def raise_if_empty(system: LinearSystem, zeroed: Bools | None = None) -> None:
    """Name the conflict if there is one. HiGHS is loaded only now."""
    from polyproj.solvers.linear import conflicts

    conflicts.raise_if_empty(system, zeroed)


def raise_if_infeasible(system: LinearSystem, problem: Problem, examples: Iterable[int]) -> None:
    """Raise if the masks or pins of one of these examples leave nothing of the set."""
    raise_if_empty(system)
    for example in examples:
        zeroed, own = problem.scores[example] == -np.inf, system
        if problem.pinned is not None:
            values = np.full(system.n_columns, np.nan)
            values[: system.size] = problem.pinned[example]
            lower, upper = np.fmax(system.lower, values), np.fmin(system.upper, values)
            own = replace(system, lower=lower, upper=upper)
        with blaming([example]):
            raise_if_empty(own, zeroed if zeroed.any() else None)


def _centre(system: LinearSystem, domain: Presolved, n_kl: int) -> Floats:
    """Return the projection of zero scores; NaN if there is one, but it was not found."""
    zeros = np.zeros((1, system.n_columns))
    points, residual, _ = run_newton(
        domain.matrix, domain.limits, n_kl, zeros, DEFAULT_TOL, None, _TRIAL_EFFORT
    )
    if residual[0] <= DEFAULT_TOL:
        return np.asarray(points[0])
    raise_if_empty(system)
    return np.full(system.n_columns, np.nan)


def _always_zero(system: LinearSystem, suspects: Bools) -> Bools:
    """Return those of the nonnegative `suspects` that are 0 on the whole set."""
    if not suspects.any():
        return suspects
    from polyproj.solvers.linear.program import LinearProgram

    program = LinearProgram(system)
    while suspects.any():
        try:
            positive = program.maximize(suspects.astype(float), integer=False) > 0
        except UnboundedError:
            return np.zeros_like(suspects)  # Newton's method then only takes more steps.
        if not np.any(suspects & positive):
            break
        suspects = suspects & ~positive
    return suspects
