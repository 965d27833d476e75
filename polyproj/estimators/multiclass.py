"""The estimator for unordered classes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyproj.core.arrays import Floats
from polyproj.core.geometry import Geometry
from polyproj.estimators.labelled import Encoding, LabelModel
from polyproj.estimators.one_class import ClassModel
from polyproj.sets.named.simplex import Simplex


class MulticlassClassifier(ClassModel):
    """A sparsemax or softmax classifier that predicts the class of least expected cost.

    Parameters
    ----------
    classes : list, optional
        Every class, in the order of a cost matrix. By default those in y, sorted.
    geometry : {"euclidean", "kl"}
        Sparsemax, whose probabilities can be exactly 0, or softmax (logistic regression).
    target_loss : array_like of shape (n_classes, n_classes), optional
        Costs ``[true, predicted]``; a table is matched to the classes by name. By default
        every mistake costs 1.
    sort_classes : bool, optional
        Whether `classes_` and the columns of probabilities are sorted, as scikit-learn's scorers,
        calibration and ensembles assume. By default they are not, and unsorted columns come with
        a warning, which False silences. If True, the model and its costs keep the order of
        `classes`, and a y of 0, 1, … is read as those tools number it: in sorted order.
    alpha, fit_intercept, kernel, gamma, degree, coef0, tol, max_iter, warm_start, n_jobs, verbose
        As in `StructuredPredictor`, whose fitted attributes this has too.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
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

    def __init__(
        self,
        classes: ArrayLike | None = None,
        *,
        geometry: Geometry = "euclidean",
        target_loss: Any = None,
        sort_classes: bool | None = None,
        alpha: float = 1e-3,
        fit_intercept: bool = True,
        kernel: Any = None,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        tol: float | None = None,
        max_iter: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return each class's score; for two classes, the second's less the first's."""
        scores = self._by_class(self._decision_function(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the probabilities of `classes_`, of shape (n, n_classes)."""
        return self._by_class(self.predict_marginals(X))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy or, if there is a `target_loss`, minus its mean."""
        minus_loss = LabelModel.score(self, X, y, sample_weight)
        return 1.0 + minus_loss if self.target_loss is None else minus_loss

    def _encode(self, labels: Floats, weights: Floats) -> Encoding:
        simplex = Simplex(len(self.classes_))
        target_loss = self._target_loss_or("zero_one")
        return Encoding(simplex, self._targets(labels), simplex, None, target_loss)

    def _encoded(self, labels: Floats) -> Floats:
        return np.asarray(labels[:, None] == np.arange(len(self.classes_)), dtype=np.float64)

    def _to_labels(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self._scale[outputs.argmax(axis=1)])
