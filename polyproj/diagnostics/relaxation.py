"""Linear programs for probing a set: quick, and given up when they take too long."""

import math
import time

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.dsl.system import LinearSystem
from polyproj.solvers.linear.branching import Box
from polyproj.solvers.linear.highs import Model, OutOfTimeError

_LARGE = 5_000  # Entries from which one solve may be slow enough to need a clock of its own.
_N_ASSURED = 25
_COST_SCALE = 2.0**10  # HiGHS's tolerance on costs is absolute.


class Relaxation:
    """A system with integrality dropped, and a time after which its solves are given up."""

    def __init__(self, system: LinearSystem, deadline: float = math.inf) -> None:
        self.system = system
        self._model = Model(system)
        self._deadline = deadline
        self._is_large = system.matrix.nnz + system.n_columns > _LARGE
        # So that the report on a small set does not depend on compilation or on the machine's load.
        self._n_solves, self._n_assured = 0, 0 if self._is_large else _N_ASSURED

    def vertex(self, scores: Floats, box: Box | None = None) -> Floats | None:
        """Return all columns of a best vertex for scores on the set's own; None if there is none.

        Raises `UnboundedError`, or `SolverError` once the time is up.
        """
        system = self.system
        lower, upper = box or (system.lower, system.upper)
        self._n_solves += 1
        if self._n_solves > self._n_assured and time.monotonic() > self._deadline:
            raise OutOfTimeError
        if np.any(lower > upper):
            return None
        costs = np.zeros(system.n_columns)
        costs[: system.size] = _COST_SCALE * scores / (np.abs(scores).max(initial=0.0) or 1.0)
        deadline = self._deadline if self._is_large else math.inf
        answer = self._model.run(costs, lower, upper, deadline=deadline)
        return None if answer is None else answer.x

    def box_around(self, point: Floats, radius: Floats | float) -> Box:
        """Return the bounds, with the set's own columns kept within `radius` of a point."""
        size = self.system.size
        lower, upper = self.system.lower.copy(), self.system.upper.copy()
        lower[:size] = np.maximum(lower[:size], point - radius)
        upper[:size] = np.minimum(upper[:size], point + radius)
        return lower, upper
