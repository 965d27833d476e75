"""Slow, plain projections of one example, in exact or high-precision arithmetic."""

import math
from bisect import bisect
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import accumulate

import numpy as np


def _unmasked(scores):
    return {i: Fraction(score) for i, score in enumerate(scores) if score > -np.inf}


def _dense(entries, size):
    return np.array([float(entries.get(i, 0)) for i in range(size)])


def _clip(value):
    return min(max(value, 0), 1)


def _capped_exp(value):
    return math.exp(max(min(value, 0), -1000))


def _softmax(scores):
    top = max(scores)
    weights = [_capped_exp(score - top) for score in scores]
    mass = math.fsum(weights)
    return [weight / mass for weight in weights]


def _onto_cube(value, geometry):
    return _clip(value) if geometry == "euclidean" else _capped_exp(value - 1)


def budget(scores, geometry, lower, upper):
    """The cube is the case (0, d), and the simplex is (1, 1)."""
    free = _unmasked(scores)
    if len(free) < lower:
        return np.full(len(scores), np.nan)
    point = {i: _onto_cube(score, geometry) for i, score in free.items()}
    spent = sum(map(Fraction, point.values()))
    if not lower <= spent <= upper:
        spend = _spend_euclidean if geometry == "euclidean" else _spend_kl
        amount = lower if spent < lower else upper
        point = spend(free, amount) if amount else {}
    return _dense(point, len(scores))


def _spend_euclidean(free, amount):
    def spent(shift):
        return sum(_clip(score - shift) for score in free.values())

    kinks = sorted({score - offset for score in free.values() for offset in (0, 1)})
    first_short = bisect(kinks, False, key=lambda shift: spent(shift) < amount)
    low, high = kinks[first_short - 1], kinks[first_short]
    shift = low + (high - low) * (spent(low) - amount) / (spent(low) - spent(high))
    return {i: _clip(score - shift) for i, score in free.items()}


def _spend_kl(free, amount):
    order = sorted(free, key=free.get, reverse=True)
    for n_capped in range(amount):
        rest = [(amount - n_capped) * p for p in _softmax([free[i] for i in order[n_capped:]])]
        if rest[0] <= 1:
            return dict(zip(order, [1] * n_capped + rest, strict=True))
    raise AssertionError("a softmax never exceeds 1")


def _decreasing_fit(values):
    """The first block of the fit is the prefix with the largest mean."""
    fit = []
    while len(fit) < len(values):
        sums = accumulate(values[len(fit) :])
        mean, size = max((total / size, size) for size, total in enumerate(sums, 1))
        fit += [mean] * size
    return fit


def order_simplex(scores, geometry):
    n_free = [*scores, -np.inf].index(-np.inf)
    fit = _decreasing_fit([Fraction(score) for score in scores[:n_free]])
    return _dense({i: _onto_cube(value, geometry) for i, value in enumerate(fit)}, len(scores))


def permutahedron(scores, geometry, weights):
    """Each masked entry uses up a zero weight, which is right for weights of one sign."""
    free = _unmasked(scores)
    weights = sorted(map(Fraction, weights), reverse=True)
    if weights.count(0) < len(scores) - len(free):
        return np.full(len(scores), np.nan)
    for _ in range(len(scores) - len(free)):
        weights.remove(0)
    order = sorted(free, key=free.get, reverse=True)
    ranked = [free[i] for i in order]
    if geometry == "euclidean":
        fit = _decreasing_fit([s - w for s, w in zip(ranked, weights, strict=True)])
        values = [s - v for s, v in zip(ranked, fit, strict=True)]
    else:
        values = _share_by_softmax(ranked, weights)
    return _dense(dict(zip(order, values, strict=True)), len(scores))


def _share_by_softmax(ranked, weights):
    """The first block is the prefix with the least weight per unit of exp(score)."""
    values = []
    while len(values) < len(ranked):
        rest = ranked[len(values) :]
        masses = accumulate(Fraction(_capped_exp(score - rest[0])) for score in rest)
        shares = list(accumulate(weights[len(values) :]))
        prices = [share / mass for share, mass in zip(shares, masses, strict=True)]
        last = max(i for i, price in enumerate(prices) if price == min(prices))
        values += [shares[last] * p for p in _softmax(rest[: last + 1])]
    return values


def birkhoff(scores, geometry, multipliers):
    """Minimise the dual in 60 digits. The multipliers only shorten the way.

    Whatever they are, f(θᵢⱼ − aᵢ − bⱼ) is the exact projection for its own row and column sums.
    """
    m = len(scores)
    exact = np.vectorize(Decimal, otypes=[object])
    incidence = np.vstack([np.kron(np.eye(m), np.ones(m)), np.kron(np.ones(m), np.eye(m))])

    def evaluate(duals):
        reduced = exact(scores) - duals[:m, None] - duals[m:]
        if geometry == "euclidean":
            point = np.maximum(reduced, 0)
            return point, point > 0, (point * point).sum() / 2 + duals.sum()
        point = np.exp(np.minimum(reduced, Decimal(1000)))
        return point, point, point.sum() + duals.sum()

    with localcontext(prec=60):
        duals = exact(multipliers)
        for _ in range(200):
            point, slopes, value = evaluate(duals)
            excess = (np.concatenate([point.sum(axis=1), point.sum(axis=0)]) - 1).astype(float)
            if np.abs(excess).sum() < 1e-11:
                return point.astype(float)
            hessian = (incidence * slopes.astype(float).ravel()) @ incidence.T
            step = exact(np.linalg.solve(hessian + np.abs(excess).max() * np.eye(2 * m), excess))
            while evaluate(duals + step)[2] > value:
                step /= 2
            duals = duals + step
    raise AssertionError("the twin did not converge")
