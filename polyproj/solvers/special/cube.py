"""The unit cube, entry by entry. Each kernel writes one row of `points` per row of `scores`."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.exponential import exp
from polyproj.simd.jit import inlined, kernel
from polyproj.simd.lanes import larger
from polyproj.simd.links import EUCLIDEAN, KL, LOGISTIC, free_point
from polyproj.simd.vectors import smaller


@inlined
def clip(score: float) -> float:
    """Project one score on [0, 1]."""
    return smaller(larger(score, 0.0), 1.0)


@inlined
def clipped_exp(score: float) -> float:
    """Project one score on [0, 1] in the KL geometry."""
    return exp(smaller(score - 1.0, 0.0))


@inlined
def in_cube(score: float, kind: int) -> float:
    """Project one score on [0, 1] in any geometry."""
    if kind == EUCLIDEAN:
        return clip(score)
    if kind == KL:
        return clipped_exp(score)
    if score > -np.inf:
        return float(free_point(score, LOGISTIC)[0])
    return 0.0


@kernel
def project(scores: Floats, points: Floats, kind: int) -> None:
    """Compute the clipped scores, min(1, exp(θ − 1)), or the sigmoid."""
    entries = scores.ravel()
    results = points.ravel()
    for i in range(len(entries)):
        results[i] = in_cube(entries[i], kind)


@kernel
def maximize(scores: Floats, points: Floats) -> None:
    """Switch on the entries whose score is positive."""
    entries = scores.ravel()
    results = points.ravel()
    for i in range(len(entries)):
        results[i] = entries[i] > 0.0
