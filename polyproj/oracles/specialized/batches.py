"""Running a row kernel on a batch."""

from collections.abc import Callable

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.chunks import run_chunks


def map_rows(
    kernel: Callable[..., None], scores: Floats, row_length: int, *parameters: object
) -> Floats:
    """Return what ``kernel(rows, points, *parameters)`` writes, for the scores cut into rows."""
    points = np.empty(scores.shape)
    if scores.size:
        rows, results = scores.reshape(-1, row_length), points.reshape(-1, row_length)
        run_chunks(
            lambda part: kernel(rows[part], results[part], *parameters), len(rows), row_length
        )
    return points
