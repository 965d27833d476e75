"""The estimator for unordered classes, and what the one for ordered classes shares with it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from polyproj.core.arrays import Floats, Ints, as_numbers, readable
from polyproj.core.errors import InputError, InputTypeError
from polyproj.core.frames import aligned_pairs, axis_labels, is_default, is_table
from polyproj.decoding.target import TargetLoss
from polyproj.dsl.axes import preview
from polyproj.estimators.callers import is_renumbering
from polyproj.estimators.labelled import Encoding, LabelModel, estimates_probabilities
from polyproj.estimators.labels import (
    read_class_weights,
    read_column,
    read_names,
    read_scale,
    sorted_order,
)
from polyproj.sets.named.simplex import Simplex

UNKNOWN = -1.0  # The position of a class that training did not see.


@dataclass(eq=False, repr=False)
class ClassModel(ClassifierMixin, LabelModel):  # type: ignore[misc]
    """A model whose labels are read as positions on `scale_`, the classes in encoded order.

    `classes_` is the same classes sorted, which scikit-learn's tools assume without checking.
    """

    classes: ArrayLike | None = None
    _: KW_ONLY
    class_weight: Any = None

    score = LabelModel.score  # Not the mixin's accuracy.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        tags.target_tags.single_output = True
        return tags

    def _set_classes(self, y: Any, values: NDArray[Any]) -> None:
        """Set the scale: `_names` as the user calls its classes, and `scale_` as y does."""
        self._names = self._choose_scale(y, values)
        self.scale_ = self._names
        if _are_numbers_for(values, self._names) and is_renumbering():
            self.scale_ = np.argsort(sorted_order(self._names))
        self.classes_ = self.scale_[sorted_order(self.scale_)]

    def _choose_scale(self, y: Any, values: NDArray[Any]) -> NDArray[Any]:
        """Return the classes in the order of the encoding."""
        raise NotImplementedError

    def _by_class(self, columns: NDArray[Any]) -> NDArray[Any]:
        """Put columns that follow the scale in the order of `classes_`."""
        return columns[:, sorted_order(self.scale_)]

    def _read_labels(self, y: Any, *, fitting: bool) -> Floats:
        values, observed = read_column(y)
        if fitting:
            self._set_classes(y, values)
        position = {name: index for index, name in enumerate(self.scale_.tolist())}
        labels = np.full(len(observed), np.nan)
        labels[observed] = [position.get(value, UNKNOWN) for value in values.tolist()]
        if fitting or not self._scores_unknown_classes() or self._is_another_type(values):
            self._refuse_unknown(labels, values)
        return labels

    def _infer(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the classes, if none were given. A table of costs names those that y lacks."""
        if is_table(self.target_loss):
            rows, columns = axis_labels(self.target_loss)
            labels = columns if rows is None or is_default(rows) else rows
            named = read_names(labels, "the names in the cost matrix")
            if set(values.tolist()) <= set(named.tolist()):
                values = named
        try:
            classes = np.unique(values)
        except TypeError:
            raise InputTypeError("y mixes classes of several types: use one type") from None
        if (
            classes.dtype.kind == "f"
            and not (np.isfinite(classes) & (classes == classes.round())).all()
        ):
            raise InputError(
                f"y holds continuous values, {preview(classes.tolist())}: bin them, or list them "
                "in classes= if they are classes"
            )
        return classes

    def _scores_unknown_classes(self) -> bool:
        """Return whether the target loss is defined for a class outside `classes_`."""
        return self.target_loss_.name == "zero_one"

    def _is_another_type(self, values: NDArray[Any]) -> bool:
        """Return whether these are strings and the classes are not, or the other way round."""
        kinds_of_values = {isinstance(value, str) for value in values}
        kinds_of_classes = {isinstance(name, str) for name in self.classes_}
        return not kinds_of_values <= kinds_of_classes

    def _refuse_unknown(self, labels: Floats, values: NDArray[Any]) -> None:
        unknown = labels[~np.isnan(labels)] == UNKNOWN
        if unknown.any():
            remedy = "list every class in classes=, and call it the same in y"
            if is_renumbering():
                remedy = (
                    "scikit-learn has renumbered the classes that occur in y, so list just those "
                    "in classes=, and use folds that hold them all"
                )
            raise InputError(
                f"y has the class {values[unknown].tolist()[0]!r}, which is not among "
                f"{preview(self.classes_.tolist())}: {remedy}",
                row=int(np.argmax(labels == UNKNOWN)),
            )

    def _weighted(self, labels: Floats, weights: Floats) -> Floats:
        if self.class_weight is None:
            return weights
        observed = ~np.isnan(labels)
        positions = labels[observed].astype(np.int64)
        totals = np.bincount(positions, weights[observed], len(self.classes_))
        balanced = 1 / np.where(totals > 0, totals, 1.0)
        by_class = read_class_weights(self.class_weight, self._names, balanced)
        weights = weights * observed
        weights[observed] *= by_class[positions]
        return weights

    def _encoded(self, labels: Floats) -> Floats:
        """Encode positions on the scale."""
        raise NotImplementedError

    def _targets(self, labels: Floats) -> Floats:
        return np.where(np.isnan(labels)[:, None], np.nan, self._encoded(labels))

    def _target_loss_or(self, default: str) -> Any:
        """Return the target loss; a table of costs is matched to the classes by name."""
        costs = self.target_loss
        if not is_table(costs):
            self._check_size(costs)
            if costs is None:
                return default
            return costs
        return aligned_pairs(costs, self._names.tolist(), "the cost matrix")

    def _check_size(self, costs: Any) -> None:
        shape = np.asarray(readable(costs, "the cost matrix"), dtype=object).shape
        if len(shape) == 2 and shape[0] == shape[1] > len(self.classes_):
            raise InputError(
                f"the cost matrix has shape {shape}, but the "
                f"classes are {preview(self.classes_.tolist())}: if y lacks one, as a fold may, "
                "list them all in classes="
            )

    def _losses(self, labels: Floats, predicted: Floats) -> Floats:
        losses = self.target_loss_(self._encoded(labels), self._encoded(predicted))
        return np.where(labels == UNKNOWN, 1.0, losses)


