"""Dependency trees on n words, whose arc [h, w] makes h the head of w, or the root if h = w.

Their hull has one head for each word, and a mass of at least 1 entering each *cut*, a set of words.
Each column of the projection is that of θ + Σ λ·[the arc enters the cut] on the simplex, for
multipliers λ ≥ 0. Few cuts need one, so they are added as they are found violated.

    edmonds      the best tree, and the cuts and multipliers that prove it (Chu-Liu-Edmonds)
    separation   the cuts that a point violates, by maximum flows
    dual         the point that the cuts' multipliers give, and Newton's step for them
    projection   choosing the cuts, and the batch loop
    derivative   the Jacobian of a projection
    matrix_tree  the marginals of the distribution over all trees
    sampling     draws from that distribution
"""

from polyproj.solvers.special.arborescence.derivative import multiply
from polyproj.solvers.special.arborescence.edmonds import maximize
from polyproj.solvers.special.arborescence.matrix_tree import infer
from polyproj.solvers.special.arborescence.projection import CUTS_PER_WORD, project
from polyproj.solvers.special.arborescence.sampling import by_halves, walk
from polyproj.solvers.special.arborescence.separation import light_cuts, shortfalls

__all__ = [
    "CUTS_PER_WORD",
    "by_halves",
    "infer",
    "light_cuts",
    "maximize",
    "multiply",
    "project",
    "shortfalls",
    "walk",
]
