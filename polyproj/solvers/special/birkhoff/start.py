"""Cold starts.

Each writes `reduced`, the scores less row and column `offsets`. They have the same projection, and
its multipliers are small, so Newton's method has little way to go and loses no digits on it.
"""

import math

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.exponential import exp
from polyproj.simd.jit import routine, spliced
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import (
    add_multiple,
    copy,
    fill,
    largest,
    largest_magnitude,
    smaller,
    total,
)
from polyproj.solvers.special.birkhoff.assignment import Matching, assign, subtract
from polyproj.solvers.special.birkhoff.iterate import Iterate
from polyproj.solvers.special.sparsemax import threshold

NARROW_SPREAD = 30.0  # Up to this range of scores, Newton's method needs no costly start.
_NEGLIGIBLE = 2000.0  # An entry this far below 0 stays exactly 0, even under exp.


@routine
def level_lines(iterate: Iterate, kl: bool) -> None:
    """Set the multipliers that give each row its sum, and then each column."""
    reduced = iterate.reduced
    multipliers = iterate.multipliers
    m, n = reduced.shape
    for k in range(m + n):
        if k < m:
            line = iterate.lines[0, :n]
            copy(reduced[k], line)
        else:
            line = iterate.lines[0, :m]
            for i in range(m):
                line[i] = reduced[i, k - m] - multipliers[i]
        multipliers[k] = _level_of(line, iterate.sums[k], kl)


@spliced
def _level_of(line: Floats, mass: float, kl: bool) -> float:
    """Return the level at which f(line − level) sums to `mass`. The line is overwritten."""
    top = largest(line)
    if kl:
        for i in range(len(line)):
            line[i] = exp(line[i] - top)
        return top + math.log(total(line) / mass)
    for i in range(len(line)):
        line[i] = (line[i] - top) / mass
    return top + mass * threshold(line, 0.0, line)


@routine
def start_narrow(scores: Floats, reduced: Floats, offsets: Floats) -> bool:
    """Start in O(mn) from scores that are all close together. Return False if they are not."""
    entries = scores.reshape(-1)
    top = -np.inf
    depth = -np.inf  # The lowest score, negated.
    for k in range(len(entries)):
        top = larger(top, entries[k])
        depth = larger(depth, -entries[k])
    fill(offsets[: len(scores)], top)
    fill(offsets[len(scores) :], 0.0)
    subtract(scores, offsets, reduced)
    return top + depth <= NARROW_SPREAD


@routine
def start_from_tops(scores: Floats, reduced: Floats, offsets: Floats) -> float:
    """Make each line's top 0. Return the depth of the lowest entry; inf if a line is all masked."""
    m, n = scores.shape
    depth = 0.0
    fill(offsets, -np.inf)
    for i in range(m):
        top = largest(scores[i])
        offsets[i] = top
        if top > -np.inf:
            for j in range(n):
                offsets[m + j] = larger(offsets[m + j], scores[i, j] - top)
    subtract(scores, offsets, reduced)
    for entry in reduced.reshape(-1):
        if entry > -np.inf:
            depth = max(depth, -entry)
    if largest_magnitude(offsets) < np.inf:
        return depth
    return np.inf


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
    copy(scores.reshape(-1), reduced.reshape(-1))
    if not assign(matching, reduced, offsets):
        return False
    size = len(scores)
    _exchange_costs(reduced, matching.column_of, costs)
    of_rows = matching.multipliers[:size]
    of_columns = matching.multipliers[size:]
    fill(of_columns, 0.0)
    for j in range(size):
        add_multiple(of_columns, -1.0 / size, costs[j])
    full_score = 0.0 if kl else 1.0  # Each entry of the permutation starts at u = 1.
    for i in range(size):
        of_rows[i] = -of_columns[matching.column_of[i]] - full_score
    subtract(reduced, matching.multipliers, reduced)
    add_multiple(offsets, 1.0, matching.multipliers)
    return True
