"""The estimator for any set of outputs."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyproj.core.arrays import Floats, as_numbers
from polyproj.core.errors import InputError, OutsideSetError, reporting_examples
from polyproj.core.frames import Labels, require_same_rows
from polyproj.core.lazy import is_lazy, refuse_options
from polyproj.decoding.target import TargetLoss
from polyproj.estimators.base import Predictor
from polyproj.estimators.callers import require_sets_in_search
from polyproj.estimators.scoring import ScoringModel
from polyproj.estimators.surrogates import SetDecoder
from polyproj.losses.base import SurrogateLoss
from polyproj.losses.targets import targets_inside
from polyproj.oracles.projection import project_flat
from polyproj.sets.arguments import in_set_order
from polyproj.sets.base import ConvexSet, check_is_set
from polyproj.sets.batch import SetBatch, Sets, read_sets
from polyproj.sets.outputs import is_binary
from polyproj.sets.polytope import envelope_of
from polyproj.training.supervision import (
    detached,
    read_output_sets,
    read_targets,
    require_same_examples,
    target_labels,
)

_ROUNDING = 1e-2  # By how much a soft 0/1 target may leave the cube, even in a short type.


class SetPredictor(Predictor, SetDecoder):
    """An estimator whose targets and predictions are encoded outputs of a set that it is given."""

    outputs: ConvexSet
    _needs_sets = False
    _target_labels: tuple[Labels, ...] | None = None  # Those of y in training.

    # Under metadata routing, `sets` reaches these methods without being asked for.
    __metadata_request__predict: ClassVar = {"sets": True}
    __metadata_request__score: ClassVar = {"sets": True}

    def predict_marginals(self, X: Any, *, sets: Sets | None = None) -> NDArray[Any]:
        """Return the estimate of each example's mean output, of shape (n, *outputs.shape).

        The hinge and the perceptron estimate no mean: for them it is the best-scoring output.
        """
        require_sets(sets, needed=self._needs_sets)
        require_sets_in_order(sets, X)
        return self._predict_marginals(X, sets=sets)

    def predict(self, X: Any, *, sets: Sets | None = None) -> NDArray[Any]:
        """Return for each example one of `outputs`, or of its `sets`: (n, *outputs.shape)."""
        require_sets(sets, needed=self._needs_sets)
        require_sets_in_order(sets, X)
        return self._predict(X, sets=sets)

    def predict_top_k(self, X: Any, k: int, *, sets: Sets | None = None) -> NDArray[Any]:
        """Return the k outputs of least expected target loss, best first: (n, k, *shape)."""
        require_sets(sets, needed=self._needs_sets)
        require_sets_in_order(sets, X)
        return self._predict_top_k(X, k=k, sets=sets)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        sets: Sets | None = None,
    ) -> float:
        """Return minus the mean target loss of the predictions, so that higher is better.

        What was not observed agrees with the prediction as far as the set allows, and rows
        without any observed entry are left out. The arguments are those of `fit`.
        """
        require_sets(sets, needed=self._needs_sets)
        require_same_examples(X, y, sample_weight)
        require_sets_in_order(sets, X, y, sample_weight)
        y = self._by_names_of(sets, detached(y))
        return self._score(X, y, detached(sample_weight), sets)

    @property
    def _outputs(self) -> ConvexSet:
        return envelope_of(self.outputs)

    def _read_truth(self, y: Any, n_examples: int) -> NDArray[Any]:
        return np.asarray(read_targets(y, self.outputs, n_examples, self._target_labels))

    def _by_names_of(self, sets: Sets | None, y: Any) -> Any:
        """Put labelled targets in the order of the examples' sets, if only those have names."""
        if sets is None or self.outputs.names or target_labels(y) is None:
            return y
        batch = read_sets(sets, "sets")
        if not batch[0].names:
            return y
        return as_numbers(in_set_order(batch, y, "y"), "y")

    def _prediction_losses(self, truth: NDArray[Any], predictions: NDArray[Any]) -> Floats:
        if getattr(self, "on_outside", "raise") == "raise":
            require_same_range(truth, self._outputs)
        truth = completed_towards(truth, predictions.reshape(truth.shape), read_sets(self._outputs))
        return np.asarray(self._target_loss()(self._shaped(truth), predictions))

    def _prepare_target_loss(self) -> None:
        """Build the target loss once. A wrong one should fail before training, not after."""
        check_is_set(self.outputs, "outputs")
        self.__dict__.pop("_built_target_loss", None)
        if self.target_loss is not None:
            self._built_target_loss = (self.outputs, self.target_loss, self._target_loss())

    def _target_loss(self) -> TargetLoss:
        """Return the target loss, as `fit` built it unless the parameters have been set since."""
        outputs, given, built = getattr(self, "_built_target_loss", (None, None, None))
        if built is None or outputs is not self.outputs or given is not self.target_loss:
            built = super()._target_loss_on(read_sets(self._outputs))
        return built

    def _target_loss_on(self, outputs: SetBatch) -> TargetLoss:
        return self._target_loss()  # Every example's set has the encoding of the estimator's.


