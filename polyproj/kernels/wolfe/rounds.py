"""The steps of Wolfe's algorithm, on a batch."""

import numpy as np

from polyproj.core.arrays import EPSILON, Bools, Floats, Ints
from polyproj.kernels.jit import inlined, kernel, routine
from polyproj.kernels.vectors import copy, larger, largest_magnitude, smaller, total
from polyproj.kernels.wolfe.corral import (
    Corral,
    add_edge,
    along_edge,
    extend,
    remove,
    set_gain,
    solve_backward,
    solve_forward,
)

_SETTLED = 1e-9  # A step of the weights this short needs no refinement.
_MAX_REFINEMENTS = 2
_ARGMAX_SLACK = 1e-6  # An integer solver's answer may fall this far short, relatively.


@kernel
def restart(batch: Corral, counts: Ints, rows: Ints) -> None:
    """Turn any affinely independent vertices and weights into a corral for each row's target."""
    steps, vector = np.empty(batch.weights.shape[1]), np.empty(batch.point.shape[1])
    for row in rows:
        corral = _one_row(batch, row)
        for i in range(1, counts[row]):
            set_gain(corral, i)
            extend(corral, i, steps, vector)
        counts[row] = _descend(corral, counts[row], steps)


@kernel
def advance(
    batch: Corral, counts: Ints, rows: Ints, offered: Floats, tol: float, gaps: Floats, done: Bools
) -> None:
    """Offer each row its best vertex. A row that gains nothing is done, and its gap is final."""
    steps, vector = np.empty(batch.weights.shape[1]), np.empty(batch.point.shape[1])
    for position in range(len(rows)):
        row = rows[position]
        corral, count = _one_row(batch, row), counts[row]
        copy(offered[position], corral.vertices[count])
        set_gain(corral, count)
        gap, worthwhile = _gap(corral, count, tol)
        gaps[row], done[row] = gap, True
        if worthwhile and count <= len(vector) + 1:
            extend(corral, count, steps, vector)
            corral.weights[count] = 0.0
            counts[row] = _descend(corral, count + 1, steps)
            # The new vertex always stays, unless only rounding spoke for it.
            done[row] = _differ(corral.vertices[counts[row] - 1], offered[position])
        if done[row]:
            _clip(corral, counts[row])


@kernel
def _one_row(batch: Corral, row: int) -> Corral:
    return Corral(
        batch.target[row],
        batch.metric[row],
        batch.point[row],
        batch.vertices[row],
        batch.weights[row],
        batch.gains[row],
        batch.factor[row],
    )


@routine
def _gap(corral: Corral, count: int, tol: float) -> tuple[float, bool]:
    """Return the duality gap beyond rounding, and whether vertex `count` is worth taking in."""
    current = best = 0.0
    for i in range(1, count):
        slope = corral.gains[i] - along_edge(corral, i, corral.point)
        current += corral.weights[i] * slope
        best = max(best, slope)
    offered = corral.gains[count] - along_edge(corral, count, corral.point)
    of_point = of_target = of_residual = squared = 0.0
    for j in range(len(corral.point)):
        new, base, point = corral.vertices[count, j], corral.vertices[0, j], corral.point[j]
        reach = corral.metric[j] * (abs(new - base) + abs(point - base))
        of_point += reach * (abs(point) + abs(base))
        # Vertices that were computed are rounded themselves, however close they lie.
        of_target += (reach + (new != base) * corral.metric[j] * abs(new)) * abs(corral.target[j])
        of_residual += reach * abs(corral.target[j] - point)
        squared += (new - point) ** 2
    rounding = 16 * EPSILON * (of_point + of_target)
    if offered - current < -rounding - _ARGMAX_SLACK * max(of_residual, of_point):
        return np.inf, False  # The point beats the "best" vertex: the argmax is wrong.
    worthwhile = offered - best > 2 * EPSILON * of_point + tol * tol * min(1.0, squared)
    return max(max(offered, best) - current - rounding, 0.0), worthwhile


@routine
def _descend(corral: Corral, count: int, steps: Floats) -> int:
    """Move towards the affine hull's nearest point, dropping vertices that block the way."""
    weights, refinements = corral.weights, 0
    _place(corral, count)
    while count > 1 and refinements <= _MAX_REFINEMENTS:
        for i in range(1, count):
            steps[i] = corral.gains[i] - along_edge(corral, i, corral.point)
        solve_forward(corral.factor, count, steps)
        solve_backward(corral.factor, count, steps)
        steps[0] = -total(steps[1:count])
        length, blocking = 1.0, -1
        for i in range(count):
            if steps[i] < 0.0 and weights[i] <= -length * steps[i]:
                length, blocking = weights[i] / -steps[i], i
        for i in range(count):
            weights[i] = max(weights[i] + length * steps[i], 0.0)
        if blocking >= 0:
            remove(corral, count, blocking)
            count, refinements = count - 1, 0
        elif largest_magnitude(steps[:count]) > _SETTLED:
            refinements += 1
        else:
            refinements = _MAX_REFINEMENTS + 1
        _place(corral, count)
    return count


@routine
def _place(corral: Corral, count: int) -> None:
    """Scale the weights to a sum of 1, and put the point at their average."""
    mass = total(corral.weights[:count])
    copy(corral.vertices[0], corral.point)
    for i in range(count):
        corral.weights[i] /= mass
        add_edge(corral, i, corral.weights[i], corral.point)


@routine
def _clip(corral: Corral, count: int) -> None:
    """Keep rounding from carrying an entry beyond the vertices' own, such as below 0."""
    for j in range(len(corral.point)):
        lowest = highest = corral.vertices[0, j]
        for i in range(1, count):
            lowest = smaller(lowest, corral.vertices[i, j])
            highest = larger(highest, corral.vertices[i, j])
        corral.point[j] = min(max(corral.point[j], lowest), highest)


@inlined
def _differ(left: Floats, right: Floats) -> bool:
    count = 0
    for j in range(len(left)):
        count += left[j] != right[j]
    return count > 0
