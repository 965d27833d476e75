"""The log-likelihood loss of a conditional random field."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyproj.core.arrays import Floats
from polyproj.losses.base import Evaluation, LossOverOutputs
from polyproj.losses.inner_product import score_gap
from polyproj.losses.slopes import slopes
from polyproj.oracles.marginals import Gibbs, inference_for
from polyproj.sets.base import ConvexSet, as_points
from polyproj.sets.batch import Sets, by_set, by_shape, covering_sets
from polyproj.sets.outputs import is_binary


class CRFLoss(LossOverOutputs):
    """The loss −log p(y) = log Σ exp⟨θ, ŷ⟩ − ⟨θ, y⟩, where ŷ runs over the set's outputs.

    Its gradient is the `marginals` minus y. Inference is exact, for `Simplex`, `UnitCube`,
    `Budget`, `OrderSimplex`, `RowStochastic`, `Chain`, any set of at most 65,536 outputs, and
    products and declarations made of these. Other sets raise: use `ProjectionLoss` on them.

    Parameters
    ----------
    convex_set : ConvexSet or list of ConvexSet
    check_targets : bool
        Whether a target outside the hull of the outputs raises `OutsideSetError`.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> loss = pp.CRFLoss(pp.Budget(3, upper=1))  # Four outputs, equally likely at θ = 0.
    >>> np.exp(loss(np.zeros((1, 3)), [[1, 0, 0]])), loss.marginals(np.zeros(3))
    (array([4.]), array([0.25, 0.25, 0.25]))
    """

    def __init__(self, convex_set: Sets, /, *, check_targets: bool = True) -> None:
        super().__init__(convex_set, check_targets=check_targets)
        by_set(_require_inference, self.set)  # An intractable set should fail now.

    def marginals(self, scores: ArrayLike) -> NDArray[Any]:
        """Return the mean output under p, for scores of shape (..., *set.shape).

        Pass it to `decode` for calibrated decoding. The likeliest output is `argmax` of the scores.
        """

        def run(own: ConvexSet, scores: ArrayLike) -> NDArray[Any]:
            batch = as_points(own, scores, "scores", allow="masks")
            with batch.reporting_positions():
                return batch.restore(self._on(own)._marginals(batch.rows))

        marginals: NDArray[Any] = by_shape(run, self.set, scores=scores)
        return marginals

    def _evaluate(self, scores: Floats, targets: Floats, warm: Any = None) -> Evaluation:
        gibbs = by_set(_infer, self.set, scores)
        values = gibbs.surprisal + score_gap(self.set, scores, gibbs.mode - targets)
        return Evaluation(values, gibbs.marginals - targets, gibbs.marginals)

    def _curvatures(self, warm: Any) -> Floats:
        binary = all(map(is_binary, covering_sets(self.set)))
        return slopes(self.set, warm, "kl") if binary else np.ones_like(warm)

    def _marginals(self, scores: Floats) -> Floats:
        return by_set(_infer, self.set, scores).marginals


def _require_inference(convex_set: ConvexSet) -> None:
    inference_for(convex_set)


def _infer(convex_set: ConvexSet, scores: Floats) -> Gibbs:
    return inference_for(convex_set)(scores)
