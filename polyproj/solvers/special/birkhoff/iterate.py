"""The state of one solve, and the point that its multipliers give."""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.exponential import exp
from polyproj.simd.jit import allocator, routine, vector_routine
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import add_multiple, fill, largest_magnitude


class Iterate(NamedTuple):
    """Arrays that every example of a batch reuses."""

    sums: Floats  # What the rows and the columns must sum to: positive, and at most 1.
    reduced: Floats  # The scores, less the offsets of the start.
    multipliers: Floats  # On top of those offsets.
    excess: Floats  # The lines' sums, less `sums`: the negated gradient of the dual.
    step: Floats  # Newton's step for the multipliers.
    matrix: Floats  # Scratch space, n × n.
    lines: Floats  # Scratch space, 3 × m.


@allocator
def new_iterate(m: int, sums: Floats) -> Iterate:
    """Allocate an iterate for matrices of m rows, and no more columns."""
    n = len(sums) - m
    vectors = np.empty((3, len(sums)))
    reduced = np.empty((m, n))
    matrix = np.empty((n, n))
    lines = np.empty((3, m))
    return Iterate(
        sums=sums,
        reduced=reduced,
        multipliers=vectors[0],
        excess=vectors[1],
        step=vectors[2],
        matrix=matrix,
        lines=lines,
    )


@vector_routine
def measure(iterate: Iterate, point: Floats) -> float:
    """Write how far each row and column is above its sum, and return the largest deviation."""
    excess = iterate.excess
    of_columns = iterate.excess[len(point) :]
    fill(of_columns, 0.0)
    for i in range(len(point)):
        row_sum = 0.0
        for j in range(len(of_columns)):
            row_sum += point[i, j]
            of_columns[j] += point[i, j]
        excess[i] = row_sum
    add_multiple(excess, -1.0, iterate.sums)
    return largest_magnitude(excess)


@routine
def evaluate(iterate: Iterate, point: Floats, kl: bool) -> float:
    """Write the point of the current multipliers and its excess, and return its residual."""
    m, n = point.shape
    reduced = iterate.reduced
    of_columns = iterate.multipliers[m:]
    for i in range(m):
        of_row = iterate.multipliers[i]
        if kl:
            for j in range(n):
                point[i, j] = exp(reduced[i, j] - of_row - of_columns[j])
        else:
            for j in range(n):
                point[i, j] = larger(reduced[i, j] - of_row - of_columns[j], 0.0)
    return measure(iterate, point)
