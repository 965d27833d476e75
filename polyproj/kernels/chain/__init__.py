"""Unit flows through a trellis, whose edge [t, p, c] joins node [t, p] to node [t + 1, c].

The flow starts at node [0, 0]. The projection of θ is u = f(θ[t, p, c] − π[t, p] + π[t + 1, c]),
where f is max(·, 0) or exp, and the potentials π balance every node. The last layer is grounded.

    paths        the best path (Viterbi), and the sum over paths (forward-backward)
    flow         the arrays of one solve, first potentials, and the flow that they give
    direction    the Newton system, which is block-tridiagonal
    projection   damped Newton steps, and the batch loop
"""

from polyproj.kernels.chain.paths import forward_backward, viterbi
from polyproj.kernels.chain.projection import project

__all__ = ["forward_backward", "project", "viterbi"]
