"""The targets that predictions are scored against. Unlike training rows, they may break a rule."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyproj.core.errors import OutsideSetError, reporting_examples
from polyproj.losses.targets import targets_inside
from polyproj.oracles.projection import project_flat
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import read_sets
from polyproj.sets.outputs import is_binary

_ROUNDING = 1e-2


def require_same_range(targets: NDArray[Any], outputs: ConvexSet) -> None:
    """Refuse labels such as ±1 for 0/1 outputs: their loss could beat a perfect prediction's."""
    refused = (targets < -_ROUNDING) | (targets > 1 + _ROUNDING)
    if refused.any() and is_binary(outputs):
        row, column = np.argwhere(refused)[0]
        raise OutsideSetError(
            f"Y has {targets[row, column]:g}, but outputs hold only 0 and 1: encode it as they are",
            row=int(row),
        )


def completed_towards(
    targets: NDArray[Any], predictions: NDArray[Any], outputs: ConvexSet
) -> NDArray[Any]:
    """Fill in NaN with the point of the set that is nearest to the prediction.

    A row that no point of the set agrees with takes the prediction's own entries.
    """
    partial = np.flatnonzero(np.isnan(targets).any(axis=1))
    if not len(partial):
        return targets
    pinned = targets.astype(np.float64)
    truth = np.where(np.isnan(pinned), predictions, pinned)
    with reporting_examples(partial):
        rows = partial[targets_inside(read_sets(outputs), pinned[partial], pinned.dtype)]
    with reporting_examples(rows):
        truth[rows] = project_flat(outputs, truth[rows], "euclidean", pinned=pinned[rows]).points
    return truth
