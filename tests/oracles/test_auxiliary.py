"""Extended formulations, from declaration to prediction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyproj as pp
from tests.sets.hulls import assert_nearest, binary_points

EVEN = binary_points(4, lambda y: y.sum() % 2 == 0)


def even():
    y = pp.binary(4)
    return pp.Polytope(y, y.sum() == 2 * pp.integer(1, 0, 2).sum())


def test_an_integer_auxiliary_binds_the_outputs_and_not_the_convex_set(rng):
    scores = rng.normal(size=(10, 4))
    assert_array_equal(pp.argmax(even(), scores), EVEN[(scores @ EVEN.T).argmax(axis=1)])
    marginals = pp.project(even(), scores)
    assert_allclose(marginals, np.clip(scores, 0, 1), atol=1e-8)
    decoded = pp.decode(even(), marginals)
    assert_allclose(np.vecdot(decoded, 1 - 2 * marginals), ((1 - 2 * marginals) @ EVEN.T).min(1))
    assert_nearest(EVEN, scores, pp.project(pp.Hull.of(even()), scores))


@pytest.mark.parametrize("loss", [pp.PerceptronLoss, pp.HingeLoss, pp.CRFLoss])
def test_losses_over_outputs_see_the_integer_auxiliary(loss, rng):
    scores = rng.normal(size=EVEN.shape)
    assert_allclose(loss(even())(scores, EVEN), loss(pp.Hull(EVEN))(scores, EVEN), atol=1e-12)


@pytest.mark.parametrize("geometry", ["euclidean", "kl"])
def test_a_continuous_auxiliary_trains_like_its_elimination(geometry, rng):
    y, cap, X = pp.binary(3), pp.real(3, 0, 1), rng.normal(size=(8, 2))
    lifted, budget = pp.Polytope(y, [y <= cap, cap.sum() <= 1]), pp.Budget(3, upper=1)
    Y = np.eye(4, 3)[np.arange(8) % 4]
    models = [pp.StructuredPredictor(s, geometry=geometry, alpha=0.3) for s in (lifted, budget)]
    model, twin = (each.fit(X, Y) for each in models)
    assert_allclose(model.objective_, twin.objective_, atol=1e-6)
    assert_array_equal(model.predict(X), twin.predict(X))
