"""Ranking several methods' answers by evidence, and measuring each against the best."""

import time
from dataclasses import dataclass

import numpy as np

from polyproj.core.arrays import EPSILON, Floats, Ints
from polyproj.core.geometry import Geometry
from polyproj.diagnostics.evidence import (
    ascent,
    best_rival,
    has_direct_test,
    least_error,
    violation,
)
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch, SetList

_N_DISPUTED = 3
_N_SAMPLED = 8
_SECONDS_PER_METHOD = 1.0


@dataclass(frozen=True)
class Accuracy:
    """One method's largest violation, and its largest distance from the best answer."""

    violation: float | None
    distance: float
    is_best: bool


def judge(
    sets: SetBatch, geometry: Geometry, scores: Floats, answers: list[Floats]
) -> list[Accuracy]:
    """Judge answers, each for some leading rows, where they disagree the most."""
    if not answers:
        return []
    disputed = _disputed_rows(answers)
    violations, doubts = [], []
    for points in answers:
        rows = disputed[disputed < len(points)]
        violations.append(_largest_violation(sets.given, points, rows))
        shortfall = _largest_shortfall(sets, geometry, scores, points, rows)
        doubts.append(max(violations[-1] or 0.0, shortfall))
    ranking = np.argsort(doubts, kind="stable")
    best = np.empty(scores.shape)
    for number in ranking[::-1]:
        best[: len(answers[number])] = answers[number]
    distances = [np.abs(points - best[: len(points)]).max(initial=0.0) for points in answers]
    return [
        Accuracy(violations[number], float(distances[number]), bool(number == ranking[0]))
        for number in range(len(answers))
    ]


def _disputed_rows(answers: list[Floats]) -> Ints:
    """Return the rows of largest spread, in each stretch that the same methods have answered."""
    ends = sorted({len(points) for points in answers})
    rows = []
    for start, end in zip([0, *ends], ends, strict=False):
        stretch = [points[start:end] for points in answers if len(points) >= end]
        spread = np.ptp(stretch, axis=0).max(axis=1, initial=0.0)
        rows.append(start + np.argsort(-spread, kind="stable")[:_N_DISPUTED])
    return np.concatenate(rows)


def _largest_violation(
    convex_set: ConvexSet | SetList, points: Floats, disputed: Ints
) -> float | None:
    sample = np.union1d(disputed, np.arange(len(points))[:_N_SAMPLED])
    if isinstance(convex_set, SetList):
        pairs = ((convex_set[row], points[row, None]) for row in sample)
        each = [_largest_violation(own, one[:, : own.size], sample[:1]) for own, one in pairs]
        return max((amount for amount in each if amount is not None), default=None)
    if not has_direct_test(convex_set):  # Each row then costs a projection.
        points = points[sample]
    try:
        amounts = violation(convex_set, points)
    except Exception:  # The projection may rest on a user's argmax; its row reports the failure.
        return None
    return None if amounts is None else float(amounts.max())


def _largest_shortfall(
    sets: SetBatch, geometry: Geometry, scores: Floats, points: Floats, rows: Ints
) -> float:
    deadline, errors = time.monotonic() + _SECONDS_PER_METHOD, [0.0]
    for number in rows.tolist():
        own = sets[number]
        row, point = scores[number, : own.size], points[number, : own.size]
        direction = ascent(row, point, geometry, EPSILON)
        rival = best_rival(own, direction, point, row == -np.inf, deadline)
        if rival is not None:
            errors.append(least_error(direction, point, rival[None], geometry))
    return max(errors)
