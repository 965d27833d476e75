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
from polyproj.kernels.jit import kernel, routine
from polyproj.kernels.vectors import add_multiple, dot, largest_magnitude, total

_MARGIN = 1e-3  # The error of an entry can be the sum of many nodes' imbalances.
_ATTAINABLE = 1e-14
_WARM_RESIDUAL = 0.99
_WARM_STEPS, _COLD_STEPS = 30, 300
_DAMPING, _MIN_DAMPING = 0.01, 1e-13  # The first is relative to the residual.
_MAX_MOVE = 16.0  # Of a potential in one step, for each layer.
_MAX_TRIALS = 30
_OVERSHOOT, _UNDERSHOOT = 0.2, 0.3  # The slopes at which a search may stop, relative to the first.
_GOOD_PROGRESS = 0.3  # It also stops once the best residual so far shrinks by this factor.


@kernel
def project(
    scores: Floats, points: Floats, potentials: Floats, residuals: Floats, tol: float, kl: bool
) -> None:
    """Project into zeroed `points`, updating the `potentials`; NaN there asks for a cold start."""
    length, n_tags = scores.shape[1:3]
    nodes = np.zeros((6, length + 1, n_tags))
    reduced, network = np.empty(scores.shape[1:]), np.empty((length, n_tags, 2 * n_tags))
    flow = Flow(
        np.empty(length),
        nodes[0],
        nodes[1],
        reduced,
        nodes[2],
        nodes[3],
        nodes[4],
        network,
        nodes[5],
    )
    goal = max(_MARGIN * tol, _ATTAINABLE)
    for row in range(len(scores)):
        residuals[row] = _project_one(scores[row], flow, potentials[row], points[row], goal, kl)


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
        if _converge(flow, point, goal, warm, kl) <= goal:
            break
    add_multiple(first.reshape(-1), 1.0, flow.potentials.reshape(-1))
    if not kl:  # Clear what Newton's method leaves on entries that it brings down to exactly 0.
        entries = point.reshape(-1)
        for j in range(len(entries)):
            entries[j] = entries[j] if entries[j] > 2.0 * goal else 0.0
    return measure(point, flow.excess)


@routine
def _converge(flow: Flow, point: Floats, goal: float, warm: bool, kl: bool) -> float:
    best = residual = evaluate(flow, point, kl)
    if warm and residual > _WARM_RESIDUAL:
        return residual
    for _ in range(_WARM_STEPS if warm else _COLD_STEPS):
        if residual <= goal:
            break
        # A long chain's smallest curvature falls with the square of its length.
        damping = _DAMPING * min(residual, 1.0) * min(1.0, (8.0 / len(point)) ** 2)
        find_direction(flow, point, max(damping, _MIN_DAMPING), kl)
        residual = _search_line(flow, point, max(goal, _GOOD_PROGRESS * best), kl)
        best = min(best, residual)
    return residual


@routine
def _search_line(flow: Flow, point: Floats, good_enough: float, kl: bool) -> float:
    """Move along the step until the dual's slope nearly vanishes. Return the residual there."""
    step, excess = flow.step.reshape(-1), flow.excess.reshape(-1)
    first_slope, longest = dot(excess, step), _MAX_MOVE * len(point) / largest_magnitude(step)
    short, short_slope, long, long_slope = 0.0, first_slope, 0.0, 0.0
    length, taken = min(1.0, longest), 0.0
    for _ in range(_MAX_TRIALS):
        add_multiple(flow.potentials.reshape(-1), length - taken, step)
        taken, residual = length, evaluate(flow, point, kl)
        slope = dot(excess, step) if residual < np.inf else -np.inf
        if residual <= good_enough or -_OVERSHOOT <= slope / first_slope <= _UNDERSHOOT:
            break
        if slope > 0.0:
            short, short_slope = length, slope
        else:
            long, long_slope = length, slope
        if long:
            fraction = short_slope / (short_slope - long_slope)
            length = short + (long - short) * min(max(fraction, 0.2), 0.8)
        elif length < longest:
            length = min(3.0 * length, longest)
        else:
            break
    return residual
