"""Logic against truth tables, on every route: hulls, clauses, big M and auxiliary variables."""

import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import polyproj as pp
from polyproj.dsl.facets import corners as table_corners
from polyproj.dsl.facets import hull_of
from tests.dsl.support import accepted, corners

GATES = [
    (operator.and_, np.logical_and),
    (operator.or_, np.logical_or),
    (operator.xor, np.logical_xor),
    (pp.iff, np.equal),
    (pp.implies, np.less_equal),
]
COMPARISONS = [operator.le, operator.ge, operator.eq]


def random_formula(rng, y, points, depth):
    """Return a condition on y, and its truth at each point."""
    kind = rng.choice(["bit", "comparison"], p=[0.75, 0.25]) if depth == 0 else rng.integers(9)
    if kind == "bit":
        at = int(rng.integers(len(y)))
        return y[at] == 1 if y.upper[at] > 1 else y[at] & True, points[:, at] == 1
    if kind == "comparison":
        weights = rng.integers(-2, 3, len(y)) * (rng.random(len(y)) < 0.4) * rng.choice([1, 0.5])
        compare, limit = COMPARISONS[rng.integers(3)], rng.integers(-2, 4) / 2
        return compare(y @ weights, limit), compare(points @ weights, limit)
    parts = [random_formula(rng, y, points, rng.integers(max(0, depth - 2), depth)) for _ in "abc"]
    (a, b, c), truths = zip(*parts, strict=True)
    if kind < len(GATES):
        return GATES[kind][0](a, b), GATES[kind][1](*truths[:2])
    return [
        (~a, ~truths[0]),
        (pp.any_of([a, b, c]), np.any(truths, axis=0)),
        (~pp.all_of([a, b, c]), ~np.all(truths, axis=0)),
        (a + b + c >= 2, np.sum(truths, axis=0) >= 2),
    ][kind - len(GATES)]


@pytest.mark.parametrize("seed", range(4))
def test_the_outputs_of_a_random_formula_are_its_truth_table(seed):
    rng = np.random.default_rng(seed)
    for n in range(1, 9):
        y, points = pp.binary(n), corners(n)
        formula, truth = random_formula(rng, y, points, 3)
        np.testing.assert_array_equal(accepted(pp.Polytope(y, formula), points), truth)


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_that_no_truth_table_takes(seed):
    rng = np.random.default_rng(seed)
    for y, points in [
        (pp.binary(12), corners(12)),
        (pp.integer(3, -1, 2), corners(3, range(-1, 3))),
    ] * 4:
        points = rng.permutation(points)[:24]
        formula, truth = random_formula(rng, y, points, 4 if len(y) > 3 else 2)
        np.testing.assert_array_equal(accepted(pp.Polytope(y, formula), points), truth)


ARRAYS = [
    (lambda y: ~(y[1:] & y[:-1]), lambda v: ~(v[1:] & v[:-1])),
    (lambda y: y[[0, 1, 2]] ^ y[[1, 1, 0]] | y[0], lambda v: v[[0, 1, 2]] ^ v[[1, 1, 0]] | v[0]),
    (lambda y: pp.any_of(y, axis=0), lambda v: v.any(0)),
    (lambda y: pp.any_of(y[0] & y[1]) | y[2, 0], lambda v: (v[0] & v[1]).any() | v[2, 0]),
    (lambda y: pp.any_of(pp.all_of(y, 0)), lambda v: v.all(0).any()),
    (lambda y: pp.any_of(y[:2] & ~y[1:]), lambda v: (v[:2] & ~v[1:]).any()),
    (lambda y: ~pp.any_of(pp.all_of(y, 1)), lambda v: ~v.all(1).any()),
    (lambda y: pp.iff(y[0, 0], pp.any_of(y[1:])), lambda v: v[0, 0] == v[1:].any()),
    (lambda y: pp.all_of(y[0] | y[1]) ^ pp.any_of(y), lambda v: (v[0] | v[1]).all() ^ v.any()),
    (lambda y: (y[0] | y[1])[::2], lambda v: (v[0] | v[1])[::2]),
    (lambda y: (y[0] ^ y[1]).sum() == 2, lambda v: (v[0] ^ v[1]).sum() == 2),
    (lambda y: (y.sum(0) >= 2).sum() <= 1, lambda v: (v.sum(0) >= 2).sum() <= 1),
    (lambda y: pp.implies(y[0, 0], y.sum() <= 4), lambda v: ~v[0, 0] | (v.sum() <= 4)),
    (lambda y: ~(y.sum() == 6), lambda v: v.sum() != 6),
    (lambda y: ~pp.between(y[0].sum(), y[1].sum(), 2), lambda v: not v[0].sum() <= v[1].sum() <= 2),
    (lambda y: pp.implies(y[0, 0] & y[0, 1], y[1:].sum()), lambda v: ~v[0, :2].all() | v[1:].any()),
    (
        lambda y: pp.implies([~y[0, 0], y[0, 1] & y[0, 2]], y[1, 0]),
        lambda v: v[1, 0] | (v[0, 0] & ~v[0, 1:3].all()),
    ),
    (lambda y: y[2] == y[0] * y[1], lambda v: v[2] == v[0] & v[1]),
    (lambda y: y[2] == (y[0] <= y[1]), lambda v: v[2] == (v[0] <= v[1])),
    (
        lambda y: y[0] @ y[1] + y[2, 0] * y.sum() <= 5,
        lambda v: (v[0] & v[1]).sum() + v[2, 0] * v.sum() <= 5,
    ),
    (
        lambda y: (3 * y[0] - 1) @ y[1:].sum(0) >= 2,
        lambda v: (3 * v[0] - 1) @ v[1:].sum(0) >= 2,
    ),
    (lambda y: np.array([True, False, True, False]) | y, lambda v: v[:, 1::2]),
    (lambda y: [y[0, 0], 1 - y[1, 1], True], lambda v: v[0, 0] & ~v[1, 1]),
    (lambda y: [pp.all_of([]), ~pp.any_of(y[:0]), y[:0] | y[:0]], lambda v: True),
    (lambda y: pp.any_of([]), lambda v: False),
    (lambda y: pp.any_of([y[0], y[1] & y[2]], axis=0), lambda v: v[0] | v[1] & v[2]),
]


