"""The best permutation of a square matrix of scores, by shortest augmenting paths."""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.kernels.jit import kernel, routine
from polyproj.kernels.vectors import (
    add_multiple,
    copy,
    fill,
    larger,
    largest_magnitude,
    rounding_error,
)

_MODERATE = 1e5  # Multipliers up to this size are accurate enough to rank the scores they leave.
_MAX_ROUNDS = 24  # Each gains 15 digits, so these span all floats.
_UNMATCHED = -1


class Matching(NamedTuple):
    """A matching, multipliers with θᵢⱼ ≤ aᵢ + bⱼ that are tight on it, and scratch space."""

    column_of: Ints
    row_of: Ints
    multipliers: Floats
    distances: Floats
    reached_from: Ints
    barriers: Floats  # +inf at the columns whose distance is final, and 0 elsewhere.


@kernel
def new_matching(size: int) -> Matching:
    """Allocate a matching for matrices of this many rows."""
    indices, values = np.empty((3, size), dtype=np.int64), np.empty((2, size))
    return Matching(indices[0], indices[1], np.empty(2 * size), values[0], indices[2], values[1])


@routine
def subtract(scores: Floats, multipliers: Floats, reduced: Floats) -> None:
    """Write θᵢⱼ − aᵢ − bⱼ, accurate relative to the result however large its terms are."""
    size = len(scores)
    of_columns = multipliers[size:]
    for i in range(size):
        shift = -multipliers[i]
        for j in range(size):
            score = scores[i, j]
            reduced[i, j] = ((score + shift) - of_columns[j]) + rounding_error(score, shift)


@routine
def _nearest_column(scores: Floats, row: int, travelled: float, matching: Matching) -> int:
    """Extend the paths through `row`, and return the nearest open column, a free one on ties."""
    size = len(scores)
    distances, barriers = matching.distances, matching.barriers
    of_columns = matching.multipliers[size:]
    of_row = matching.multipliers[row]
    closeness = -np.inf
    for j in range(size):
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
                nearest = j if nearest == _UNMATCHED else nearest
    return nearest


@routine
def _augment(scores: Floats, new_row: int, matching: Matching) -> bool:
    """Match one more row along a shortest path (Dijkstra). Return False if there is no path."""
    size = len(scores)
    column_of, row_of, multipliers, distances, reached_from, barriers = matching
    fill(distances, np.inf)
    fill(barriers, 0.0)
    row, column, travelled = new_row, _UNMATCHED, 0.0
    while row != _UNMATCHED:
        column = _nearest_column(scores, row, travelled, matching)
        if column == _UNMATCHED:
            return False
        barriers[column] = np.inf
        row, travelled = row_of[column], distances[column]
    multipliers[new_row] -= travelled
    for j in range(size):
        if barriers[j] and j != column:
            multipliers[row_of[j]] -= travelled - distances[j]
            multipliers[size + j] += travelled - distances[j]
    while column != _UNMATCHED:
        row = reached_from[column]
        row_of[column] = row
        column_of[row], column = column, column_of[row]
    return True


@routine
def assign(scores: Floats, matching: Matching, reduced: Floats, offsets: Floats) -> bool:
    """Find the best permutation, or return False if the mask leaves none.

    `reduced` becomes the scores less the row and column `offsets`: 0 on the permutation, and at
    most 0 elsewhere. Huge multipliers hide small scores, so then the reduced ones are solved again.
    """
    for i in range(len(scores)):
        copy(scores[i], reduced[i])
    fill(offsets, 0.0)
    for _ in range(_MAX_ROUNDS):
        fill(matching.multipliers, 0.0)
        for row in range(len(scores)):
            matching.column_of[row] = matching.row_of[row] = _UNMATCHED
        for row in range(len(scores)):
            if not _augment(reduced, row, matching):
                return False
        subtract(reduced, matching.multipliers, reduced)
        add_multiple(offsets, 1.0, matching.multipliers)
        if largest_magnitude(matching.multipliers) <= _MODERATE:
            return True
    return False


@kernel
def maximize(scores: Floats, points: Floats) -> None:
    """Write the best permutation matrix for each matrix of scores, in O(m³)."""
    size = scores.shape[1]
    matching, reduced, offsets = new_matching(size), np.empty((size, size)), np.empty(2 * size)
    for example in range(len(scores)):
        found = assign(scores[example], matching, reduced, offsets)
        for i in range(size):
            fill(points[example, i], 0.0 if found else np.nan)
            if found:
                points[example, i, matching.column_of[i]] = 1.0
