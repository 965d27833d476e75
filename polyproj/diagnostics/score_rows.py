"""The scores that `compare` times, as flat rows. Sets of different sizes pad theirs with zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError
from polyproj.oracles.projection import project
from polyproj.sets.batch import SetBatch, SetList

_N_ROWS = 512
_MOST_ENTRIES = 2_000_000


def score_rows(sets: SetBatch, scores: ArrayLike | None) -> Floats:
    """Return the user's scores, checked, or else seeded ones."""
    if isinstance(sets, SetList) and not len(sets):
        raise InputError("the list has no sets to time: pass at least one")
    if scores is None:
        return _random_rows(sets)
    rows = sets.by_shape(_checked, scores=scores)
    if not len(rows):
        raise InputError("scores has no rows to time: pass at least one, or None for random ones")
    return _padded(rows, _width(sets))


def project_leading(sets: SetBatch, rows: Floats, **options: Any) -> Floats:
    """Project some leading rows on one thread, through the public function."""
    scores: Any
    if isinstance(sets, SetList) and len(rows) < len(sets):
        sets = sets.take(slice(len(rows)))
    if isinstance(sets, SetList) and sets.is_ragged:
        pairs = zip(sets, rows, strict=True)
        scores = [row[: own.size].reshape(own.shape) for own, row in pairs]
    else:
        scores = rows[:, : sets.size].reshape(len(rows), *sets.shape)
    return _padded(project(sets, scores, n_jobs=1, **options), rows.shape[1])


def _random_rows(sets: SetBatch) -> Floats:
    most = len(sets) if isinstance(sets, SetList) else _N_ROWS
    width = _width(sets)
    n_rows = min(most, 1 + _MOST_ENTRIES // max(1, width))
    return np.random.default_rng(0).standard_normal((n_rows, width))


def _checked(sets: SetBatch, scores: ArrayLike) -> Floats:
    return sets.read(scores, "scores", "masks").rows


def _width(sets: SetBatch) -> int:
    return max(own.size for own in sets.templates)


def _padded(items: Floats | Sequence[Floats], width: int) -> Floats:
    if isinstance(items, np.ndarray) and items[0].size == width:
        return items.reshape(len(items), width)
    return np.array([np.pad(item.ravel(), (0, width - item.size)) for item in items])
