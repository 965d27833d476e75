"""The Newton direction.

The dual's Hessian is the Laplacian of the trellis, with the slopes u′ as conductances. Eliminating
the nodes layer by layer links each only to its own layer and the next, so the cost is linear in the
length. Each pivot is a sum of conductances, never a difference, and absent links cost nothing.
"""

from polyproj.core.arrays import Floats
from polyproj.kernels.chain.flow import Flow
from polyproj.kernels.damped_newton import MAX_MOVE, MIN_DAMPING
from polyproj.kernels.jit import routine
from polyproj.kernels.vectors import add_multiple, copy, dot, fill, largest_magnitude, total

_NEGLIGIBLE = 1e-4  # Of the damping.


@routine
def find_direction(flow: Flow, point: Floats, damping: float, kl: bool) -> float:
    """Write the damped Newton step of the potentials to ``flow.step``; see `newton_method`."""
    length, n_tags = point.shape[:2]
    # A long chain's smallest curvature falls with the square of its length.
    damping = max(damping * min(1.0, (8.0 / length) ** 2), MIN_DAMPING)
    _connect(flow, point, damping, kl)
    for t in range(length):
        for node in range(n_tags):
            _eliminate(flow, t, node, _NEGLIGIBLE * damping)
    fill(flow.step[length], 0.0)
    for t in range(length - 1, -1, -1):
        here, ahead = flow.step[t], flow.step[t + 1]
        for node in range(n_tags - 1, -1, -1):
            links = flow.network[t, node]
            inflow = dot(links[node + 1 : n_tags], here[node + 1 :]) + dot(links[n_tags:], ahead)
            here[node] = (here[node] + inflow) * flow.leaks[t, node]
    return MAX_MOVE * length / largest_magnitude(flow.step.reshape(-1))


@routine
def _connect(flow: Flow, point: Floats, damping: float, kl: bool) -> None:
    length, n_tags = point.shape[:2]
    for t in range(length):
        copy(flow.excess[t], flow.step[t])
        fill(flow.leaks[t], damping)
        for p in range(n_tags):
            row, onwards = point[t, p], flow.network[t, p, n_tags:]
            fill(flow.network[t, p, :n_tags], 0.0)
            for c in range(n_tags):
                onwards[c] = row[c] if kl else 1.0 * (row[c] > 0.0)
            if t == length - 1:  # These edges end in the ground.
                flow.leaks[t, p] += total(onwards)
                fill(onwards, 0.0)


@routine
def _eliminate(flow: Flow, t: int, node: int, negligible: float) -> None:
    """Link the node's later neighbours to each other, and replace its leak by its resistance."""
    n_tags, links = flow.step.shape[1], flow.network[t, node]
    leak, current, conductance = flow.leaks[t, node], flow.step[t, node], total(links[node + 1 :])
    resistance = flow.leaks[t, node] = 1.0 / (leak + conductance)
    if conductance == 0.0:
        return
    for position in range(node + 1, 2 * n_tags):
        if links[position] > negligible:
            share = links[position] * resistance
            # Whole rows vectorise best. What lands left of the diagonal is never read.
            if position < n_tags:
                layer, other = t, position
                add_multiple(flow.network[layer, other], share, links)
            else:
                layer, other = t + 1, position - n_tags
                add_multiple(flow.network[layer, other, :n_tags], share, links[n_tags:])
            flow.leaks[layer, other] += share * leak
            flow.step[layer, other] += share * current
