"""Ranking by division, beside a sort of all the outputs."""

import numpy as np
import pytest

import polyproj as pp
from polyproj.oracles.argmax_methods import argmax_oracle
from polyproj.solvers.linear import k_best

BINARY = [pp.Birkhoff(4), pp.Hierarchy([(0, 1), (0, 2), (1, 3), (2, 3), (2, 4), (5, 4)])]
WHOLE = [
    pp.Transport([2, 3, 1], [2, 2, 2]),
    pp.Polytope(y := pp.integer(3, -1, 2), [1, 2, 3] @ y <= 2),
]


@pytest.mark.parametrize("convex_set", BINARY + WHOLE)
@pytest.mark.parametrize("digits", [0, 9], ids=["ties", "no ties"])
def test_boxes_that_wait_hide_no_output(convex_set, digits, monkeypatch, rng):
    monkeypatch.setattr(k_best, "_FIRST_ENTRIES", 0)  # Solve as few as can be at a time.
    outputs = pp.list_outputs(convex_set).reshape(-1, convex_set.size)
    scores = rng.normal(size=convex_set.size).round(digits)
    for k in (1, 5, len(outputs) + 1):
        if convex_set in BINARY:
            best = k_best.by_forcing(argmax_oracle(convex_set), scores, k)
        else:
            best = k_best.by_limits(convex_set._linear_system(), scores, k)
        assert len(np.unique(best, axis=0)) == min(k, len(outputs))
        assert best @ scores == pytest.approx(np.sort(outputs @ scores)[::-1][:k])
