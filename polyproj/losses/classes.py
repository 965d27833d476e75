"""Targets given as class indices, on the sets whose outputs are the one-hot vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import as_numbers
from polyproj.core.errors import InputError, OutsideSetError, blaming
from polyproj.core.frames import axis_labels, label_order
from polyproj.sets.batch import SetBatch, SetList
from polyproj.sets.list_input import require_one_each


def takes_indices(sets: SetBatch) -> bool:
    """Return whether an integer can stand for each example's target."""
    return all(template._encoding == "one-hot" for template in sets.templates)


def by_name(sets: SetBatch, Y: Any) -> Any:
    """Put labelled targets in the set's order. Labelled by the classes, integers are no indices."""
    Y = sets.aligned(Y, "Y")
    if len(labels := axis_labels(Y)) == 1 and takes_indices(sets):
        names = sets[0].names
        if names and label_order(labels[0] or (), names, "Y") is not None:
            return Y * 1.0
    return Y


def one_hot(indices: NDArray[Any], n_classes: int) -> NDArray[Any]:
    """Encode class indices along a new last axis, or raise for one that is no class."""
    rows: NDArray[Any] = indices[..., None] == np.arange(n_classes)
    if len(wrong := np.argwhere(~np.atleast_1d(rows.any(axis=-1)))):
        place = tuple(wrong[0].tolist())
        raise OutsideSetError(
            f"Y has the class index {np.atleast_1d(indices)[place]}, but the set has "
            f"{n_classes} classes: number them from 0 to {n_classes - 1}",
            row=place if len(place) > 1 else place[0],
        )
    return rows


def encoded(sets: SetBatch, Y: Any, batch_shape: tuple[int, ...], *, checked: bool) -> Any:
    """Return class indices as one-hot rows, and any other `Y` as it is.

    Unless targets are `checked`, any vector of the set's shape could be a shared target.
    """
    if not takes_indices(sets):
        return Y
    indices, n_classes = as_numbers(Y, "Y"), sets.size
    if indices.dtype.kind not in "iu" or indices.shape != batch_shape:
        return Y
    could_be_shared = indices.shape == sets.shape and (
        not checked or (indices.min() >= 0 and indices.sum() == 1)
    )
    if not could_be_shared:
        return one_hot(indices, n_classes)
    if indices.min() < 0 or indices.max() >= n_classes:
        return Y
    raise InputError(
        f"Y could be {n_classes} class indices, or one target shared by the {n_classes} "
        f"examples: pass np.eye({n_classes})[Y] for indices, or floats for a shared target"
    )


def encoded_for_each(sets: SetBatch, Y: Any) -> Any:
    """Return class indices on simplices of several sizes as a list of one-hot vectors."""
    if not (isinstance(sets, SetList) and sets.is_ragged and takes_indices(sets)):
        return Y
    require_one_each(sets, Y, "Y")
    if any(map(np.ndim, Y)) or (indices := as_numbers(Y, "Y")).dtype.kind not in "iu":
        return Y
    vectors: dict[int, NDArray[Any]] = {}
    for (n_classes,), rows in sets.examples_by_shape.items():
        with blaming(rows):
            vectors.update(zip(rows.tolist(), one_hot(indices[rows], n_classes), strict=True))
    return [vectors[row] for row in range(len(sets))]
