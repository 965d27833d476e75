"""A point as a weighted average of outputs."""

from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyproj.core.arrays import EPSILON, Batch, Floats
from polyproj.core.errors import (
    InfeasibleError,
    InputError,
    OutsideSetError,
    SolverError,
    blaming,
    reporting_examples,
)
from polyproj.dsl.declaration import Declaration
from polyproj.oracles.argmax_methods import ARGMAX, argmax_oracle
from polyproj.oracles.membership import DEFAULT_TOL
from polyproj.oracles.plan import plan
from polyproj.oracles.public import Points, public_oracle
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch, Sets, output_type, read_sets
from polyproj.sets.hull import outputs_owner
from polyproj.sets.outputs import is_output, output_system, require_outputs
from polyproj.sets.polytope import Polytope
from polyproj.solvers.linear.checks import with_entries_fixed
from polyproj.solvers.linear.unimodular import unimodular_structure
from polyproj.solvers.min_norm.oracle import Oracle
from polyproj.solvers.min_norm.peeling import Mixture, peel

_MOST_FREE = 150  # Entries of a point off their bounds. On a hard set, more can take minutes.
_AT_BOUND = DEFAULT_TOL / 2
_REMEDY = "Take the nearest, project(Hull.of(set), u), or pass a set with more outputs"
_NEGLIGIBLE_WEIGHT = 1e-14


def mixture(convex_set: Sets, /, u: ArrayLike) -> tuple[NDArray[Any], Floats]:
    """Write a point as a weighted average of a few outputs, to read it or to sample from it.

    The outputs are affinely independent, so there is at most one more of them than the dimension
    of their hull. Other mixtures may have the same average.

    Parameters
    ----------
    convex_set : ConvexSet or list of ConvexSet
        A set with outputs, or one for each example.
    u : array_like of shape (..., *set.shape)
        Points of the hull of the outputs, to within 1e-8 and the rounding of their floating type.

    Returns
    -------
    outputs : ndarray of shape (..., k, *set.shape)
        The heaviest first.
    weights : ndarray of shape (..., k)
        They sum to 1, and are positive for a single point. In a batch, k is the most that any
        point needs, and the others repeat their first output with a weight of 0.

    Raises
    ------
    OutsideSetError
        If `u` is no average of outputs. A point of a `Polytope` need not be one.
    InputError
        If the set's `argmax` is an integer program, and over 150 entries are off their bounds.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> outputs, weights = pp.mixture(pp.Birkhoff(2), [[0.25, 0.75], [0.75, 0.25]])
    >>> weights, outputs[0].tolist()
    (array([0.75, 0.25]), [[0, 1], [1, 0]])
    >>> sample = np.random.default_rng(0).choice(outputs, p=weights)
    """
    outputs, weights = _mixture(read_sets(convex_set), u)
    return outputs, weights


def _filled_up(mixtures: tuple[Any, Any]) -> tuple[Any, Any]:
    """Repeat the first output in the places that joining examples of several shapes has added."""
    outputs, weights = mixtures
    if isinstance(outputs, np.ndarray) and np.ndim(weights) == 2:
        examples, places = np.nonzero(weights == 0)
        outputs[examples, places] = outputs[examples, 0]
    return outputs, weights


@public_oracle(u="finite", lazy=False, finish=_filled_up)
def _mixture(sets: SetBatch, u: Batch) -> tuple[Points, Floats]:
    precision = max(EPSILON, float(np.finfo(u.dtype).eps))
    mixtures = sets.map(partial(_mixtures, precision=precision), u.rows)
    most = max((len(its_weights) for _, its_weights in mixtures), default=1)
    outputs = np.empty((len(mixtures), most, sets.size))
    weights = np.zeros((len(mixtures), most))
    for row, (its_outputs, its_weights) in enumerate(mixtures):
        outputs[row] = its_outputs[0]
        outputs[row, : len(its_weights)] = its_outputs
        weights[row, : len(its_weights)] = its_weights
    return Points(outputs.astype(output_type(sets, u.dtype), copy=False)), weights


