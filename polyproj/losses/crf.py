"""The log-likelihood loss of a conditional random field."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyproj.core.arrays import Floats
from polyproj.losses.base import Evaluation, LossOverOutputs
from polyproj.losses.inner_product import score_gap
from polyproj.losses.slopes import slopes
from polyproj.oracles.marginals import infer, require_inference
from polyproj.sets.batch import SetBatch, Sets
from polyproj.sets.outputs import is_binary


class CRFLoss(LossOverOutputs):
    """The loss −log p(y) = log Σ exp⟨θ, ŷ⟩ − ⟨θ, y⟩, where ŷ runs over the set's outputs.

    Its gradient is the `marginals` minus y. Inference is exact, for `Simplex`, `UnitCube`,
    `Budget`, `OrderSimplex`, `RowStochastic`, `Chain`, any set of at most 65,536 outputs, any
    type with `register_marginals`, and products and declarations made of these. Other sets raise:
    use `ProjectionLoss` on them.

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
        self._sets.map(require_inference)  # An intractable set should fail now.

    def marginals(self, scores: ArrayLike) -> NDArray[Any]:
        """Return the mean output under p, for scores of shape (..., *set.shape).

        Pass it to `decode` for calibrated decoding. The likeliest output is `argmax` of the scores.
        """

        def on_one_shape(sets: SetBatch, scores: ArrayLike) -> NDArray[Any]:
            batch = sets.read(scores, "scores", "masks")
            with batch.reporting_positions():
                return batch.restore(infer(sets, batch.rows).marginals)

        marginals: NDArray[Any] = self._sets.by_shape(on_one_shape, scores=scores)
        return marginals

    def _evaluate(self, scores: Floats, targets: Floats, warm: Any = None) -> Evaluation:
        marginals, mode, surprisal = infer(self._sets, scores)
        values = surprisal + score_gap(self._sets, scores, mode - targets)
        return Evaluation(values, marginals - targets, marginals)

    def _curvatures(self, marginals: Floats) -> Floats:
        binary = all(map(is_binary, self._sets.templates))
        return slopes(self._sets, marginals, "kl") if binary else np.ones_like(marginals)

    def _marginals(self, scores: Floats) -> Floats:
        return infer(self._sets, scores).marginals
