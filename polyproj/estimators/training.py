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
from polyproj.core.memory import require_memory
from polyproj.estimators.lbfgs import minimize
from polyproj.estimators.perceptron import average_perceptron
from polyproj.estimators.problem import Objective, Problem, Step
from polyproj.losses.base import SurrogateLoss
from polyproj.losses.compositional import CompositionalLoss
from polyproj.losses.margin import HingeLoss, PerceptronLoss

_WIDE = 512  # With this many dense features, matrix products outweigh the oracles.
_PARAMETER_COPIES = 20  # That L-BFGS holds with its shortest history.


def train(
    problem: Objective,
    start: Floats | None,
    *,
    tol: float | None,
    max_iter: int | None,
    random: np.random.RandomState,
    verbose: bool,
) -> tuple[Step, int]:
    """Return the last step and the number of iterations, and warn if it has not converged."""
    _require_room(problem)
    default_tol, default_max_iter = _defaults(problem.loss)
    tol = default_tol if tol is None else tol
    max_iter = default_max_iter if max_iter is None else max_iter
    steps = islice(_steps(problem, start, tol, max_iter, random), max_iter + 1)
    with _blas_limit(problem), tqdm(desc="fit", disable=not verbose) as bar:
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


def _require_room(problem: Objective) -> None:
    """Count the optimiser's arrays, for the columns in use, and the model's, for all of them."""
    features = problem.features
    needed = 8 * problem.size * (_PARAMETER_COPIES * features.n_used + features.n_features)
    what = f"training {features.n_features * problem.size:,} coefficients"
    require_memory(needed, what, "select or hash the features")


def _defaults(loss: SurrogateLoss) -> tuple[float, int]:
    if isinstance(loss, PerceptronLoss):
        return 0.0, 20
    if isinstance(loss, HingeLoss):
        return 1e-4, 500
    if isinstance(loss, CompositionalLoss):  # It creeps along its kinks.
        return 1e-4, 5000
    return 1e-7, 5000


def _steps(
    problem: Objective,
    start: Floats | None,
    tol: float,
    max_iter: int,
    random: np.random.RandomState,
) -> Iterator[Step]:
    """Return the optimiser: it yields its starting point, and then each iterate."""
    if isinstance(problem.loss, PerceptronLoss):
        assert isinstance(problem, Problem)
        return average_perceptron(problem, max_iter, random)
    if isinstance(problem.loss, HingeLoss):
        from polyproj.estimators.frank_wolfe import minimize_hinge

        assert isinstance(problem, Problem)
        return minimize_hinge(problem, problem.loss, tol, random)
    start = problem.constant_model() if start is None else start
    return minimize(problem, start, tol, smooth=not isinstance(problem.loss, CompositionalLoss))


def _blas_limit(problem: Objective) -> Any:
    """Keep BLAS to one thread, since its idle ones spin and starve the oracles' threads."""
    wide = not problem.features.is_sparse and problem.features.n_features >= _WIDE
    return _thread_pools().limit(limits=None if wide else 1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
