"""Projecting on the hull of the trees, by cutting planes.

There is a constraint for each set of words, far too many to list. So each round projects under a
short list of cuts (`dual`), drops those that are idle, and adds those that the point violates
(`separation`). The point is always the projection on a superset of the hull. Once it violates no
cut it lies in the hull, and so it is the projection on that.

The first cuts and multipliers are those that prove the best tree (`edmonds`). As the scores grow,
the projection's multipliers stay close to these, so Newton's method has little to do at any scale.
"""

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.simd.jit import kernel, routine, spliced
from polyproj.simd.vectors import copy
from polyproj.solvers.special.arborescence.dual import AT_FLOOR, Cuts, evaluate, find_direction
from polyproj.solvers.special.arborescence.edmonds import Nest, contract, new_nest
from polyproj.solvers.special.arborescence.separation import draw
from polyproj.solvers.special.damped_newton import COLD_STEPS, goal_for, newton_method

CUTS_PER_WORD = 4  # The room for cuts. An example that needs more is left unfinished.
_MOST_ROUNDS = 200  # So is one that needs more rounds.

_converge = newton_method(evaluate, find_direction)


@kernel
def project(
    scores: Floats,
    points: Floats,
    active: Floats,
    residuals: Floats,
    single_root: bool,
    tol: float,
    kl: bool,
) -> None:
    """Project each matrix [head, word], and write the points as [word, head].

    The rows of `active`, as far as there are any, get the members of the cuts that hold a point.
    The residual is inf if the masks leave no tree, or if the cuts or the rounds run out.
    """
    n = scores.shape[1]
    goal = goal_for(tol)
    most_cuts = CUTS_PER_WORD * n
    capacity = n + most_cuts  # The nest lists the single words first.
    nest = new_nest(n, capacity)
    vectors = np.empty((4, capacity))
    squares = np.empty((2, capacity, capacity))
    store = Cuts(
        reduced=nest.reduced,
        members=nest.members[n:],
        multipliers=vectors[0],
        floors=vectors[1],
        excess=vectors[2],
        step=vectors[3],
        is_held=np.empty(capacity, np.bool_),
        line=np.empty(n),
        hessian=squares[0],
        factor=squares[1],
    )
    room = np.empty((n, n))  # Scratch space for `draw`, as is the next.
    places = np.empty((2, n), np.int64)
    for example in range(len(scores)):
        point = points[example]
        residuals[example] = np.inf
        n_nested = contract(scores[example], nest, single_root)
        if n_nested == 0:
            continue
        n_cuts = _start(nest, n_nested, store.multipliers, store.floors, single_root)
        for _ in range(_MOST_ROUNDS):
            cuts = _first_cuts(store, n_cuts)
            residual = evaluate(cuts, point, kl)
            residual = _converge(cuts, point, residual, goal, COLD_STEPS, kl)
            n_kept = _drop_idle(cuts, goal)
            noise = 8.0 * goal + 2.0 * residual  # So that no cut in the list is found again.
            n_cuts = _add_violated(store, n_kept, point, noise, room, places)
            if n_cuts == n_kept or not residual <= tol:
                if n_kept < most_cuts:  # With a full list, no violated cut was looked for.
                    residuals[example] = residual
                _write_active(cuts, n_kept, active[example])
                break


@spliced
def _first_cuts(store: Cuts, n_cuts: int) -> Cuts:
    """Return a view in which only the first cuts are in use."""
    return Cuts(
        store.reduced,
        store.members,
        store.multipliers[:n_cuts],
        store.floors[:n_cuts],
        store.excess[:n_cuts],
        store.step[:n_cuts],
        store.is_held,
        store.line,
        store.hessian,
        store.factor,
    )


@routine
def _start(
    nest: Nest, n_nested: int, multipliers: Floats, floors: Floats, single_root: bool
) -> int:
    """Take over the cycles of the best tree's proof, and return how many cuts there are."""
    n = len(nest.reduced)
    n_cycles = n_nested - n
    for cycle in range(n_cycles):
        multipliers[cycle] = 0.0
        floors[cycle] = -nest.prices[n + cycle]  # The price is in the reduced scores already.
    if not single_root:
        return n_cycles
    for cut in range(n_nested):
        if nest.heads[cut] == nest.words[cut]:
            # Only the root's arcs enter this cut, so no word outside it can have one.
            for word in range(n):
                if not nest.members[cut, word]:
                    nest.reduced[word, word] = -np.inf
            if cut >= n:  # A single root then means that exactly 1 enters it.
                floors[cut - n] = -np.inf
    return n_cycles


@routine
def _drop_idle(cuts: Cuts, goal: float) -> int:
    """Drop the slack cuts that came with no multiplier and have none. Return how many are left."""
    n_kept = 0
    for cut in range(len(cuts.multipliers)):
        came_priced = cuts.floors[cut] != 0.0
        if came_priced or cuts.multipliers[cut] > AT_FLOOR or cuts.excess[cut] > -goal:
            cuts.multipliers[n_kept] = cuts.multipliers[cut]
            cuts.floors[n_kept] = cuts.floors[cut]
            for word in range(cuts.members.shape[1]):
                cuts.members[n_kept, word] = cuts.members[cut, word]
            n_kept += 1
    return n_kept


@routine
def _add_violated(
    store: Cuts, n_cuts: int, point: Floats, noise: float, room: Floats, places: Ints
) -> int:
    """List violated cuts after the first `n_cuts`, as far as they fit. Return the new number."""
    copy(point.reshape(-1), room.reshape(-1))
    enough = 1.0 - noise
    for sink in range(len(room)):
        if n_cuts == len(store.members):
            break
        if draw(room, sink, enough, store.members[n_cuts], places[0], places[1]) < enough:
            store.multipliers[n_cuts] = 0.0
            store.floors[n_cuts] = 0.0
            n_cuts += 1
    return n_cuts


@spliced
def _write_active(cuts: Cuts, n_cuts: int, active: Floats) -> None:
    """Write the members of each cut whose multiplier is off its floor, and zeros for the others."""
    for cut in range(min(n_cuts, len(active))):
        is_active = cuts.multipliers[cut] - cuts.floors[cut] > AT_FLOOR
        for word in range(active.shape[1]):
            active[cut, word] = is_active and cuts.members[cut, word]
