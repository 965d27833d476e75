"""Running the optimiser that suits a loss."""

import warnings
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from polyproj.core.arrays import Floats
from polyproj.losses.base import SurrogateLoss
from polyproj.losses.compositional import CompositionalLoss
from polyproj.losses.margin import HingeLoss, PerceptronLoss
from polyproj.training.lbfgs import minimize
from polyproj.training.objective import LocalObjective, Objective, Step
from polyproj.training.perceptron import average_perceptron


def train(
    objective: Objective,
    start: Floats | None,
    *,
    tol: float | None,
    max_iter: int | None,
    random: np.random.RandomState,
    verbose: bool,
) -> tuple[Step, int]:
    """Return the last step and the number of iterations, and warn if it has not converged."""
    default_tol, default_max_iter = _defaults(objective.loss)
    tol = default_tol if tol is None else tol
    max_iter = default_max_iter if max_iter is None else max_iter
    steps = islice(_steps(objective, start, tol, max_iter, random), max_iter + 1)
    with _blas_limit(objective), tqdm(desc="fit", disable=not verbose) as bar:
        step, n_iter = next(steps), 0
        for step in steps:
            n_iter += 1
            bar.set_postfix_str(f"objective {step.objective:.8g}, gap {step.gap:.1e}", False)
            bar.update()
    if not step.converged:
        remedy = "raise max_iter" if n_iter == max_iter else "no step improves it, so raise tol"
        warnings.warn(
            f"training stopped after {n_iter} iterations with the objective at "
            f"{step.objective:.6g}, an estimated {step.gap:.1e} above its minimum: {remedy}, "
            "raise alpha, or standardise the features",
            ConvergenceWarning,
            stacklevel=5,
        )
    return step, n_iter


def _defaults(loss: SurrogateLoss) -> tuple[float, int]:
    if isinstance(loss, PerceptronLoss):
        return 0.0, 20
    if isinstance(loss, HingeLoss):
        return 1e-4, 500
    if isinstance(loss, CompositionalLoss):  # It creeps along its kinks.
        return 1e-4, 5000
    return 1e-7, 5000


def _steps(
    objective: Objective,
    start: Floats | None,
    tol: float,
    max_iter: int,
    random: np.random.RandomState,
) -> Iterator[Step]:
    """Return the optimiser: it yields its starting point, and then each iterate."""
    if isinstance(objective.loss, PerceptronLoss):
        assert isinstance(objective, LocalObjective)
        return average_perceptron(objective, max_iter, random)
    if isinstance(objective.loss, HingeLoss):
        from polyproj.training.frank_wolfe import minimize_hinge

        assert isinstance(objective, LocalObjective)
        return minimize_hinge(objective, objective.loss, tol, random)
    start = objective.constant_model() if start is None else start
    return minimize(objective, start, tol, smooth=not isinstance(objective.loss, CompositionalLoss))


def _blas_limit(objective: Objective) -> Any:
    """Keep BLAS to one thread, since its idle ones spin and starve the oracles' threads."""
    limit = None if objective.score_map.wants_blas_threads else 1
    return _thread_pools().limit(limits=limit, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
