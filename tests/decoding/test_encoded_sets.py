import itertools
import pickle

import numpy as np
import pytest

import polyproj as pp
from tests.decoding.definitions import CASES
from tests.solvers.support import SCORES, assert_best, by_solver


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("name", ["kendall", "f1", "f1 on some counts"])
@pytest.mark.parametrize("mask", [0.0, -1e30, -np.inf])
def test_argmax_equals_brute_force(name, size, mask, rng):
    case = CASES[name](size)
    outputs = case.outputs.reshape(len(case.outputs), -1)
    for scores in rng.normal(size=(10, case.set.size)):
        spared = outputs[rng.integers(len(outputs))] == 1
        scores[(rng.random(len(scores)) < 0.4) & ~spared] = mask
        left = outputs[~outputs[:, np.isneginf(scores)].any(axis=1)]
        found = pp.argmax(case.set, scores.reshape(case.set.shape)).ravel()
        assert_best(found, scores, left)


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("name", ["kendall", "f1", "f1 on some counts"])
def test_scores_of_any_size(name, kind, rng):
    case = CASES[name](4 if name == "kendall" else 2)
    outputs = case.outputs.reshape(len(case.outputs), -1)
    for _ in range(15):
        scores = SCORES[kind](rng.normal(size=case.set.size), rng)
        assert_best(pp.argmax(case.set, scores.reshape(case.set.shape)).ravel(), scores, outputs)


@pytest.mark.parametrize("m", [9, 18])
def test_rankings_of_more_labels(m, rng):
    orders = pp.PairwiseOrders(m)
    scores = orders.from_ranks(rng.permutation(m)) - 0.5 + 0.6 * rng.normal(size=orders.shape)
    found = pp.argmax(orders, scores)
    np.testing.assert_array_equal(found, by_solver(orders, scores))
    np.testing.assert_array_equal(orders.from_ranks(orders.to_ranks(found)), found)


@pytest.mark.parametrize("counts", [None, [1, 3], [0, 2], [4]])
def test_the_rows_of_label_counts_are_its_hull(counts, rng):
    tags = pp.LabelCounts(4, counts)
    scores = rng.normal(size=(20, *tags.shape))
    u = pp.project(tags, scores)
    # The optimality condition on the hull: no output lies further along θ − u than u does.
    gaps = ((scores - u) * (pp.argmax(tags, scores - u) - u)).sum(axis=(1, 2))
    np.testing.assert_allclose(gaps, 0, atol=1e-8)


def test_ranks():
    orders = pickle.loads(pickle.dumps(pp.PairwiseOrders(["a", "b", "c"])))
    assert orders.names == ("a>b", "a>c", "b>c")
    ranks = np.array(list(itertools.permutations([1, 2, 3]))).reshape(2, 3, 3)
    np.testing.assert_array_equal(orders.to_ranks(orders.from_ranks(ranks - 1)), ranks)
    assert orders.from_ranks([2, 3, 1]).tolist() == [1, 0, 0]
    with pytest.raises(pp.InputError, match="row 1: labels 0 and 2 have the same rank"):
        orders.from_ranks([[1, 2, 3], [1, 2, 1]])
    for pairs in ([1, 0, 1], [0.5, 0.5, 0.5]):
        with pytest.raises(pp.InputError, match="not those of a ranking"):
            orders.to_ranks(pairs)
    for m in (1, 1000):
        with pytest.raises(pp.InputError, match="2 to 300 labels"):
            pp.PairwiseOrders(m)


def test_labels():
    labels = np.array([[0, 0, 0], [1, 0, 1], [0, 1, 1]])
    tags = pickle.loads(pickle.dumps(pp.LabelCounts(3, labels.sum(axis=1))))
    assert (repr(tags), tags.shape) == ("LabelCounts(3, counts=[0, 2])", (3, 1))
    np.testing.assert_array_equal(tags.to_labels(tags.from_labels(labels)), labels)
    with pytest.raises(pp.InputError, match="row 1: 3 labels are on"):
        tags.from_labels([[0, 0, 0], [1, 1, 1]])
    with pytest.raises(pp.InputError, match="0 or 1"):
        tags.from_labels([2, 0, 0])
    for counts in ([], [0], [4], [1.5], [-1]):
        with pytest.raises(pp.InputError, match="counts must be"):
            pp.LabelCounts(3, counts)