class MulticlassClassifier(ClassModel):
    """A sparsemax or softmax classifier that predicts the class of least expected cost.

    Parameters
    ----------
    classes : list, optional
        Every class, in the order of a cost matrix. By default those in y, sorted.
    project_on : {"auto", "hull", "cube", "reals"}, ConvexSet or callable
        The set of the surrogate loss. The first two are the simplex; the cube is one against all.
    geometry : {"euclidean", "kl", "logistic"}
        Sparsemax, whose probabilities can be exactly 0; softmax, which is multinomial logistic
        regression; or sigmoids of scores that are shifted to sum to 1.
    target_loss : array_like of shape (n_classes, n_classes), optional
        Costs ``[true, predicted]``; a table is matched to the classes by name. By default
        every mistake costs 1.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's examples in training; a class left out has 1.
        "balanced" gives every class the same total. The probabilities are then weighted too.
    alpha, cv, fit_intercept, tol, max_iter, warm_start, time_limit, n_jobs, verbose
        As in `StructuredPredictor`, whose fitted attributes this has too.
    surrogate, decoding, random_state, kernel, gamma, degree, coef0, n_components
        Likewise.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted. Probabilities, scores and the rows of `coef_` are in this order.
    outputs_ : Simplex
    target_loss_ : TargetLoss

    Examples
    --------
    >>> import polyproj as pp
    >>> X, y = [[0.0], [1.0], [1.0], [1.0], [2.0]], ["ham", "ham", "spam", "spam", "spam"]
    >>> pp.MulticlassClassifier().fit(X, y).predict([[1.0]]).tolist()
    ['spam']
    >>> costs = [[0, 9], [1, 0]]  # Losing a real message costs 9.
    >>> pp.MulticlassClassifier(target_loss=costs).fit(X, y).predict([[1.0]]).tolist()
    ['ham']
    """

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return each class's score; for two classes, the second's less the first's."""
        scores = self._by_class(self._decision_function(X))
        if len(self.classes_) == 2:
            return cast("NDArray[Any]", scores[:, 1] - scores[:, 0])
        return scores

    @available_if(estimates_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the probabilities of `classes_`, of shape (n, n_classes)."""
        return self._by_class(self._marginals_in_outputs(X))

    def predict_marginals(self, X: Any) -> NDArray[Any]:
        """Return the mean one-hot output, by `classes_`. On the simplex, it is `predict_proba`."""
        return self._by_class(self._predict_marginals(X))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy or, if there is a `target_loss`, minus its mean."""
        minus_loss = LabelModel.score(self, X, y, sample_weight)
        if self.target_loss is None:
            return 1.0 + minus_loss
        return minus_loss

    def _choose_scale(self, y: Any, values: NDArray[Any]) -> NDArray[Any]:
        if self.classes is None:
            return self._infer(values)
        listed = read_scale(self.classes)
        return listed[sorted_order(listed)]

    def _encode(self, labels: Floats, weights: Floats) -> Encoding:
        simplex = Simplex(len(self.classes_))
        target_loss = self._target_loss_or("zero_one")
        is_by_position = not (isinstance(target_loss, str) or is_table(self.target_loss))
        if is_by_position and self.classes is not None:
            order = sorted_order(read_scale(self.classes))
            target_loss = _reordered_costs(simplex, target_loss, order)
        return Encoding(simplex, self._targets(labels), simplex, self.project_on, target_loss)

    def _encoded(self, labels: Floats) -> Floats:
        return np.asarray(labels[:, None] == np.arange(len(self.classes_)), dtype=np.float64)

    def _to_labels(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.scale_[outputs.argmax(axis=1)])


def _are_numbers_for(values: NDArray[Any], classes: NDArray[Any]) -> bool:
    """Tell whether the values could number all of the classes: the last number must occur."""
    if values.dtype.kind not in "iu" or not len(values):
        return False
    return bool(values.min() >= 0 and values.max() == len(classes) - 1)


def _reordered_costs(simplex: Simplex, target_loss: Any, order: Ints) -> Any:
    """Return the same target loss for the classes in another order."""
    if (order == np.arange(len(order))).all():
        return target_loss
    loss = TargetLoss.of(simplex, target_loss)
    if not callable(target_loss):
        return as_numbers(target_loss, "the cost matrix")[np.ix_(order, order)]
    outputs = np.eye(len(order))[order]
    return np.array([loss(np.broadcast_to(true, outputs.shape), outputs) for true in outputs])
