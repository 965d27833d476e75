"""The scores that `compare` times, as flat rows. Sets of different sizes pad theirs with zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError
from polyproj.oracles.projection import project
from polyproj.sets.base import ConvexSet, as_points
from polyproj.sets.batch import PerExample, by_shape

_N_ROWS = 512
_MOST_ENTRIES = 2_000_000


def score_rows(convex_set: ConvexSet, scores: ArrayLike | None) -> Floats:
    """Return the user's scores, checked, or else seeded ones."""
    if isinstance(convex_set, PerExample) and not len(convex_set):
        raise InputError("the list has no sets to time: pass at least one")
    if scores is None:
        return _random_rows(convex_set)
    rows = by_shape(_checked, convex_set, scores=scores)
    if not len(rows):
        raise InputError("scores has no rows to time: pass at least one, or None for random ones")
    return _padded(rows, _width(convex_set))


def project_leading(convex_set: ConvexSet, rows: Floats, **options: Any) -> Floats:
    """Project some leading rows on one thread, through the public function."""
    scores: Any
    if isinstance(convex_set, PerExample) and len(rows) < len(convex_set):
        convex_set = convex_set._for_rows(slice(len(rows)))
    if isinstance(convex_set, PerExample) and convex_set.is_ragged:
        pairs = zip(convex_set.sets, rows, strict=True)
        scores = [row[: own.size].reshape(own.shape) for own, row in pairs]
    else:
        scores = rows[:, : convex_set.size].reshape(len(rows), *convex_set.shape)
    return _padded(project(convex_set, scores, n_jobs=1, **options), rows.shape[1])


def _random_rows(convex_set: ConvexSet) -> Floats:
    most = len(convex_set) if isinstance(convex_set, PerExample) else _N_ROWS
    width = _width(convex_set)
    n_rows = min(most, 1 + _MOST_ENTRIES // max(1, width))
    return np.random.default_rng(0).standard_normal((n_rows, width))


def _checked(convex_set: ConvexSet, scores: ArrayLike) -> Floats:
    return as_points(convex_set, scores, "scores", allow="masks").rows


def _width(convex_set: ConvexSet) -> int:
    if isinstance(convex_set, PerExample):
        return max(own.size for _, own in convex_set.distinct)
    return convex_set.size


def _padded(items: Floats | Sequence[Floats], width: int) -> Floats:
    if isinstance(items, np.ndarray) and items[0].size == width:
        return items.reshape(len(items), width)
    return np.array([np.pad(item.ravel(), (0, width - item.size)) for item in items])
