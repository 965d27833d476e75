"""Choosing alpha: every fold follows a path of falling penalties, until the path stops paying."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold
from tqdm import tqdm

from polyproj.core.arrays import Floats, Ints
from polyproj.core.errors import InputError
from polyproj.training.objective import Objective
from polyproj.training.optimizers import Settings, train

_STEPS_PER_DECADE = 2
_MOST_STEPS = 60
_PATIENCE = 2  # Steps without a better loss that end the path.
_LOOSE_TOL, _LOOSE_MAX_ITER = 1e-3, 200  # Far closer than the models of neighbouring alphas are.
_TIE = 1e-12  # Equal losses can differ by the order of a sum.


class Fold(NamedTuple):
    """The objective on some examples, and the mean target loss of its parameters on the others."""

    objective: Objective
    held_out_loss: Callable[[Floats], float]


def splits(cv: Any, y: Any, weights: Floats) -> list[tuple[Ints, Ints]]:
    """Return the training and held-out examples of each fold, among those that have a weight."""
    everyone, used = np.arange(len(weights)), np.flatnonzero(weights)
    if isinstance(cv, Integral) and 2 <= int(cv) <= len(used):
        folds = KFold(cv, shuffle=True, random_state=0).split(used)
        return [(used[training], used[held_out]) for training, held_out in folds]
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise InputError(
            f"cv must be a splitter, a list of (train, test) indices, or a number of folds from 2 "
            f"to the {len(used)} labelled examples, not {cv!r}"
        )
    try:
        given = list(cv.split(everyone, y) if hasattr(cv, "split") else cv)
    except ValueError as error:
        raise InputError(
            f"cv cannot split the examples: {error} If it needs groups or the features, pass its "
            "folds, as in cv=list(splitter.split(X, y, groups))"
        ) from error
    try:
        pairs = [(everyone[training], everyone[held_out]) for training, held_out in given]
    except (IndexError, TypeError) as error:
        raise InputError(f"cv must give (train, test) indices of the examples: {error}") from None
    if not (pairs and all(weights[part].any() for pair in pairs for part in pair)):
        raise InputError(
            "cv must give folds with labelled examples to train and to test on; a generator is "
            "used up by one fit, so pass a list"
        )
    return pairs


def follow_path(whole: Objective, folds: list[Fold], settings: Settings) -> tuple[Floats, Floats]:
    """Return the alphas that were tried, largest first, and their losses ``[alpha, fold]``."""
    alphas, losses = _alphas(whole), []
    smallest_scale = whole.score_map.smallest_scale()
    loose = replace(
        settings,
        tol=max(settings.tol or 0.0, _LOOSE_TOL),
        max_iter=settings.max_iter or _LOOSE_MAX_ITER,
        verbose=False,
    )
    parameters: list[Floats | None] = [None] * len(folds)
    for alpha in tqdm(iter(alphas), desc="alpha", disable=not settings.verbose):
        losses.append(np.empty(len(folds)))
        for number, (objective, held_out_loss) in enumerate(folds):
            objective.score_map.alpha = float(alpha)
            step, _ = train(objective, parameters[number], loose, warns=False)
            parameters[number], losses[-1][number] = step.parameters, held_out_loss(step.parameters)
        misses = len(losses) - 1 - _best(np.array(losses))[0]
        # Features in small units take no part until alpha has come down to their scale.
        if misses >= _PATIENCE and len(losses) >= whole.fewest_alphas and alpha <= smallest_scale:
            break
    return alphas[: len(losses)], np.array(losses)


def best_alpha(alphas: Floats, losses: Floats) -> float:
    """Return the alpha of least mean loss. Of several, the middle one is the safest."""
    tied = _best(losses)
    return float(alphas[tied[len(tied) // 2]])


def _best(losses: Floats) -> list[int]:
    means = losses.mean(axis=1)
    return list(np.flatnonzero(means <= means.min() + _TIE * abs(means.min())))


def _alphas(objective: Objective) -> Floats:
    """Return falling round alphas, from one that is too strong."""
    first = objective.strong_alpha()
    exponents = np.ceil(_STEPS_PER_DECADE * np.log10(first)) - np.arange(_MOST_STEPS)
    return np.asarray(10.0 ** (exponents / _STEPS_PER_DECADE))
