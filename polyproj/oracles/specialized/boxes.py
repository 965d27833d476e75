"""The sets that constrain each entry on its own."""

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.kernels import cube
from polyproj.oracles.specialized.batches import map_rows
from polyproj.sets.named.reals import Reals
from polyproj.sets.named.unit_cube import UnitCube
from polyproj.sets.registry import register_argmax, register_projection


@register_projection(Reals)
def _reals_euclidean(_reals: Reals, scores: Floats) -> Floats:
    return np.where(scores == -np.inf, 0.0, scores)


@register_projection(UnitCube)
def _cube_euclidean(unit_cube: UnitCube, scores: Floats) -> Floats:
    return map_rows(cube.project_euclidean, scores, unit_cube.size)


@register_projection(UnitCube, "kl")
def _cube_kl(unit_cube: UnitCube, scores: Floats) -> Floats:
    return map_rows(cube.project_kl, scores, unit_cube.size)


@register_argmax(UnitCube)
def _cube_argmax(unit_cube: UnitCube, scores: Floats) -> Floats:
    return map_rows(cube.maximize, scores, unit_cube.size)
