"""Guessing auxiliary variables: it never vouches for a point outside, and it finds most inside."""

import numpy as np
import pytest

import polyproj as pp
from examples.benchmarks import workloads
from polyproj.solvers.linear.completion import complete
from polyproj.solvers.linear.program import LinearProgram


@pytest.mark.parametrize("name", workloads.WITH_AUXILIARY)
def test_outputs_need_no_solver(name):
    convex_set = workloads.WITH_AUXILIARY[name]()
    outputs = pp.argmax(convex_set, np.random.default_rng(0).normal(size=(10, *convex_set.shape)))
    flat = outputs.reshape(10, -1).astype(float)
    assert complete(convex_set._linear_system(), flat, whole=True)[1].all()


@pytest.mark.parametrize("seed", range(10))
def test_a_guess_is_accepted_only_where_the_solver_finds_values(seed):
    rng = np.random.default_rng(seed)
    y = pp.binary(4)
    everything = pp.concatenate([y, pp.binary(2), pp.real(2, lower=-1)])
    A = rng.integers(-2, 3, (5, 8)) * (rng.random((5, 8)) < 0.6)
    A[:, 0] = 1  # So that each row is tied to the set.
    polytope = pp.Polytope(y, A @ everything <= rng.integers(0, 3, 5))
    system = polytope._linear_system()
    corners = np.indices((2,) * 4).reshape(4, -1).T.astype(float)
    program = LinearProgram(system)
    has_values = np.array([program.completion(corner) is not None for corner in corners])
    assert not (complete(system, corners, whole=True)[1] & ~has_values).any()
    assert pp.is_output(polytope, corners).tolist() == has_values.tolist()


def test_a_near_miss_is_left_to_the_projection():
    ball = workloads.total_variation(5, radius=1)
    points = np.array([[0, 0.5, 0, 0, 0], [0, 0.5 + 1e-7, 0, 0, 0]])
    assert complete(ball._linear_system(), points, whole=False)[1].tolist() == [True, False]
    assert pp.contains(ball, points).tolist() == [True, False]


@pytest.mark.parametrize("big", [1, 1e6, 1e12])
def test_free_auxiliaries_excuse_no_miss(big):
    x = pp.real(1)
    a = pp.real(2)
    polytope = pp.Polytope(x, [x + big * (a[0] - a[1]) <= 1, a[0] == a[1]])
    points = np.array([[1.0], [1 + 1e-7], [1.3], [1e306]])
    assert (
        complete(polytope._linear_system(), points, whole=True)[1].tolist() == [True] + [False] * 3
    )
