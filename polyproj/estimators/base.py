"""What every estimator shares: training a model of scores, predicting from it, and scoring."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from polyproj.core.arrays import Floats, Ints, readable
from polyproj.core.chunks import small_chunks, thread_limit
from polyproj.core.errors import InputError, reporting_examples
from polyproj.core.lazy import lazy_on_dask, refuse_lazy, refuse_options
from polyproj.losses.base import SurrogateLoss
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch, Sets
from polyproj.training.divergence import require_minimum
from polyproj.training.features import Features
from polyproj.training.gram import require_room_for_gram
from polyproj.training.linear import KernelMap, LinearMap
from polyproj.training.objective import LocalObjective, Objective
from polyproj.training.optimizers import train
from polyproj.training.supervision import (
    ON_OUTSIDE,
    read_output_sets,
    read_weights,
    require_rows_left,
    select_examples,
)

_KERNELS = ("linear", "poly", "polynomial", "rbf", "laplacian", "cosine", "precomputed")
_MODEL_ATTRIBUTES = ("coef_", "dual_coef_", "support_", "support_vectors_")


class ScoringModel(BaseEstimator):  # type: ignore[misc]
    """A linear or kernel model of scores, trained with a surrogate loss.

    A subclass stores the parameters below, encodes its targets, chooses a loss, and calls
    `_read_inputs` and `_train`. To predict and to score, it defines the four methods at the end.
    """

    alpha: float
    fit_intercept: bool
    kernel: Any
    gamma: float | None
    degree: int
    coef0: float
    tol: float | None
    max_iter: int | None
    warm_start: bool
    n_jobs: int | None
    verbose: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "objective_")

    def _read_inputs(self, X: Any, *, fitting: bool) -> Any:
        """Validate X, as a float array or CSR matrix; when `fitting`, the parameters too."""
        refuse_lazy(
            X,
            "X",
            "StructuredPredictor.fit and the methods that predict take Dask arrays, as from "
            ".to_dask_array(); for anything else, .compute() it first",
        )
        if fitting:
            self._check_parameters()
            self.__dict__.pop("objective_", None)  # A failed fit leaves no stale model in use.
        else:
            check_is_fitted(self)
        return validate_data(
            self,
            readable(X) if hasattr(X, "detach") else X,  # A table keeps its feature names.
            reset=fitting,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_min_samples=int(fitting),
        )

    def _train(
        self,
        X: Any,
        targets: NDArray[Any],
        loss: SurrogateLoss,
        sample_weight: Any,
        *,
        on_outside: str = "raise",
        random_state: Any = 0,
    ) -> None:
        """Fit the scores to the targets."""
        check_choice(on_outside, "on_outside", ON_OUTSIDE)
        weights = read_weights(sample_weight, X.shape[0])
        with thread_limit(self.n_jobs):
            kept, targets, loss = select_examples(loss, targets, weights, on_outside)
            require_rows_left(len(kept))
            score_map = self._score_map(X, kept, weights[kept], loss._sets.size)
            coef = self._minimize(LocalObjective(loss, score_map, targets, kept), random_state)
        if not isinstance(score_map, KernelMap):
            self.coef_ = coef
            return
        self.dual_coef_, self.support_ = coef, kept[score_map.support]
        if self.kernel != "precomputed":
            self.support_vectors_ = X[self.support_]

    def _score_map(self, X: Any, kept: Ints, weights: Floats, size: int) -> LinearMap:
        alpha, fit_intercept = float(self.alpha), self.fit_intercept
        if self.kernel is not None:
            gram = self._training_gram(X, kept)
            return KernelMap(gram, weights, size, alpha, fit_intercept=fit_intercept)
        inputs = X if len(kept) == X.shape[0] else X[kept]
        return LinearMap(Features(inputs, weights, fit_intercept=fit_intercept), size, alpha)

    def _train_on_dask(
        self,
        X: Any,
        Y: Any,
        outputs: ConvexSet,
        loss: SurrogateLoss,
        sample_weight: Any,
        on_outside: str,
    ) -> None:
        """Fit as `_train` does, with a smooth loss, to a Dask array X that is not yet read."""
        from polyproj.training.partitions import PartitionedObjective, read_partitions

        if X.ndim != 2 or not X.shape[1] > 0 or X.shape[0] == 0:
            raise InputError(
                f"X has shape {X.shape}, but needs some rows and a known number of features"
            )
        self._read_inputs(np.zeros((1, X.shape[1])), fitting=True)
        refuse_options(kernel=self.kernel)
        check_choice(on_outside, "on_outside", ON_OUTSIDE)
        objective = PartitionedObjective(
            loss,
            read_partitions(X, Y, sample_weight, outputs, loss, on_outside),
            float(self.alpha),
            fit_intercept=self.fit_intercept,
        )
        self.coef_ = self._minimize(objective, 0)

    def _minimize(self, objective: Objective, random_state: Any) -> Floats:
        """Train, replace all of the last model but its coefficients, and return the new ones."""
        score_map = objective.score_map
        assert isinstance(score_map, LinearMap)
        if not objective.loss.check_targets:
            require_minimum(objective)
        step, self.n_iter_ = train(
            objective,
            self._last_parameters(score_map),
            tol=self.tol,
            max_iter=self.max_iter,
            random=check_random_state(random_state),
            verbose=self.verbose,
        )
        for name in _MODEL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        coef, self.intercept_ = score_map.to_model(step.parameters)
        self.loss_, self.objective_ = objective.loss, float(step.objective)
        return coef

    @lazy_on_dask
    def _decision_function(self, X: Any) -> NDArray[Any]:
        X = self._read_inputs(X, fitting=False)
        return self._shaped(self._scores(X)).astype(X.dtype, copy=False)

    @lazy_on_dask
    def _predict_marginals(self, X: Any, *, sets: Sets | None = None) -> NDArray[Any]:
        X = self._read_inputs(X, fitting=False)
        outputs = read_output_sets(sets, self._outputs, X.shape[0])
        with thread_limit(self.n_jobs):
            return self._marginals(outputs, self._scores(X)).astype(X.dtype, copy=False)

    @lazy_on_dask
    def _predict(self, X: Any, *, sets: Sets | None = None) -> NDArray[Any]:
        X = self._read_inputs(X, fitting=False)
        outputs, parts = read_output_sets(sets, self._outputs, X.shape[0]), []
        for chunk in small_chunks(X.shape[0], self._outputs.size) or [slice(0, 0)]:
            with thread_limit(self.n_jobs), reporting_examples(chunk):
                parts.append(self._decode(outputs.take(chunk), self._scores(X[chunk])))
        return np.concatenate(parts)

    def _score(self, X: Any, y: Any, sample_weight: Any, sets: Sets | None = None) -> float:
        """Return minus the mean target loss, over the examples of which anything was observed."""
        refuse_lazy(X, "X", "score takes arrays in memory, so .compute() it, or use predict")
        predictions = self._predict(X, sets=sets)
        truth = self._read_truth(y, len(predictions))
        examples = np.flatnonzero(is_observed(truth))
        weights = read_weights(sample_weight, len(truth))[examples] if len(examples) else examples
        if not weights.any():
            raise InputError(
                "score needs at least one row with an observed entry and a positive weight"
            )
        with reporting_examples(examples):
            losses = self._prediction_losses(truth[examples], predictions[examples])
        return -float(np.average(losses, weights=weights))

    def _marginals(self, outputs: SetBatch, scores: Floats) -> Floats:
        return self._shaped(self.loss_._marginals(scores))

    def _shaped(self, flat: Floats) -> Floats:
        return flat.reshape(len(flat), *self._outputs.shape)

    def _scores(self, X: Any) -> Floats:
        """Return the scores of validated inputs, as flat rows."""
        if self.kernel is None:
            return np.ascontiguousarray(X @ self.coef_.T + self.intercept_)
        scores = np.empty((X.shape[0], len(self.intercept_)))
        for rows in small_chunks(X.shape[0], len(self.support_), at_least=256):
            if self.kernel == "precomputed":
                gram = X[rows][:, self.support_]
            else:
                gram = self._gram(X[rows], self.support_vectors_)
            scores[rows] = gram @ self.dual_coef_.T + self.intercept_
        return scores

    def _last_parameters(self, score_map: LinearMap) -> Floats | None:
        """Return the last fit's parameters, if a warm start is wanted and they fit."""
        coef: Any = getattr(self, "coef_" if self.kernel is None else "dual_coef_", None)
        fits = np.shape(coef) == (score_map.size, score_map.features.n_features)
        return score_map.from_model(coef, self.intercept_) if self.warm_start and fits else None

    def _training_gram(self, X: Any, kept: Ints) -> Any:
        require_room_for_gram(len(kept))
        if self.kernel != "precomputed":
            return self._gram(X[kept])
        if X.shape[0] != X.shape[1]:
            raise InputError(f"a precomputed kernel must be square, but X has shape {X.shape}")
        gram = X[np.ix_(kept, kept)]
        return gram.toarray() if sparse.issparse(gram) else gram

    def _gram(self, X: Any, support_vectors: Any = None) -> Any:
        options = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        sides = [each.astype(np.float64) for each in (X, support_vectors) if each is not None]
        if self.kernel == "rbf" and not any(map(sparse.issparse, sides)):
            # Its distances come from inner products, which cancel far from the origin.
            centre = np.median(sides[-1], axis=0)
            sides = [each - centre for each in sides]
        return pairwise_kernels(
            *sides,
            metric=self.kernel,
            filter_params=True,
            **({} if callable(self.kernel) else options),
        )

    def _check_parameters(self) -> None:
        check_number(self.alpha, "alpha", Real, 0)
        if self.tol is not None:
            check_number(self.tol, "tol", Real, 0)
        if self.max_iter is not None:
            check_number(self.max_iter, "max_iter", Integral, 1)
        for name in ("fit_intercept", "warm_start"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if not (self.kernel is None or callable(self.kernel)):
            check_choice(self.kernel, "kernel", _KERNELS)

    @property
    def _outputs(self) -> ConvexSet:
        """The set whose outputs are predicted."""
        raise NotImplementedError

    def _decode(self, outputs: SetBatch, scores: Floats) -> NDArray[Any]:
        """Return predictions in the form that `fit` takes."""
        raise NotImplementedError

    def _read_truth(self, y: Any, n_rows: int) -> NDArray[Any]:
        """Return what predictions are scored against, with NaN for what was not observed."""
        raise NotImplementedError

    def _prediction_losses(self, truth: NDArray[Any], predictions: NDArray[Any]) -> Floats:
        """Return the target loss of each prediction."""
        raise NotImplementedError


def is_observed(truth: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which examples have an entry that is not NaN."""
    return np.asarray(~np.isnan(truth).all(axis=tuple(range(1, truth.ndim))))


def check_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    """Raise unless a parameter is one of some strings."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_number(value: Any, name: str, kind: type, least: int) -> None:
    """Raise unless a parameter is a finite number of this kind, from `least` up."""
    is_right_kind: bool = isinstance(value, kind)
    if not (is_right_kind and least <= value < np.inf):
        noun = "an integer" if kind is Integral else "a finite number"
        raise InputError(f"{name} must be {noun}, at least {least}, not {value!r}")
