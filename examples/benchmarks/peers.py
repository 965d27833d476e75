"""Specialist tools for the cells of surface.py. Each maps a batch of scores to its answers."""

import math

import numpy as np
import ot
import workloads
from qp_peers import daqp_loop
from scipy import sparse
from scipy.optimize import (
    Bounds,
    LinearConstraint,
    isotonic_regression,
    linear_sum_assignment,
    milp,
)
from scipy.sparse.csgraph import dijkstra
from scipy.special import softmax

import polyproj as pp

MOST_DENSE_ENTRIES = 2_000_000  # DAQP takes its constraints as a dense matrix.


def looped(solve_one):
    return lambda scores: np.array([solve_one(row) for row in scores])


def peers_of(name, convex_set, operation):
    """Return the tools that can do an operation on a set, by their names."""
    match operation:
        case "project":
            return _general_projections(convex_set) | _projections(name, convex_set)
        case "project, KL":
            return _entropic_projections(name, convex_set)
        case "argmax":
            return _argmaxes(name, convex_set) or _integer_solver(convex_set)
    return {}


def _general_projections(convex_set):
    if not isinstance(convex_set, pp.Polytope) or isinstance(convex_set, pp.Arborescence):
        return {}
    system = convex_set._linear_system()
    if system.has_auxiliary or not 0 < system.n_rows * system.size <= MOST_DENSE_ENTRIES:
        return {}
    solve = daqp_loop(system)
    return {"DAQP": lambda scores: solve(scores.reshape(len(scores), -1))}


def _projections(name, convex_set):
    match name:
        case "unit-cube":
            return {"NumPy": lambda scores: scores.clip(0, 1)}
        case "simplex" | "row-stochastic":
            return {"NumPy": _sparsemax}
        case "order-simplex":
            return {"SciPy": looped(lambda row: _decreasing_fit(row).clip(0, 1))}
        case "permutahedron":
            weights = np.sort(convex_set.weights)[::-1]
            return {"SciPy": looped(lambda row: _on_permutahedron(row, weights))}
        case "few auxiliaries":
            plain = workloads.few_auxiliaries(convex_set.size, with_auxiliary=False)
            return {"the set without": lambda scores: pp.project(plain, scores)}
    return {}


def _sparsemax(scores):
    sums = np.sort(scores)[..., ::-1].cumsum(axis=-1) - 1
    levels = (sums / np.arange(1, scores.shape[-1] + 1)).max(axis=-1, keepdims=True)
    return np.maximum(scores - levels, 0)


def _decreasing_fit(values):
    return isotonic_regression(values, increasing=False).x


def _on_permutahedron(scores, decreasing_weights):
    order = np.argsort(-scores)
    point = np.empty_like(scores)
    point[order] = scores[order] - _decreasing_fit(scores[order] - decreasing_weights)
    return point


def _entropic_projections(name, convex_set):
    match name:
        case "simplex" | "row-stochastic":
            return {"SciPy": lambda scores: softmax(scores, axis=-1)}
        case "birkhoff":
            ones = np.ones(convex_set.shape[0])
            return {"POT": _sinkhorn(ones, ones)}
        case "transport":
            return {"POT": _sinkhorn(convex_set.row_sums, convex_set.column_sums)}
        case "raking":
            answers, totals = workloads.survey(convex_set.size)
            return {"IPF in NumPy": looped(lambda row: _raked(row, answers, totals))}
    return {}


def _sinkhorn(*sums):
    return looped(lambda scores: ot.sinkhorn(*sums, -scores, 1.0, stopThr=1e-9))


def _raked(scores, answers, totals):
    weights = np.exp(scores - 1)
    largest_gap = np.inf
    while largest_gap > 1e-9:
        largest_gap = 0.0
        for chosen, wanted in zip(answers, totals, strict=True):
            sums = np.bincount(chosen, weights)
            weights *= (wanted / sums)[chosen]
            largest_gap = max(largest_gap, np.abs(sums - wanted).max())
    return weights


def _argmaxes(name, convex_set):
    match name:
        case "unit-cube":
            return {"NumPy": lambda scores: (scores > 0).astype(int)}
        case "simplex" | "row-stochastic":
            places = np.arange(convex_set.shape[-1])
            return {"NumPy": lambda scores: 1 * (scores.argmax(axis=-1)[..., None] == places)}
        case "permutahedron":
            weights = np.sort(convex_set.weights)
            return {"NumPy": lambda scores: weights[scores.argsort().argsort()]}
        case "birkhoff" | "matching":
            return {"SciPy": looped(_assignment)}
        case "transport":
            sums = convex_set.row_sums.copy(), convex_set.column_sums.copy()
            return {"POT": looped(lambda scores: ot.emd(*sums, scores.max() - scores))}
        case "terrain paths":
            return {"SciPy's Dijkstra": _shortest_paths(math.isqrt(convex_set.size))}
    return {}


def _assignment(scores):
    matching = np.zeros(scores.shape, int)
    matching[linear_sum_assignment(scores, maximize=True)] = 1
    return matching


def _shortest_paths(side):
    tails, heads = workloads.king_moves(side)
    graph = sparse.csr_array((np.ones(len(tails)), (tails, heads)))

    def solve(scores):
        graph.data = -scores[graph.indices]
        _, previous = dijkstra(graph, indices=0, return_predecessors=True)
        path = np.zeros(len(scores), int)
        cell = len(scores) - 1
        while cell >= 0:
            path[cell] = 1
            cell = previous[cell]
        return path

    return looped(solve)


def _integer_solver(convex_set):
    if not isinstance(convex_set, pp.Polytope) or isinstance(convex_set, pp.Arborescence):
        return {}
    system = convex_set._linear_system()
    problem = {
        "constraints": LinearConstraint(system.matrix, system.row_lower, system.row_upper),
        "bounds": Bounds(system.lower, system.upper),
        "integrality": system.integer,
        "options": {"mip_rel_gap": 0, "time_limit": 1},
    }

    def solve(scores):
        costs = np.pad(-scores.ravel(), (0, system.n_columns - system.size))
        result = milp(costs, **problem)
        return result.x[: system.size] if result.success else np.full(system.size, np.nan)

    return {"SciPy's milp": looped(solve)}
