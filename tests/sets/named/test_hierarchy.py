"""Hierarchies, against the general solvers on their constraints."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyproj as pp
from polyproj.core.geometry import GEOMETRIES
from polyproj.sets.recognition import blocks_of
from tests.sets.named.helpers import awkward_scores, run_argmax, run_projection


def random_edges(size, most_parents, rng):
    order = rng.permutation(size)
    pairs = [(p, c) for c in range(1, size) for p in rng.integers(c, size=most_parents)]
    return order[rng.permutation(pairs)]


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("most_parents", [1, 3])
def test_projection_and_derivative_match_the_general_solver(most_parents, geometry, rng):
    edges = random_edges(40, most_parents, rng)
    hierarchy, scores = pp.Hierarchy(edges, labels=40), awkward_scores(rng, (40,))
    points = run_projection(hierarchy, scores, geometry)
    assert (points[:, edges[:, 1]] <= points[:, edges[:, 0]]).all()
    mild = np.abs(np.nan_to_num(scores, neginf=0)).max(axis=1) < 20
    reference = pp.project(hierarchy, scores[mild], geometry=geometry, method="polyhedral")
    assert_allclose(points[mild], reference, atol=1e-7)
    scores, vector = rng.normal(0.5, size=(2, 6, 40))
    ahead, behind = (
        run_projection(hierarchy, scores + h * vector, geometry) for h in (1e-7, -1e-7)
    )
    product = pp.project_vjp(hierarchy, scores, vector, geometry=geometry)
    assert_allclose(product, (ahead - behind) / 2e-7, atol=1e-6)


@pytest.mark.parametrize("most_parents", [1, 3])
def test_argmax_matches_enumeration(most_parents, rng):
    edges, scores = random_edges(11, most_parents, rng), awkward_scores(rng, (11,))
    outputs = np.array(list(itertools.product([0, 1], repeat=11)))
    outputs = outputs[(outputs[:, edges[:, 1]] <= outputs[:, edges[:, 0]]).all(axis=1)]
    best = run_argmax(pp.Hierarchy(edges, labels=11), scores)
    assert (best[:, None] == outputs).all(axis=2).any(axis=1).all()
    values = np.where(outputs, scores[:, None], 0).sum(axis=2).max(axis=1)
    assert_allclose(np.where(best, scores, 0).sum(axis=1), values, rtol=1e-14)


def test_labels_come_in_order_of_mention_or_as_given():
    edges = [("b", "a"), ("c", "b")]
    assert pp.Hierarchy(iter(edges)).names == ("b", "a", "c")
    assert pp.Hierarchy(edges, labels=list("abcd")).names == tuple("abcd")
    graph = pytest.importorskip("networkx", reason="needs networkx").DiGraph(edges)
    graph.add_node("alone")
    assert pp.Hierarchy(graph).names == ("b", "a", "c", "alone")


def test_hierarchies_that_differ_only_in_names_are_told_apart(tmp_path):
    sets = [pp.Hierarchy([("a", "b")], labels=list(order)) for order in ("ab", "ba")]
    pp.save(sets[1], tmp_path / "set.polyproj")
    for each in (sets, [sets[0], pp.load(tmp_path / "set.polyproj")]):
        assert_array_equal(pp.project(each, [[0, 1], [0, 1]]), [[0.5, 0.5], [0, 1]])


def test_a_declaration_is_recognised_unless_it_has_a_cycle():
    y = pp.binary(4)
    rules = [y[1] <= y[0], y[0] >= y[2], y[3] <= y[1], y[3] - y[2] <= 0]
    (block,) = blocks_of(pp.Polytope(y, rules))
    assert sorted(block.set.arguments()["edges"]) == [(0, 1), (0, 2), (1, 3), (2, 3)]
    assert blocks_of(pp.Polytope(y, [rules, y[0] <= y[3]])) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"edges": [("a", "b")], "labels": ["a"]}, "'b', which is not in labels"),
        ({"edges": {"a": "b"}}, "pairs"),
        ({"edges": []}, "at least 1"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(pp.InputError, match=message):
        pp.Hierarchy(**arguments)
