"""What both frameworks are checked on."""

import numpy as np

import polyproj as pp
from tests.oracles.forms import GENERAL_SETS

SETS = {
    "reals": pp.Reals(3),
    "cube": pp.UnitCube((2, 2)),
    "simplex": pp.Simplex(4),
    "budget": pp.Budget(5, lower=1, upper=2),
    "order simplex": pp.OrderSimplex(5),
    "row stochastic": pp.RowStochastic(3),
    "birkhoff": pp.Birkhoff(3),
    "permutahedron": pp.Permutahedron([2, 1, 1, 0.5]),
    "pairwise orders": pp.PairwiseOrders(4),
    "label counts": pp.LabelCounts(3),
    "chain": pp.Chain(3, 2),
    "hull": pp.Hull([[0, 0, 1], [1, 0, 0], [1, 1, 0], [0, 1, 1]]),
    "product": pp.Product(pp.Simplex(2), pp.UnitCube(2)),
    "assignment": GENERAL_SETS["assignment"](),
    "tree": GENERAL_SETS["tree"](),
}
PROJECTIONS = [
    (name, geometry)
    for name in SETS
    for geometry in ("euclidean", "kl")
    if (name, geometry) != ("reals", "kl")
]
LOSSES = [
    ("ProjectionLoss", ()),
    ("ProjectionLoss", ("kl",)),
    ("CompositionalLoss", ()),
    ("PerceptronLoss", ()),
    ("HingeLoss", ("hamming",)),
    ("CRFLoss", ()),
]
SAME_SHAPE = [pp.Simplex(4), pp.Budget(4, upper=2), pp.UnitCube(4)]
RAGGED = [pp.Simplex(2), pp.Birkhoff(3), pp.Budget(4, upper=2)]


def examples(convex_set, rng, *batch):
    """Return scores and outputs."""
    scores, others = rng.normal(size=(2, *batch, *convex_set.shape))
    return scores, pp.argmax(convex_set, others).astype(np.float64)
