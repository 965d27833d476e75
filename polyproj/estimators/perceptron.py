"""The averaged structured perceptron, on small batches."""

from collections.abc import Iterator

import numpy as np

from polyproj.core.chunks import small_chunks
from polyproj.estimators.problem import Problem, Step

# Each batch costs a call of the argmax, and a pass over all the parameters.
_MOST_BATCHES = 64
_SMALLEST_BATCH = 4


def average_perceptron(
    problem: Problem, n_epochs: int, random: np.random.RandomState
) -> Iterator[Step]:
    """Yield the mean of all iterates after each epoch; the objective is its mean loss.

    Averaging does the regularising. A penalty could not: the loss is least at 0 with or without.
    """
    features = problem.features
    n_batches = max(
        min(_MOST_BATCHES, -(-features.n_rows // _SMALLEST_BATCH)),
        len(small_chunks(features.n_rows, problem.size)),
    )
    # The intercept learns as one more typical feature would, whatever the features' units.
    intercept_scale = features.variances().mean() or 1.0
    current, total = features.zeros(problem.size), features.zeros(problem.size)
    yield Step(features.zeros(problem.size), 0.0, np.inf, converged=False)
    for epoch in range(1, n_epochs + 1):
        mistaken = False
        for rows in np.array_split(random.permutation(features.n_rows), n_batches):
            gradients = problem.evaluate(current, rows).gradients
            if gradients.any():
                mistaken = True
                update = features.n_rows * features.pull_back(gradients, rows)
                update[-1] *= intercept_scale
                current -= update
            total += current
        if not mistaken:  # Nor would any later epoch be.
            total += (n_epochs - epoch) * n_batches * current
        done = epoch == n_epochs or not mistaken
        mean = total / ((n_epochs if done else epoch) * n_batches)
        loss = sum(
            float(features.weights[rows] @ problem.evaluate(mean, rows).values)
            for rows in features.blocks(problem.size)
        )
        yield Step(mean, loss, loss, done)
        if done:
            return
