"""Sets known only by a function, and checks that use no solver of the library."""

import itertools

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import polyproj as pp


class Searched(pp.ConvexSet):
    """A hull that shows only its argmax, and counts the calls to it."""

    def __init__(self, vertices):
        super().__init__(vertices.shape[1])
        self.points, self.calls = vertices, []


@pp.register_argmax(Searched)
def best_point(searched, scores):
    searched.calls.append(len(scores))
    masked = np.isneginf(scores)
    values = np.where(masked, 0, scores) @ searched.points.T
    values[masked @ np.abs(searched.points.T) > 0] = -np.inf
    return searched.points[values.argmax(axis=1)]


def binary_points(size, keep=lambda y: True):
    return np.array([y for y in itertools.product([0.0, 1.0], repeat=size) if keep(np.array(y))])


def rivals(size=5):
    """No two neighbours on a ring. An odd ring's relaxation is larger than its hull."""
    y = pp.binary([f"seat {i}" for i in range(size)])
    return pp.Polytope(y, [y[i] + y[(i + 1) % size] <= 1 for i in range(size)])


RIVAL_OUTPUTS = binary_points(5, lambda y: (y + np.roll(y, 1)).max() <= 1)


def assert_nearest(vertices, scores, points, fixed=None, atol=1e-9):
    """Check by linear programs that each point is in the hull, and no direction improves it."""
    averages = np.vstack([vertices.T, np.ones(len(vertices))])
    fixed = np.where(np.isneginf(scores), 0.0, np.nan) if fixed is None else fixed
    for theta, u, values in zip(scores, points, fixed, strict=True):
        weights = linprog(np.zeros(len(vertices)), A_eq=averages, b_eq=np.append(u, 1))
        assert weights.status == 0
        held = np.append(~np.isnan(values), True)
        assert_allclose(u[held[:-1]], values[held[:-1]], atol=0, rtol=0)
        normal = np.where(held[:-1], 0, theta - u)
        normal /= max(1, np.abs(normal).max())
        best = linprog(-vertices @ normal, A_eq=averages[held], b_eq=np.append(values, 1)[held])
        assert -best.fun - normal @ u <= atol
