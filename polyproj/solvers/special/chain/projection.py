"""Projecting on the unit flows through a trellis.

A flow is the projection of θ exactly if it balances at every node, and has the form
u = f(θ[t, p, c] − π[t, p] + π[t + 1, c]) for some potentials π. So the task is to find potentials
whose flow balances. A Euclidean projection uses few nodes, and for each example we therefore:

1. guess a *working set* of nodes and their potentials, from the last solve or from the best paths;
2. balance the flow on those nodes alone, by Newton's method (`stretches`);
3. look for detours through other nodes that would draw flow (`working_set.grow`). If there are
   some, add their nodes, and return to step 2.

The invariant: after step 2, the flow is the projection on the flows within the working set. When
step 3 finds nothing, the other nodes have potentials at which none of their edges carries flow, so
it is the projection on all flows. The set only grows, so that comes to pass. Under KL every path
carries flow: the working set is complete from the start, and there is no step 3.

The potentials also record the working set: a node is outside it if its potential is NaN.
"""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import kernel, routine, spliced
from polyproj.solvers.special.chain.paths import find_arrivals, find_values
from polyproj.solvers.special.chain.stretches import COLD, GROWN, WARM, solve_stretches
from polyproj.solvers.special.chain.working_set import (
    Trellis,
    grow,
    new_trellis,
    resume,
    start_from_paths,
)
from polyproj.solvers.special.damped_newton import goal_for


@kernel
def project(
    scores: Floats, points: Floats, potentials: Floats, residuals: Floats, tol: float, kl: bool
) -> None:
    """Project into zeroed `points`, updating the `potentials`. All NaN give a cold start.

    A residual is the largest imbalance of a node; inf if the masks leave no path. A point is
    written only if its residual is within `tol`.
    """
    length, n_tags = scores.shape[1:3]
    trellis = new_trellis(length, n_tags)
    for example in range(len(scores)):
        residual = np.inf
        has_path = find_values(scores[example], trellis.tops, trellis.to_end)
        if has_path:
            residual = _solve(scores[example], trellis, potentials[example], tol, kl)
        if residual <= tol:
            _write_flow(trellis, points[example])
        residuals[example] = residual


@spliced
def _solve(scores: Floats, trellis: Trellis, potentials: Floats, tol: float, kl: bool) -> float:
    """Project scores whose `tops` and `to_end` are in the trellis, and return the residual."""
    find_arrivals(scores, trellis.tops, trellis.arrivals)
    trellis.masses[0, 0] = 1.0
    goal = goal_for(tol)
    start = WARM if resume(trellis, potentials, kl) else COLD
    keep = False
    while True:
        if start == COLD:
            if keep:
                find_values(scores, trellis.tops, trellis.to_end)
                find_arrivals(scores, trellis.tops, trellis.arrivals)
            start_from_paths(scores, trellis, potentials, keep, kl)
        residual = solve_stretches(scores, trellis, potentials, goal, start, kl)
        is_balanced = residual <= tol
        if not is_balanced and start != COLD:
            keep = start == GROWN
            start = COLD
        elif is_balanced and not kl and grow(scores, trellis, potentials, goal):
            start = GROWN
        else:
            break
    if not kl:
        _forget_unused_nodes(trellis.masses, potentials)
    return residual


@routine
def _forget_unused_nodes(masses: Floats, potentials: Floats) -> None:
    """Take the nodes without flow out of the working set: a warm start needs only the others."""
    for t in range(len(potentials)):
        for tag in range(potentials.shape[1]):
            if masses[t, tag] == 0.0:
                potentials[t, tag] = np.nan


@spliced
def _write_flow(trellis: Trellis, point: Floats) -> None:
    """Copy the flow from the working set's places to the edges between their tags."""
    tags = trellis.tags
    widths = trellis.flow.widths
    for t in range(len(point)):
        for p in range(widths[t]):
            for c in range(widths[t + 1]):
                point[t, tags[t, p], tags[t + 1, c]] = trellis.point[t, p, c]
