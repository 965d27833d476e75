"""A user's set, through public names alone, can do all that a named set can."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import polyproj as pp
from polyproj.testing import check_set

calls = []


class Levels(pp.ConvexSet):
    """Each entry is a whole number from 0 to `top`."""

    traits = pp.Traits(integer=True, nonnegative=True, own_hull=True)

    def __init__(self, size, top):
        super().__init__(size)
        self.top = top

    def arguments(self):
        return {"size": self.size, "top": self.top}


def project(levels, scores):
    calls.append(len(scores))
    return np.clip(scores, 0, levels.top)


def argmax(levels, scores):
    return levels.top * (scores > 0.0)


def vjp(levels, scores, points, cotangent):
    return np.where((points > 0) & (points < levels.top), cotangent, 0.0)


def marginals(levels, scores):
    values = np.arange(levels.top + 1)
    logits = np.where(values > 0, scores[..., None], 0.0) * values
    totals = logsumexp(logits, axis=-1)
    return totals.sum(axis=1), np.exp(logits - totals[..., None]) @ values


def register(kind, vjp=vjp, marginals=marginals):
    pp.register_projection(kind)(project)
    pp.register_argmax(kind)(argmax)
    pp.register_vjp(kind)(vjp)
    pp.register_marginals(kind)(marginals)


register(Levels)
LEVELS = Levels(3, 2)
OUTPUTS = np.array(list(itertools.product(range(3), repeat=3)))
X = np.random.default_rng(0).normal(size=(80, 3))
Y = 2 * (X > 0)


def test_it_projects_and_decodes_to_integers():
    assert_array_equal(pp.project(LEVELS, [-1.0, 0.5, 7.0]), [0, 0.5, 2])
    best = pp.decode(Levels(3, 1), [0.9, 0.2, 0.6])
    assert best.dtype == np.int64
    assert best.tolist() == [1, 0, 1]
    assert pp.argmax(LEVELS, [0.1, -1.9, 1.2]).tolist() == [2, 0, 2]


def test_it_differentiates_in_pytorch():
    torch = pytest.importorskip("torch")
    from polyproj.torch import project

    scores = torch.tensor([[-1.0, 0.5, 7.0], [1.5, 0.2, -3.0]], dtype=float, requires_grad=True)
    assert torch.autograd.gradcheck(lambda s: project(LEVELS, s), scores)


def test_it_trains_with_the_crf_loss():
    expected = logsumexp(X @ OUTPUTS.T, axis=1) - (X * Y).sum(axis=1)
    assert_allclose(pp.CRFLoss(LEVELS)(X, Y), expected)
    model = pp.StructuredPredictor(LEVELS, surrogate="crf", decoding="map", alpha=1e-2).fit(X, Y)
    assert (model.predict(X) == Y).mean() > 0.95


def test_it_batches_with_its_equals():
    calls.clear()
    points = pp.project([Levels(3, 1 + i % 2) for i in range(6)], np.full((6, 3), 9.0))
    assert calls == [3, 3]
    assert points[:, 0].tolist() == [1, 2] * 3


def test_it_is_explained():
    assert "registered" in str(pp.explain(LEVELS))
    _, info = pp.project(LEVELS, X, return_info=True)
    assert set(info.method) == {"specialized"}


def test_it_is_saved_and_loaded(tmp_path):
    path = tmp_path / "levels.polyproj"
    pp.save(pp.Product(LEVELS, pp.Simplex(2)), path)
    loaded = pp.load(path, types=[Levels]).sets[0]
    assert type(loaded) is Levels
    assert loaded.arguments() == {"size": 3, "top": 2}
    with pytest.raises(pp.InputError, match=r"types=\[Levels\]"):
        pp.load(path)


def test_check_set_passes_all_of_it():
    passed = {outcome.check for outcome in check_set(LEVELS).passed}
    assert {"integer", "nonnegative", "own hull", "same set", "slopes", "gradient"} <= passed


@pytest.mark.parametrize(
    ("top", "members", "functions", "fault"),
    [
        (1.5, {"traits": pp.Traits(integer=True)}, {}, "fractional"),
        (2, {"arguments": lambda self: {"size": 3}}, {}, "lacks top"),
        (2, {"arguments": lambda self: {"size": 3, "top": 1}}, {}, "differs"),
        (2, {}, {"vjp": lambda *given: given[-1]}, "finite differences"),
        (2, {}, {"marginals": lambda s, x: (marginals(s, x)[0], 0 * x + 1)}, "gradient"),
    ],
)
def test_check_set_finds_a_false_claim(top, members, functions, fault):
    kind = type("Faulty", (Levels,), members)
    register(kind, **functions)
    with pytest.raises(AssertionError, match=fault):
        check_set(kind(3, top))
