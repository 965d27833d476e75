"""The dual of projecting under a given list of cuts: its gradient, and Newton's step.

Given the cuts' multipliers, each word's heads are projected on the simplex separately. The dual's
negated gradient is then the *excess* of each cut: 1, less the mass that enters it. The multipliers
are optimal when each has an excess of 0, or else lies at its floor with a negative one. So the step
holds at its floor each multiplier that would sink, and stops where another reaches its own.
"""

from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.simd.exponential import exp
from polyproj.simd.jit import inlined, routine, vector_routine
from polyproj.simd.lanes import larger
from polyproj.simd.vectors import (
    add_multiple,
    copy,
    count_above,
    dot,
    fill,
    largest,
    smaller,
    total,
)
from polyproj.solvers.special.arborescence.edmonds import enters
from polyproj.solvers.special.damped_newton import MAX_MOVE, slope_of
from polyproj.solvers.special.sparsemax import threshold

AT_FLOOR = 1e-14  # A multiplier this close to its floor is off it only by rounding.
_SPARSE = 8  # Where one arc in so many has a value, skipping the others beats vectorising.
_LONGEST = 1e300  # Keeps the length of a step of zeros finite, and so their product 0.


class Cuts(NamedTuple):
    """The cuts in use, as many as there are multipliers. Arcs are indexed [word, head]."""

    reduced: Floats  # The scores, with the multipliers of the start applied.
    members: Bools  # [cut, word]
    multipliers: Floats  # On top of those of the start.
    floors: Floats  # The least that they may be; −inf for the equality of a single root.
    excess: Floats
    step: Floats
    is_held: Bools  # Which multipliers the step leaves at their floors.
    line: Floats  # Scratch space: a number for each head.
    hessian: Floats
    factor: Floats  # Its Cholesky factor, with the diagonal inverted.


@routine
def evaluate(cuts: Cuts, point: Floats, kl: bool) -> float:
    """Write the point and the excess. Return how far they are from meeting the KKT conditions."""
    n_cuts = len(cuts.multipliers)
    fill(cuts.excess, 1.0)
    for word in range(len(point)):
        row = point[word]
        copy(cuts.reduced[word], row)
        for cut in range(n_cuts):
            members = cuts.members[cut]
            multiplier = cuts.multipliers[cut]
            if members[word] and multiplier != 0.0:
                for head in range(len(row)):
                    row[head] += multiplier if enters(members, word, head) else 0.0
        _project_on_simplex(row, cuts.line, kl)
        _add_entering(cuts, word, row, -1.0, cuts.excess)
    residual = 0.0
    for cut in range(n_cuts):
        # A negative excess counts only as far as the multiplier could still fall.
        violation = max(cuts.excess[cut], cuts.floors[cut] - cuts.multipliers[cut])
        residual = max(residual, abs(violation))
    return residual


@inlined
def _enters_cut(cuts: Cuts, cut: int, word: int, head: int) -> bool:
    return bool(cuts.members[cut, word] & enters(cuts.members[cut], word, head))


@routine
def _add_entering(cuts: Cuts, word: int, values: Floats, factor: float, sums: Floats) -> None:
    """Add a multiple of the values of a word's arcs to the sum of each cut that they enter."""
    if _SPARSE * count_above(values, 0.0) < len(values):
        for head in range(len(values)):
            if values[head] > 0.0:
                for cut in range(len(sums)):
                    sums[cut] += factor * values[head] * _enters_cut(cuts, cut, word, head)
        return
    for cut in range(len(sums)):
        members = cuts.members[cut]
        if members[word]:
            sums[cut] += factor * _entering_both(members, members, word, values)


@routine
def _project_on_simplex(row: Floats, scratch: Floats, kl: bool) -> None:
    top = largest(row)
    if kl:
        for head in range(len(row)):
            row[head] = exp(row[head] - top)
    else:
        level = threshold(row, top, scratch)
        for head in range(len(row)):
            row[head] = larger((row[head] - top) - level, 0.0)
    mass = total(row)
    for head in range(len(row)):
        row[head] /= mass


