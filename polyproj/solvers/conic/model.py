"""The projection on a conic system as a CVXPY problem, compiled once and solved per row."""

import math
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError
from polyproj.core.geometry import Geometry
from polyproj.solvers.conic.conditions import Answer
from polyproj.solvers.conic.polyhedral_model import compile_problem, solve_tightly
from polyproj.solvers.conic.shapes import unpacking
from polyproj.solvers.conic.system import Cone, ConicSystem

Objective = Geometry | Literal["distance", "linear"]


class ConesModel:
    """One thread's model: of a projection, of the distance unsquared, or of a linear maximum."""

    def __init__(self, system: ConicSystem, objective: Objective, solver: str, pins: bool) -> None:
        size, (n_rows, n_columns) = system.size, system.matrix.shape
        self._objective, self._solver = objective, solver
        self._x, slack = cp.Variable(n_columns), cp.Variable(n_rows)
        self._scores, self._weight = cp.Parameter(size), cp.Parameter(nonneg=True)
        self._is_fixed, self._fixed = cp.Parameter(size), cp.Parameter(size)
        self._rows = system.matrix @ self._x + slack == system.offset
        constraints = [self._rows, *(_membership(cone, slack[cone.rows]) for cone in system.cones)]
        if pins:
            constraints.append(cp.multiply(self._is_fixed, self._x[:size]) == self._fixed)
        cost = self._cost(self._x[:size], constraints)
        self._problem = cp.Problem(cp.Minimize(cost), constraints)
        self._load(np.zeros(size), np.full(size, np.nan), 1.0)
        try:
            compile_problem(self._problem, solver)
        except cp.SolverError as error:
            raise InputError(
                f"{solver} cannot solve this projection: use solver='CLARABEL'"
            ) from error

    def solve(self, scores: Floats, fixed: Floats) -> Answer | None:
        """Return the solver's answer, unchecked, or None. `fixed` is NaN where an entry is free."""
        scale = 1.0 if self._objective == "distance" else max(1.0, float(np.abs(scores).max()))
        self._load(scores, fixed, scale)
        if not solve_tightly(self._problem, self._solver, self._x):
            return None
        x = np.array(self._x.value)
        x[: len(fixed)] = np.where(np.isnan(fixed), x[: len(fixed)], fixed)
        return x, scale * np.array(self._rows.dual_value)

    @property
    def status(self) -> str:
        """What the solver said of the last row."""
        return str(self._problem.status)

    def _cost(self, u: Any, constraints: list[Any]) -> Any:
        if self._objective == "distance":
            return cp.norm(u - self._scores)
        # ‖u − θ‖² is called infeasible for large θ, and θ in the objective takes quadratic memory.
        gain = cp.Variable()
        constraints.append(gain == self._scores @ u)
        if self._objective == "linear":
            return -gain
        if self._objective == "euclidean":
            return self._weight * cp.sum_squares(u) / 2 - gain
        # The entropy of a fixed entry is a constant: add 1, to keep it off the edge of its cone.
        constraints.append((lifted := cp.Variable(u.size)) == u + self._is_fixed)
        return -self._weight * cp.sum(cp.entr(lifted)) - gain

    def _load(self, scores: Floats, fixed: Floats, scale: float) -> None:
        self._scores.value, self._weight.value = scores / scale, 1.0 / scale
        self._is_fixed.value, self._fixed.value = 1.0 * ~np.isnan(fixed), np.nan_to_num(fixed)


def _membership(cone: Cone, slack: Any) -> Any:
    match cone.kind:
        case "zero":
            return slack == 0
        case "nonnegative":
            return slack >= 0
        case "second-order":
            return cp.SOC(slack[0], slack[1:])
        case "semidefinite":
            side = math.isqrt(2 * slack.size)
            return cp.reshape(unpacking(slack.size) @ slack, (side, side), order="C") >> 0
        case "exponential":
            return cp.ExpCone(slack[0], slack[1], slack[2])
        case "power":
            return cp.PowCone3D(slack[0], slack[1], slack[2], cone.exponent)
