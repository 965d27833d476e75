"""The unit cube, entry by entry. Each kernel writes one row of `points` per row of `scores`."""

from polyproj.core.arrays import Floats
from polyproj.kernels.exponential import exp
from polyproj.kernels.jit import inlined, kernel
from polyproj.kernels.vectors import larger, smaller


@inlined
def clip(score: float) -> float:
    """Project one score on [0, 1]."""
    return smaller(larger(score, 0.0), 1.0)


@inlined
def clipped_exp(score: float) -> float:
    """Project one score on [0, 1] in the KL geometry."""
    return exp(smaller(score - 1.0, 0.0))


@kernel
def project_euclidean(scores: Floats, points: Floats) -> None:
    """Clip the scores to [0, 1]."""
    entries, results = scores.ravel(), points.ravel()
    for i in range(len(entries)):
        results[i] = clip(entries[i])


@kernel
def project_kl(scores: Floats, points: Floats) -> None:
    """Compute min(1, exp(θ − 1))."""
    entries, results = scores.ravel(), points.ravel()
    for i in range(len(entries)):
        results[i] = clipped_exp(entries[i])


@kernel
def maximize(scores: Floats, points: Floats) -> None:
    """Switch on the entries whose score is positive."""
    entries, results = scores.ravel(), points.ravel()
    for i in range(len(entries)):
        results[i] = entries[i] > 0.0
