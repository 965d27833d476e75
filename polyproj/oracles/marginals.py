"""Exact inference in the distribution p(y) ∝ exp⟨θ, y⟩ over a set's outputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from polyproj.core.arrays import Bools, Floats, Ints, read_only
from polyproj.core.chunks import run_chunks, small_chunks
from polyproj.core.errors import InfeasibleError, InputError, reporting_examples
from polyproj.oracles.recognition import Block, blocks_of, components_of, join_blocks
from polyproj.sets.base import ConvexSet
from polyproj.sets.hull import outputs_owner
from polyproj.sets.named.budget import Budget
from polyproj.sets.named.chain import Chain
from polyproj.sets.named.order_simplex import OrderSimplex
from polyproj.sets.named.permutahedron import Permutahedron
from polyproj.sets.named.row_stochastic import RowStochastic
from polyproj.sets.named.simplex import Simplex
from polyproj.sets.named.unit_cube import UnitCube
from polyproj.sets.outputs import is_integer, list_outputs, require_outputs
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product

MOST_LISTED = 2**16


class Gibbs(NamedTuple):
    """The distribution for each flat row of scores.

    The log-partition function is ``⟨θ, mode⟩ + surprisal``. Kept in two parts, it survives large
    scores: the surprisal, −log p(mode), is at most the log of the number of outputs.
    """

    marginals: Floats
    mode: Floats
    surprisal: Floats


Inference = Callable[[Floats], Gibbs]


def inference_for(convex_set: ConvexSet) -> Inference:
    """Return the cheapest exact inference for a set, or raise if there is none."""
    convex_set = outputs_owner(convex_set)
    if (special := _SPECIAL.get(type(convex_set))) is not None:
        return partial(special, convex_set)
    require_outputs(convex_set)
    if blocks := _independent_parts(convex_set):
        return partial(_by_blocks, blocks, [inference_for(block.set) for block in blocks])
    if (outputs := list_outputs(convex_set, MOST_LISTED)) is None:
        raise InputError(
            f"the CRF loss must sum over all outputs, which is intractable for this "
            f"{type(convex_set).__name__}: it has no dynamic program, and its outputs cannot be "
            f"listed (at most {MOST_LISTED:,} can). Use the projection loss, which needs no such "
            "sum: ProjectionLoss(set, 'kl'), or surrogate='projection'"
        )
    return partial(_listed, outputs)


def _independent_parts(convex_set: ConvexSet) -> Sequence[Block] | None:
    """Return blocks whose outputs, in every combination, are exactly the set's."""
    if isinstance(convex_set, Product):
        return blocks_of(convex_set)
    if not (isinstance(convex_set, Polytope) and is_integer(convex_set)):
        return None
    blocks = blocks_of(convex_set)
    # A declared permutahedron also has the integer points between the rearrangements.
    if blocks and not any(isinstance(block.set, Permutahedron) for block in blocks):
        return blocks
    return components_of(convex_set)


def _cube(_: UnitCube, scores: Floats) -> Gibbs:
    surprisal = np.log1p(np.exp(-np.abs(scores))).sum(axis=1)
    return Gibbs(expit(scores), (scores > 0).astype(np.float64), surprisal)


def _categorical(scores: Floats) -> Gibbs:
    probabilities, best, surprisal = _softmax(scores)
    mode = np.zeros_like(scores)
    mode[np.arange(len(scores)), best] = 1.0
    return Gibbs(probabilities, mode, surprisal)


def _row_stochastic(matrices: RowStochastic, scores: Floats) -> Gibbs:
    n_rows, n_columns = matrices.shape
    with reporting_examples(n_rows.__rfloordiv__):
        marginals, mode, surprisal = _categorical(scores.reshape(-1, n_columns))
    total = surprisal.reshape(-1, n_rows).sum(axis=1)
    return Gibbs(marginals.reshape(scores.shape), mode.reshape(scores.shape), total)


def _order_simplex(_: OrderSimplex, scores: Floats) -> Gibbs:
    # Summing outwards from the best class keeps a large score from swallowing the small ones.
    best = np.argmax(np.pad(np.cumsum(scores, axis=1), ((0, 0), (1, 0))), axis=1)
    mode = np.arange(scores.shape[1]) < best[:, None]
    class_scores = np.zeros((len(scores), scores.shape[1] + 1))
    class_scores[:, 1:] += np.cumsum(np.where(mode, 0.0, scores), axis=1)
    class_scores[:, :-1] -= _sums_from_right(np.where(mode, scores, 0.0))
    probabilities, best, surprisal = _softmax(class_scores)
    mode = np.arange(scores.shape[1]) < best[:, None]
    marginals = np.minimum(_sums_from_right(probabilities[:, 1:]), 1.0)
    return Gibbs(marginals, mode.astype(np.float64), surprisal)


def _budget(budget: Budget, scores: Floats) -> Gibbs:
    _require_some_output(np.isfinite(scores).sum(axis=1) >= budget.lower)
    table_width = (budget.size + 1) * (budget.upper + 1)
    return _in_blocks(partial(_count_chain, budget.lower, budget.upper), scores, table_width)


