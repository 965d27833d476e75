"""Wolfe's algorithm on one example ("Finding the nearest point in a polytope", 1976).

It minimises ½ Σ metricⱼ·(uⱼ − targetⱼ)² over the hull of some vertices. Write r for the negated
gradient, metric·(target − u).

The invariant: the vertices in hand are a *corral*. They are affinely independent, u is their
average with nonnegative weights, and u is the point of their affine hull nearest to the target.

A major cycle (`offer`) gets the vertex v that is best for r. By convexity, no point of the hull
improves on u by more than the duality gap ⟨r, v − u⟩. So if that is 0, u is the answer. Otherwise
v joins with a weight of 0, and minor cycles (`_descend`) restore the invariant: u moves straight
towards the nearest point of the new affine hull, and a vertex whose weight reaches 0 on the way
is dropped. Each major cycle brings u strictly closer, so no corral recurs and the search ends.

The *slope* of vertex i is ⟨r, vertex i − base⟩. In exact arithmetic, all slopes of a corral are 0.
Arguments called `per_vertex` and `per_entry` are scratch space.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import EPSILON, Bools, Floats
from polyproj.simd.jit import routine, spliced, vector_routine
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import copy, largest_magnitude, smaller, total
from polyproj.solvers.min_norm.corral import (
    Corral,
    add_edge,
    along_edge,
    extend,
    remove,
    set_edge,
    set_gain,
    solve_backward,
    solve_forward,
)

_SETTLED = 1e-9  # A step of the weights this short needs no refinement.
_MAX_REFINEMENTS = 2  # Repeats of a full step, which remove the rounding error of its solve.
_ARGMAX_SLACK = 1e-6  # An integer solver's answer may fall this far short, relatively.


class _Sizes(NamedTuple):
    """Sums of the magnitudes of the terms in a gap, which bound its error; and one distance."""

    of_point: float  # In its products with the point,
    of_target: float  # with the target,
    of_residual: float  # and with their difference.
    squared_distance: float  # From the point to the offered vertex.


@spliced
def restart(corral: Corral, count: int, per_vertex: Floats, per_entry: Floats) -> int:
    """Turn any vertices and weights into a corral for the target. Return how many vertices stay."""
    if count == 0:
        return 0
    for i in range(1, count):
        for at in range(corral.lengths[i]):
            corral.steps[i, at] = corral.values[i, at] - corral.base[corral.entries[i, at]]
        set_gain(corral, i)
        extend(corral, i, per_vertex, per_entry)
    _place_point(corral, count)
    n_staying, _ = _descend(corral, count, per_vertex)
    return n_staying


@routine
def write_direction(
    corral: Corral, count: int, centre: float, zeroed: Bools, direction: Floats
) -> None:
    """Write r, masked where `zeroed`. Before the first vertex, `centre` stands in for the point."""
    noise = 0.0
    if count > 0:
        noise = 16 * EPSILON * largest_magnitude(corral.point)
    for j in range(len(direction)):
        position = corral.point[j] if count > 0 else centre
        residual = corral.target[j] - position
        # An exact integer solver would work hard to honour what is only rounding error.
        if abs(residual) <= noise:
            residual = 0.0
        if zeroed[j]:
            direction[j] = -np.inf
        else:
            direction[j] = corral.metric[j] * residual


@spliced
def offer(
    corral: Corral, count: int, vertex: Floats, tol: float, per_vertex: Floats, per_entry: Floats
) -> tuple[int, float, bool]:
    """Run a major cycle with the best vertex for r, which goes in the free slot `count`.

    Return the new count, the gap before the cycle, and whether the search is over.
    """
    if count == 0:  # One vertex is a corral by itself.
        copy(vertex, corral.base)
        copy(vertex, corral.point)
        corral.weights[0] = 1.0
        corral.lengths[0] = 0
        return 1, np.inf, False
    set_edge(corral, count, vertex)
    gap, is_worthwhile = _judge_offer(corral, count, vertex, tol)
    is_overfull = count > len(vertex) + 1  # So many are independent only by rounding.
    if not is_worthwhile or is_overfull:
        return count, gap, True
    extend(corral, count, per_vertex, per_entry)
    corral.weights[count] = 0.0
    count, has_stayed = _descend(corral, count + 1, per_vertex)
    # The new vertex always stays, unless only rounding spoke for it.
    return count, gap, not has_stayed


@routine
def _judge_offer(corral: Corral, count: int, vertex: Floats, tol: float) -> tuple[float, bool]:
    """Return the duality gap beyond rounding, and whether vertex `count` is worth taking in."""
    # Rounding leaves the corral's slopes a little off 0, so the offer is measured against them.
    point_slope = 0.0
    best_slope = 0.0
    for i in range(1, count):
        slope = corral.gains[i] - along_edge(corral, i, corral.point)
        point_slope += corral.weights[i] * slope
        best_slope = max(best_slope, slope)
    offered_slope = corral.gains[count] - along_edge(corral, count, corral.point)

    sizes = _measure_terms(corral, vertex)
    rounding = 16 * EPSILON * (sizes.of_point + sizes.of_target)
    argmax_slack = _ARGMAX_SLACK * max(sizes.of_residual, sizes.of_point)
    if offered_slope - point_slope < -rounding - argmax_slack:
        return np.inf, False  # The point beats the "best" vertex: the argmax is wrong.

    gap = max(offered_slope, best_slope) - point_slope - rounding
    # The squared distance to the answer is of the order of the gap, so the gap aims for tol².
    least_gain = 2 * EPSILON * sizes.of_point + tol * tol * min(1.0, sizes.squared_distance)
    return max(gap, 0.0), offered_slope - best_slope > least_gain


@vector_routine
def _measure_terms(corral: Corral, vertex: Floats) -> _Sizes:
    of_point = 0.0
    of_target = 0.0
    of_residual = 0.0
    squared_distance = 0.0
    for j in range(len(vertex)):
        offered = vertex[j]
        base = corral.base[j]
        point = corral.point[j]
        reach = corral.metric[j] * (abs(offered - base) + abs(point - base))
        # Vertices that were computed are rounded themselves, however close they lie.
        rounded = abs(offered) if offered != base else 0.0
        of_point += reach * (abs(point) + abs(base))
        of_target += (reach + corral.metric[j] * rounded) * abs(corral.target[j])
        of_residual += reach * abs(corral.target[j] - point)
        squared_distance += (offered - point) * (offered - point)
    return _Sizes(of_point, of_target, of_residual, squared_distance)


@routine
def _descend(corral: Corral, count: int, moves: Floats) -> tuple[int, bool]:
    """Run minor cycles until the vertices are a corral. `moves` is scratch space.

    Return how many are left, and whether the last is among them.
    """
    weights = corral.weights
    n_full_steps = 0  # Since a vertex was dropped. All but the first are refinements.
    has_last_stayed = True
    while count > 1 and n_full_steps <= _MAX_REFINEMENTS:
        # The moves of the weights to the affine hull's nearest point solve Gram·moves = slopes.
        for i in range(1, count):
            moves[i] = corral.gains[i] - along_edge(corral, i, corral.point)
        solve_forward(corral.factor, count, moves)
        solve_backward(corral.factor, count, moves)
        moves[0] = -total(moves[1:count])

        length, blocking = _longest_step(weights, moves, count)
        for i in range(count):
            weights[i] = max(weights[i] + length * moves[i], 0.0)
        is_settled = False
        if blocking < count:
            remove(corral, count, blocking)
            if blocking == count - 1:
                has_last_stayed = False
            count -= 1
            n_full_steps = 0
        else:
            n_full_steps += 1
            is_settled = not largest_magnitude(moves[:count]) > _SETTLED
        _place_point(corral, count)
        if is_settled:
            break
    return count, has_last_stayed


@spliced
def _longest_step(weights: Floats, moves: Floats, count: int) -> tuple[float, int]:
    """Return the share of the moves that keeps the weights ≥ 0, and the vertex that limits it.

    That vertex is `count` if the whole step can be taken.
    """
    length = 1.0
    blocking = count
    for i in range(count):
        if moves[i] < 0.0 and weights[i] <= -length * moves[i]:
            length = weights[i] / -moves[i]
            blocking = i
    return length, blocking


@routine
def _place_point(corral: Corral, count: int) -> None:
    """Scale the weights to a sum of 1, and put the point at the vertices' average."""
    mass = total(corral.weights[:count])
    copy(corral.base, corral.point)
    for i in range(count):
        corral.weights[i] /= mass
        add_edge(corral, i, corral.weights[i], corral.point)


@routine
def clip_point(corral: Corral, count: int, lowest: Floats, highest: Floats) -> None:
    """Keep rounding from carrying an entry beyond the vertices' own, such as below 0."""
    copy(corral.base, lowest)
    copy(corral.base, highest)
    for i in range(1, count):
        for at in range(corral.lengths[i]):
            j = corral.entries[i, at]
            value = corral.values[i, at]
            lowest[j] = smaller(lowest[j], value)
            highest[j] = larger(highest[j], value)
    for j in range(len(lowest)):
        corral.point[j] = min(max(corral.point[j], lowest[j]), highest[j])
