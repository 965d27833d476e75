"""Rounding to float32 never empties a set, drops an output or puts a target outside."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import polyproj as pp

WEIGHTS = np.float32([0.2, 0.4, 0.4])  # They add up to 1 + 1.5e-8.


def tensor(array):
    return pytest.importorskip("torch").tensor(array)


@pytest.mark.parametrize("form", [np.asarray, list, tensor, pd.Series, pl.Series, pa.array])
def test_weights_that_fill_a_budget_keep_their_output(form):
    y = pp.binary(3)
    assert_array_equal(pp.argmax(pp.Polytope(y, [y @ form(WEIGHTS) <= 1]), [1, 1, 1]), [1, 1, 1])


@pytest.mark.parametrize(
    "code",
    [
        "w @ y <= 1",
        "w @ y == 1",
        "-w @ y >= -1",
        "(y * w).sum() <= 1",
        "(y[::-1] * w[::-1]).mean() * 3 <= 1",
        "sum(y[i] * w[i] for i in range(3)) <= 1",
        "pp.at_most(1, [w[0] * y[0], 0.4 * y[1], 0.4 * y[2]])",
        "y[0] / np.float32(0.7) <= 1 / 0.7",
        "y @ [w[0], 0.4, 0.4] <= 1",
        "w @ (2 - y) <= y[0]",
        "0.8 * y[0] + w[0] <= 1",
        "0.7 * y[0] <= np.float32(0.7)",
        "pp.between(w[0], 0.2 * y[0], np.float32(0.7) - 0.5 * y[1])",
        "sparse.csr_array(w[None]) @ y <= 1",
        "y @ pd.DataFrame({'single': w, 'double': 0.1}) <= 1",
    ],
)
def test_rounding_is_followed_through_expressions(code):
    y = pp.binary(3)
    rule = eval(code, {"y": y, "w": WEIGHTS, "np": np, "pd": pd, "pp": pp, "sparse": sparse})
    assert pp.contains(pp.Polytope(y, rule), [1, 1, 1], tol=0)


def test_a_transport_plan_with_margins_of_two_types():
    x = pp.real((5, 5), lower=0)
    plans = pp.Polytope(x, [x.sum(axis=1) == np.float32(0.2), x.sum(axis=0) == 0.2])
    assert_allclose(pp.project(plans, np.zeros((5, 5))), 0.04, rtol=1e-12)


def test_bounds_have_room_too():
    y = pp.real(5, lower=np.float32(0.2))
    assert_allclose(pp.project(pp.Polytope(y, y.sum() == 1), np.zeros(5)), 0.2, rtol=1e-12)


@pytest.mark.parametrize("size", [3, 100, 1000])
@pytest.mark.parametrize("scalar", [np.float32, float])
def test_a_target_is_inside_beside_its_own_sum(size, scalar):
    y = pp.real(size, lower=0)
    for target in 100 * np.random.default_rng(0).random((20, size), dtype=np.float32):
        for total in (target.sum(), target.cumsum()[-1]):
            level = pp.Polytope(y, y.sum() == scalar(total))
            assert pp.contains(level, target)
            assert not pp.contains(level, target * np.float32(1 + 1e-5))
    pp.ProjectionLoss(level)(np.zeros(size), target)


@pytest.mark.parametrize("seed", range(40))
def test_outputs_are_those_of_the_exact_decimals(seed):
    rng = np.random.default_rng(seed)
    low = -(seed % 2)
    grid = np.array(list(itertools.product(range(low, 2), repeat=5)))
    cents = rng.integers(-99, 100, (3, 5))
    upper = cents @ rng.choice(grid)
    lower = upper - [0, 30, 10**4]
    outputs = ((lower <= grid @ cents.T) & (grid @ cents.T <= upper)).all(axis=1)
    unit = 10.0 ** rng.integers(-6, 0)
    types = [(np.float32, np.float32), (np.float32, float), (float, np.float32)][seed % 3]
    limits = ((unit * each).astype(types[1]) for each in (lower, upper))
    rounded = pp.Polytope.from_matrices((unit * cents).astype(types[0]), *limits, bounds=(low, 1))
    assert_array_equal(pp.contains(rounded, grid), outputs)
    scores = np.vstack([grid[outputs][:2], rng.normal(size=(3, 5))])
    best = (scores @ grid[outputs].T).max(axis=1)
    assert_allclose((pp.argmax(rounded, scores) * scores).sum(axis=1), best, rtol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_redundant_equalities_still_meet(seed):
    rng = np.random.default_rng(seed)
    low = [0, -1, -np.inf][seed % 3]
    point, matrix = rng.uniform(0.1, 0.9, 4), rng.normal(size=(7, 4))
    limits = np.float32(matrix @ point)
    rounded = pp.Polytope.from_matrices(
        np.float32(matrix), limits, limits, bounds=(low, 1), integer=False
    )
    assert pp.contains(rounded, point)
    assert_allclose(pp.project(rounded, rng.normal(size=(3, 4))), [point] * 3, atol=1e-5)


def test_the_room_is_no_more_than_rounding():
    y, x = pp.binary(3), pp.real((), lower=0)
    assert pp.argmax(pp.Polytope(y, WEIGHTS @ y <= 1 - 1e-6), [1, 1, 1]).sum() == 2
    assert pp.argmax(pp.Polytope(y, np.float64(WEIGHTS) @ y <= 1), [1, 1, 1]).sum() == 2
    switched_off = pp.Polytope(x, [x <= np.float32(123456.7) * y[0], y[0] == 0])
    assert pp.argmax(switched_off, 1.0) == 0


def test_whole_numbers_and_short_fractions_are_exact():
    def declared(dtype):
        return pp.Polytope.from_matrices(dtype([[1, 0.375, 3e6]]), dtype(0.5), dtype(1e9))

    assert repr(declared(np.float32)) == repr(declared(np.float64))


def test_a_one_sided_matrix_keeps_its_rows():
    assert "1 constraint\n" in repr(pp.Polytope.from_matrices(WEIGHTS[None], None, 1))
    assert "1 constraint\n" in repr(pp.Polytope.from_matrices(WEIGHTS[None], 1, None))


def test_a_stored_set_is_the_same_set(tmp_path):
    y = pp.integer(3, 0, np.float32(1.1))
    declared = pp.Polytope(y, {"full": WEIGHTS @ y == 1, "some": y.sum() >= np.float32(0.1)})
    pp.save(declared, tmp_path / "set.npz")
    pp.write(declared, tmp_path / "set.mps")
    stored = pp.load(tmp_path / "set.npz"), pickle.loads(pickle.dumps(declared))
    assert [repr(each) for each in stored] == [repr(declared)] * 2
    for each in (*stored, pp.read(tmp_path / "set.mps")):
        assert (each._linear_system().matrix != declared._linear_system().matrix).nnz == 0
        assert_array_equal(each._linear_system().upper, y.upper)
        assert_array_equal(pp.argmax(each, [-1, -1, -1]), [1, 1, 1])
