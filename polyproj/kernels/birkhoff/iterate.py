"""The state of one solve, and the point that its multipliers give."""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.kernels.exponential import exp
from polyproj.kernels.jit import kernel, routine, vector_routine
from polyproj.kernels.vectors import fill, larger, largest_magnitude


class Iterate(NamedTuple):
    """Arrays that every example of a batch reuses."""

    reduced: Floats  # The scores, less the offsets of the start.
    multipliers: Floats  # On top of those offsets.
    excess: Floats  # The row and column sums, less 1: the negated gradient of the dual.
    step: Floats
    matrix: Floats  # Scratch space, m × m.
    lines: Floats  # Scratch space, 3 × m.


@kernel
def new_iterate(size: int) -> Iterate:
    """Allocate an iterate for matrices of this many rows."""
    matrices, vectors = np.empty((2, size, size)), np.empty((3, 2 * size))
    return Iterate(
        matrices[0], vectors[0], vectors[1], vectors[2], matrices[1], np.empty((3, size))
    )


@vector_routine
def measure(point: Floats, excess: Floats) -> float:
    """Write how far each row and column sum is above 1, and return the largest deviation."""
    size = len(point)
    of_columns = excess[size:]
    fill(of_columns, 0.0)
    for i in range(size):
        row_sum = 0.0
        for j in range(size):
            row_sum += point[i, j]
            of_columns[j] += point[i, j]
        excess[i] = row_sum
    for k in range(2 * size):
        excess[k] -= 1.0
    return largest_magnitude(excess)


@routine
def evaluate(iterate: Iterate, point: Floats, kl: bool) -> float:
    """Write the point of the current multipliers and its excess, and return its residual."""
    size = len(point)
    reduced, of_columns = iterate.reduced, iterate.multipliers[size:]
    for i in range(size):
        of_row = iterate.multipliers[i]
        if kl:
            for j in range(size):
                point[i, j] = exp(reduced[i, j] - of_row - of_columns[j])
        else:
            for j in range(size):
                point[i, j] = larger(reduced[i, j] - of_row - of_columns[j], 0.0)
    return measure(point, iterate.excess)
