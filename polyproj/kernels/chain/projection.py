"""Damped Newton steps on the potentials: from the last ones if they are close, else from cold."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.kernels.chain.direction import find_direction
from polyproj.kernels.chain.flow import (
    Flow,
    evaluate,
    find_arrivals,
    measure,
    normalize_steps,
    reduce_scores,
    start_from_paths,
)
from polyproj.kernels.chain.paths import find_values
from polyproj.kernels.damped_newton import (
    COLD_STEPS,
    WARM_RESIDUAL,
    WARM_STEPS,
    goal_for,
    newton_method,
)
from polyproj.kernels.jit import kernel, routine
from polyproj.kernels.vectors import add_multiple, total

_converge = newton_method(evaluate, find_direction)


@kernel
def project(
    scores: Floats, points: Floats, potentials: Floats, residuals: Floats, tol: float, kl: bool
) -> None:
    """Project into zeroed `points`, updating the `potentials`; NaN there asks for a cold start."""
    length, n_tags = scores.shape[1:3]
    nodes = np.zeros((6, length + 1, n_tags))
    reduced, network = np.empty(scores.shape[1:]), np.empty((length, n_tags, 2 * n_tags))
    tops, to_end, from_start = np.empty(length), nodes[0], nodes[1]
    flow = Flow(tops, to_end, from_start, reduced, nodes[2], nodes[3], nodes[4], network, nodes[5])
    goal = goal_for(tol)
    for i in range(len(scores)):
        potentials[i, length] = 0.0  # The state may be that of another set.
        residuals[i] = _project_one(scores[i], flow, potentials[i], points[i], goal, kl)


@routine
def _project_one(
    scores: Floats, flow: Flow, first: Floats, point: Floats, goal: float, kl: bool
) -> float:
    if not find_values(scores, flow.tops, flow.to_end):
        return np.inf
    find_arrivals(scores, flow)
    for warm in (True, False):
        if warm and not abs(total(first.reshape(-1))) < np.inf:
            continue
        if not warm:
            start_from_paths(flow, first)
        reduce_scores(scores, flow, first)
        if not warm:
            normalize_steps(flow, kl)
        residual, n_steps = evaluate(flow, point, kl), WARM_STEPS if warm else COLD_STEPS
        if warm and residual > WARM_RESIDUAL:
            continue
        if _converge(flow, point, residual, goal, n_steps, kl) <= goal:
            break
    add_multiple(first.reshape(-1), 1.0, flow.multipliers.reshape(-1))
    if not kl:  # Clear what Newton's method leaves on entries that it brings down to exactly 0.
        entries = point.reshape(-1)
        for j in range(len(entries)):
            entries[j] = entries[j] if entries[j] > 2.0 * goal else 0.0
    return measure(point, flow.excess)