@routine
def find_direction(cuts: Cuts, point: Floats, damping: float, kl: bool) -> float:
    """Write a step that holds at its floor each multiplier that would sink; see `newton_method`."""
    _write_hessian(cuts, point, kl)
    n_cuts = len(cuts.multipliers)
    for cut in range(n_cuts):
        room = cuts.multipliers[cut] - cuts.floors[cut]
        cuts.is_held[cut] = room <= AT_FLOOR and cuts.excess[cut] <= 0.0
    while True:  # Each turn but the last holds some more.
        _solve_for_free(cuts, damping)
        longest = np.inf
        is_blocked = False
        for cut in range(n_cuts):
            room = cuts.multipliers[cut] - cuts.floors[cut]
            step = cuts.step[cut]
            if step < 0.0 and room <= AT_FLOOR:
                cuts.is_held[cut] = True
                is_blocked = True
            elif step < 0.0:
                longest = min(longest, min(MAX_MOVE, room) / -step)
            elif step > 0.0:
                longest = min(longest, MAX_MOVE / step)
        if not is_blocked:
            return min(longest, _LONGEST)


@routine
def _write_hessian(cuts: Cuts, point: Floats, kl: bool) -> None:
    """Sum, over the words, the covariance of entering two cuts, weighted by the slopes.

    Most pairs of cuts are nested. An arc that enters the outer one then enters the inner one too,
    so the two chances of entering are all that it takes.
    """
    n_cuts = len(cuts.multipliers)
    slopes = cuts.line
    chances = cuts.step  # It is yet to be written, as is the factor.
    do_cross = cuts.factor
    for cut in range(n_cuts):
        fill(cuts.hessian[cut, :n_cuts], 0.0)
        for other in range(cut):
            do_cross[cut, other] = _cross(cuts.members[cut], cuts.members[other])
    for word in range(len(point)):
        for head in range(len(point)):
            slopes[head] = slope_of(point[word, head], kl)
        mass = total(slopes)
        fill(chances, 0.0)
        _add_entering(cuts, word, slopes, 1.0 / mass, chances)
        for cut in range(n_cuts):
            chance = chances[cut]
            if chance == 0.0:
                continue
            row = cuts.hessian[cut]
            for other in range(cut + 1):
                row[other] += mass * (smaller(chance, chances[other]) - chance * chances[other])
            for other in range(cut):
                if do_cross[cut, other] and chances[other] != 0.0:
                    both = _entering_both(cuts.members[cut], cuts.members[other], word, slopes)
                    row[other] += both - mass * smaller(chance, chances[other])


@routine
def _cross(one: Bools, other: Bools) -> bool:
    """Tell whether two cuts share a word, and neither lies within the other."""
    shared = False
    only_in_one = False
    only_in_other = False
    for word in range(len(one)):
        shared |= one[word] & other[word]
        only_in_one |= one[word] > other[word]
        only_in_other |= one[word] < other[word]
    return shared and only_in_one and only_in_other


@vector_routine
def _entering_both(one: Bools, other: Bools, word: int, values: Floats) -> float:
    """Sum the values of a word's arcs that enter two cuts."""
    result = 0.0
    for head in range(len(values)):
        result += values[head] if enters(one, word, head) & enters(other, word, head) else 0.0
    return result


@routine
def _solve_for_free(cuts: Cuts, damping: float) -> None:
    """Write the Newton step of the multipliers that are not held, by Cholesky's method.

    A held one gets a row of zeros in the factor, which leaves it out of the system.
    """
    factor = cuts.factor
    step = cuts.step
    for k in range(len(step)):
        row = factor[k]
        if cuts.is_held[k]:
            fill(row[: k + 1], 0.0)
            step[k] = 0.0
            continue
        for j in range(k):
            row[j] = (cuts.hessian[k, j] - dot(row[:j], factor[j])) * factor[j, j]
        pivot = larger(cuts.hessian[k, k] - dot(row[:k], row), 0.0) + damping
        row[k] = 1.0 / np.sqrt(pivot)
        step[k] = (cuts.excess[k] - dot(row[:k], step)) * row[k]
    for k in range(len(step) - 1, -1, -1):
        step[k] *= factor[k, k]
        add_multiple(step[:k], -step[k], factor[k])
