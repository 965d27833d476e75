"""The network simplex method, beside brute force in exact arithmetic and beside SciPy."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linprog

import polyproj as pp
from examples.benchmarks import workloads
from polyproj.oracles.argmax_methods import ARGMAX, Objective
from polyproj.oracles.plan import plan, run
from polyproj.solvers.network.recognition import best_flows, network_of
from tests.solvers.support import SCORES, exact_outputs, exact_value


def random_network(rng, n_nodes, n_arcs, values):
    """Return rows with loose ends, negated rows and ranges, which some point meets."""
    ends = rng.integers(n_nodes + 1, size=(2, n_arcs))
    nodes = np.arange(n_nodes)[:, None]
    A = (1 * (nodes == ends[0]) - (nodes == ends[1])) * rng.choice([-1, 1], (n_nodes, 1))
    centre = A @ rng.choice(values, n_arcs)
    below, above = rng.integers(0, 3, (2, n_nodes)) * (rng.random(n_nodes) < 0.4)
    return A, centre - below, centre + above


def flows_of(polytope, scores, relax=False):
    system = polytope._linear_system()
    return best_flows(system, np.atleast_2d(scores), system.limits, relax=relax)


@pytest.mark.parametrize("kind", SCORES)
def test_the_best_flow_is_exact_at_every_scale(kind):
    rng = np.random.default_rng(0)
    for _ in range(15):
        A, lower, upper = random_network(rng, 4, 6, (-1, 0, 1))
        y = pp.integer(6, -1, 1)
        scores = SCORES[kind](rng.normal(size=6).clip(-2, 2), rng)
        (flow,), (is_valid,) = flows_of(pp.Polytope(y, pp.between(lower, A @ y, upper)), scores)
        outputs = exact_outputs(A, lower, upper, (-1, 0, 1))
        assert is_valid
        assert exact_value(scores, flow) == max(exact_value(scores, each) for each in outputs)


@pytest.mark.parametrize("seed", range(40))
def test_real_flows_with_masks_and_missing_bounds_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    A, lower, upper = random_network(rng, 12, 30, rng.random(5))
    least = rng.choice([0, -0.7, -np.inf], 30, p=[0.6, 0.35, 0.05])
    most = rng.choice([1.3, np.inf], 30, p=[0.9, 0.1])
    y = pp.real(30, least, most)
    scores = np.where(rng.random(30) < 0.1, -np.inf, rng.normal(size=30))
    (flow,), (is_valid,) = flows_of(pp.Polytope(y, pp.between(lower, A @ y, upper)), scores)
    costs = -np.nan_to_num(scores, neginf=0.0)
    bounds = np.where(np.isinf(scores), 0.0, [least, most]).T
    reference = linprog(costs, np.vstack([A, -A]), np.append(upper, -lower), bounds=bounds)
    assert is_valid == reference.success
    if is_valid:
        assert costs @ flow == pytest.approx(reference.fun, abs=1e-9)


def test_costs_on_the_nodes_of_a_grid_give_the_shortest_path():
    paths = workloads.terrain_paths(12)
    costs = np.random.default_rng(0).uniform(1, 9, (3, 144))
    assert plan(paths, ARGMAX, False).name == "network"
    graph = nx.DiGraph(zip(*workloads.king_moves(12), strict=True))
    for cost, path in zip(costs, pp.argmax(paths, -costs), strict=True):
        cells = nx.dijkstra_path(graph, 0, 143, lambda _, head, __, cost=cost: cost[head])
        assert np.flatnonzero(path).tolist() == sorted(cells)


def test_each_example_has_its_own_supplies():
    A, _, _ = random_network(np.random.default_rng(0), 8, 30, (0, 1))
    rng = np.random.default_rng(1)
    supplies = rng.random((5, 30)) @ A.T
    y = pp.real(30, 0, 1)
    flows = pp.Polytope(y, A @ y == pp.parameter("supply", 8))
    scores = rng.normal(size=(5, 30))
    best = pp.argmax(flows.given(supply=supplies), scores)
    for row, supply, flow in zip(scores, supplies, best, strict=True):
        reference = linprog(-row, A_eq=A, b_eq=supply, bounds=(0, 1))
        assert flow == pytest.approx(reference.x, abs=1e-9)


def test_a_fractional_vertex_goes_to_the_integer_solver():
    y = pp.binary(3)
    polytope = pp.Polytope(y, y.sum() <= 1.5)
    objective = Objective(np.array([[3.0, 2.0, 1.0]]))
    assert run(ARGMAX, polytope, objective, False, ("network", "solver")).outputs.tolist() == [
        [1, 0, 0]
    ]


def test_an_odd_cycle_is_no_network():
    y = pp.binary(3)
    assert network_of(pp.Polytope(y, y + y[[1, 2, 0]] <= 1)._linear_system()) is None


@pytest.mark.parametrize("shape", [(40, 3), (3, 40), (9, 9)])
@pytest.mark.parametrize("is_whole", [True, False])
def test_transport_plans_agree_with_scipy(shape, is_whole):
    rng = np.random.default_rng(0)
    masses = rng.integers(0, 3, shape) if is_whole else rng.random(shape) ** 8
    plans = pp.Transport(masses.sum(axis=1), masses.sum(axis=0))
    scores = rng.normal(size=(4, *shape))
    rows = plans.to_matrices()
    best = pp.argmax(plans, scores)
    assert pp.is_output(plans, best).all()
    for row, output in zip(scores, best, strict=True):
        reference = linprog(-row.ravel(), A_eq=rows["A"], b_eq=rows["row_upper"])
        assert (row * output).sum() == pytest.approx(-reference.fun, abs=1e-7)


def test_a_mask_that_leaves_no_plan_is_an_error():
    with pytest.raises(pp.InfeasibleError):
        pp.argmax(pp.Transport([2, 1], [1, 2]), [[0, -np.inf], [0, 0]])
