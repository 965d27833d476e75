"""The estimator for ordered classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from polyproj.core.arrays import Floats, as_numbers
from polyproj.core.errors import InputError
from polyproj.core.lazy import lazy_on_dask
from polyproj.dsl.axes import preview
from polyproj.estimators.callers import is_apart_from_its_tool, is_renumbering, ordered_labels
from polyproj.estimators.labelled import Encoding, estimates_probabilities
from polyproj.estimators.labels import read_categories, read_column, read_scale
from polyproj.estimators.multiclass import ClassModel
from polyproj.estimators.options import is_named
from polyproj.sets.named.order_simplex import OrderSimplex


@dataclass(eq=False, repr=False, kw_only=True)
class OrdinalClassifier(ClassModel):
    """A classifier for grades, ratings and stages, which by default predicts the median class.

    y holds whole numbers, an ordered categorical, or any values listed in `classes`. The model
    estimates the probability of exceeding each class, and those never cross.

    Parameters
    ----------
    classes : list, optional
        Every class, lowest first, whether or not it occurs in y. By default the categories of an
        ordered categorical, or the numbers in y.
    project_on : {"auto", "hull", "cube", "reals", "order-simplex"}, ConvexSet or callable
        The set of the surrogate loss. The first two are the order simplex.
    geometry : {"euclidean", "kl", "logistic"}
    target_loss : {"absolute", "zero_one"} or array_like of shape (n_classes, n_classes), optional
        By default the absolute error: the difference of plain numbers, or the number of steps
        along `classes` or the categories. A matrix holds costs ``[true, predicted]``, lowest
        class first; a table is matched to the classes by name.
    class_weight
        As in `MulticlassClassifier`.
    alpha, cv, fit_intercept, tol, max_iter, warm_start, time_limit, n_jobs, verbose
        As in `StructuredPredictor`, whose fitted attributes this has too.
    surrogate, decoding, random_state, kernel, gamma, degree, coef0, n_components
        Likewise.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted, as scikit-learn's tools need them. The columns of `predict_proba` follow them.
    scale_ : ndarray of shape (n_classes,)
        The classes, lowest first. `predict_marginals` is the probability of exceeding each.
    outputs_ : OrderSimplex
    target_loss_ : TargetLoss

    Notes
    -----
    Bagging, voting, stacking and `cross_val_predict` replace the classes with numbers. The scale is
    recovered, but with their `n_jobs` that needs `classes`.

    Examples
    --------
    >>> import polyproj as pp
    >>> X, y = [[0.0], [1.0], [2.0]], ["mild", "severe", "critical"]
    >>> model = pp.OrdinalClassifier(["mild", "severe", "critical"]).fit(X, y)
    >>> model.predict([[0.9], [5.0]]).tolist()
    ['severe', 'critical']
    """

    @available_if(estimates_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the probabilities of `classes_`, of shape (n, n_classes)."""
        return self._by_class(self._probabilities(X))

    @lazy_on_dask
    def _probabilities(self, X: Any) -> NDArray[Any]:
        above = self._marginals_in_outputs(X)
        at_least = np.pad(above, ((0, 0), (1, 1)), constant_values=(1, 0))
        return np.asarray(np.maximum(at_least[:, :-1] - at_least[:, 1:], 0))

    def _read_labels(self, y: Any, *, fitting: bool) -> Floats:
        if fitting or not self._is_judged_on_numbers():
            return super()._read_labels(y, fitting=fitting)
        values, observed = read_column(y)
        numbers = np.full(len(observed), np.nan)
        numbers[observed] = as_numbers(values, "y")
        return numbers

    def _choose_scale(self, y: Any, values: NDArray[Any]) -> NDArray[Any]:
        scale = self._stated_scale(y)
        self._has_scale = scale is not None
        if scale is not None:
            return scale
        classes = self._infer(values)
        if classes.dtype.kind not in "biuf":
            raise InputError(
                f"the classes {preview(classes.tolist())} have no known order: pass "
                "classes=[lowest, ..., highest], or make y an ordered categorical"
            )
        if len(classes) > 2 and is_apart_from_its_tool():
            raise InputError(
                "scikit-learn has renumbered y for another worker, so the order of its classes is "
                "lost: pass classes=[lowest, ..., highest], or leave out the tool's n_jobs"
            )
        return classes

    def _stated_scale(self, y: Any) -> NDArray[Any] | None:
        """Return the order that `classes` gives, or the categories of the user's y."""
        if self.classes is not None:
            return read_scale(self.classes)
        original = ordered_labels() if is_renumbering() else None
        if original is None:
            return read_categories(y)
        numbered = set(read_column(original)[0].tolist())
        categories: Any = read_categories(original)
        return np.asarray(categories[[name in numbered for name in categories.tolist()]])

    def _encode(self, labels: Floats, weights: Floats) -> Encoding:
        self._check_project_on("order-simplex")
        project_on = None if is_named(self.project_on, "order-simplex") else self.project_on
        order = OrderSimplex(len(self.classes_))
        target_loss = self._target_loss_or("absolute")
        return Encoding(order, self._targets(labels), order, project_on, target_loss)

    def _encoded(self, labels: Floats) -> Floats:
        return np.asarray(labels[:, None] > np.arange(len(self.classes_) - 1), dtype=np.float64)

    def _to_labels(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.scale_[outputs.sum(axis=1)])

    def _is_judged_on_numbers(self) -> bool:
        # Steps would depend on which numbers a fold holds. The median is best for either.
        return not self._has_scale and self.target_loss_.name == "absolute"

    def _losses(self, labels: Floats, predicted: Floats) -> Floats:
        if self._is_judged_on_numbers():
            return np.abs(labels - predicted)
        return super()._losses(labels, predicted)
