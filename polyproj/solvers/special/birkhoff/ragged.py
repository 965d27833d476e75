"""The best matchings of matrices of many shapes, in one call."""

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints
from polyproj.simd.jit import kernel
from polyproj.simd.lanes import larger
from polyproj.solvers.special.birkhoff.assignment import is_accurate, match_rows, new_matching


@kernel
def maximize_each(
    scores: Floats,
    starts: Ints,
    shapes: Ints,
    rooms: Ints,
    is_partial: Bools,
    outputs: Ints,
    finished: Bools,
) -> None:
    """Mark in zeroed `outputs` the best matching of each matrix of `Ragged` scores.

    An example with NaN or +inf is not `finished`, nor is one with huge scores or no matching.
    """
    for example in range(len(starts)):
        # `match_rows` takes no tall matrix, so a tall one is read transposed.
        if shapes[example, 0] <= shapes[example, 1]:
            m, n = shapes[example]
            down = rooms[example, 1]
            across = 1
        else:
            n, m = shapes[example]
            down = 1
            across = rooms[example, 1]
        if m == 0:
            finished[example] = True
            continue

        start = starts[example]
        floor = 0.0 if is_partial[example] else -np.inf
        wide = np.empty((m, n))
        is_usable = True
        for i in range(m):
            row = wide[i]
            for j in range(n):
                score = scores[np.uint64(start + i * down + j * across)]
                row[j] = larger(score, floor)
                is_usable &= score < np.inf

        matching = new_matching(m, n)
        if is_usable and match_rows(matching, wide) and is_accurate(matching):
            finished[example] = True
            for i in range(m):
                place = start + i * down + matching.column_of[i] * across
                outputs[place] = scores[place] > floor