@pytest.mark.parametrize(("rule", "meaning"), ARRAYS)
def test_arrays_of_rules_mean_what_they_say(rule, meaning):
    y, rng = pp.binary((3, 4)), np.random.default_rng(0)
    points = corners(12) == 1
    truth = np.array([np.all(meaning(point.reshape(3, 4))) for point in points])
    some = np.concatenate([rng.permutation(np.flatnonzero(truth == each))[:15] for each in (0, 1)])
    np.testing.assert_array_equal(accepted(pp.Polytope(y, rule(y)), 1 * points[some]), truth[some])


@pytest.mark.parametrize(
    ("rule", "meaning"),
    [
        (lambda a, b, c, d: pp.implies(a & ~b, c | d), lambda a, b, c, d: ~a | b | c | d),
        (lambda a, b, c, d: pp.iff(a, b | c), lambda a, b, c, d: a == b | c),
        (lambda a, b, c, d: a ^ b ^ c, lambda a, b, c, d: a ^ b ^ c),
        (lambda a, b, c, d: pp.iff(a | b, c ^ d), lambda a, b, c, d: a | b == c ^ d),
        (lambda a, b, c, d: ~(a & b | b & c | a & c), lambda a, b, c, d: 1 * a + b + c <= 1),
        (lambda a, b, c, d: c == a * b, lambda a, b, c, d: c == a & b),
    ],
)
def test_a_small_rule_projects_on_exactly_its_hull(rule, meaning):
    y, points = pp.binary(4), corners(4)
    declared, outputs = pp.Polytope(y, rule(*y)), points[meaning(*(points.T == 1))]
    assert "n_auxiliary" not in declared.to_matrices()
    scores = np.random.default_rng(0).normal(0.5, 1, (20, 4))
    for score, u in zip(scores, pp.project(declared, scores), strict=True):
        assert ((outputs - u) @ (score - u)).max() < 1e-8  # No output lies beyond it.
        averages = np.vstack([outputs.T, np.ones(len(outputs))])
        assert linprog(np.zeros(len(outputs)), A_eq=averages, b_eq=[*u, 1]).success


def test_facets_give_the_best_of_the_points_for_any_scores():
    rng = np.random.default_rng(0)
    for n, share in [(3, 0.3), (4, 0.2), (4, 0.6), (5, 0.1), (5, 0.5), (6, 0.1), (6, 0.9)]:
        holds = rng.random(2**n) < share
        rows, is_equality = hull_of(holds.tobytes())
        rows = np.vstack([rows, -rows[is_equality]])
        for scores in rng.normal(size=(5, n)):
            best = linprog(scores, -rows[:, 1:], rows[:, 0], bounds=(0, 1)).fun
            assert best == pytest.approx((table_corners(n)[holds] @ scores).min())


