"""The weighted mean of a set per example: where the mean of a model's marginals can lie."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError, UnboundedError
from polyproj.oracles.maximization import argmax_flat
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import PerExample, covering_sets
from polyproj.sets.outputs import has_outputs
from polyproj.sets.registry import register_argmax

_CANNOT_TELL = (
    "some rows of Y lie outside their sets, and on sets that are unbounded or have no argmax it "
    "cannot be told whether the intercept diverges: use on_outside='drop' or 'project', or no "
    "intercept"
)


class MeanSet(ConvexSet):
    """The points Σ wᵢuᵢ / Σ wᵢ, with each uᵢ in its own set. It is known by its argmax."""

    def __init__(self, sets: PerExample, weights: Floats) -> None:
        if not all(map(has_outputs, covering_sets(sets))):
            raise InputError(_CANNOT_TELL)
        super().__init__(sets.size)
        self.sets, self.weights = sets, weights / weights.sum()


@register_argmax(MeanSet)
def _best_mean(mean: MeanSet, scores: Floats) -> Floats:
    copies = (np.tile(row, (len(mean.sets), 1)) for row in scores)
    try:
        return np.array([mean.weights @ argmax_flat(mean.sets, c, relax=True) for c in copies])
    except UnboundedError:
        raise InputError(_CANNOT_TELL) from None
