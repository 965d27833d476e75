"""The two geometries: the regulariser Ω, and the maps that follow from it."""

from typing import Literal

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError

Geometry = Literal["euclidean", "kl"]
GEOMETRIES: tuple[Geometry, ...] = ("euclidean", "kl")


def check_geometry(geometry: object) -> Geometry:
    """Return `geometry` if it names one, and raise otherwise."""
    for known in GEOMETRIES:
        if isinstance(geometry, str) and geometry == known:
            return known
    raise InputError(f"geometry must be 'euclidean' or 'kl', not {geometry!r}")


def regularizer(points: Floats, geometry: Geometry) -> Floats:
    """Return Ω of each row: ½‖u‖², or Σ u log u with 0 log 0 = 0."""
    if geometry == "euclidean":
        return np.asarray(0.5 * np.einsum("...j,...j->...", points, points))
    logs = np.log(points, out=np.zeros_like(points), where=points > 0)
    return np.asarray(np.einsum("...j,...j->...", points, logs))


def free_point(scores: Floats, geometry: Geometry) -> Floats:
    """Return ∇Ω*(θ), the projection where nothing constrains it: θ, or exp(θ − 1)."""
    if geometry == "euclidean":
        return scores
    with np.errstate(over="ignore"):
        return np.exp(scores - 1.0)
