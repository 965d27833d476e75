"""The Newton direction, as the potentials of an electrical network.

The dual's Hessian is the Laplacian of the trellis, with the slopes u′ as conductances. Eliminating
the nodes layer by layer links each only to its own layer and the next, so the cost is linear in the
length. Each pivot is a sum of conductances, never a difference, and absent links cost nothing.

The currents fed in are the nodes' excesses. The damping ties each node to the last of its layer. A
leak to the ground would do on a short chain. On a long one it must be tiny, or it holds back the
shifts of whole layers, and then it no longer keeps single nodes from overshooting.

A row of `flow.network` holds a node's links: first to its own layer, and then to the next.
"""

from polyproj.core.arrays import Floats
from polyproj.simd.jit import routine, spliced
from polyproj.simd.vectors import add_multiple, copy, dot, fill, largest_magnitude, total
from polyproj.solvers.special.chain.flow import Flow
from polyproj.solvers.special.chain.iterative import iterate
from polyproj.solvers.special.damped_newton import MAX_MOVE, MIN_DAMPING, slope_of

_NEGLIGIBLE = 1e-4  # Of the leak. Skipping weaker links saves work, and barely bends the step.
_SHORT_CHAIN = 8.0  # Up to this length, all the damping is a leak.
_TIE = 10.0  # For each unit of damping that is not. Ties slow no layer, so they can be strong.
_WIDE = 12  # Nodes in a layer, on average. From here on, conjugate gradients are faster.


@routine
def find_direction(flow: Flow, point: Floats, damping: float, kl: bool) -> float:
    """Write the damped Newton step of the potentials to ``flow.step``; see `newton_method`."""
    length = len(point)
    # A long chain's smallest curvature falls with the square of its length.
    leak = max(damping * min(1.0, (_SHORT_CHAIN / length) ** 2), MIN_DAMPING)
    tie = _TIE * (damping - leak)
    is_wide = total(flow.widths) >= _WIDE * length
    if not (is_wide and iterate(flow, point, leak, tie, kl)):
        _by_elimination(flow, point, leak, tie, kl)
    return MAX_MOVE * length / largest_magnitude(flow.step.reshape(-1))


@spliced
def _by_elimination(flow: Flow, point: Floats, leak: float, tie: float, kl: bool) -> None:
    length = len(point)
    widths = flow.widths
    _connect(flow, point, leak, tie, kl)
    for t in range(length):
        for node in range(widths[t]):
            _eliminate(flow, t, node, _NEGLIGIBLE * leak)
    # Substitute back: a node's potential follows from those of the nodes eliminated after it.
    fill(flow.step[length], 0.0)
    for t in range(length - 1, -1, -1):
        here = flow.step[t]
        ahead = flow.step[t + 1]
        width = widths[t]
        for node in range(width - 1, -1, -1):
            links = flow.network[t, node, : width + widths[t + 1]]
            inflow = dot(links[node + 1 : width], here[node + 1 :]) + dot(links[width:], ahead)
            resistance = flow.leaks[t, node]
            here[node] = (here[node] + inflow) * resistance


@routine
def _connect(flow: Flow, point: Floats, leak: float, tie: float, kl: bool) -> None:
    """Write the network's links and leaks, and put its currents in ``flow.step``."""
    copy(flow.excess.reshape(-1), flow.step.reshape(-1))
    fill(flow.leaks.reshape(-1), leak)
    for t in range(len(point)):
        width = flow.widths[t]
        n_targets = flow.widths[t + 1]
        for p in range(width):
            row = point[t, p]
            onwards = flow.network[t, p, width : width + n_targets]
            fill(flow.network[t, p, :width], 0.0)
            flow.network[t, p, width - 1] = tie
            for c in range(n_targets):
                onwards[c] = slope_of(row[c], kl)
            if t == len(point) - 1:  # These edges end in the ground.
                flow.leaks[t, p] += total(onwards)
                fill(onwards, 0.0)


@routine
def _eliminate(flow: Flow, t: int, node: int, negligible: float) -> None:
    """Link the node's later neighbours to each other, and replace its leak by its resistance."""
    width = flow.widths[t]
    n_links = flow.widths[t] + flow.widths[t + 1]
    links = flow.network[t, node, :n_links]
    leak = flow.leaks[t, node]
    current = flow.step[t, node]
    conductance = total(links[node + 1 :])
    resistance = 1.0 / (leak + conductance)
    flow.leaks[t, node] = resistance
    if conductance == 0.0:
        return
    for position in range(node + 1, n_links):
        if links[position] > negligible:
            share = links[position] * resistance
            # Whole rows vectorise best. What lands left of the diagonal is never read.
            if position < width:
                layer = t
                other = position
                add_multiple(flow.network[layer, other, :n_links], share, links)
            else:
                layer = t + 1
                other = position - width
                add_multiple(flow.network[layer, other, : n_links - width], share, links[width:])
            flow.leaks[layer, other] += share * leak
            flow.step[layer, other] += share * current
