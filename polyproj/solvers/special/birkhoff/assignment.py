"""The best matching of all rows of a matrix that is not tall, by shortest augmenting paths.

This is the Hungarian method, with Dijkstra's search. Rows are matched one at a time. The invariant:
multipliers a and b have θᵢⱼ ≤ aᵢ + bⱼ on all matched rows, with equality on the matching, and b is
0 at the free columns and no less elsewhere. By duality, the matching is then the best of its rows.

A new row takes a column, whose row takes another, and so on until a free one is taken. The length
of such a path is the sum of its slacks aᵢ + bⱼ − θᵢⱼ. Moving the multipliers by the distances makes
the shortest path tight, so that switching along it keeps the invariant.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.jit import allocator, kernel, routine, spliced
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import add_multiple, fill, largest_magnitude, rounding_error

_MODERATE = 1e5  # Multipliers up to this size are accurate enough to rank the scores they leave.
_MAX_ROUNDS = 24  # Each gains 15 digits, so these span all floats.
_UNMATCHED = -1


class Matching(NamedTuple):
    """A matching, multipliers with θᵢⱼ ≤ aᵢ + bⱼ that are tight on it, and scratch space."""

    column_of: Ints  # For each row.
    row_of: Ints  # For each column.
    multipliers: Floats  # The rows' a, and then the columns' b.
    distances: Floats  # Of each column from the new row, by the shortest path so far.
    reached_from: Ints  # The last row on that path.
    barriers: Floats  # +inf at the columns whose distance is final, and 0 elsewhere.


@allocator
def new_matching(m: int, n: int) -> Matching:
    """Allocate a matching for matrices of this shape."""
    indices = np.empty((3, n), dtype=np.int64)
    values = np.empty((2, n))
    return Matching(
        column_of=indices[0],
        row_of=indices[1],
        multipliers=np.empty(m + n),
        distances=values[0],
        reached_from=indices[2],
        barriers=values[1],
    )


@routine
def subtract(scores: Floats, multipliers: Floats, reduced: Floats) -> None:
    """Write θᵢⱼ − aᵢ − bⱼ, accurate relative to the result however large its terms are."""
    size = len(scores)
    of_columns = multipliers[size:]
    for i in range(size):
        shift = -multipliers[i]
        for j in range(len(of_columns)):
            score = scores[i, j]
            reduced[i, j] = ((score + shift) - of_columns[j]) + rounding_error(score, shift)


@routine
def _nearest_column(scores: Floats, row: int, travelled: float, matching: Matching) -> int:
    """Extend the paths through `row`, and return the nearest open column, a free one on ties."""
    distances = matching.distances
    barriers = matching.barriers
    size = scores.shape[1]
    of_columns = matching.multipliers[len(scores) :]
    of_row = matching.multipliers[row]
    closeness = -np.inf  # The least distance of an open column, negated.
    for j in range(size):  # Barriers and choices in place of branches let this loop vectorise.
        distance = travelled + ((of_row - scores[row, j]) + of_columns[j]) + barriers[j]
        shorter = distance < distances[j]
        matching.reached_from[j] = row if shorter else matching.reached_from[j]
        distance = distance if shorter else distances[j]
        distances[j] = distance
        closeness = larger(closeness, -(distance + barriers[j]))
    nearest = _UNMATCHED
    if abs(closeness) < np.inf:
        for j in range(size):
            if distances[j] + barriers[j] == -closeness:
                if matching.row_of[j] == _UNMATCHED:
                    return j
                if nearest == _UNMATCHED:
                    nearest = j
    return nearest


@routine
def _augment(scores: Floats, new_row: int, matching: Matching) -> bool:
    """Match one more row along a shortest path (Dijkstra). Return False if there is no path."""
    size = len(scores)
    row_of = matching.row_of
    multipliers = matching.multipliers
    distances = matching.distances
    barriers = matching.barriers
    fill(distances, np.inf)
    fill(barriers, 0.0)
    row = new_row
    column = _UNMATCHED
    travelled = 0.0
    while row != _UNMATCHED:
        column = _nearest_column(scores, row, travelled, matching)
        if column == _UNMATCHED:
            return False
        barriers[column] = np.inf
        row = row_of[column]
        travelled = distances[column]

    # Make the path tight: each column that was closed moves by its lead over the free one.
    multipliers[new_row] -= travelled
    for j in range(len(barriers)):
        if barriers[j] != 0.0 and j != column:
            multipliers[row_of[j]] -= travelled - distances[j]
            multipliers[size + j] += travelled - distances[j]

    # Switch the matching along the path, from the free column back to the new row.
    while column != _UNMATCHED:
        row = matching.reached_from[column]
        vacated = matching.column_of[row]
        row_of[column] = row
        matching.column_of[row] = column
        column = vacated
    return True


@spliced
def match_rows(matching: Matching, scores: Floats) -> bool:
    """Match one row after another, or return False if the mask leaves no way."""
    fill(matching.multipliers, 0.0)
    for j in range(scores.shape[1]):
        matching.column_of[j] = _UNMATCHED
        matching.row_of[j] = _UNMATCHED
    n_matched = len(scores[:0])  # For a constant, Numba would compile `_augment` anew.
    while n_matched < len(scores) and _augment(scores, n_matched, matching):
        n_matched += 1
    return n_matched == len(scores)


@spliced
def is_accurate(matching: Matching) -> bool:
    """Tell whether the multipliers were small enough to hide no score."""
    return bool(largest_magnitude(matching.multipliers) <= _MODERATE)


@routine
def assign(matching: Matching, reduced: Floats, offsets: Floats) -> bool:
    """Find the best matching, or return False if the mask leaves none.

    The scores in `reduced` lose their row and column `offsets`: 0 on the matching, and at
    most 0 elsewhere. Huge multipliers hide small scores, so then the reduced ones are solved again;
    or, unless the matrix is square, False is returned.
    """
    m, n = reduced.shape
    fill(offsets, 0.0)
    for _ in range(_MAX_ROUNDS):
        if not match_rows(matching, reduced):
            return False
        subtract(reduced, matching.multipliers, reduced)
        add_multiple(offsets, 1.0, matching.multipliers)
        if is_accurate(matching):
            return True
        if m < n:  # Offsets would change which columns are left out.
            break
    return False


@kernel
def maximize(scores: Floats, points: Floats, is_partial: bool) -> None:
    """Mark the best matching of each matrix in zeroed `points`, in O(m²n); NaN if `assign` fails.

    The best partial matching is the best one for max(θ, 0), less its pairs that gain nothing.
    """
    m, n = scores.shape[1:]
    matching = new_matching(m, n)
    reduced = np.empty((m, n))
    offsets = np.empty(m + n)
    floor = 0.0 if is_partial else -np.inf
    for example in range(len(scores)):
        for i in range(m):
            for j in range(n):
                reduced[i, j] = larger(scores[example, i, j], floor)
        if not assign(matching, reduced, offsets):
            fill(points[example].ravel(), np.nan)
            continue
        for i in range(m):
            j = matching.column_of[i]
            points[example, i, j] = scores[example, i, j] > floor
