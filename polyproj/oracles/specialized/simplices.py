"""The sets in which each vector along the last axis lies in a simplex."""

from polyproj.core.arrays import Floats
from polyproj.kernels import simplex, sparsemax
from polyproj.oracles.specialized.batches import map_rows
from polyproj.sets.named.row_stochastic import RowStochastic
from polyproj.sets.named.simplex import Simplex
from polyproj.sets.registry import register_argmax, register_projection


@register_projection(Simplex)
@register_projection(RowStochastic)
def _euclidean(simplices: Simplex | RowStochastic, scores: Floats) -> Floats:
    return map_rows(sparsemax.project, scores, simplices.shape[-1])


@register_projection(Simplex, "kl")
@register_projection(RowStochastic, "kl")
def _kl(simplices: Simplex | RowStochastic, scores: Floats) -> Floats:
    return map_rows(simplex.project_kl, scores, simplices.shape[-1])


@register_argmax(Simplex)
@register_argmax(RowStochastic)
def _argmax(simplices: Simplex | RowStochastic, scores: Floats) -> Floats:
    return map_rows(simplex.maximize, scores, simplices.shape[-1])
