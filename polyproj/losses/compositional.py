"""The squared error of a projection."""

from typing import Any

from polyproj.core.arrays import Floats
from polyproj.core.geometry import regularizer
from polyproj.losses.base import Evaluation, SurrogateLoss
from polyproj.losses.slopes import slopes
from polyproj.oracles.derivative import multiply
from polyproj.oracles.projection import project_flat
from polyproj.solvers.derivatives.projected import Projected


class CompositionalLoss(SurrogateLoss):
    """The loss ½‖u − y‖², with u the Euclidean projection of the scores.

    It is not convex, and it is flat wherever u is a vertex, right or wrong. `ProjectionLoss`
    bounds it from above and has neither fault.

    Parameters
    ----------
    convex_set : ConvexSet or list of ConvexSet
    check_targets : bool
        Whether a target outside the set raises `OutsideSetError`.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> pp.CompositionalLoss(pp.Simplex(3))([[0.8, 0.4, -1.0], [-9.0, 9.0, 0.0]], [1, 0, 0])
    array([0.09, 1.  ])
    """

    def _evaluate(self, scores: Floats, targets: Floats, warm: Any = None) -> Evaluation:
        points, residual, state = project_flat(self._sets, scores, "euclidean", warm=warm)
        errors = points - targets
        gradients = multiply(self._sets, Projected(scores, points, residual, errors, "euclidean"))
        return Evaluation(regularizer(errors, "euclidean"), gradients, points, state)

    def _marginals(self, scores: Floats) -> Floats:
        return project_flat(self._sets, scores, "euclidean").points

    def _curvatures(self, marginals: Floats) -> Floats:
        return slopes(self._sets, marginals, "euclidean")

    def _scores_predicting(self, point: Floats) -> Floats:
        return point