@dataclass(eq=False, repr=False)
class StructuredPredictor(ScoringModel, SetPredictor):
    """A linear or kernel model whose every prediction is one of a set's outputs.

    Training minimises ``mean S(W x + w₀, y) + (alpha / 2) ‖W‖²`` for a surrogate loss S.
    Prediction turns the scores into marginals, and those into the output of least expected
    target loss.

    Parameters
    ----------
    outputs : ConvexSet
        The set whose outputs are predicted. `sets` narrows it example by example. If it has
        parameters, every method needs ``sets=outputs.given(...)``.
    project_on : {"auto", "hull", "cube", "reals"}, ConvexSet or callable, optional
        The set of the surrogate loss, if not each example's own: the hull of its outputs, a
        cheaper superset of the same shape, or a function from a set of outputs to such a superset.
    geometry : {"euclidean", "kl", "logistic"}
        The geometry of the projection loss.
    surrogate : {"projection", "squared", "compositional", "crf", "hinge", "perceptron"}
        The loss S. "squared" is the projection loss on all the reals.
    target_loss : str, TargetLoss or callable, optional
        What predictions are judged on, as `TargetLoss.of` takes it.
    alpha : float or "cv"
        The penalty on W. The default, "cv", chooses it by cross-validation, in whatever units the
        features have. The intercept is not penalised, and the perceptron has no penalty.
    cv : int, splitter or list of (train, test) indices, optional
        The folds that choose alpha. By default three shuffled ones, and fewer as the examples grow.
    fit_intercept : bool
    kernel : str or callable, optional
        "linear", "poly", "rbf", "laplacian", "cosine", "precomputed", or a function of two rows.
    gamma, degree, coef0
        The kernel's parameters, as in `sklearn.metrics.pairwise`. By default gamma follows the
        variance of X, as in `SVC`.
    n_components : int, optional
        Approximate the kernel on this many training examples, drawn at random, as
        `sklearn.kernel_approximation.Nystroem` does. Use it past a few thousand examples.
    on_outside : {"raise", "drop", "project", "keep"}
        What happens to training examples outside the loss's set. "project" replaces each with the
        nearest point of the set.
    decoding : {"auto", "calibrated", "map"}
        "calibrated" is ``decode(outputs, marginals, target_loss)`` and "map" is
        ``argmax(outputs, scores)``. "auto" is "map" for the hinge and the perceptron only.
    tol : float, optional
        The relative error allowed in the objective: by default 1e-7, and 1e-4 for the hinge
        and the compositional loss.
    max_iter : int, optional
        By default 5,000 L-BFGS steps, 500 rounds for the hinge, or 20 epochs of the perceptron.
    warm_start : bool
        Whether a fit starts from the last one. The hinge and the perceptron never do.
    random_state : int, RandomState or None
        Orders the examples for the hinge and the perceptron, and draws the `n_components`.
    time_limit : float, optional
        Seconds for the integer program of each prediction, as in `argmax`.
    n_jobs : int, optional
        The number of threads for the oracles; by default every core.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (outputs.size, n_features)
        W, without a kernel.
    dual_coef_ : ndarray of shape (outputs.size, n_support)
        With a kernel, its coefficients at the training rows `support_` (`support_vectors_`).
    intercept_ : ndarray of shape (outputs.size,)
    gamma_ : float or None
        With a kernel, the gamma in use, if it takes one.
    alpha_ : float
        The penalty of the fitted model.
    alphas_ : ndarray of shape (n_alphas,)
        With ``alpha="cv"``, those that were tried, largest first.
    cv_losses_ : ndarray of shape (n_alphas, n_folds)
        Their mean target loss on each fold's held-out examples.
    objective_ : float
        The objective at the fitted model.
    loss_ : object
        The surrogate loss.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> y = pp.binary(["sport", "football", "politics"])
    >>> topics = pp.Polytope(y, [y["football"] <= y["sport"], y["sport"] + y["politics"] == 1])
    >>> X, Y = [[0.0], [1.0], [2.0]], [[0, 0, 1], [1, 0, 0], [1, 1, 0]]
    >>> model = pp.StructuredPredictor(topics).fit(X, Y)
    >>> model.predict([[-1.0], [3.0]]).tolist() == [[0, 0, 1], [1, 1, 0]]
    True
    """

    outputs: ConvexSet
    _: KW_ONLY
    project_on: Any = None
    on_outside: str = "raise"

    __metadata_request__fit: ClassVar = {"sets": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        sets: Sets | None = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array_like, sparse matrix or Dask array of shape (n, n_features)
            The rows of a Dask array stay on the workers. It takes no kernel, no `sets`, and
            neither the hinge nor the perceptron.
        y : array_like of shape (n, *outputs.shape)
            Encoded outputs, or any points of the set; NaN marks an unobserved entry. The columns
            of a table are matched to the set's names or, if it has none, remembered for `score`.
        sample_weight : array_like of shape (n,), optional
            A weight of 2 is the same as a repeated example, at a given alpha.
        sets : list of ConvexSet, or a batch from `Polytope.given`, optional
            Each example's outputs, among `outputs`. The loss uses them too, unless `project_on`
            is one set for all. The other methods then need the `sets` of their own examples.
        """
        require_same_examples(X, y, sample_weight)
        require_sets_in_order(sets, X, y, sample_weight)
        self._prepare_target_loss()
        X = self._read_inputs(X, fitting=True)
        if is_lazy(X):
            refuse_options(sets=sets)
        outputs = read_output_sets(sets, self._outputs, X.shape[0])
        loss = self._new_loss(self._sets_of_loss(outputs), self._target_loss)
        self._needs_sets = are_needed(sets, self.outputs)
        y = self._by_names_of(sets, y)
        self._target_labels = target_labels(y)
        targets = read_targets(
            y, self.outputs, X.shape[0], self._target_labels, may_be_lazy=is_lazy(X)
        )
        self._train(X, y, targets, loss, sample_weight, self.on_outside, sets)
        if sets is not None:  # The model keeps no training example's set.
            self.loss_ = self.loss_._on(self._sets_of_loss(read_sets(self._outputs)))
        return self

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return the scores, of shape (n, *outputs.shape)."""
        return self._decision_function(X)

    def _loss_on(self, outputs: SetBatch) -> SurrogateLoss:
        if outputs.given is self._outputs:
            return self.loss_
        return self.loss_._on(self._sets_of_loss(outputs))


def are_needed(sets: Sets | None, outputs: Any) -> bool:
    """Tell whether a model that is fitted with these sets needs others to predict."""
    if sets is None or sets is outputs:
        return False
    require_sets_in_search()
    return True


def require_sets(sets: Sets | None, *, needed: bool) -> None:
    """Raise if a model that was fitted with sets is asked to predict without any."""
    if needed and sets is None:
        raise InputError(
            "the model was fitted with sets=, so its predictions are valid only with them: pass "
            "the sets of these examples, as outputs.given(...) makes them, or sets=outputs for no "
            "further limits"
        )


def require_sets_in_order(sets: Sets | None, *arguments: Any) -> None:
    """Refuse sets from pandas whose index has another argument's examples in another order."""
    for argument in arguments:
        if isinstance(sets, SetBatch):
            require_same_rows(sets.column, argument, "sets")
        else:
            require_same_rows(sets, argument, "sets")


def require_same_range(targets: NDArray[Any], outputs: ConvexSet) -> None:
    """Refuse labels such as ±1 for 0/1 outputs: their loss could beat a perfect prediction's."""
    refused = (targets < -_ROUNDING) | (targets > 1 + _ROUNDING)
    if refused.any() and is_binary(outputs):
        row, column = np.argwhere(refused)[0]
        raise OutsideSetError(
            f"Y has {targets[row, column]:g}, but outputs hold only 0 and 1: encode it as they are",
            row=int(row),
        )


def completed_towards(
    targets: NDArray[Any], predictions: NDArray[Any], sets: SetBatch
) -> NDArray[Any]:
    """Fill in NaN with the point of the set that is nearest to the prediction.

    A row that no point of the set agrees with takes the prediction's own entries.
    """
    partial = np.flatnonzero(np.isnan(targets).any(axis=1))
    if not len(partial):
        return targets
    pinned = targets.astype(np.float64)
    truth = np.where(np.isnan(pinned), predictions, pinned)
    with reporting_examples(partial):
        rows = partial[targets_inside(sets.take(partial), pinned[partial], pinned.dtype)]
    with reporting_examples(rows):
        truth[rows] = project_flat(
            sets.take(rows), truth[rows], "euclidean", pinned=pinned[rows]
        ).points
    return truth
