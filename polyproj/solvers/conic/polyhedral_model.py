"""The projection on presolved rows as a CVXPY problem, compiled once and solved per row."""

import os
import threading
import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.chunks import run_chunks
from polyproj.core.errors import InputError
from polyproj.core.geometry import Geometry
from polyproj.solvers.presolve import Presolved

_TIGHT = {
    "CLARABEL": {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
    "ECOS": {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10, "max_iters": 200},
}
# These take Ctrl-C themselves, and report it in a status that CVXPY would call a failure.
_INTERRUPTED = {"ECOS": ("exitFlag", -4), "SCS": ("status_val", -5)}
_COST_PER_ENTRY = 200
_compiling = threading.Lock()  # Before 1.9, CVXPY keeps the state of a compilation in globals.


def check_solver(solver: str) -> str:
    """Return CVXPY's name for an installed solver, and raise for any other."""
    from cvxpy.reductions.solvers.defines import INSTALLED_SOLVERS

    if not isinstance(solver, str) or solver.upper() not in INSTALLED_SOLVERS:
        raise InputError(
            f"the CVXPY solver {solver!r} is not installed: install it, or choose from "
            f"{', '.join(INSTALLED_SOLVERS)}"
        )
    return solver.upper()


class ConicModel:
    """One thread's model. With `pinnable`, each solve may fix entries of the set's variable."""

    def __init__(
        self, domain: Presolved, size: int, geometry: Geometry, solver: str, pinnable: bool
    ) -> None:
        self._solver = solver
        lower, upper, row_lower, row_upper = (limit[0] for limit in domain.limits)
        self._x = cp.Variable(len(lower))
        self._direction = cp.Parameter(size)
        self._weight = cp.Parameter(nonneg=True)
        self._is_pinned, self._pinned_value = cp.Parameter(size), cp.Parameter(size)
        self._n_rows = len(row_lower)
        self._rows = _between(row_lower, domain.rows @ self._x, row_upper) if self._n_rows else []
        constraints = [c for _, _, c in self._rows + _between(lower, self._x, upper)]

        u = self._x[:size]
        # The entropy of a fixed entry is a constant: add 1, to keep it off the edge of its cone.
        lifted = u + 1.0 * (lower == upper)[:size]
        if pinnable:
            constraints.append(cp.multiply(self._is_pinned, u) == self._pinned_value)
        if pinnable and geometry == "kl":  # The weight below may not multiply another parameter.
            constraints.append((copy := cp.Variable(size)) == lifted + self._is_pinned)
            lifted = copy
        omega = cp.sum_squares(u) / 2 if geometry == "euclidean" else -cp.sum(cp.entr(lifted))
        # ‖u − θ‖² is called infeasible for large θ, and θ in the objective takes quadratic memory.
        gain = cp.Variable()
        constraints.append(gain == self._direction @ u)
        self._problem = cp.Problem(cp.Minimize(self._weight * omega - gain), constraints)
        try:
            self._direction.value = self._is_pinned.value = np.zeros(size)
            self._pinned_value.value, self._weight.value = np.zeros(size), 1.0
            compile_problem(self._problem, solver)
        except cp.SolverError as error:
            raise InputError(
                f"{solver} cannot solve a {geometry} projection: use solver='CLARABEL'"
            ) from error

    def solve(self, scores: Floats, pinned: Floats, scale: float) -> tuple[Floats, Floats] | None:
        """Return all variables and the rows' multipliers, unchecked; None if there is no answer.

        `pinned` is NaN where an entry is free. The objective is divided by `scale`.
        """
        self._direction.value, self._weight.value = scores / scale, 1.0 / scale
        self._is_pinned.value = 1.0 * ~np.isnan(pinned)
        self._pinned_value.value = np.nan_to_num(pinned)
        if not solve_tightly(self._problem, self._solver, self._x):
            return None
        multipliers = np.zeros(self._n_rows)
        for rows, sign, constraint in self._rows:
            multipliers[rows] += sign * scale * constraint.dual_value
        return np.array(self._x.value), multipliers


def compile_problem(problem: Any, solver: str, options: dict[str, Any] | None = None) -> Any:
    """Return the solver's data, the chain that made them, and what undoes that chain."""
    with _compiling:
        return problem.get_problem_data(solver, enforce_dpp=True, solver_opts=options)


def solve_tightly(problem: Any, solver: str, variable: Any) -> bool:
    """Solve at tight tolerances, or else at the default ones; say if `variable` got a value."""
    for options in [_TIGHT[solver], {}] if solver in _TIGHT else [{}]:
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.filterwarnings("ignore", "Solution may be inaccurate")  # We check it.
                _solve(problem, solver, dict(options))
        except cp.SolverError:
            continue
        if variable.value is not None and np.isfinite(variable.value).all():
            return True
    return False


def _solve(problem: Any, solver: str, options: dict[str, Any]) -> None:
    data, chain, inverse = compile_problem(problem, solver, options)
    answers = []

    def work(_: slice) -> None:
        answers.append(chain.solve_via_data(problem, data, warm_start=False, solver_opts=options))

    # Clarabel is deaf to Ctrl-C, so a large problem is run like a heavy kernel.
    run_chunks(work, 1, _COST_PER_ENTRY * data["A"].nnz if solver == "CLARABEL" else 0)
    (answer,) = answers
    if solver in _INTERRUPTED:
        field, status = _INTERRUPTED[solver]
        if answer["info"][field] == status:
            raise KeyboardInterrupt
    problem.unpack_results(answer, chain, inverse)


def _between(lower: Floats, expression: Any, upper: Floats) -> list[tuple[Any, float, Any]]:
    """Return (positions, sign of the multiplier, constraint) for each kind of finite limit."""
    equal = lower == upper
    found = []
    if len(rows := np.flatnonzero(equal)):
        found.append((rows, 1.0, expression[rows] == upper[rows]))
    if len(rows := np.flatnonzero(~equal & np.isfinite(upper))):
        found.append((rows, 1.0, expression[rows] <= upper[rows]))
    if len(rows := np.flatnonzero(~equal & np.isfinite(lower))):
        found.append((rows, -1.0, expression[rows] >= lower[rows]))
    return found


if hasattr(os, "register_at_fork"):  # A child would wait for ever on another thread's compilation.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )
