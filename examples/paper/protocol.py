"""The paper's protocol: pick alpha on a quarter of the training rows, refit, and test once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from splits import Split

ALPHAS = np.logspace(-4, 4, 10)
TIE = 1e-12  # Equal figures can differ by the order of a sum.


@dataclass(frozen=True)
class Measure:
    description: str
    of: Callable[[np.ndarray, np.ndarray], float]
    higher_is_better: bool = False
    digits: int = 2

    def best(self, figures: list[float]) -> int:
        """Return the position of the first best figure."""
        losses = np.multiply(figures, -1 if self.higher_is_better else 1)
        return int(np.argmax(losses <= losses.min() + TIE))


def _matrix_hamming(ranks: np.ndarray, predicted: np.ndarray) -> float:
    # A label out of place makes two of the m² entries wrong.
    return 100 * 2 * np.mean(ranks != predicted) / ranks.shape[1]


def _mean_f1(Y: np.ndarray, predicted: np.ndarray) -> float:
    return 100 * np.mean(2 * (Y * predicted).sum(axis=1) / (Y + predicted).sum(axis=1))


def _mean_tau(ranks: np.ndarray, predicted: np.ndarray) -> float:
    first, second = np.triu_indices(ranks.shape[1], 1)
    signs = [np.sign(each[:, first] - each[:, second]) for each in (ranks, predicted)]
    return np.mean(signs[0] * signs[1])


HAMMING = Measure("Hamming loss of the permutation matrices, %", _matrix_hamming)
TAU = Measure("Kendall's tau", _mean_tau, higher_is_better=True, digits=3)
F1 = Measure("example-based F1, %", _mean_f1, higher_is_better=True)
MAE = Measure("mean absolute error", lambda y, predicted: np.abs(y - predicted).mean(), digits=3)


def tuned(model: Any, split: Split, measure: Measure) -> Any:
    """Return the model with the best alpha, fitted on every training example."""
    X, X_held, Y, Y_held = train_test_split(
        split.X_train, split.Y_train, test_size=0.25, random_state=0
    )
    if "alpha" not in model.get_params():
        return clone(model).fit(split.X_train, split.Y_train)
    path = clone(model)
    figures = [  # Strong penalties are quick to fit, and start the weaker ones.
        measure.of(Y_held, path.set_params(alpha=alpha).fit(X, Y).predict(X_held))
        for alpha in ALPHAS[::-1]
    ]
    alpha = ALPHAS[measure.best(figures[::-1])]
    return clone(model).set_params(alpha=alpha).fit(split.X_train, split.Y_train)


def figure_on_test(model: Any, split: Split, measure: Measure) -> float:
    return float(measure.of(split.Y_test, tuned(model, split, measure).predict(split.X_test)))
