"""Exact inference in the distribution p(y) ∝ exp⟨θ, y⟩ over a set's outputs."""

import numpy as np

from polyproj.core.arrays import Bools, Floats, as_numbers
from polyproj.core.errors import InfeasibleError, InputError, PolyprojError, SolverError
from polyproj.oracles.plan import Method, Operation, Split, run
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch
from polyproj.sets.blocks import Block
from polyproj.sets.hull import source_block
from polyproj.sets.outputs import has_outputs, list_outputs, no_outputs
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product
from polyproj.sets.recognition import blocks_of, components_of
from polyproj.sets.registry import flat_result, registered, shaped
from polyproj.solvers.gibbs import Gibbs, over_list

MOST_LISTED = 2**16


def infer(sets: ConvexSet | SetBatch, scores: Floats) -> Gibbs:
    """Return the distribution for each example's flat scores."""
    gibbs: Gibbs = run(MARGINALS, sets, scores)
    return gibbs


def require_inference(convex_set: ConvexSet) -> None:
    """Raise unless there is a plan for the set."""
    infer(convex_set, np.empty((0, convex_set.size)))


def _not_registered(convex_set: ConvexSet, _setting: None) -> str | None:
    return None if registered("marginals", convex_set) else "no marginals are registered"


def _by_registered(convex_set: ConvexSet, scores: Floats) -> tuple[Gibbs, Bools | None]:
    """Call the set's own inference. Ours return a `Gibbs`, which is exact at any scale."""
    found = registered("marginals", convex_set)
    assert found is not None
    result, n = found.function(convex_set, shaped(convex_set, scores)), len(scores)
    if isinstance(result, Gibbs):
        marginals, mode, surprisal = result
        return Gibbs(marginals.reshape(n, -1), mode.reshape(n, -1), surprisal), None
    if not (isinstance(result, tuple | list) and len(result) == 2 and np.shape(result[0]) == (n,)):
        raise InputError(
            f"the marginals registered for {convex_set._kind.__name__} must return "
            f"(log_partition, marginals), the first of shape {(n,)}"
        )
    log_partition = as_numbers(result[0], "log_partition").astype(np.float64)
    marginals = flat_result("marginals", convex_set, result[1], n)
    valid = np.isfinite(marginals) & ((scores > -np.inf) | (marginals == 0))
    finished = valid.all(axis=1) & np.isfinite(log_partition)
    return Gibbs(marginals, np.zeros(scores.shape), log_partition), finished


def _independent_parts(convex_set: ConvexSet) -> tuple[Block, ...] | None:
    """Return blocks whose outputs, in every combination, are exactly the set's."""
    if isinstance(convex_set, Product):
        return blocks_of(convex_set)
    if not (isinstance(convex_set, Polytope) and convex_set.traits.integer):
        return None
    blocks = blocks_of(convex_set)
    # A block that is no Polytope lacks the integer points between its vertices.
    if blocks and all(isinstance(block.set, Polytope) for block in blocks):
        return blocks
    return components_of(convex_set)


def _not_listed(convex_set: ConvexSet, _setting: None) -> str | None:
    is_listed = has_outputs(convex_set) and list_outputs(convex_set, MOST_LISTED) is not None
    return None if is_listed else "its outputs cannot be listed"


def _by_listing(convex_set: ConvexSet, scores: Floats) -> tuple[Gibbs, None]:
    outputs = list_outputs(convex_set, MOST_LISTED)
    assert outputs is not None
    return over_list(outputs, scores), None


def _refusal(convex_set: ConvexSet, *_: object) -> InputError:
    if not has_outputs(convex_set):
        return no_outputs(convex_set)
    return InputError(
        f"the CRF loss must sum over all outputs, which is intractable for this "
        f"{type(convex_set).__name__}: it has no dynamic program, and its outputs cannot be "
        f"listed (at most {MOST_LISTED:,} can). Use the projection loss, which needs no such "
        "sum: ProjectionLoss(set, 'kl'), or surrogate='projection'"
    )


def _failure(convex_set: ConvexSet, scores: Floats, _left: Gibbs) -> PolyprojError:
    source = f"the marginals registered for {convex_set._kind.__name__}"
    if np.isneginf(scores[0]).any():
        message = f"{source} find no output with the masked entries at 0: mask fewer entries"
        return InfeasibleError(message, row=0)
    return SolverError(f"{source} hold NaN or inf: compute them in logarithms", row=0)


MARGINALS = Operation(
    methods=(
        Split(source_block, combine=np.add, name="source"),
        Method("specialized", _not_registered, _by_registered),
        Split(_independent_parts, combine=np.add, is_fallback=True),
        Method("listed", _not_listed, _by_listing),
    ),
    nothing=lambda scores: Gibbs(scores.copy(), scores.copy(), np.zeros(len(scores))),
    refusal=_refusal,
    failure=_failure,
)
