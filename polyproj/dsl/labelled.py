"""The names that an expression takes from the labels of a Series or a table."""

from typing import Any

from polyproj.core.frames import Labels, axis_labels, is_default, label_key
from polyproj.dsl.axes import AxisNames, Names


class TableLabels(Names):
    """Names that came with a constant: unlike a variable's, they are aligned wherever they go."""


def names_of(labels: Labels) -> TableLabels | None:
    """Return the labels along one axis as names, unless they repeat or only count."""
    if not labels or is_default(labels):
        return None
    names = TableLabels(map(label_key, labels))
    return names if len(set(names)) == len(names) else None


def label_names(constant: Any, names: AxisNames) -> AxisNames:
    """Return a constant's labels on the trailing axes that lack `names`; () if it has none."""
    if constant is None or isinstance(constant, int | float):  # The commonest, in a loop.
        return ()
    labels = axis_labels(constant)
    named = ((None,) * len(labels) + names)[len(names) :]
    return tuple(None if known else names_of(own) for own, known in zip(labels, named, strict=True))


def matrix_names(matrix: Any, names: AxisNames, *, constant_first: bool) -> AxisNames:
    """Return the names for the axes of a constant in @ with an expression that has these.

    The summed axis has the expression's. A table's other axis keeps its own labels.
    """
    summed = names[-2:][0 if constant_first else -1] if names else None
    labels = axis_labels(matrix)
    if len(labels) < 2:
        return (summed,)
    return (names_of(labels[0]), summed) if constant_first else (summed, names_of(labels[1]))
