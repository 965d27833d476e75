import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyproj as pp
from polyproj.oracles import argmax_methods
from polyproj.oracles.argmax_methods import argmax_flat, argmax_oracle
from polyproj.sets.outputs import is_output
from polyproj.solvers.min_norm import peeling, search
from tests.catalogue.declared import rivals
from tests.catalogue.own import Searched
from tests.references import RIVAL_OUTPUTS


def test_a_doubly_stochastic_matrix_takes_at_most_five_permutations():
    u = [[0.1, 0.2, 0.7], [0.7, 0.1, 0.2], [0.2, 0.7, 0.1]]
    outputs, weights = pp.mixture(pp.Birkhoff(3), u)
    assert len(weights) <= 5
    assert weights.min() > 0
    assert outputs.dtype == np.int64
    assert_allclose(np.tensordot(weights, outputs, 1), u, atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("convex_set", "dimension"),
    [
        (pp.Birkhoff(7), 36),
        (pp.Budget(9, upper=3), 9),
        (pp.Chain(3, 3), 14),
        (pp.Permutahedron([0.5, 1, 1, 7]), 3),
        (pp.Product(pp.Simplex(3), rivals(5)), 7),
        (pp.Polytope(pp.integer(3, -2, 5)), 3),
        (pp.Hull(np.vander(np.linspace(-1, 1, 9), 4)), 3),
        (Searched(RIVAL_OUTPUTS), 5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_batches_are_rebuilt_from_few_outputs(convex_set, dimension, rng):
    corners = pp.argmax(convex_set, rng.normal(size=(60, *convex_set.shape)))
    shares = np.vstack([rng.dirichlet([c] * 60, 2) for c in (1, 0.01)] + [np.eye(2, 60)])
    u = np.tensordot(shares, corners, 1)
    outputs, weights = pp.mixture(convex_set, u.reshape(3, 2, *convex_set.shape))
    assert weights.shape[:2] == (3, 2)
    assert weights.shape[2] <= dimension + 1
    assert (np.diff(weights, append=0) <= 0).all()
    assert_allclose(weights.sum(axis=-1), 1, atol=1e-14)
    flat = outputs.reshape(6, -1, convex_set.size).astype(float)
    rebuilt = np.einsum("nk,nkj->nj", weights.reshape(6, -1), flat)
    assert_allclose(rebuilt, u.reshape(6, -1), atol=1e-12, rtol=0)
    assert is_output(convex_set, flat.reshape(-1, convex_set.size)).all()


def test_an_output_is_its_own_mixture():
    outputs, weights = pp.mixture(pp.Polytope(pp.integer(2, 0, 5)), [2, 3])
    assert_array_equal(outputs, [[2, 3]])
    assert_array_equal(weights, [1])


def test_short_floats_and_empty_batches():
    assert_allclose(
        pp.mixture(pp.Simplex(3), np.float32([0.1, 0.2, 0.7]))[1], [0.7, 0.2, 0.1], 1e-6
    )
    outputs, weights = pp.mixture(pp.Simplex(3), np.empty((0, 3)))
    assert (outputs.shape, weights.shape) == ((0, 1, 3), (0, 1))


def test_a_point_of_the_relaxation_may_be_no_mixture():
    with pytest.raises(pp.OutsideSetError, match="row 2"):
        pp.mixture(rivals(5), [[0] * 5, [0.4] * 5, [0.5] * 5])
    with pytest.raises(pp.InputError, match="no outputs"):
        pp.mixture(pp.Reals(2), [0, 0])


@pytest.mark.parametrize("declared", [False, True], ids=["named", "declared"])
@pytest.mark.parametrize("n_terms", [3, 400])
def test_a_large_assignment_takes_one_argmax_for_each_output(declared, n_terms, monkeypatch, rng):
    calls = []
    monkeypatch.delattr(search, "Search")
    monkeypatch.setattr(
        argmax_methods, "argmax_flat", lambda *a: calls.append(1) or argmax_flat(*a)
    )
    y = pp.binary((42, 42))
    rules = [y.sum(axis=0) == 1, y.sum(axis=1) == 1]
    permutations = np.array([rng.permutation(np.eye(42)) for _ in range(n_terms)])
    u = np.tensordot(rng.dirichlet(np.ones(n_terms)), permutations, 1)
    outputs, weights = pp.mixture(pp.Polytope(y, rules) if declared else pp.Birkhoff(42), u)
    assert len(weights) <= len(calls) <= 41**2 + 1
    assert (outputs.sum(axis=1) == 1).all()
    assert (outputs.sum(axis=2) == 1).all()
    assert np.linalg.matrix_rank(outputs.reshape(len(weights), -1)) == len(weights)
    assert_allclose(np.tensordot(weights, outputs, 1), u, atol=1e-12, rtol=0)


def test_a_point_that_peeling_does_not_use_up_is_searched_for(rng):
    points = rng.dirichlet(np.ones(len(RIVAL_OUTPUTS)), 30) @ RIVAL_OUTPUTS
    points = np.vstack([points, [0.4] * 5])
    ring = rivals(5)
    peeled = peeling.peel(argmax_oracle(ring), ring._linear_system(), points)
    assert any(weights.sum() < 0.99 for _, weights in peeled)
    outputs, weights = pp.mixture(ring, points)
    assert_allclose(np.einsum("nk,nkj->nj", weights, outputs), points, atol=1e-12, rtol=0)


def test_a_large_integer_program_is_decomposed_on_the_face_of_the_point(rng):
    y = pp.binary(1000)
    weights = rng.integers(1, 200, (2, 1000)) / 10
    knapsacks = pp.Polytope(y, weights @ y <= 500)
    chosen = np.arange(1000) < 30
    sources = chosen | ((rng.random((4, 1000)) < 0.2) & (np.arange(1000) < 50))
    u = rng.dirichlet(np.ones(4)) @ sources
    outputs, shares = pp.mixture(knapsacks, u)
    assert pp.is_output(knapsacks, outputs).all()
    assert_allclose(shares @ outputs, u, atol=1e-9, rtol=0)
    with pytest.raises(pp.OutsideSetError, match="row 1"):
        pp.mixture(knapsacks, [u, np.where(np.arange(1000) < 100, 1, u)])
    with pytest.raises(pp.InputError, match="1000 entries off their bounds"):
        pp.mixture(knapsacks, np.full(1000, 0.01))
