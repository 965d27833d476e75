"""Classes whose order is not the sorted one, in scikit-learn's tools that assume it is."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_predict

import polyproj as pp

GRADES = ["mild", "severe", "critical"]
X = np.random.default_rng(0).uniform(-1.5, 1.5, size=(90, 1))
STEPS = np.digitize(X[:, 0], [-0.5, 0.5])
NAMES = np.array(GRADES)[STEPS]
SORTED = [2, 0, 1]  # The steps of critical, mild and severe.
COSTS = np.array([[0, 1, 2], [5, 0, 1], [20, 5, 0]])

kinds = pytest.mark.parametrize("kind", [pp.OrdinalClassifier, pp.MulticlassClassifier])


@kinds
@pytest.mark.parametrize("costs", [None, COSTS, pd.DataFrame(COSTS, GRADES, GRADES).iloc[::-1]])
def test_sorting_changes_the_columns_and_not_the_model(kind, costs):
    model = kind(GRADES, target_loss=costs, sort_classes=True).fit(X, NAMES)
    plain = kind(target_loss=None if costs is None else COSTS).fit(X, STEPS)
    assert model.classes_.tolist() == sorted(GRADES)
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X)[:, SORTED])
    assert_array_equal(model.predict(X), np.array(GRADES)[plain.predict(X)])
    assert model.score(X, NAMES) == plain.score(X, STEPS)


@kinds
@pytest.mark.parametrize("classes", [GRADES, [3, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, ensemble=False, cv=2),
        lambda model: BaggingClassifier(model, n_estimators=2, random_state=0),
        lambda model: VotingClassifier([("one", model)], voting="soft"),
        lambda model: VotingClassifier([("one", model)], voting="hard"),
    ],
)
def test_ensembles_are_accurate(kind, classes, wrap):
    y = np.array(classes)[STEPS]
    assert wrap(kind(classes, sort_classes=True)).fit(X, y).score(X, y) > 0.9


@kinds
def test_cross_validated_probabilities_keep_the_scale(kind):
    options = {"cv": KFold(2), "method": "predict_proba"}
    found = cross_val_predict(kind(GRADES, sort_classes=True), X, NAMES, **options)
    assert_array_equal(found, cross_val_predict(kind(), X, STEPS, **options)[:, SORTED])


def test_a_scorer_of_probabilities():
    model = pp.OrdinalClassifier(GRADES, geometry="kl", sort_classes=True).fit(X, NAMES)
    plain = pp.OrdinalClassifier(geometry="kl").fit(X, STEPS)
    expected = np.log(plain.predict_proba(X)[np.arange(len(X)), STEPS]).mean()
    assert_allclose(get_scorer("neg_log_loss")(model, X, NAMES), expected)


def test_calibration_of_unsorted_columns_warns_with_the_remedy():
    y = pd.Series(pd.Categorical(NAMES, GRADES, ordered=True))
    with pytest.warns(UserWarning, match="sort_classes=True"):
        CalibratedClassifierCV(pp.OrdinalClassifier(), ensemble=False, cv=2).fit(X, y).predict(X)
    with pytest.warns(UserWarning, match=r"pass classes=\["):
        BaggingClassifier(pp.OrdinalClassifier(sort_classes=True), n_estimators=1).fit(X, y)


@kinds
def test_only_unsorted_columns_without_a_choice_warn(kind):
    with pytest.warns(UserWarning, match="sort_classes=False"):
        default = kind(GRADES).fit(X, NAMES).predict_proba(X)
    with warnings.catch_warnings(action="error"):
        kind(GRADES).fit(X, NAMES).predict(X)
        kind(sorted(GRADES)).fit(X, NAMES).predict_proba(X)
        assert_array_equal(kind(GRADES, sort_classes=False).fit(X, NAMES).predict_proba(X), default)


@pytest.mark.parametrize(("sort", "y"), [(None, STEPS), (True, STEPS % 2)])
def test_numbers_for_the_classes_are_not_guessed_at(sort, y):
    with pytest.raises(pp.InputError, match="renumbered"):
        pp.OrdinalClassifier(GRADES, sort_classes=sort).fit(X, y)


@kinds
def test_a_saved_model_keeps_both_orders(kind, tmp_path):
    model = kind(GRADES, sort_classes=True).fit(X, NAMES)
    pp.save(model, tmp_path / "model.polyproj")
    loaded = pp.load(tmp_path / "model.polyproj")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))


@kinds
def test_a_model_pickled_without_the_option_still_predicts(kind):
    model = kind().fit(X, NAMES if kind is pp.MulticlassClassifier else STEPS)
    expected = model.predict_proba(X)
    del model.sort_classes, model._places
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.get_params()["sort_classes"] is None
    assert_array_equal(loaded.predict_proba(X), expected)