def n_auxiliary(y, rules):
    return pp.Polytope(y, rules).to_matrices().get("n_auxiliary", 0)


def test_auxiliary_variables_come_only_where_clauses_would_be_many():
    y = pp.binary(40)
    assert n_auxiliary(y, pp.implies(pp.all_of(y[:20]), pp.any_of(y[20:]))) == 0
    assert n_auxiliary(y, pp.iff(y[0], pp.any_of(y[1:]))) == 0
    assert n_auxiliary(y, pp.implies(y[0] & y[1], y.sum() <= 9)) == 0
    assert n_auxiliary(y, y[0] & y[1] | y[2] & y[3] | pp.any_of(y[4:])) == 0
    assert n_auxiliary(y, pp.any_of(y[:20] & y[20:])) == 20


def test_a_repeated_part_has_one_variable():
    y = pp.binary(4)
    declared = pp.Polytope(y, [(y[0] & y[1]) + y[2] <= 1, y[1] * y[0] + y[3] <= 1])
    later = pickle.loads(pickle.dumps(declared)).subject_to((~y[0] | ~y[1]) + y[2] >= 1)
    assert later.to_matrices()["n_auxiliary"] == 1


def test_a_long_parity_stays_small():
    y, parity = pp.binary(1200), False
    for entry in y:
        parity = entry ^ parity
    assert pp.Polytope(y, parity).to_matrices()["A"].shape[0] < 6 * len(y)


def test_conditions_on_real_numbers():
    x, on = pp.real((), 0, 10), pp.binary(())
    declared = pp.Polytope({"x": x, "on": on}, [(x <= 2) | (x >= 4), pp.iff(on, x >= 7)])
    points = np.array([[0, 0], [2, 0], [4, 0], [6.999, 0], [7, 1], [3, 0], [7, 0], [6.999, 1]])
    assert accepted(declared, points).tolist() == [True] * 5 + [False] * 3
    best = pp.argmax(declared, [1, -100])
    assert 7 - 1e-5 < best[0] < 7
    assert best[1] == 0


def test_a_product_with_a_signed_factor():
    x, on, z = pp.real(2, -3, 5), pp.binary(2), pp.real(2)
    declared = pp.Polytope({"x": x, "on": on, "z": z}, z == on * (2 * x + 1))
    best = pp.argmax(
        declared, [[0.1, -0.1, 0, 0, 1, 1], [0.1, -0.1, 0, 0, -1, -1], [9, 9, 0, 0, -1, 1]]
    )
    expected = [[5, 5, 1, 1, 11, 11], [-3, -3, 1, 1, -5, -5], [5, 5, 0, 1, 0, 11]]
    np.testing.assert_allclose(best, expected, atol=1e-9)


def test_labelled_booleans_are_aligned():
    y = pp.binary(["a", "b"])
    assert pp.argmax(pp.Polytope(y, pd.Series({"b": True, "a": False}) | y), [-1, -1]).tolist() == [
        1,
        0,
    ]


def test_rules_print_as_they_were_written(tmp_path):
    y, room = pp.binary(["a", "b", "c"]), pp.parameter("room")
    a, b, c = y
    rules = {
        "one": ~(a & b),
        "state": pp.iff(a | b, b ^ c),
        "few": pp.implies(c, y.sum() <= room),
        "each": y[:2] | (1 - c),
        "count": (a & c) + b <= 1,
    }
    declared = pp.Polytope(y, rules)
    assert repr(declared).splitlines()[2:] == [
        "  room = parameter('room')",
        "  z1 = binary(1)",
        "  one: ~(y['a'] & y['b'])",
        "  state: iff(y['a'] | y['b'], y['b'] ^ y['c'])",
        "  few: implies(y['c'], y['a'] + y['b'] + y['c'] <= room)",
        "  each['a']: y['a'] | (1 - y['c'])",
        "  each['b']: y['b'] | (1 - y['c'])",
        "  count: y['b'] + z1[0] <= 1",
        "  count: iff(z1[0], y['a'] & y['c'])",
    ]
    assert "<= room), given room=2" in repr(declared.given(room=2))
    pp.save(declared, tmp_path / "set")
    assert repr(pp.load(tmp_path / "set")) == repr(declared)


def test_a_conflict_names_the_entries_of_logical_rules():
    y = pp.binary(["a", "b"])
    with pytest.raises(
        pp.InfeasibleError, match=r"'differ' and constraint 'both'\['a'\]|'both'\['a'\]"
    ):
        pp.argmax(pp.Polytope(y, {"differ": y[0] ^ y[1], "both": y & True}), [0, 0])
