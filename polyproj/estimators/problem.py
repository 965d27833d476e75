"""What training minimises, and what every optimiser takes and returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import Floats, Ints
from polyproj.core.errors import reporting_examples
from polyproj.estimators.features import Features, FeatureSpace, Rows
from polyproj.losses.base import Evaluation, SurrogateLoss

# Up to this many scores, the last marginals are kept. Beyond, they are recomputed when needed.
_MOST_KEPT_MARGINALS = 2**21

Sums = tuple[Any, ...]


class Objective(ABC):
    """The function ``Σᵢ weightᵢ · loss(scoresᵢ, targetᵢ) + (alpha / 2) ‖coefficients‖²``.

    It reads the rows only through `total`, so they may be in memory or on a cluster.
    """

    loss: SurrogateLoss
    features: FeatureSpace
    alpha: float
    largest_target: float

    @abstractmethod
    def total(self, function: Callable[..., Sums], *arguments: Any) -> Sums:
        """Add up ``function(problem, *arguments)`` over each `Problem` that holds some rows."""

    @property
    def size(self) -> int:
        """The number of scores of one example."""
        return self.loss.set.size

    def value_and_gradient(self, parameters: Floats) -> tuple[float, Floats]:
        """Evaluate the objective."""
        value, gradient = self.total(Problem.loss_and_gradient, parameters)
        penalty_gradient = self.alpha * parameters
        penalty_gradient[-1] = 0.0
        return self.penalty(parameters) + value, penalty_gradient + gradient

    def penalty(self, parameters: Floats) -> float:
        """Return the objective's second term."""
        return 0.5 * self.alpha * float(np.vdot(parameters[:-1], parameters[:-1]))

    def constant_model(self) -> Floats:
        """Return parameters that predict about the mean target, if there is an intercept."""
        parameters = self.features.zeros(self.size)
        if self.features.fit_intercept:
            totals, seen = self.total(Problem.observed_sums)
            parameters[-1] = self.loss._scores_predicting(totals / np.where(seen > 0, seen, 1.0))
        return parameters


class Problem(Objective):
    """The objective on rows in memory, which it works through block by block.

    Targets keep the user's type, and errors name rows by `row_numbers`.
    """

    features: Features

    def __init__(
        self,
        loss: SurrogateLoss,
        features: Features,
        targets: NDArray[Any],
        alpha: float,
        row_numbers: Ints,
    ) -> None:
        self.loss, self.features, self.targets, self.alpha = loss, features, targets, alpha
        self.largest_target = self.largest(targets)
        self._row_numbers = row_numbers
        self._keeps_marginals = features.n_rows_in_all * self.size <= _MOST_KEPT_MARGINALS
        self._warm: dict[int, Any] = {}
        self._block_losses: dict[int, SurrogateLoss] = {}

    @staticmethod
    def largest(targets: NDArray[Any]) -> float:
        """Return the largest size of an observed entry, or 0."""
        extremes = (extreme.reduce(targets, None, initial=0) for extreme in (np.fmin, np.fmax))
        return max(abs(float(extreme)) for extreme in extremes)

    def total(self, function: Callable[..., Sums], *arguments: Any) -> Sums:
        """Return ``function(self, *arguments)``, since all rows are here."""
        return function(self, *arguments)

    def naming(self, rows: Rows) -> AbstractContextManager[None]:
        """Return a context in which errors on some rows name them as the user knows them."""
        return reporting_examples(lambda row: self._row_numbers[rows][row])

    def targets_of(self, rows: Rows) -> Floats:
        """Return the targets of some rows, as flat rows."""
        return np.ascontiguousarray(self.targets[rows], dtype=np.float64)

    def loss_on(self, rows: Rows) -> SurrogateLoss:
        """Return the loss with the sets of some rows, or of one of the features' blocks."""
        if not isinstance(rows, slice):
            return self.loss._for_rows(rows)
        if rows.start not in self._block_losses:
            self._block_losses[rows.start] = self.loss._for_rows(rows)
        return self._block_losses[rows.start]

    def evaluate(self, parameters: Floats, rows: Rows, warm: Any = None) -> Evaluation:
        """Evaluate the loss on some rows."""
        with self.naming(rows):
            scores = self.features.scores(parameters, rows)
            return self.loss_on(rows)._evaluate(scores, self.targets_of(rows), warm)

    def loss_and_gradient(self, parameters: Floats) -> Sums:
        """Evaluate the objective's first term, each solver starting from its last answer."""
        value, gradient = 0.0, np.zeros_like(parameters)
        for rows in self.features.blocks(self.size):
            evaluation = self.evaluate(parameters, rows, self._warm.get(rows.start))
            warm = evaluation.warm
            self._warm[rows.start] = warm if self._keeps_marginals else self.loss._lightened(warm)
            value += float(self.features.weights[rows] @ evaluation.values)
            gradient += self.features.pull_back(evaluation.gradients, rows)
        return value, gradient

    def curvatures(self, parameters: Floats, rows: slice) -> Floats:
        """Estimate the loss's second derivative in each score of a block, at the last iterate."""
        warm = self._warm.get(rows.start)
        if warm is None or not self._keeps_marginals:
            warm = self.evaluate(parameters, rows, warm).warm
        return self.loss_on(rows)._curvatures(warm)

    def observed_sums(self) -> Sums:
        """Return each entry's weighted sum over the rows that observe it, and their weight."""
        totals, seen = np.zeros((2, self.size))
        for rows in self.features.blocks(self.size):
            targets = self.targets_of(rows)
            totals += self.features.weights[rows] @ np.nan_to_num(targets)
            seen += self.features.weights[rows] @ ~np.isnan(targets)
        return totals, seen


@dataclass(frozen=True)
class Step:
    """Where an optimiser stands. Each one is a generator that yields this after every iteration.

    Attributes
    ----------
    parameters : ndarray of shape (n_used + 1, size)
    objective : float
    gap : float
        How far the objective may be above its minimum: a bound or an estimate.
    converged : bool
    """

    parameters: Floats
    objective: float
    gap: float
    converged: bool
