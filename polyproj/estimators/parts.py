"""The estimator whose weights are shared by all parts of outputs of any size."""

import itertools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from polyproj.core.arrays import Bools, Floats, Ints, as_numbers
from polyproj.core.chunks import thread_limit
from polyproj.core.errors import InputError, blaming, reporting_examples
from polyproj.core.frames import aligned, is_table
from polyproj.core.geometry import Geometry
from polyproj.decoding.calibrated import decode
from polyproj.decoding.target import TargetLoss
from polyproj.estimators.base import TrainedModel, check_choice
from polyproj.estimators.ragged import read_arrays, read_examples
from polyproj.estimators.structured import (
    completed_towards,
    decodes_by_argmax,
    either,
    require_same_range,
    surrogate_loss,
)
from polyproj.losses.base import SurrogateLoss
from polyproj.losses.classes import one_hot, takes_indices
from polyproj.oracles.maximization import argmax, check_time_limit
from polyproj.sets.base import ConvexSet, axis_names, check_is_set
from polyproj.sets.batch import SetBatch, SetList, Sets, read_sets
from polyproj.sets.list_input import require_one_each
from polyproj.sets.outputs import has_outputs
from polyproj.training.objective import Objective
from polyproj.training.parts import Alike, PartsObjective
from polyproj.training.shared import Parts
from polyproj.training.supervision import (
    read_output_sets,
    read_weights,
    require_rows_left,
    select_examples,
)


