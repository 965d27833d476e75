"""Exact draws from p(tree) ∝ exp(score), by two methods.

`walk` is that of Wilson, "Generating random spanning trees more quickly than the cover time"
(1996). Each word follows random heads until it meets the tree, and keeps its path without the
loops. That is quick, unless some cycle of heavy arcs traps the walk. The tree is independent of the
number of steps, so giving up on a long walk biases nothing.

`by_halves` takes O(n³) at any scale. Given the heads so far, a word takes a head in proportion to
the arc's weight, times the chance that a walk from there reaches the root before that word. Those
chances come from eliminating the other words, half of them at a time, in logarithms.
"""

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.exponential import exp
from polyproj.simd.jit import kernel
from polyproj.simd.vectors import largest

_ROOT = -1
_STEPS_PER_ARC = 100  # Longer walks cost more than the other method.


@kernel
def walk(scores: Floats, rng: np.random.Generator, trees: Floats) -> None:
    """Mark a draw in zeroed `trees`, for scores [word, head]; NaN if the walks took too long."""
    n = scores.shape[1]
    sums = np.empty((n, n))
    heads = np.empty(n, np.int64)
    is_in_tree = np.empty(n, np.bool_)
    for example in range(len(scores)):
        for word in range(n):
            top = largest(scores[example, word])
            for head in range(n):
                sums[word, head] = exp(scores[example, word, head] - top)
            for head in range(1, n):
                sums[word, head] += sums[word, head - 1]
            is_in_tree[word] = False
        steps_left = _STEPS_PER_ARC * n * n
        for first in range(n):
            word = first
            while not is_in_tree[word] and steps_left > 0:
                steps_left -= 1
                # A later head overwrites an earlier one, which erases the loop between them.
                heads[word] = np.searchsorted(sums[word], (1.0 - rng.random()) * sums[word, -1])
                if heads[word] == word:
                    break
                word = heads[word]
            if steps_left == 0:
                trees[example, 0, 0] = np.nan
                break
            word = first
            while not is_in_tree[word]:
                is_in_tree[word] = True
                trees[example, heads[word], word] = 1.0
                word = heads[word]


def by_halves(scores: Floats, rng: np.random.Generator) -> Floats:
    """Return a draw [head, word] for each matrix of scores [word, head] that has a tree."""
    n_examples, n, _ = scores.shape
    words = np.arange(n)
    arcs = np.pad(scores, ((0, 0), (0, 0), (0, 1)))  # The root becomes the last head.
    arcs[:, :, _ROOT] = scores[:, words, words]
    arcs[:, words, words] = -np.inf
    arcs -= arcs.max(axis=2, keepdims=True)
    first_stops = np.where(np.eye(n + 1), 0.0, -np.inf)
    _draw_heads(arcs, words, np.tile(first_stops, (n_examples, 1, 1)), rng)
    arcs[:, words, words] = arcs[:, :, _ROOT]
    return np.asarray(arcs[:, :, :_ROOT].mT == 0, dtype=np.float64)


def _draw_heads(arcs: Floats, words: Ints, stops: Floats, rng: np.random.Generator) -> None:
    """Mask all but the drawn arc of each of these words.

    ``stops[example, node, k]`` is the log-chance that a walk from a node meets ``words[k]`` before
    the others and the root. The last column is the root's.
    """
    if len(words) == 1:
        weights = arcs[:, words[0]] + stops[:, :, _ROOT]
        weights -= weights.max(axis=1, keepdims=True)
        heads = (weights + rng.gumbel(size=weights.shape)).argmax(axis=1)
        arcs[:, words[0]] = np.where(np.arange(weights.shape[1]) == heads[:, None], 0.0, -np.inf)
        return
    one, other = np.array_split(np.arange(len(words)), 2)
    for drawn, passed in ((one, other), (other, one)):
        remaining = stops[:, :, np.concatenate([passed, drawn, [_ROOT]])]
        for word in words[passed]:
            remaining = _passing_first(remaining, arcs[:, word])
        _draw_heads(arcs, words[drawn], remaining, rng)


def _passing_first(stops: Floats, arcs: Floats) -> Floats:
    """Let the walks go on from the first of the stops, which has these arcs."""
    heads = np.flatnonzero((arcs > -np.inf).any(axis=0))
    exits = np.logaddexp.reduce(arcs[:, heads, None] + stops[:, heads, 1:], axis=1)
    exits -= exits.max(axis=1, keepdims=True)
    exits -= np.logaddexp.reduce(exits, axis=1, keepdims=True)
    return np.asarray(np.logaddexp(stops[:, :, 1:], stops[:, :, :1] + exits[:, None, :]))
