"""Sinkhorn's scaling. A sweep costs O(m²) and no exp, so it beats Newton while it gains quickly."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.kernels.birkhoff.iterate import Iterate, measure
from polyproj.kernels.jit import routine, vector_routine
from polyproj.kernels.vectors import fill, larger

_MIN_SWEEPS = 4
_WORTHWHILE_RATE = 0.6


@vector_routine
def _sweep(point: Floats, of_rows: Floats, of_columns: Floats, sums: Floats) -> float:
    """Update the factors of the rows, then of the columns. Return the residual between the two."""
    size = len(point)
    fill(sums, 0.0)
    for i in range(size):
        row_sum = 0.0
        for j in range(size):
            row_sum += point[i, j] * of_columns[j]
        factor = of_rows[i] = 1.0 / row_sum
        for j in range(size):
            sums[j] += factor * point[i, j]
    residual = 0.0
    for j in range(size):
        residual = larger(residual, abs(sums[j] * of_columns[j] - 1.0))
        of_columns[j] = 1.0 / sums[j]
    return residual


@routine
def rescale(iterate: Iterate, point: Floats, goal: float) -> float:
    """Scale a point with no empty row or column until progress slows. Return its residual."""
    size = len(point)
    factors = iterate.step
    of_rows, of_columns = factors[:size], factors[size:]
    fill(of_columns, 1.0)
    previous, n_sweeps = np.inf, 0
    while True:
        residual = _sweep(point, of_rows, of_columns, iterate.lines[0])
        n_sweeps += 1
        if residual <= goal or (
            n_sweeps >= _MIN_SWEEPS and residual >= _WORTHWHILE_RATE * previous
        ):
            break
        previous = residual
    for i in range(size):
        factor = of_rows[i]
        for j in range(size):
            point[i, j] *= factor * of_columns[j]
    for k in range(2 * size):
        iterate.multipliers[k] -= np.log(factors[k])
    return measure(point, iterate.excess)
