"""`is_output`, `violations` and multipliers, against brute force and differences of the optimum."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyproj as pp
from polyproj.core.geometry import GEOMETRIES
from tests.dsl.support import corners


def bags(room):
    y = pp.binary(["a", "b", "c", "d"])
    rules = {
        "fits": y @ [1, 2, 2, 3] <= room,
        "pairs": (y[:2] & y[2:]).sum() <= 1,
        "even": y.sum() == 2 * pp.integer((), 0, 2),
        "each": [y[0] <= y[1], 3 * y[2] <= 3 * y[3]],
    }
    return pp.Polytope(y, rules)


def test_violations_and_outputs_are_those_of_brute_force():
    v, room = corners(4), np.arange(16) % 9
    expected = {
        "fits": np.maximum(v @ [1, 2, 2, 3] - room, 0),
        "pairs": np.maximum((v[:, :2] & v[:, 2:]).sum(1) - 1, 0),
        "even": v.sum(1) % 2,
        "each": np.maximum(v[:, 0] > v[:, 1], 3 * (v[:, 2] > v[:, 3])),
    }
    for sets in (bags(pp.parameter("room")).given(room=room), list(map(bags, room))):
        assert_allclose(pd.DataFrame(pp.violations(sets, v)), pd.DataFrame(expected))
        assert_array_equal(pp.is_output(sets, v), sum(expected.values()) == 0)


def test_violations_keep_the_batch_shape_and_name_bounds_only_if_broken():
    y = pp.binary(["a", "b"])
    declared = pp.Polytope(y, [{"order": y["a"] <= y["b"]}, y.sum() <= 1.5])
    assert pp.violations(declared, pd.Series({"b": 0, "a": 1})) == {"order": 1, "constraint 1": 0}
    assert pp.violations(declared, [0, 3]) == {"order": 0, "constraint 1": 1.5, "bounds": 2}
    assert pp.violations(declared, np.zeros((2, 0, 2)))["order"].shape == (2, 0)
    marginals = pp.project(declared, np.float32([[0.9, 0.83], [0.7, 1.3]]))
    assert not np.any([*pp.violations(declared, marginals).values()])
    assert not pp.is_output(declared, marginals).any()


def test_the_sets_of_a_list_keep_their_own_names_and_shapes():
    def capped(name, size, most):
        y = pp.binary(size)
        return pp.Polytope(y, {name: y @ np.arange(2, 2 + size) <= most})

    sets = [capped("x", 2, 1), capped("x", 3, 1), capped("z", 2, 2)]
    ones = [np.ones(each.size) for each in sets]
    found = pp.violations(sets, ones)
    assert (found["x"].tolist(), found["z"].tolist()) == ([4, 8, 0], [0, 0, 3])
    assert pp.is_output(sets, [[0, 0], [0, 1, 0], [1, 0]]).tolist() == [True, False, True]
    found = pp.project(sets, ones, return_info=True)[1].multipliers
    assert_allclose([found["x"][[0, 2]], found["z"][[0, 2]]], [[4 / 13, 0], [0, 3 / 13]])


def test_outputs_of_other_sets_and_in_float32(da):
    hull, share = pp.Hull([[0, 1], [2, 0]]), pp.real(3, 0)
    assert pp.is_output(hull, [[2, 0], [1, 0.5]]).tolist() == [True, False]
    for real in (
        pp.Polytope(share, share.sum() == 0.7),
        pp.Polytope(share, share.sum() == 0.3 + 0.4 * pp.binary(())),
        pp.Permutahedron([0.1, 0.2, 0.7]),
        pp.Product(pp.Hull([[0.1, 0], [0, 0.2]]), pp.UnitCube(1)),
    ):
        best = pp.argmax(real, np.float32([3, 2, 1]))
        assert pp.is_output(real, np.float32([best, best * 0.999])).tolist() == [True, False]
    assert pp.is_output(pp.Birkhoff(2), da.ones((3, 2, 2))).compute().tolist() == [False] * 3
    with pytest.raises(pp.InputError, match="Hull has no rules"):
        pp.violations(hull, [0, 0])


def priced(shift, lifted):
    """Return a set whose six limits are loosened, or for the equality raised, by `shift`."""
    u = pp.real(5, 0, 1)
    first = pp.real((), 0, 9) if lifted else 40 * u[0]
    rules = {
        "total": -2 * u.sum() == -4 + shift[0],
        "least": u[1] + 3 * u[2] >= 2.2 - shift[1],
        "caps": 4 * u[3:] <= shift[2:4] + np.array([1, 2]),
        "twin": 2 * u[1] + 6 * u[2] >= 2 - shift[4],
        "first": first <= 8 + shift[5],
    }
    return pp.Polytope(u, [rules, {"tie": 40 * u[0] <= first} if lifted else []])


@pytest.mark.parametrize("lifted", [False, True])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_multipliers_are_the_slopes_of_the_optimum(geometry, lifted, rng):
    declared, scores = priced(pp.parameter("shift", 6), lifted), rng.normal(size=(8, 5))
    scores[0, 3] = -np.inf

    def optimum(shift):
        u = pp.project(declared.given(shift=shift), scores, geometry=geometry, tol=1e-11)
        return (np.where(u == 0, 0, scores) * u).sum(1) - GEOMETRIES[geometry](u)

    slopes = np.transpose([optimum(step) - optimum(-step) for step in 1e-4 * np.eye(6)]) / 2e-4
    assert (np.abs(slopes).max(axis=0) > 1e-3).sum() == 5  # All bind but the loose twin.
    for sets in (priced(np.zeros(6), lifted), declared.given(shift=np.zeros((8, 6)))):
        found = pp.project(sets, scores, geometry=geometry, return_info=True)[1].multipliers
        assert_allclose(np.column_stack([*found.values()])[:, :6], slopes, atol=1e-5)


@pytest.mark.parametrize("method", ["specialized", "polyhedral", "oracle", "cvxpy"])
def test_multipliers_come_with_every_method(method):
    scores = np.array([[[0.9, 0.6, -0.4]]])
    info = pp.project(pp.Simplex(3), scores, method=method, return_info=True)[1]
    scores[:] = 0
    (threshold,) = pickle.loads(pickle.dumps(info)).multipliers.values()
    assert_allclose(threshold, [[0.25]])


def test_multipliers_of_logic_lists_and_repeats():
    y = pp.binary(4)
    rules = {"apart": ~(y[:2] & y[2:]), "again": [y[0] + y[2] <= 1, y[1] <= 1]}
    found = pp.project(pp.Polytope(y, rules), [1, 3, 1, 0], return_info=True)[1].multipliers
    assert_allclose([found["apart"][0], *found["again"]], [0.25, 0.25, 0], atol=1e-9)
    ranged = pp.Polytope(y, {"range": pp.between(y[2], y[0], y[3] + 0.2)})
    found = pp.project(ranged, [[0, 0, 1, 1], [1, 0, 0, 0]], return_info=True)[1].multipliers
    assert_allclose(found["range"], [-0.5, 0.4])
    off = pp.Polytope(y, {"off": y[0] == 0})
    assert pp.project(off, np.ones(4), geometry="kl", return_info=True)[1].multipliers == {
        "off": np.inf
    }
