"""Unit flows through a trellis, whose edge [t, p, c] joins node [t, p] to node [t + 1, c].

The flow starts at node [0, 0]. The projection of θ is u = f(θ[t, p, c] − π[t, p] + π[t + 1, c]),
where f is max(·, 0) or exp, and the potentials π balance every node. The last layer is grounded:
its potentials are 0, and it absorbs whatever arrives. The argument of f is the *reduced score*.

    paths        the best path (Viterbi), and the sum over paths (forward-backward)
    flow         the flow that potentials give, on a stretch of the trellis
    direction    the Newton system, which is block-tridiagonal
    iterative    the same by conjugate gradients, for wide layers
    working_set  the few nodes that the flow may use, and the proof that it needs no others
    stretches    balancing the flow on a working set, which its layers of one node cut apart
    projection   the whole method, and why it is right
    tagging      scores that are emissions plus shared transitions, and their gradients
    ascent       training such scores for the projection loss, through its dual
"""

from polyproj.solvers.special.chain import ascent, tagging
from polyproj.solvers.special.chain.paths import forward_backward, viterbi
from polyproj.solvers.special.chain.projection import project

__all__ = ["ascent", "forward_backward", "project", "tagging", "viterbi"]
