"""The argmax of `PairwiseOrders`."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.chunks import run_chunks
from polyproj.sets.named.pairwise_orders import PairwiseOrders
from polyproj.sets.registry import register_argmax

_MOST_LABELS = 17  # Beyond it, the linear program, which is usually integral, is faster.


@register_argmax(PairwiseOrders)
def best_ranking(orders: PairwiseOrders, scores: Floats) -> Floats:
    """Search the subsets of a few labels; leave more labels, as NaN, to the integer program."""
    out = np.full(scores.shape, np.nan)
    if orders.m <= _MOST_LABELS:
        from polyproj.kernels.linear_ordering import best_orders

        cost = orders.m << orders.m
        run_chunks(lambda rows: best_orders(orders.m, scores[rows], out[rows]), len(scores), cost)
    return out
