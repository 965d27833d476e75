"""The worked examples at a reduced size. Each stops by itself on an invalid prediction."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: runpy.run_path(str(EXAMPLES / name))["main"]


def test_smaller_sets_of_labels_give_smaller_objectives(load, data_folder):
    models = load("label_budget.py")(data_folder, every=20, alpha=1.0)
    reals, cube, declared, relaxed, hull = (model.objective_ for model in models.values())
    assert reals > cube > declared
    assert hull <= relaxed + 1e-4


def test_smaller_sets_of_routes_give_smaller_objectives(load):
    models = load("routes.py")(side=4, n_trips=260, alpha=0.1)
    reals, cube, flows, routes = (model.objective_ for model in models.values())
    assert reals > cube > flows > routes


def test_tighter_supersets_give_smaller_objectives(load, data_folder):
    models = load("supersets.py")(data_folder, every=160, alphas=[1.0])
    cube, rules, tightened, hull, _ = (model.objective_ for model in models.values())
    assert cube > rules > tightened == pytest.approx(hull, rel=1e-4)