def _count_chain(lower: int, upper: int, scores: Floats) -> Gibbs:
    """Run forward-backward on the running count of labels, in log weights relative to the mode."""
    n_rows, n_labels = scores.shape
    order = np.argsort(-scores, axis=1, kind="stable")
    n_positive = (scores > 0).sum(axis=1)
    count = np.clip(n_positive, lower, upper)
    mode = np.argsort(order, axis=1) < count[:, None]
    # Where a bound binds, moving the last chosen score to 0 leaves no log weight above 0.
    last = scores[np.arange(n_rows), order[np.arange(n_rows), np.maximum(count - 1, 0)]]
    shift = np.where(count == n_positive, 0.0, last)
    shifted = scores - shift[:, None]
    on, off = np.where(mode, 0.0, shifted).T, np.where(mode, -shifted, 0.0).T

    backward = np.full((n_labels + 1, upper + 2, n_rows), -np.inf)
    backward[-1, lower:-1] = shift * (np.arange(lower, upper + 1)[:, None] - count)
    for j in reversed(range(n_labels)):
        backward[j, :-1] = np.logaddexp(backward[j + 1, :-1] + off[j], backward[j + 1, 1:] + on[j])
    # Forwards, the probabilities of the counts need no logarithms.
    marginals, reach = np.empty_like(scores), np.zeros((upper + 1, n_rows))
    reach[0] = 1.0
    for j in range(n_labels):
        total = np.where(np.isinf(backward[j, :-1]), 0.0, backward[j, :-1])
        taken = reach * np.exp(np.minimum(backward[j + 1, 1:] + on[j] - total, 0.0))
        marginals[:, j] = np.minimum(taken.sum(axis=0), 1.0)
        reach -= taken
        reach[1:] += taken[:-1]
    return Gibbs(marginals, mode.astype(np.float64), backward[0, 0])


def _chain(chain: Chain, scores: Floats) -> Gibbs:
    from polyproj.kernels.chain.paths import forward_backward

    gibbs = Gibbs(np.zeros(scores.shape), np.zeros(scores.shape), np.empty(len(scores)))
    flat = read_only(np.ascontiguousarray(scores)), gibbs.marginals, gibbs.mode
    arrays = (*(rows.reshape(len(scores), *chain.shape) for rows in flat), gibbs.surprisal)
    run_chunks(lambda rows: forward_backward(*(a[rows] for a in arrays)), len(scores), chain.size)
    _require_some_output(~np.isnan(gibbs.surprisal))
    return gibbs


def _listed(outputs: Floats, scores: Floats) -> Gibbs:
    def infer(scores: Floats) -> Gibbs:
        masked = np.isinf(scores)
        values = np.where(masked, 0.0, scores) @ outputs.T
        if masked.any():
            values[masked @ np.abs(outputs.T) > 0] = -np.inf
        probabilities, best, surprisal = _softmax(values)
        return Gibbs(probabilities @ outputs, outputs[best], surprisal)

    if len(outputs) == 0:
        raise InfeasibleError("the set has no outputs: relax its constraints")
    return _in_blocks(infer, scores, len(outputs))


def _by_blocks(blocks: Sequence[Block], inferences: Sequence[Inference], scores: Floats) -> Gibbs:
    parts, surprisal = [], np.zeros(len(scores))
    for block, infer in zip(blocks, inferences, strict=True):
        n_copies = len(block.columns)
        with reporting_examples(n_copies.__rfloordiv__):
            parts.append(infer(block.gather(scores)))
        surprisal += parts[-1].surprisal.reshape(len(scores), n_copies).sum(axis=1)
    marginals = join_blocks(blocks, [part.marginals for part in parts], scores.shape)
    mode = join_blocks(blocks, [part.mode for part in parts], scores.shape)
    return Gibbs(marginals, mode, surprisal)


def _in_blocks(infer: Inference, scores: Floats, width: int) -> Gibbs:
    """Infer a few rows at a time, where each needs a work array of about this width."""
    whole = Gibbs(np.empty_like(scores), np.empty_like(scores), np.empty(len(scores)))
    for rows in small_chunks(len(scores), width, at_least=16):
        with reporting_examples(rows):
            for array, part in zip(whole, infer(scores[rows]), strict=True):
                array[rows] = part
    return whole


def _softmax(values: Floats) -> tuple[Floats, Ints, Floats]:
    """Return each row's probabilities, its likeliest column, and that column's surprisal."""
    best = np.argmax(values, axis=1)
    highest = values[np.arange(len(values)), best]
    _require_some_output(highest > -np.inf)
    weights = np.exp(values - highest[:, None])
    totals = weights.sum(axis=1)
    return weights / totals[:, None], best, np.log(totals)


def _sums_from_right(values: Floats) -> Floats:
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


def _require_some_output(possible: Bools) -> None:
    if not possible.all():
        raise InfeasibleError(
            "the scores of -inf leave no output: mask fewer entries", row=int(np.argmin(possible))
        )


# By exact type, since a subclass may be another set.
_SPECIAL: dict[type, Callable[[Any, Floats], Gibbs]] = {
    UnitCube: _cube,
    Simplex: lambda _, scores: _categorical(scores),
    RowStochastic: _row_stochastic,
    OrderSimplex: _order_simplex,
    Budget: _budget,
    Chain: _chain,
}
