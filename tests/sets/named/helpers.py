"""Scores of every awkward kind, and direct calls to the registered algorithms."""

import numpy as np

from polyproj.sets.registry import registered

SCALES = (1e-6, 1e-2, 1.0, 5.0, 30.0, 1e3, 1e8)


def _read_only(scores):
    scores = np.array(scores, dtype=float, order="C")
    scores.flags.writeable = False
    return scores


def run_projection(convex_set, scores, geometry, *iterative_arguments):
    found = registered("projection", convex_set, geometry)
    return found.function(convex_set, _read_only(scores), *iterative_arguments)


def run_argmax(convex_set, scores):
    return registered("argmax", convex_set).function(convex_set, _read_only(scores))


def awkward_scores(rng, shape, scales=SCALES):
    """Return a batch with ties, masks, offsets and mixed magnitudes, at each scale."""
    batch = [np.zeros(shape), np.full(shape, -np.inf)]
    for scale in scales:
        noise, other = rng.normal(size=(2, *shape))
        some = rng.random(shape) < 0.3
        batch += [
            scale * noise,
            scale * np.round(noise),
            scale * np.round(noise) + other,
            scale + other,
            -scale + 1e-6 * other,
            np.where(some, -np.inf, scale * noise),
            np.where(some, -np.inf, scale * np.round(other)),
            np.where(some, -1e9, scale * other),
        ]
    return np.array(batch)


def assert_close(points, expected):
    np.testing.assert_allclose(points, expected, rtol=0, atol=1e-9)
