"""Lists of sets of every kind that is handled differently, built anew for each call."""

import numpy as np

import polyproj as pp

N = 40


def knapsacks(n=N, size=6):
    """One matrix, with repeated and negated rows, and limits that differ in each set."""
    rng, weights = np.random.default_rng(1), np.arange(size) % 4 + 1.0
    sets = []
    for _ in range(n):
        y = pp.integer(size, 0, [1] * (size - 1) + [rng.integers(2)])
        rules = {
            "capacity": 3 * weights @ y <= 3 * rng.uniform(4, 8),
            "load": -weights @ y <= -rng.choice([0.0, 0.5, 1.0]),
            "single": 2 * y[0] <= rng.choice([0, 1, 2]),
            "order": y[1] <= y[2],
        }
        sets.append(pp.Polytope(y, rules))
    return sets


def fair_rankings(n=N):
    rankings, weights = pp.Birkhoff(3), np.array([1, 1 / 2, 1 / 3])
    exposure = weights @ rankings.variable
    return [rankings.subject_to(exposure[0] >= least) for least in np.linspace(0.2, 0.9, n)]


def declared_budgets(n=N):
    y = pp.binary(5)
    return [pp.Polytope(y, [y.sum() <= 1 + row % 3]) for row in range(n)]


def chains(n=9):
    return [pp.Chain(1 + row % 4, 2) for row in range(n)]


def mixed():
    named = [pp.Simplex(6), pp.Budget(6, upper=2), pp.Budget(6, upper=3), pp.Simplex(6)]
    return [named[0], *knapsacks(3), *named[1:], pp.Product(pp.Simplex(2), pp.UnitCube(4))]


def ragged():
    return [
        each for row in zip(knapsacks(4), chains(4), fair_rankings(4), strict=True) for each in row
    ]


LISTS = [knapsacks, fair_rankings, declared_budgets, chains, mixed, ragged]


def scores_for(sets, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=each.shape) for each in sets]


def targets_for(sets):
    return [pp.argmax(*pair) for pair in zip(sets, scores_for(sets, seed=7), strict=True)]


def assert_same(actual, expected, atol=1e-8):
    assert isinstance(actual, list) == (len({np.shape(each) for each in expected}) > 1)
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, atol=atol, rtol=0, strict=True)
