"""Exact inference in the distribution p(y) ∝ exp⟨θ, y⟩, where the outputs can be listed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.core.chunks import small_chunks
from polyproj.core.errors import InfeasibleError, reporting_examples
from polyproj.core.examples import put


class Gibbs(NamedTuple):
    """The distribution for each example.

    The log-partition function is ``⟨θ, mode⟩ + surprisal``. Kept in two parts, it survives large
    scores: the surprisal, −log p(mode), is at most the log of the number of outputs.
    """

    marginals: Floats
    mode: Floats
    surprisal: Floats


def over_list(outputs: Floats, scores: Floats) -> Gibbs:
    """Infer over flat outputs."""

    def infer(scores: Floats) -> Gibbs:
        masked = np.isinf(scores)
        values = np.where(masked, 0.0, scores) @ outputs.T
        if masked.any():
            values[masked @ np.abs(outputs.T) > 0] = -np.inf
        probabilities, best, surprisal = softmax(values)
        return Gibbs(probabilities @ outputs, outputs[best], surprisal)

    if len(outputs) == 0:
        raise InfeasibleError("the set has no outputs: relax its constraints")
    return in_chunks(infer, scores, len(outputs))


def over_one_hots(scores: Floats) -> Gibbs:
    """Infer over the arrays that have a single 1 in each vector along the last axis."""
    vectors = scores.reshape(-1, scores.shape[-1])
    with reporting_examples(lambda vector: vector * len(scores) // len(vectors)):
        probabilities, best, surprisal = softmax(vectors)
    mode = np.zeros_like(vectors)
    mode[np.arange(len(vectors)), best] = 1.0
    return Gibbs(probabilities, mode, surprisal.reshape(len(scores), -1).sum(axis=1))


def in_chunks(infer: Callable[[Floats], Gibbs], scores: Floats, width: int) -> Gibbs:
    """Infer a few examples at a time, where each needs a work array of about this width."""
    whole = Gibbs(np.empty_like(scores), np.empty_like(scores), np.empty(len(scores)))
    for chunk in small_chunks(len(scores), width, at_least=16):
        with reporting_examples(chunk):
            put(whole, chunk, infer(scores[chunk]))
    return whole


def softmax(values: Floats) -> tuple[Floats, Ints, Floats]:
    """Return each row's probabilities, its likeliest column, and that column's surprisal."""
    best = np.argmax(values, axis=1)
    highest = values[np.arange(len(values)), best]
    require_some_output(highest > -np.inf)
    weights = np.exp(values - highest[:, None])
    totals = weights.sum(axis=1)
    return weights / totals[:, None], best, np.log(totals)


def require_some_output(possible: Bools) -> None:
    """Raise for the first example whose masks leave nothing."""
    if not possible.all():
        raise InfeasibleError(
            "the scores of -inf leave no output: mask fewer entries", row=int(np.argmin(possible))
        )
