"""The argmax of `Hull.of` a set that has its own."""

from polyproj.core.arrays import Floats
from polyproj.oracles.maximization import argmax_flat
from polyproj.sets.hull import Hull, outputs_owner
from polyproj.sets.registry import register_argmax


@register_argmax(Hull)
def _argmax(hull: Hull, scores: Floats) -> Floats:
    rows = scores.reshape(len(scores), hull.size)
    return argmax_flat(outputs_owner(hull), rows).reshape(scores.shape)
