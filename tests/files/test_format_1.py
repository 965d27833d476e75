"""Files that the first release wrote. Every later one must open them: never write them again."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import polyproj as pp
from polyproj.files.archive import _kinds
from tests.files.support import inputs_for

FOLDER = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_models_predict_as_they_did(name):
    model, expected = pp.load(FOLDER / f"{name}.polyproj"), EXPECTED["models"][name]
    X = inputs_for(model)[:4]
    predictions = model.predict(X)
    assert predictions.tolist() == expected["predictions"]
    np.testing.assert_allclose(model.predict_marginals(X), expected["marginals"], atol=1e-6)
    assert model.score(X, predictions[::-1]) == pytest.approx(expected["score"])


def test_sets_are_what_they_were():
    sets = pp.load(FOLDER / "sets.polyproj").sets
    for convex_set, expected in zip(sets, EXPECTED["sets"], strict=True):
        assert convex_set._kind is getattr(pp, expected["type"], type(convex_set))
        assert json.loads(json.dumps(getattr(convex_set, "names", None))) == expected["names"]
        scores = np.cos(np.arange(convex_set.size)).reshape(convex_set.shape)
        np.testing.assert_allclose(pp.project(convex_set, scores), expected["point"], atol=1e-6)


def test_the_files_cover_every_type_of_format_1():
    found = set()
    for path in FOLDER.glob("*.polyproj"):
        with zipfile.ZipFile(path) as archive:
            found |= {each["type"] for each in json.loads(archive.read("polyproj.json"))["records"]}
    assert len(found & {kind.name for kind in _kinds(sets_only=False)}) == 32
