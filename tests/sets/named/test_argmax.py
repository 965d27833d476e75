"""Every compiled argmax, against a list of all outputs."""

from fractions import Fraction
from itertools import permutations, product

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import polyproj as pp
from tests.sets.named.helpers import awkward_scores, run_argmax


def label_sets(size, lower, upper):
    return [y for y in product((0, 1), repeat=size) if lower <= sum(y) <= upper]


CASES = [
    *[(pp.UnitCube(d), label_sets(d, 0, d)) for d in (1, 4)],
    *[(pp.Simplex(d), np.eye(d)) for d in (1, 2, 9)],
    *[
        (pp.Budget(d, lower=lower, upper=upper), label_sets(d, lower, upper))
        for d, lower, upper in [(1, 0, 0), (1, 1, 1), (4, 0, 2), (5, 2, 3), (6, 3, 3), (4, 3, 4)]
    ],
    *[(pp.OrderSimplex(k), np.tri(k, k - 1, -1)) for k in (2, 3, 12)],
    *[(pp.RowStochastic(m), list(product(np.eye(m), repeat=m))) for m in (1, 3)],
    *[(pp.Birkhoff(m), list(permutations(np.eye(m)))) for m in (1, 2, 3, 4)],
    *[
        (pp.Permutahedron(weights), list(permutations(weights)))
        for weights in [(2,), (1, 3, 2), (0, 2, 0, 2), (1.5, 0, -1, 0), (2, -2, 1), (0, -1, -3)]
    ],
]


def exact_value(scores, output):
    return sum(Fraction(s) * Fraction(y) for s, y in zip(scores, output, strict=True) if y)


@pytest.mark.parametrize(("convex_set", "outputs"), CASES)
def test_argmax_is_a_best_output(convex_set, outputs, rng):
    outputs = np.array(outputs, dtype=float).reshape(len(outputs), -1)
    scores = awkward_scores(rng, convex_set.shape)
    found = run_argmax(convex_set, scores).reshape(len(scores), -1)
    for row, output in zip(scores.reshape(found.shape), found, strict=True):
        allowed = outputs[~outputs[:, row == -np.inf].any(axis=1)]
        if len(allowed):
            assert (allowed == output).all(axis=1).any()
            assert exact_value(row, output) == max(exact_value(row, y) for y in allowed)
        else:
            assert np.isnan(output).any()


@pytest.mark.parametrize(
    ("convex_set", "scores", "expected"),
    [
        (pp.UnitCube(3), [0, -0.0, 1e-300], [0, 0, 1]),
        (pp.Simplex(3), [1, 2, 2], [0, 1, 0]),
        (pp.Budget(4, upper=2), [1, 1, 3, 1], [1, 0, 1, 0]),
        (pp.Budget(4, lower=2), [-1, 0, 0, 0], [0, 1, 1, 0]),
        (pp.Budget(3, upper=2), [0, 1, 0], [0, 1, 0]),
        (pp.OrderSimplex(5), [1, 0, -1, 1], [1, 0, 0, 0]),
        (pp.OrderSimplex(4), [1e17, -1, 2], [1, 1, 1]),
        (pp.Permutahedron([1, 2, 3, 4]), [-0.0, -1, 0, -1], [4, 2, 3, 1]),
        (pp.Birkhoff(3), np.ones((3, 3)), np.eye(3)),
    ],
)
def test_ties_go_to_the_lowest_index(convex_set, scores, expected):
    np.testing.assert_array_equal(run_argmax(convex_set, [scores]), [expected])


def test_long_budgets_match_a_stable_sort(rng):
    scores = np.round(3 * rng.normal(size=(20, 500)))
    ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    labels = pp.Budget(500, lower=70, upper=70)
    np.testing.assert_array_equal(run_argmax(labels, scores), ranks < 70)


@pytest.mark.parametrize("mask", [0, -1e9, -1e30, np.finfo(float).min])
def test_assignments_match_scipy_beside_a_column_of_huge_scores(mask, rng):
    scores = rng.normal(size=(10, 40, 40))
    scores[:, :, 3] = 0
    expected = [np.eye(40)[linear_sum_assignment(matrix, maximize=True)[1]] for matrix in scores]
    scores[:, :, 3] = mask
    np.testing.assert_array_equal(run_argmax(pp.Birkhoff(40), scores), expected)
