"""All that an optimiser knows of a model: a linear map from parameters to scores."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from polyproj.core.arrays import Floats, Ints

Examples = slice | Ints


class Preconditioner(Protocol):
    """Coordinates in which the objective is well scaled, and a model of its Hessian in them."""

    def parameters(self, coordinates: Floats) -> Floats:
        """Return the parameters that have these coordinates."""

    def gradient(self, gradient: Floats) -> Floats:
        """Turn a gradient in the parameters into one in the coordinates."""

    def solve(self, gradient: Floats) -> Floats:
        """Apply the inverse of the model."""

    def update(self, parameters: Floats, step: Floats, change: Floats) -> None:
        """Learn from the step to `parameters`, which changed the gradient by `change`."""


class ScoreMap(ABC):
    """The scores of the training examples, as a function of one array of parameters.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        Of the examples. Over all that are trained on, they sum to 1.
    alpha : float
        The strength of the penalty.
    has_intercept : bool
        Whether a constant can be added to all examples' scores without a penalty.
    wants_blas_threads : bool
        Whether matrix products outweigh the oracles.
    """

    weights: Floats
    alpha: float
    has_intercept = wants_blas_threads = False

    @abstractmethod
    def zeros(self) -> Floats:
        """Return the parameters of the model that scores everything 0."""

    @abstractmethod
    def chunks(self) -> list[slice]:
        """Return the chunks of examples whose scores are computed at once."""

    @abstractmethod
    def scores(self, parameters: Floats, examples: Examples) -> Floats:
        """Return the flat scores of some examples."""

    @abstractmethod
    def pull_back(self, gradients: Floats, examples: Examples) -> Floats:
        """Turn the gradients in some examples' scores into their weighted sum in the parameters."""

    @abstractmethod
    def penalty(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the penalty and its gradient."""

    @abstractmethod
    def preconditioner(self, objective: Any) -> Preconditioner:
        """Return what speeds up L-BFGS on an `Objective` of this map."""

    def constant(self, scores: Floats) -> Floats:
        """Return the parameters that give every example these scores, if it `has_intercept`."""
        raise NotImplementedError

    def step_sizes(self) -> Floats | float:
        """Return the perceptron's step for each parameter."""
        return 1.0