@dataclass(eq=False, repr=False)
class PartsPredictor(TrainedModel):
    """A linear model with one weight vector for all parts, on examples of any size.

    A *part* is an entry of an output: an arc of a tree, or a pair of a matching. Each has its own
    features x and the score ⟨w, x⟩. Training minimises ``mean S(scores, y) + (alpha / 2) ‖w‖²``.
    There is no intercept: where outputs differ in their number of parts, add a constant feature.

    Parameters
    ----------
    outputs : ConvexSet, optional
        The set of every example. Without it, each method takes `sets`, one for each example.
    geometry, surrogate, target_loss, decoding
        As for `StructuredPredictor`.
    on_outside : {"raise", "drop", "project"}
        What happens to training examples outside their set.
    alpha, cv, tol, max_iter, warm_start, time_limit, random_state, n_jobs, verbose
        As for `StructuredPredictor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    alpha_, alphas_, cv_losses_, objective_, n_iter_
        As for `StructuredPredictor`.

    Examples
    --------
    Each pair of points has one feature, their distance. The model learns to match near ones.

    >>> import numpy as np, polyproj as pp
    >>> def distances(left, right):
    ...     return np.abs(np.subtract.outer(left, right))[:, :, None]
    >>> X, sets = [distances([0, 5], [4, 1])], [pp.Matching(2, 2)]
    >>> model = pp.PartsPredictor().fit(X, [[[0, 1], [1, 0]]], sets=sets)
    >>> model.predict([distances([2, 9], [8, 5, 1])], sets=[pp.Matching(2, 3)])[0]
    array([[0, 0, 1],
           [1, 0, 0]])
    """

    outputs: ConvexSet | None = None
    _: KW_ONLY
    geometry: Geometry = "euclidean"
    surrogate: str = "projection"
    target_loss: Any = None
    on_outside: str = "raise"
    decoding: str = "auto"
    time_limit: float | None = None
    random_state: Any = 0

    # Under metadata routing, `sets` reaches these methods without being asked for.
    __metadata_request__fit: ClassVar = {"sets": True}
    __metadata_request__predict: ClassVar = {"sets": True}
    __metadata_request__score: ClassVar = {"sets": True}

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        sets: Sets | None = None,
        Y: Any = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : list of arrays
            ``X[i]`` has shape ``(*sets[i].shape, n_features)``, or is a dense or sparse matrix of
            shape ``(sets[i].size, n_features)``, with the parts in row-major order.
        y : list of arrays
            Encoded outputs, or any points of the sets; NaN marks an unobserved entry. On `Simplex`,
            a class index serves too.
        sample_weight : array_like of shape (n,), optional
        sets : list of ConvexSet, optional
            Each example's outputs. The model does not keep them.
        Y : list of arrays, optional
            Another name for `y`.
        """
        self._begin_fit()
        inputs, own_sets = self._read_inputs(X, sets, fitting=True)
        truth = _read_targets(either(y, Y), own_sets, inputs)
        if self.target_loss is not None:
            self._target_loss(own_sets.take(np.arange(1)))  # A wrong one should fail now.
        self._fit(
            partial(self._objective, inputs, truth, own_sets),
            inputs,
            truth,
            sample_weight,
            own_sets,
        )
        return self

    def decision_function(self, X: Any, *, sets: Sets | None = None) -> Any:
        """Return the scores of each example's parts, in the shape of its set."""
        return self._by_shape(lambda _, scores: scores, *self._read_inputs(X, sets))

    def predict_marginals(self, X: Any, *, sets: Sets | None = None) -> Any:
        """Return the estimate of each example's mean output.

        The hinge and the perceptron estimate no mean: for them it is the best-scoring output.
        """
        return self._by_shape(self._marginals, *self._read_inputs(X, sets))

    def predict(self, X: Any, *, sets: Sets | None = None) -> Any:
        """Return an output of each example's set: a list, or one array if all have one shape."""
        return self._by_shape(self._decode, *self._read_inputs(X, sets))

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        sets: Sets | None = None,
        Y: Any = None,
    ) -> float:
        """Return minus the mean target loss of the predictions, so that higher is better."""
        inputs, own_sets = self._read_inputs(X, sets)
        truth, n = _read_targets(either(y, Y), own_sets, inputs), len(inputs)
        weights = read_weights(sample_weight, n)
        return -self._held_out_loss(inputs, truth, weights, own_sets, np.arange(n))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.on_outside, "on_outside", ("raise", "drop", "project"))
        check_time_limit(self.time_limit)
        decodes_by_argmax(self.decoding, self.surrogate)

    def _read_inputs(self, X: Any, sets: Any, *, fitting: bool = False) -> tuple[Parts, SetBatch]:
        """Return the features of all parts, and each example's set."""
        if not fitting:
            check_is_fitted(self)
        examples = read_examples(X, "X")
        if fitting and not examples:
            raise InputError("X holds no example: give at least one")
        own_sets = self._read_sets(sets, len(examples))
        for number, example in enumerate(examples):
            if is_table(example):
                with blaming([number]):
                    examples[number] = _rows_by_name(example, own_sets[number])
        inputs = read_arrays(examples, self.__dict__, fitting=fitting)
        for shape, alike in _examples_by_shape(own_sets, len(examples)).items():
            for number in alike.tolist():
                given = np.shape(examples[number])
                if given[:-1] not in (shape, (np.prod(shape),)):
                    raise InputError(
                        f"this example of X has shape {given}, but its set has shape {shape}: "
                        "give one row of features for each entry of the set",
                        row=number,
                    )
        return inputs, own_sets

    def _read_sets(self, sets: Any, n_examples: int) -> SetBatch:
        if sets is None and self.outputs is None:
            raise InputError(
                "pass sets=, with a set for each example, or give the estimator one set as "
                "outputs. In a search, switch on scikit-learn's metadata routing, so that the sets "
                "reach score too"
            )
        if sets is None:
            return read_output_sets(None, check_is_set(self.outputs, "outputs"), n_examples)
        own_sets = read_sets(list(sets) if hasattr(sets, "iloc") else sets, "sets")
        if isinstance(own_sets, SetList):
            require_one_each(own_sets, range(n_examples), "X")
        return own_sets

    def _objective(
        self, inputs: Parts, truth: list[Floats], sets: SetBatch, sample_weight: Any
    ) -> Objective:
        weights, shapes = read_weights(sample_weight, len(inputs)), []
        for alike in _examples_by_shape(sets, len(inputs)).values():
            if weights[alike].any():
                loss, targets = self._loss(sets.take(alike)), _stacked(truth, alike)
                with reporting_examples(alike):
                    kept, targets, loss = select_examples(
                        loss, targets, weights[alike], self.on_outside
                    )
                shapes += [Alike(alike[kept], targets.astype(np.float64), loss)] * bool(len(kept))
        require_rows_left(len(shapes))
        return PartsObjective(inputs, weights, shapes)

    def _loss(self, sets: SetBatch) -> SurrogateLoss:
        return surrogate_loss(self.surrogate, self.geometry, sets, partial(self._target_loss, sets))

    def _target_loss(self, sets: SetBatch) -> TargetLoss:
        only_projects = self.target_loss is None and not all(map(has_outputs, sets.templates))
        return TargetLoss.of(sets, "squared" if only_projects else self.target_loss)

    def _by_shape(
        self, function: Callable[[SetBatch, Floats], Any], inputs: Parts, sets: SetBatch
    ) -> Any:
        """Join what a function makes of the sets and the scores of each shape."""
        flat = inputs.matrix @ self.coef_
        if sets.is_ragged:
            scores = [own.reshape(sets[at].shape) for at, own in enumerate(inputs.split(flat))]
        else:
            scores = flat.reshape(len(inputs), *sets.shape)
        with thread_limit(self.n_jobs):
            return sets.by_shape(function, scores=scores) if len(inputs) else scores

    def _marginals(self, sets: SetBatch, scores: Floats) -> Floats:
        return self._loss(sets)._marginals(scores.reshape(len(scores), -1)).reshape(scores.shape)

    def _decode(self, sets: SetBatch, scores: Floats) -> Any:
        if decodes_by_argmax(self.decoding, self.surrogate):
            return argmax(sets, scores, time_limit=self.time_limit)
        marginals = self._marginals(sets, scores)
        return decode(sets, marginals, self._target_loss(sets), time_limit=self.time_limit)

    def _read_truth(self, y: Any, n_examples: int) -> Any:
        return y

    def _is_observed(self, truth: Any) -> Bools:
        return np.array([not np.isnan(target).all() for target in truth], dtype=bool)

    def _held_out_loss(self, X: Any, truth: Any, weights: Floats, sets: Any, some: Ints) -> float:
        truth, losses = [truth[example] for example in some], np.empty(len(some))
        if not (weights := weights * self._is_observed(truth)).any():
            raise InputError("score needs an example with an observed entry and a positive weight")
        predictions = self._by_shape(self._decode, X.take(some), sets)
        for shape, alike in _examples_by_shape(sets, len(some)).items():
            own, true, predicted = (
                sets.take(alike),
                *(_stacked(y, alike) for y in (truth, predictions)),
            )
            with reporting_examples(alike):
                if self.on_outside == "raise":
                    require_same_range(true, own.templates[0])
                pair = completed_towards(true, predicted, own), predicted
                losses[alike] = self._target_loss(own)(*(y.reshape(-1, *shape) for y in pair))
        return float(np.average(losses, weights=weights))


