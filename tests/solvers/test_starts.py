"""The methods that only start Newton's, and its dense factor: each must reach the answer itself."""

import numpy as np
import pytest

import polyproj as pp
from examples.benchmarks import stress, workloads
from polyproj.core.arrays import read_only
from polyproj.solvers.polyhedral.driver import link_of
from polyproj.solvers.polyhedral.presolve import presolve
from polyproj.solvers.polyhedral.starts import Problems, find_start


def first_points(convex_set, scores, geometry):
    """Return the points that the start's multipliers give, with no step of Newton's."""
    domain = presolve(convex_set._linear_system())
    multipliers = np.empty((len(scores), domain.rows.shape[0]))
    link = link_of(geometry, convex_set.size)
    solver = domain.solver
    problems = Problems(solver.matrix, solver.values, domain.limits, read_only(scores))
    assert find_start(
        problems, link, 1e-9, multipliers, solver.work_per_entry, solver._space, warm=False
    )
    reduced = scores - multipliers @ domain.rows
    free = reduced if geometry == "euclidean" else np.exp(reduced - 1)
    return np.clip(free, domain.limits.lower, domain.limits.upper)


def rows_of(convex_set):
    system = convex_set._linear_system()
    limits = system.row_lower, system.row_upper, system.lower, system.upper
    return stress.Rows(system.matrix.toarray(), *limits)


def with_equalities():
    rows = np.random.default_rng(0).normal(size=(30, 20))
    u = pp.real(20, lower=-1)
    return pp.Polytope(u, [rows[:5] @ u == 0, rows[:2].sum(axis=0) @ u == 0, rows[5:] @ u <= 1])


@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize(
    "build", [workloads.dense_rows, workloads.pairwise_orders, with_equalities]
)
def test_the_active_set_method_meets_the_optimality_conditions(build, scale):
    convex_set = build()
    scores = scale * np.random.default_rng(1).normal(size=(4, convex_set.size))
    points = pp.project(convex_set, scores, method="polyhedral")
    assert first_points(convex_set, scores, "euclidean") == pytest.approx(points, abs=1e-8)
    for row, point in zip(scores, points, strict=True):
        assert stress.is_right(rows_of(convex_set), "euclidean", row, point)


@pytest.mark.parametrize("geometry", ["euclidean", "kl"])
def test_a_dense_factor_of_several_blocks_gives_the_projection(geometry):
    rng = np.random.default_rng(0)
    u = pp.real(150, 0, 1)
    rows = rng.normal(size=(90, 150))
    convex_set = pp.Polytope(u, rows @ u <= rows.sum(axis=1) / 4 + 0.1)
    assert presolve(convex_set._linear_system()).solver._n_dense == 90
    scores = rng.normal(size=150)
    point = pp.project(convex_set, scores, geometry=geometry, method="polyhedral")
    assert stress.is_right(rows_of(convex_set), geometry, scores, point)


def test_raking_to_totals_that_disagree_by_rounding():
    n_people = 50_000
    weights = workloads.raking(n_people)
    scores = np.random.default_rng(0).normal(size=(1, n_people))
    expected = np.exp(scores[0] - 1)
    margins = list(zip(*workloads.survey(n_people), strict=True))
    for chosen, totals in margins * 30:
        expected *= (totals / np.bincount(chosen, expected))[chosen]
    assert first_points(weights, scores, "kl")[0] == pytest.approx(expected, rel=1e-9)
    for geometry in ("euclidean", "kl"):
        (raked,) = pp.project(weights, scores, geometry=geometry, method="polyhedral")
        for chosen, totals in margins:
            assert np.bincount(chosen, raked) == pytest.approx(totals, rel=1e-12)
    assert raked == pytest.approx(expected, rel=1e-9)
