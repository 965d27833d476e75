"""Chains whose scores are θ[t, p, c] = emissions[t, c] + transitions[p, c].

Sentences of several lengths share one chain: each stays at tag 0 until its `firsts` step.
"""

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.kernels.jit import kernel
from polyproj.kernels.vectors import add_multiple, copy, dot, fill


@kernel
def spread(emissions: Floats, transitions: Floats, firsts: Ints, scores: Floats) -> None:
    """Write θ for each example. Its first token has no transition."""
    for example in range(len(scores)):
        first = firsts[example]
        for t in range(first + 1):
            fill(scores[example, t].reshape(-1), -np.inf)
            scores[example, t, 0, 0] = 0.0
        copy(emissions[example, first], scores[example, first, 0])
        for t in range(first + 1, scores.shape[1]):
            own = emissions[example, t]
            for p in range(len(transitions)):
                row, moves = scores[example, t, p], transitions[p]
                for c in range(len(row)):
                    row[c] = own[c] + moves[c]


@kernel
def gather(
    points: Floats, firsts: Ints, of_tokens: Floats, of_pairs: Floats, squares: Floats
) -> None:
    """Add up each example's flow u by token and tag, and by pair of tags; and add ‖u‖²."""
    for example in range(len(points)):
        first = firsts[example]
        for t in range(first, points.shape[1]):
            for p in range(points.shape[2]):
                row = points[example, t, p]
                if of_tokens[example, t - 1, p] > 0.0 if t > first else p == 0:
                    squares[example] += dot(row, row)
                    add_multiple(of_tokens[example, t], 1.0, row)
                    add_multiple(of_pairs[example, p], 1.0 * (t > first), row)