def _rows_by_name(features: Any, outputs: ConvexSet) -> Any:
    """Put a table's rows in the order of the set's entries, if its index names them."""
    if not any(axis_names(outputs)) and len(outputs.shape) == 1:
        return features
    axes = [names or range(n) for names, n in zip(axis_names(outputs), outputs.shape, strict=True)]
    entries = list(axes[0] if len(axes) == 1 else itertools.product(*axes))
    return aligned(features, (entries, None), "X")


def _examples_by_shape(sets: SetBatch, n_examples: int) -> dict[tuple[int, ...], Ints]:
    return (
        sets.examples_by_shape if isinstance(sets, SetList) else {sets.shape: np.arange(n_examples)}
    )


def _stacked(arrays: Any, examples: Ints) -> Floats:
    return np.stack([arrays[example].ravel() for example in examples])


def _read_targets(y: Any, sets: SetBatch, inputs: Parts) -> list[Floats]:
    """Return each example's target, in the order and the shape of its set."""
    targets = read_examples(sets.aligned(y, "y"), "y")
    if len(targets) != len(inputs):
        raise InputError(f"X has {len(inputs)} examples, but y has {len(targets)}")
    are_classes = takes_indices(sets)
    for number, given in enumerate(targets):
        target, shape = as_numbers(given, "y"), sets[number].shape
        if are_classes and target.ndim == 0 and target.dtype.kind in "iu":
            with reporting_examples([number]):
                target = one_hot(target, shape[0])
        if target.shape != shape:
            raise InputError(
                f"this example of y has shape {target.shape}, but its set has shape {shape}: give "
                "an encoded output, as the set's own converters make it",
                row=number,
            )
        targets[number] = target
    return targets
