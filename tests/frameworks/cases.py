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


def with_parameters(kind):
    """Return a set whose `total` and `most` stand in rules, bounds and perhaps a condition."""
    total, most = pp.parameter("total"), pp.parameter("most", 2)
    u = pp.real((2, 2), 0, 1)
    rules = [u.sum() == 2 * total, u[0] <= most, 3 * u.sum(0) >= most[::-1] + total]
    if kind == "auxiliary":
        z = pp.real(2, 0, most[0] + 0.2)
        rules += [u[1] - 0.3 <= 5 * z, 0.3 - u[1] <= 5 * z, z.sum() <= most[1] / 8 + 0.05]
    if kind == "condition":
        rules += [pp.implies(on := pp.binary(()), u[1, 0] <= most[0]), on >= u[1, 1] + 0.3]
    if kind == "dependent":
        rules = [u.sum(0) == most, u[0].sum() == total / 2, u[1].sum() == most.sum() - total / 2]
    return pp.Polytope(u, rules)


def scores_and_values(rng, n=4):
    return rng.normal(size=(n, 2, 2)), rng.uniform(0.6, 0.7, n), rng.uniform(0.3, 0.5, (n, 2))
