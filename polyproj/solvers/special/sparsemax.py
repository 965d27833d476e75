"""The Euclidean projection on the simplex: max(θ − τ, 0), with the τ that makes the sum 1.

τ comes from Michelot's method (see Condat, "Fast projection onto the simplex and the ℓ1 ball",
2016): Newton steps from below, each on the *candidates*, the scores still above τ. The sum is
convex in τ, so no step overshoots, and τ is exact once a step drops no candidate. Scores are
measured from the largest, so huge ones never cancel, and τ starts at −1.

Usually few scores are candidates, and a loop over so few spends its time on mispredicted branches.
So rows are taken in groups, a SIMD lane each, and step together.
"""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import inlined, kernel, routine
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import fill, largest

_LANES = 32  # Rows in a group. More fill the vectors, but all wait for the slowest.
_DEPTH = 64  # A row with this many candidates or more is solved on its own.


@routine
def threshold(scores: Floats, top: float, candidates: Floats) -> float:
    """Return τ for one row, relative to its largest score `top`. `candidates` is scratch space."""
    for i in range(len(scores)):
        candidates[i] = scores[i] - top
    level = -1.0
    count = np.uint64(len(scores))
    previous = np.uint64(0)
    while True:
        mass = 0.0
        kept = np.uint64(0)  # An unsigned index needs no test for wrapping around.
        for i in range(count):
            score = candidates[i]
            candidates[kept] = score  # Always store and sometimes advance: no branch.
            kept += np.uint64(score > level)
            mass += larger(score - level, 0.0)
        level += (mass - 1.0) / float(kept)
        if kept == previous:
            return level
        count = kept
        previous = kept


@inlined
def _load_lane(scores: Floats, top: float, table: Floats, lane: int) -> int:
    """Write a row's candidates down a column of `table`, and return how many there are.

    If they do not fit, the column wraps around and is of no use. The score that may be left after
    the last candidate is at most −1, and so never counts.
    """
    count = np.uint64(0)
    for i in range(len(scores)):
        score = scores[i] - top
        table[count % np.uint64(_DEPTH), np.uint64(lane)] = score
        count += np.uint64(score > -1.0)
    return int(np.intp(count))


@routine
def _solve_lanes(table: Floats, levels: Floats, supports: Floats, sums: Floats) -> None:
    """Take Newton steps in each lane whose entry of `supports` is positive.

    That entry is the number of candidates at the lane's last step: inf at first, and 0 once it has
    stopped. A lane stops once its own support is steady, so no row's answer depends on its
    neighbours.
    """
    masses = sums[0]
    counts = sums[1]
    n_moving = 1
    while n_moving > 0:
        fill(masses, 0.0)
        fill(counts, 0.0)
        for k in range(len(table)):
            for lane in range(len(levels)):
                excess = table[k, lane] - levels[lane]
                masses[lane] += larger(excess, 0.0)
                counts[lane] += 1.0 if excess > 0.0 else 0.0
        n_moving = 0
        for lane in range(len(levels)):
            level = levels[lane]
            count = counts[lane]
            support = supports[lane]
            step = (masses[lane] - 1.0) / larger(count, 1.0)
            levels[lane] = larger(level + (step if support > 0.0 else 0.0), -1.0)
            has_shrunk = count < support
            supports[lane] = count if has_shrunk else 0.0
            n_moving += int(has_shrunk)


@inlined
def _write_point(scores: Floats, top: float, level: float, point: Floats) -> None:
    if top == -np.inf:
        fill(point, np.nan)
        return
    for i in range(len(scores)):
        point[i] = larger((scores[i] - top) - level, 0.0)


@kernel
def project(scores: Floats, points: Floats) -> None:
    """Project each row, in expected linear time."""
    table = np.empty((_DEPTH, _LANES))
    candidates = np.empty(scores.shape[1])
    tops = np.empty(_LANES)
    levels = np.empty(_LANES)
    supports = np.empty(_LANES)
    sums = np.empty((2, _LANES))
    for first in range(0, len(scores), _LANES):
        rows = scores[first : first + _LANES]
        results = points[first : first + _LANES]
        fill(table[: rows.shape[1]].ravel(), -np.inf)
        depth = 0
        for lane in range(len(rows)):
            top = largest(rows[lane])
            tops[lane] = top
            levels[lane] = -1.0
            supports[lane] = 0.0
            if top == -np.inf:
                continue
            count = _load_lane(rows[lane], top, table, lane)
            if count < _DEPTH:
                supports[lane] = np.inf
                depth = max(depth, count)
            else:
                levels[lane] = threshold(rows[lane], top, candidates)
        _solve_lanes(table[:depth], levels[: len(rows)], supports, sums)
        for lane in range(len(rows)):
            _write_point(rows[lane], tops[lane], levels[lane], results[lane])
