"""The target loss of a list of sets."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats, Ints
from polyproj.core.errors import InputError
from polyproj.decoding.target import TargetLoss
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import (
    PerExample,
    Siblings,
    blaming,
    by_shape,
    join_rows,
    shape_groups,
)
from polyproj.sets.grouping import rows_by_label


class PerExampleLoss(TargetLoss):
    """A target loss for each row, which `build` makes in the encoding of that row's set."""

    def __init__(self, sets: PerExample, build: Callable[[ConvexSet], TargetLoss]) -> None:
        self._sets, self._which = sets, np.zeros(len(sets), dtype=np.int64)
        self._losses: list[TargetLoss] = []
        for rows, part in sets.parts if len(sets) else ():
            with blaming(rows):
                for own_rows, loss in _losses_of(part, build):
                    self._which[rows[own_rows]] = len(self._losses)
                    self._losses.append(loss)
        self.shape = getattr(sets, "shape", None)
        self.name = self._losses[0].name if self._losses else "custom"
        self.verification = f"built for each of {len(sets)} sets"

    @classmethod
    def built(
        cls, sets: PerExample, target_loss: Any, build: Callable[[ConvexSet], TargetLoss]
    ) -> "PerExampleLoss":
        """Return `target_loss` if it is already a loss for such sets, and otherwise build it."""
        if not isinstance(target_loss, cls):
            return cls(sets, build)
        if [each.shape for each in target_loss._sets.sets] != [each.shape for each in sets.sets]:
            raise InputError("the target loss was built for another list of sets: build it anew")
        return target_loss

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> Any:
        """Return the loss of each example."""

        def run(sets: PerExample, true: Any, predicted: Any) -> Floats:
            ((_, _, (predicted,)),) = shape_groups(sets, y_pred=predicted)
            return self._for_shape(sets.shape)._each(TargetLoss.__call__, true, predicted)

        return by_shape(run, self._sets, y_true=y_true, y_pred=y_pred)

    def costs(self, rows: Floats) -> Floats:
        """Return Vu + b for each flat row u."""
        return self._each(TargetLoss.costs, rows).reshape(rows.shape)

    def _offset(self, rows: Floats) -> Floats:
        """Return c(y) for each flat row y."""
        return self._each(TargetLoss._offset, rows)

    def _for_rows(self, rows: Ints | slice) -> "PerExampleLoss":
        loss = copy.copy(self)
        loss._sets, loss._which = self._sets._for_rows(rows), self._which[rows]
        return loss

    def _for_shape(self, shape: tuple[int, ...]) -> "PerExampleLoss":
        rows = self._sets.rows_by_shape.get(shape) if self._sets.is_ragged else None
        return self if rows is None else self._for_rows(rows)

    def _each(self, method: Callable[..., Floats], *arrays: Any) -> Floats:
        groups, results = rows_by_label(self._which), []
        for rows in groups:
            with blaming(rows):
                loss = self._losses[self._which[rows[0]]]
                results.append(method(loss, *(array[rows] for array in arrays)))
        return join_rows(groups, results) if groups else np.zeros(0)


def _losses_of(
    part: ConvexSet, build: Callable[[ConvexSet], TargetLoss]
) -> list[tuple[Ints | slice, TargetLoss]]:
    """Build one loss for a whole family, if it fits the outputs of a set that holds them all."""
    if not isinstance(part, Siblings):
        return [(slice(None), build(part))]
    try:
        return [(slice(None), build(part.family.envelope))]
    except InputError:
        pass  # It may still fit each member.
    losses: list[tuple[Ints | slice, TargetLoss]] = []
    for rows, member in part.distinct:
        with blaming(rows):
            losses.append((rows, build(member)))
    return losses
