"""Sets written both ways, and every method that applies to them."""

import importlib.util

import numpy as np

import polyproj as pp
from examples.benchmarks import workloads

GEOMETRIES = ["euclidean", "kl"]
SOLVERS = ["CLARABEL", *(["ECOS"] if importlib.util.find_spec("ecos") else [])]
GENERAL_METHODS = [{"method": "polyhedral"}, *({"method": "cvxpy", "solver": s} for s in SOLVERS)]
METHODS = [{"method": "auto"}, {"method": "specialized"}, *GENERAL_METHODS]


def method_id(options):
    return "-".join(options.values())


def simplex(n):
    u = pp.real(n, lower=0)
    return [pp.Simplex(n), pp.Polytope(u, [u.sum() == 1])]


def birkhoff(m):
    return [pp.Birkhoff(m), workloads.assignment(m, side_constraint=False)]


def budget(n, lower, upper):
    y = pp.binary(n)
    return [
        pp.Budget(n, lower=lower, upper=upper),
        pp.Polytope(y, [y.sum() >= lower, y.sum() <= upper]),
    ]


def order_simplex(n):
    y = pp.binary(n - 1)
    return [pp.OrderSimplex(n), pp.Polytope(y, [y[1:] <= y[:-1]])]


GENERAL_SETS = {
    "assignment": lambda: workloads.assignment(4),
    "tree": lambda: workloads.tree_with_budget(21, 4),
    "groups": lambda: workloads.overlapping_groups(20, 4),
    "orders": lambda: workloads.pairwise_orders(5),
    "flow": lambda: workloads.grid_flow(4),
}


def optimality_gap(convex_set, geometry, scores, u):
    """Return max over the set of ⟨θ − ∇Ω(u), v − u⟩, which is 0 only at the projection."""
    pull = scores - (u if geometry == "euclidean" else np.log(np.maximum(u, 1e-300)) + 1)
    best = pp.argmax(convex_set, pull, relax=True)
    return (pull * (best - u)).reshape(len(u), -1).sum(axis=1)
