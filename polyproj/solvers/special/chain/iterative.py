"""The Newton direction by conjugate gradients, where layers are too wide to eliminate.

Eliminating a layer costs the cube of its width, and a product with the Laplacian only the edges
that carry flow. Within a layer those mix well, so the diagonal is a good preconditioner. What it
misses is a shift of whole layers. That is the Laplacian of a path, and is solved exactly beside it.
"""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.simd.jit import inlined, routine, short_loop
from polyproj.simd.vectors import add_multiple, copy, dot, fill, total
from polyproj.solvers.polyhedral.matrix import span
from polyproj.solvers.special.chain.flow import Flow, Krylov
from polyproj.solvers.special.damped_newton import slope_of

_REDUCTION = 1e-4  # Of the squared remainder. The next Newton step does the rest.


@routine
def iterate(flow: Flow, point: Floats, leak: float, tie: float, kl: bool) -> bool:
    """Write the step to ``flow.step``, and tell whether that took less work than eliminating."""
    space = flow.krylov
    n_edges = _list_edges(flow, space, point, leak + tie, kl)
    step = flow.step.reshape(-1)
    remainder = space.remainder[: len(step)]
    direction = space.direction[: len(step)]
    image = space.image[: len(step)]
    work_left = 0.0
    for width in flow.widths:
        work_left += width**3

    fill(step, 0.0)
    copy(flow.excess.reshape(-1), remainder)
    _precondition(flow, space, remainder, direction)
    size = dot(remainder, direction)
    goal = _REDUCTION * size
    while size > goal and work_left > 0.0:
        work_left -= n_edges + len(step)
        _multiply(flow, space, n_edges, leak, tie, direction, image)
        length = size / dot(direction, image)
        add_multiple(step, length, direction)
        add_multiple(remainder, -length, image)
        _precondition(flow, space, remainder, image)
        growth = dot(remainder, image) / size
        size *= growth
        for node in range(len(step)):
            direction[node] = image[node] + growth * direction[node]
    return size <= goal


@inlined
def _list_edges(flow: Flow, space: Krylov, point: Floats, damping: float, kl: bool) -> int:
    """List the edges with a slope, and write the resistances of the nodes and between layers."""
    n_tags = flow.step.shape[1]
    degrees = flow.leaks.reshape(-1)
    fill(degrees, damping)
    n_edges = 0
    for t in range(len(point)):
        first = n_edges
        for p in span(0, flow.widths[t]):
            row = point[t, p]
            for c in span(0, flow.widths[t + 1]):
                if row[c] > 0.0:
                    space.sources[n_edges] = t * n_tags + p
                    space.targets[n_edges] = (t + 1) * n_tags + c
                    space.slopes[n_edges] = slope_of(row[c], kl)
                    n_edges += 1
        space.resistances[t] = 1.0 / (total(space.slopes[first:n_edges]) + damping)
    for edge in span(0, n_edges):
        degrees[space.sources[edge]] += space.slopes[edge]
        degrees[space.targets[edge]] += space.slopes[edge]
    for node in range(len(degrees)):
        degrees[node] = 1.0 / degrees[node]
    return n_edges


@inlined
def _multiply(
    flow: Flow,
    space: Krylov,
    n_edges: int,
    leak: float,
    tie: float,
    potentials: Floats,
    currents: Floats,
) -> None:
    n_tags = flow.step.shape[1]
    fill(currents, 0.0)
    for t in range(len(flow.widths)):
        layer = potentials[t * n_tags : t * n_tags + flow.widths[t]]
        mean = total(layer) / len(layer)
        leaving = currents[t * n_tags :]
        for p in range(len(layer)):
            leaving[p] = leak * layer[p] + tie * (layer[p] - mean)
    for edge in span(0, n_edges):
        short_loop()
        source = space.sources[edge]
        target = space.targets[edge]
        current = space.slopes[edge] * (potentials[source] - potentials[target])
        currents[source] += current
        currents[target] -= current
    fill(currents[-n_tags:], 0.0)  # The last layer is grounded.


@routine
def _precondition(flow: Flow, space: Krylov, currents: Floats, potentials: Floats) -> None:
    """Divide each current by its node's conductance, and add the potential of its whole layer."""
    n_tags = flow.step.shape[1]
    length = len(flow.step) - 1
    passing = 0.0
    for t in range(length):
        passing += total(currents[t * n_tags : t * n_tags + flow.widths[t]])
        space.drops[t] = passing * space.resistances[t]
    fill(potentials, 0.0)
    level = 0.0
    for t in range(length - 1, -1, -1):
        level += space.drops[t]
        first = np.uint64(t * n_tags)
        for p in span(0, flow.widths[t]):
            potentials[first + p] = level + currents[first + p] * flow.leaks[t, p]
