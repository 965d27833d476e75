"""Cold starts.

Each writes `reduced`, the scores less row and column `offsets`. They have the same projection, and
its multipliers are small, so Newton's method has little way to go and loses no digits on it.
"""

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.kernels.birkhoff.assignment import Matching, assign, subtract
from polyproj.kernels.jit import routine
from polyproj.kernels.sparsemax import threshold
from polyproj.kernels.vectors import add_multiple, fill, larger, largest, smaller

_NARROW_SPREAD = 30.0
_NEGLIGIBLE = 2000.0  # An entry this far below 0 stays exactly 0, even under exp.


@routine
def _level_lines(reduced: Floats, offsets: Floats, line: Floats) -> None:
    """Shift each row to sum to 1 in its positive part, and then each column."""
    size = len(reduced)
    for side in range(2):
        for k in range(size):
            for i in range(size):
                line[i] = reduced[i, k] - offsets[i] if side else reduced[k, i]
            top = largest(line)
            offsets[side * size + k] = top + threshold(line, top, line)


@routine
def start_narrow(scores: Floats, reduced: Floats, offsets: Floats, line: Floats, kl: bool) -> bool:
    """Start in O(m²) from scores that are all close together. Return False if they are not."""
    size = len(scores)
    top, depth = -np.inf, -np.inf
    for i in range(size):
        for j in range(size):
            top, depth = larger(top, scores[i, j]), larger(depth, -scores[i, j])
    if not top + depth <= _NARROW_SPREAD:
        return False
    for i in range(size):
        for j in range(size):
            reduced[i, j] = scores[i, j] - top
    fill(offsets, 0.0)
    if not kl:
        _level_lines(reduced, offsets, line)
        subtract(reduced, offsets, reduced)
    for i in range(size):
        offsets[i] += top
    return True


@routine
def _exchange_costs(reduced: Floats, column_of: Ints, costs: Floats) -> None:
    """Write the cheapest chain of exchanges from each column to each other (Floyd-Warshall)."""
    size = len(reduced)
    for i in range(size):
        direct = costs[column_of[i]]
        for j in range(size):
            direct[j] = smaller(larger(-reduced[i, j], 0.0), _NEGLIGIBLE * size)
    for via in range(size):
        for j in range(size):
            if j != via:
                first_leg = costs[j, via]
                for k in range(size):
                    costs[j, k] = smaller(costs[j, k], first_leg + costs[via, k])


@routine
def start_from_assignment(
    scores: Floats, reduced: Floats, offsets: Floats, matching: Matching, costs: Floats, kl: bool
) -> bool:
    """Start in O(m³) from the best permutation, at any scale. Return False if there is none.

    The assignment's own multipliers are tight on entries that no good permutation uses. The mean
    of the exchange costs gives central ones instead: an entry whose best permutation loses c is
    left at least c / m below 0. So entries that the mask rules out indirectly become exactly 0.
    """
    if not assign(scores, matching, reduced, offsets):
        return False
    size = len(scores)
    _exchange_costs(reduced, matching.column_of, costs)
    of_rows, of_columns = matching.multipliers[:size], matching.multipliers[size:]
    fill(of_columns, 0.0)
    for j in range(size):
        add_multiple(of_columns, -1.0 / size, costs[j])
    for i in range(size):  # Each entry of the permutation starts at u = 1.
        of_rows[i] = -of_columns[matching.column_of[i]] - (0.0 if kl else 1.0)
    subtract(reduced, matching.multipliers, reduced)
    add_multiple(offsets, 1.0, matching.multipliers)
    return True
