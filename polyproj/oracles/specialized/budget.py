"""The label sets whose size is within bounds."""

from polyproj.core.arrays import Floats
from polyproj.kernels import budget
from polyproj.oracles.specialized.batches import map_rows
from polyproj.sets.named.budget import Budget
from polyproj.sets.registry import register_argmax, register_projection


@register_projection(Budget)
def _euclidean(labels: Budget, scores: Floats) -> Floats:
    return map_rows(budget.project, scores, labels.size, labels.lower, labels.upper, False)


@register_projection(Budget, "kl")
def _kl(labels: Budget, scores: Floats) -> Floats:
    return map_rows(budget.project, scores, labels.size, labels.lower, labels.upper, True)


@register_argmax(Budget)
def _argmax(labels: Budget, scores: Floats) -> Floats:
    return map_rows(budget.maximize, scores, labels.size, labels.lower, labels.upper)
