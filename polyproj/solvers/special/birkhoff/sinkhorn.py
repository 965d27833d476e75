"""Sinkhorn's scaling, for the first steps under KL.

Scale each row to its sum, then each column, and repeat. Scaling a line is the same as moving its
multiplier by the factor's log, so the point keeps the form exp(θᵢⱼ − aᵢ − bⱼ), and Newton's method
can take over at any time. A sweep costs O(mn) and no exp, so it wins while it gains quickly.
"""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import routine, vector_routine
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import fill
from polyproj.solvers.special.birkhoff.iterate import Iterate, measure

_MIN_SWEEPS = 4  # Before the rate is judged, since the first sweeps say little about it.
_WORTHWHILE_RATE = 0.6  # Unless a sweep shrinks the residual by this factor, Newton is cheaper.
_TINY = 1e-150  # A line of tiny mass may have underflowed.


@vector_routine
def _sweep(iterate: Iterate, point: Floats, of_rows: Floats, of_columns: Floats) -> float:
    """Update the factors of the rows, then of the columns. Return the residual between the two."""
    m, n = point.shape
    column_sums = iterate.lines[0, :n]  # Without the columns' factors.
    wanted = iterate.sums[m:]
    fill(column_sums, 0.0)
    for i in range(m):
        row_sum = 0.0
        for j in range(n):
            row_sum += point[i, j] * of_columns[j]
        factor = iterate.sums[i] / larger(row_sum, _TINY)
        of_rows[i] = factor
        for j in range(n):
            column_sums[j] += factor * point[i, j]
    residual = 0.0
    for j in range(n):
        residual = larger(residual, abs(column_sums[j] * of_columns[j] - wanted[j]))
        of_columns[j] = wanted[j] / larger(column_sums[j], _TINY)
    return residual


@routine
def rescale(iterate: Iterate, point: Floats, goal: float) -> float:
    """Scale a point with no empty row or column until progress slows. Return its residual."""
    m, n = point.shape
    factors = iterate.step
    of_rows = factors[:m]
    of_columns = factors[m:]
    fill(of_columns, 1.0)
    previous = np.inf
    n_sweeps = 0
    while True:
        residual = _sweep(iterate, point, of_rows, of_columns)
        n_sweeps += 1
        is_gaining = n_sweeps < _MIN_SWEEPS or residual < _WORTHWHILE_RATE * previous
        if residual <= goal or not is_gaining:
            break
        previous = residual
    for i in range(m):
        factor = of_rows[i]
        for j in range(n):
            point[i, j] *= factor * of_columns[j]
    for k in range(m + n):
        iterate.multipliers[k] -= np.log(factors[k])
    return measure(iterate, point)