def _mixtures(convex_set: ConvexSet, points: Floats, precision: float) -> NDArray[np.object_]:
    from polyproj.solvers.min_norm.search import parts

    require_outputs(convex_set)
    mixtures = np.fromiter(((point[None], np.ones(1)) for point in points), object, len(points))
    fractional = np.arange(len(points))
    if len(points) and output_system(convex_set) is not None:  # Not every output is a vertex.
        fractional = fractional[~is_output(convex_set, points)]
    if convex_set.size > _MOST_FREE and len(fractional) and _is_hard(convex_set):
        for example in fractional:
            with blaming([example]):
                mixtures[example] = _on_its_face(convex_set, points[example], precision)
        return mixtures
    for part in parts(len(fractional), convex_set.size):
        examples = fractional[part]
        with reporting_examples(examples):
            mixtures[examples] = _decompose(convex_set, points[examples], precision)
    return mixtures


def _is_hard(convex_set: ConvexSet) -> bool:
    """Tell whether each output of a mixture would take a search by branch and bound."""
    owner = outputs_owner(convex_set)
    system = output_system(owner)
    if system is None or not system.integer.any():
        return False
    chosen = plan(owner, ARGMAX, False)
    if chosen.name == "blocks":
        return any(_is_hard(block.set) for block in chosen.blocks)
    if chosen.name not in ("solver", "base"):
        return False
    is_unimodular = (np.abs(system.matrix.data) == 1).all() and unimodular_structure(system.matrix)
    return not is_unimodular


def _on_its_face(convex_set: ConvexSet, point: Floats, precision: float) -> Mixture:
    """Decompose a point on a smaller set: an entry at its bound is there in all the outputs."""
    system = output_system(convex_set)
    assert system is not None
    lower = system.lower[: system.size]
    upper = system.upper[: system.size]
    nearest_bound = np.where(point - lower < upper - point, lower, upper)
    is_free = ~(np.abs(point - nearest_bound) <= _AT_BOUND)
    if is_free.sum() > _MOST_FREE:
        raise InputError(
            f"u has {is_free.sum()} entries off their bounds, and each takes several integer "
            f"programs: on this set, mixture allows {_MOST_FREE}. Project larger scores, which "
            "leave fewer, or decode"
        )
    is_free[0] |= not is_free.any()  # A set needs an entry.
    fixed = np.where(is_free, 0.0, nearest_bound)
    face = Polytope._of(Declaration.of_system(with_entries_fixed(system, is_free, fixed)))
    try:
        ((parts, weights),) = _decompose(face, point[None, is_free], precision)
    except (InfeasibleError, OutsideSetError):
        raise OutsideSetError(f"u is no average of outputs. {_REMEDY}") from None
    outputs = np.tile(fixed, (len(weights), 1))
    outputs[:, is_free] = parts
    return outputs, weights


def _decompose(convex_set: ConvexSet, points: Floats, precision: float) -> NDArray[np.object_]:
    """Peel outputs off each point, and search the hull for those that this does not use up."""
    tols = DEFAULT_TOL + precision * np.abs(points).sum(axis=1)
    oracle = argmax_oracle(convex_set)
    system = output_system(convex_set)
    if system is None or system.has_auxiliary or not oracle.is_binary:
        return np.fromiter(_searched(oracle, points, tols), object)
    mixtures = np.fromiter(starmap(_heaviest_first, peel(oracle, system, points)), object)
    errors = np.abs([weights @ outputs for outputs, weights in mixtures] - points).max(axis=1)
    is_empty = [not len(weights) for _, weights in mixtures]
    missed = np.flatnonzero(~(errors <= tols) | is_empty)
    if len(missed):
        with reporting_examples(missed):
            mixtures[missed] = np.fromiter(_searched(oracle, points[missed], tols[missed]), object)
    return mixtures


def _searched(oracle: Oracle, points: Floats, tols: Floats) -> list[Mixture]:
    """Project each point on the hull of the outputs, and return the vertices that this took."""
    from polyproj.solvers.min_norm.search import Search

    search = Search(oracle, points, np.ones(points.shape), np.zeros(points.shape, dtype=bool))
    search.run(np.arange(len(points)), 0.0)
    distances = np.abs(search.corrals.point - points).max(axis=1)
    missed = ~(distances <= tols)
    if missed.any():
        row = int(missed.argmax())
        if not search.gaps[row] <= DEFAULT_TOL:
            message = "no mixture was found: check that the set's argmax returns a best output"
            raise SolverError(message, row=row)
        raise OutsideSetError(
            f"u is no average of outputs: the nearest one is off by {distances[row]:.3g}. "
            + _REMEDY,
            row=row,
        )
    return list(starmap(_heaviest_first, search.supports().mixtures()))


def _heaviest_first(outputs: Floats, weights: Floats) -> Mixture:
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > _NEGLIGIBLE_WEIGHT)]
    return outputs[order], weights[order] / weights[order].sum()
