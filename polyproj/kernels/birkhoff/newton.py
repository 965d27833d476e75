"""Damped Newton steps on the multipliers."""

from polyproj.core.arrays import Floats
from polyproj.kernels.birkhoff.direction import find_direction
from polyproj.kernels.birkhoff.iterate import Iterate, evaluate
from polyproj.kernels.birkhoff.sinkhorn import rescale
from polyproj.kernels.jit import routine
from polyproj.kernels.vectors import add_multiple, dot, fill, largest_magnitude

_WARM_RESIDUAL = 0.99  # Below 1, so that no row or column is empty.
_WARM_STEPS, _COLD_STEPS = 20, 200
_DAMPING = 0.01  # Relative to the residual, so that convergence stays quadratic.
_MIN_DAMPING = 1e-13  # With less, rounding error in the sums would cause long steps.
_MAX_MOVE = 16.0  # Of a multiplier in one step: keeps exp finite and the multipliers small.
_MAX_TRIALS = 20
_OVERSHOOT, _UNDERSHOOT = 0.2, 0.3  # The slopes at which a search may stop, relative to the first.
_GOOD_PROGRESS = 0.3  # It also stops once the best residual so far shrinks by this factor.


@routine
def _search_line(iterate: Iterate, point: Floats, good_enough: float, kl: bool) -> float:
    """Move along the step until the dual nearly stops falling. Return the residual there.

    Only slopes are compared: near the solution, the dual's values differ by less than rounding.
    """
    step = iterate.step
    first_slope = dot(iterate.excess, step)
    longest = _MAX_MOVE / largest_magnitude(step)
    short, short_slope, long, long_slope = 0.0, first_slope, 0.0, 0.0
    length, taken = min(1.0, longest), 0.0
    for _ in range(_MAX_TRIALS):
        add_multiple(iterate.multipliers, length - taken, step)
        taken = length
        residual = evaluate(iterate, point, kl)
        slope = dot(iterate.excess, step)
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


@routine
def converge(iterate: Iterate, point: Floats, goal: float, warm: bool, kl: bool) -> float:
    """Project the reduced scores to a residual of `goal`, and return the residual reached.

    A `warm` start is soon given up if it is poor, since a cold one is then faster.
    """
    fill(iterate.multipliers, 0.0)
    residual = evaluate(iterate, point, kl)
    if warm and residual > _WARM_RESIDUAL:
        return residual
    if kl and residual > goal:
        residual = rescale(iterate, point, goal)
    best = residual
    for _ in range(_WARM_STEPS if warm else _COLD_STEPS):
        if residual <= goal:
            break
        find_direction(iterate, point, max(_DAMPING * min(residual, 1.0), _MIN_DAMPING), kl)
        residual = _search_line(iterate, point, max(goal, _GOOD_PROGRESS * best), kl)
        best = min(best, residual)
    return residual
