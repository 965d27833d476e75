import json

import numpy as np
import pytest

import polyproj as pp
from polyproj.diagnostics import explanation

ITEMS = pp.UnitCube(3)
KNAPSACKS = [ITEMS.subject_to(ITEMS.variable @ [2, 3, 4] <= most) for most in (3.5, 6, 3.5, 8)]
RAGGED = [pp.Simplex(2), pp.Chain(2, 2), pp.Hull(np.eye(3)), pp.Simplex(2)]
OPTIONS = {"solvers": "clarabel", "time_limit": 60}


@pytest.mark.parametrize(
    ("sets", "batches"), [(KNAPSACKS, [[0, 1, 2, 3]]), (RAGGED, [[0, 3], [1], [2]]), ([], [])]
)
def test_explain_reports_on_each_set_and_on_the_batches(sets, batches):
    reports = pp.explain(sets)
    assert list(reports) == [pp.explain(each) for each in sets]
    assert json.loads(json.dumps(reports.to_dict()))["batches"] == batches
    for text in (repr(reports), reports._repr_html_()):
        assert f"sets: {len(sets)}, batches: {len(batches)}" in text


def test_a_long_list_prints_without_explaining_every_set(monkeypatch):
    surveyed, survey = [], explanation.survey
    monkeypatch.setattr(explanation, "survey", lambda own: surveyed.append(own) or survey(own))
    sets = [pp.Simplex(size) for size in range(2, 30)]
    assert "and 20 more" in repr(pp.explain(sets))
    assert surveyed == sets[:1]


def test_equal_sets_are_explained_in_their_own_names():
    sets = [pp.Polytope(y, y[0] == 1) for y in (pp.binary(["a", "b"]), pp.binary(["c", "d"]))]
    assert [report.fixed for report in pp.explain(sets)] == [pp.explain(s).fixed for s in sets]


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    ("sets", "methods"),
    [(KNAPSACKS, ["auto", "polyhedral", "cvxpy"]), (RAGGED, ["auto", "oracle", "cvxpy"])],
)
def test_compare_runs_the_methods_that_apply_to_every_set(sets, methods, given, rng):
    scores = [rng.normal(size=each.shape) for each in sets] if given else None
    table = pp.compare(sets, scores, **OPTIONS)
    ran = [record for record in table if record.failure is None]
    assert [record.method for record in ran] == methods
    assert all(r.n_rows == 4 and r.distance < 1e-7 and r.violation < 1e-7 for r in ran)
    assert "does not apply: on set" in table[1].failure


def test_compare_judges_each_row_on_its_own_set():
    class Careless(pp.Polytope):
        pass

    pp.register_projection(Careless)(lambda own, scores: np.full(scores.shape, 1 / own.size))
    y = pp.binary(2)
    sets = [pp.Simplex(3), Careless(y, y.sum() == 1)]
    table = {r.method: r for r in pp.compare(sets, [[1, 0, 0], [1, 0]], **OPTIONS)}
    assert table["specialized"].distance == pytest.approx(0.5)
    assert table["polyhedral"].distance < 1e-9


def test_compare_names_mistakes():
    with pytest.raises(pp.InputError, match="one set for each example"):
        pp.compare(KNAPSACKS, np.zeros((2, 3)))
    with pytest.raises(pp.InputError, match="no sets"):
        pp.compare([])
