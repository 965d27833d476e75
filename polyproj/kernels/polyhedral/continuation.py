"""Continuation in the scores' scale: solve for ever larger fractions of them.

Large scores make the dual nearly piecewise linear, and Newton's method slow. But then the
multipliers are nearly linear in the scale, so two stages predict the next.
"""

import math
from typing import NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.limits import Limits
from polyproj.kernels.jit import routine

WARM, QUICK, CAREFUL = range(3)  # The attempts at a row, in order.

_EASY_SIZE = 16.0  # Newton's method needs no help with scores up to this size.
_MASK_RATIO = 1e3
_GROWTH = 4.0
_NEARLY_ALL = 0.9


class Plan(NamedTuple):
    """The fraction of the scores to start from, the gap that ends a stage, and its most steps."""

    first_scale: float
    stage_goal: float
    max_steps: int


@routine
def plan_attempt(attempt: int, scores: Floats, n_rows: int) -> Plan:
    """Return the plan of an attempt. Only the last lets masks such as −1e9 set the scale."""
    patience = 30 + min(len(scores), n_rows) // 2
    if attempt == WARM:
        return Plan(1.0, 0.0, patience)
    highest = -math.inf
    for score in scores:
        highest = max(highest, score)
    floor = -_MASK_RATIO * (1.0 + abs(highest)) if attempt == QUICK else -math.inf
    size: float = np.float64(0.0)  # Dividing by it gives inf, also with compilation switched off.
    for score in scores:
        size = max(size, abs(score) if score > floor else 0.0)
    if attempt == QUICK:
        return Plan(_EASY_SIZE / size, 0.1, 3 * patience)
    return Plan(1.0 / size, 1e-6, 20 * patience)


@routine
def predict_next_stage(
    limits: Limits, last_scale: float, scale: float, last_multipliers: Floats, multipliers: Floats
) -> float:
    """Extrapolate the multipliers, each keeping its sign, and return the scale that they suit."""
    next_scale = scale * _GROWTH if scale * _GROWTH < _NEARLY_ALL else 1.0
    stretch = (next_scale - scale) / (scale - last_scale)
    for i in range(len(multipliers)):
        multiplier = multipliers[i]
        guess = multiplier + stretch * (multiplier - (last_multipliers[i] if last_scale else 0.0))
        keeps_sign = guess * multiplier > 0.0 or limits.row_lower[i] == limits.row_upper[i]
        last_multipliers[i], multipliers[i] = multiplier, guess if keeps_sign else 0.0
    return next_scale
