"""Chains whose scores are θ[t, p, c] = emissions[t, c] + transitions[p, c]."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.kernels.jit import kernel
from polyproj.kernels.vectors import add_multiple, copy, dot, fill, total


@kernel
def spread(emissions: Floats, transitions: Floats, scores: Floats) -> None:
    """Write θ for each example. The first step has no transition."""
    for example in range(len(scores)):
        fill(scores[example, 0].reshape(-1), -np.inf)
        copy(emissions[example, 0], scores[example, 0, 0])
        for t in range(1, scores.shape[1]):
            own = emissions[example, t]
            for p in range(len(transitions)):
                row, moves = scores[example, t, p], transitions[p]
                for c in range(len(row)):
                    row[c] = own[c] + moves[c]


@kernel
def gather(points: Floats, of_tokens: Floats, of_pairs: Floats, squares: Floats) -> None:
    """Add up each example's flow u by token and tag, and by pair of tags; and add ‖u‖²."""
    for example in range(len(points)):
        for t in range(points.shape[1]):
            for p in range(points.shape[2]):
                row = points[example, t, p]
                if total(row) > 0.0:
                    squares[example] += dot(row, row)
                    add_multiple(of_tokens[example, t], 1.0, row)
                    add_multiple(of_pairs[example, p], 1.0 * (t > 0), row)
