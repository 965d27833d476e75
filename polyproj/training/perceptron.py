"""The averaged structured perceptron, on small batches."""

from collections.abc import Iterator

import numpy as np

from polyproj.core.chunks import small_chunks
from polyproj.training.objective import LocalObjective, Step

# Each batch costs a call of the argmax, and a pass over all the parameters.
_MOST_BATCHES = 64
_SMALLEST_BATCH = 4


def average_perceptron(
    objective: LocalObjective, n_epochs: int, random: np.random.RandomState
) -> Iterator[Step]:
    """Yield the mean of all iterates after each epoch; the objective is its mean loss.

    Averaging does the regularising. A penalty could not: the loss is least at 0 with or without.
    """
    score_map, n = objective.score_map, len(objective.score_map.weights)
    n_batches = max(
        min(_MOST_BATCHES, -(-n // _SMALLEST_BATCH)), len(small_chunks(n, objective.size))
    )
    step_sizes, current, total = score_map.step_sizes(), score_map.zeros(), score_map.zeros()
    yield Step(score_map.zeros(), 0.0, np.inf, converged=False)
    for epoch in range(1, n_epochs + 1):
        mistaken = False
        for examples in np.array_split(random.permutation(n), n_batches):
            gradients = objective.evaluate(current, examples).gradients
            if gradients.any():
                mistaken = True
                current -= n * score_map.pull_back(gradients, examples) * step_sizes
            total += current
        if not mistaken:  # Nor would any later epoch be.
            total += (n_epochs - epoch) * n_batches * current
        done = epoch == n_epochs or not mistaken
        mean = total / ((n_epochs if done else epoch) * n_batches)
        loss = sum(
            float(score_map.weights[examples] @ objective.evaluate(mean, examples).values)
            for examples in score_map.chunks()
        )
        yield Step(mean, loss, loss, done)
        if done:
            return
