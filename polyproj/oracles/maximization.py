"""The best output of a set for linear scores."""

import warnings
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyproj.core.arrays import Batch, Floats, Ints
from polyproj.core.errors import (
    InfeasibleError,
    InputError,
    PolyprojError,
    SolverError,
    reporting_examples,
)
from polyproj.core.lazy import is_lazy
from polyproj.core.limits import Limits
from polyproj.dsl.system import LinearSystem
from polyproj.oracles.recognition import blocks_of, join_blocks
from polyproj.oracles.routes import argmax_route, few_outputs
from polyproj.sets.base import ConvexSet, as_points, is_built_in
from polyproj.sets.batch import (
    PerExample,
    Sets,
    Siblings,
    by_partition,
    by_set,
    by_shape,
    covering_sets,
    read_sets,
)
from polyproj.sets.hull import Hull
from polyproj.sets.outputs import output_dtype, output_system, registered_outputs
from polyproj.solvers.linear.batch import maximize_batch
from polyproj.solvers.linear.checks import relaxed
from polyproj.solvers.linear.conflicts import explain_empty
from polyproj.solvers.linear.enumeration import are_outputs
from polyproj.solvers.listed import best_of_list

_INEXACT = 2.0**53
# Outputs, and by how much the value of each may fall short of the best.
_Found = tuple[Floats, Floats]


def argmax(
    convex_set: Sets,
    /,
    scores: ArrayLike,
    *,
    relax: bool = False,
    time_limit: float | None = None,
) -> NDArray[Any]:
    """Return the output y of a set that maximises ⟨scores, y⟩.

    The answer meets the constraints exactly. Ties go the same way each time, whatever else is in
    the batch and whatever was solved before.

    Parameters
    ----------
    convex_set : ConvexSet or list of ConvexSet
        A set with outputs: a `Polytope`, a named set, or a type with a registered argmax.
        A list has a set for each example. If their shapes differ, arrays are lists too.
    scores : array_like of shape (..., *convex_set.shape)
        A score of -inf fixes that entry at 0. A Dask array gives a lazy one.
    relax : bool
        Maximise over the convex set, with integrality dropped.
    time_limit : float, optional
        Seconds for each integer program. When they run out, the best output so far is returned
        with a warning that gives the gap to the optimum.

    Returns
    -------
    ndarray of shape (..., *convex_set.shape)
        int64 if the set's outputs are integer and `relax` is false; otherwise the scores'
        floating type.

    Raises
    ------
    InfeasibleError
        If the set has no output, or a mask leaves none. It names the constraints in conflict.
    UnboundedError
        If the scores have no maximum.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> y = pp.binary(3)
    >>> rivals = pp.Polytope(y, [y[0] + y[1] <= 1, y[0] + y[2] <= 1, y[1] + y[2] <= 1])
    >>> pp.argmax(rivals, [1.0, 1.1, 1.2])
    array([0, 0, 1])
    >>> pp.argmax(rivals, [1.0, 1.1, 1.2], relax=True)
    array([0.5, 0.5, 0.5])
    """
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise InputError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
    if is_lazy(scores):
        lazy: NDArray[Any] = by_partition(
            partial(argmax, relax=relax, time_limit=time_limit), convex_set, scores
        )
        return lazy

    def run(own: ConvexSet, scores: ArrayLike) -> tuple[Any, Floats]:
        batch = as_points(own, scores, "scores", allow="masks")
        with batch.reporting_positions():
            points, gaps = _diagnosed(own, batch.rows, relax, time_limit)
        outputs = batch.restore(points) if relax else restore_outputs(own, batch, points)
        return outputs, gaps.reshape(batch.batch_shape)

    outputs, gaps = by_shape(run, read_sets(convex_set), scores=scores)
    if gaps.any():
        worst = np.argwhere(np.atleast_1d(gaps) == gaps.max())[0].tolist()
        warnings.warn(
            f"time_limit stopped the search in {np.count_nonzero(gaps)} of {gaps.size} rows: their "
            "outputs are valid but may not be the best. The largest gap to the optimum is "
            f"{gaps.max():.3g}, in row {tuple(worst) if gaps.ndim > 1 else worst[0]}; "
            "raise time_limit to close it",
            stacklevel=2,
        )
    return outputs  # type: ignore[no-any-return]


def argmax_flat(convex_set: ConvexSet, scores: Floats, *, relax: bool = False) -> Floats:
    """Return the best output for each flat row of scores, as float64."""
    return _diagnosed(convex_set, scores, relax, None)[0]


def restore_outputs(convex_set: ConvexSet, batch: Batch, outputs: Floats) -> NDArray[Any]:
    """Give flat outputs the batch's shape, and the type in which users get them."""
    dtype = common_dtype(convex_set, batch.dtype)
    if dtype.kind == "i" and max(outputs.max(initial=0), -outputs.min(initial=0)) >= _INEXACT:
        raise InputError(
            "an integer output reaches 2⁵³, where float64 is no longer exact: tighten its bounds",
            row=batch.position(int(np.argmax(np.abs(outputs).max(axis=1) >= _INEXACT))),
        )
    return outputs.reshape(batch.batch_shape + batch.shape).astype(dtype, copy=False)


def common_dtype(convex_set: ConvexSet, floating: np.dtype[Any]) -> np.dtype[Any]:
    """Return the `output_dtype` of a set, or the one that suits the sets of all examples."""
    dtypes = {output_dtype(each, floating) for each in covering_sets(convex_set)}
    return dtypes.pop() if len(dtypes) == 1 else floating


def _diagnosed(
    convex_set: ConvexSet, scores: Floats, relax: bool, time_limit: float | None
) -> _Found:
    """Maximise, and explain an empty row by the constraints of the set that the user holds."""
    if isinstance(convex_set, PerExample):
        alone = partial(_diagnosed, relax=relax, time_limit=time_limit)
        together = partial(_of_siblings, relax=relax, time_limit=time_limit)
        return by_set(alone, convex_set, scores, siblings=together)
    try:
        return _maximize(convex_set, scores, relax, time_limit)
    except InfeasibleError as error:
        raise _explained(error, convex_set, scores, relax) from None


def _explained(
    error: InfeasibleError, convex_set: ConvexSet, scores: Floats, relax: bool
) -> InfeasibleError:
    if not isinstance(error.row, int):
        return error
    system = output_system(convex_set._of_row(error.row))
    if system is None:
        return error
    zeroed = np.isneginf(scores[error.row])
    return explain_empty(relaxed(system) if relax else system, zeroed, row=error.row)


def _of_siblings(sets: Siblings, scores: Floats, relax: bool, time_limit: float | None) -> _Found:
    envelope = sets.family.envelope
    try:
        if not relax and few_outputs(envelope) is not None:
            return best_of_list(sets, scores), np.zeros(len(scores))
        limits = Limits._make(limit[sets.members] for limit in sets.family.limits)
        system = envelope._linear_system()
        return maximize_batch(system, scores, relax=relax, time_limit=time_limit, limits=limits)
    except InfeasibleError as error:
        explained = _explained(error, sets, scores, relax)
        explained.row = error.row  # An empty set is the fault of its own row here.
        raise explained from None


def _maximize(
    convex_set: ConvexSet, scores: Floats, relax: bool, time_limit: float | None
) -> _Found:
    route = argmax_route(convex_set, relax=relax).name
    if not scores.size:
        return np.empty(scores.shape), np.zeros(len(scores))
    if route == "specialized":
        if relax and (isinstance(convex_set, Hull) or output_system(convex_set) is None):
            return _over_hull(convex_set, scores, time_limit)
        return _by_registered(convex_set, scores, relax, time_limit)
    if route == "blocks":
        return _by_blocks(convex_set, scores, relax, time_limit)
    if route == "listed":
        return best_of_list(convex_set, scores), np.zeros(len(scores))
    system = output_system(convex_set)
    assert system is not None
    return maximize_batch(system, scores, relax=relax, time_limit=time_limit)


def _over_hull(convex_set: ConvexSet, scores: Floats, time_limit: float | None) -> _Found:
    """Maximise over the averages of outputs. An output is best, unless a mask cuts across."""
    masked, system = scores == -np.inf, output_system(convex_set)
    if not masked.any() or (system is not None and not system.integer.any()):
        return _maximize(convex_set, scores, False, time_limit)
    from polyproj.solvers.min_norm.cuts import best_average
    from polyproj.solvers.min_norm.fixed import never_negative

    points, gaps = np.empty(scores.shape), np.zeros(len(scores))
    is_cut = (masked & ~never_negative(convex_set)).any(axis=1)
    whole = np.flatnonzero(~is_cut)
    with reporting_examples(whole):
        points[whole], gaps[whole] = _maximize(convex_set, scores[whole], False, time_limit)
    for row in np.flatnonzero(is_cut).tolist():
        with reporting_examples(row.__add__):
            points[row] = best_average(convex_set, scores[row])
    return points, gaps


def _by_registered(
    convex_set: ConvexSet, scores: Floats, relax: bool, time_limit: float | None
) -> _Found:
    points, gaps = registered_outputs(convex_set, scores), np.zeros(len(scores))
    system = output_system(convex_set)
    unfinished = _unfinished(convex_set, system, scores, points)
    if len(unfinished):
        if system is None:
            raise _no_answer(convex_set, scores, int(unfinished[0]))
        with reporting_examples(unfinished):
            handed_down = maximize_batch(
                system, scores[unfinished], relax=relax, time_limit=time_limit
            )
        points[unfinished], gaps[unfinished] = handed_down
    return points, gaps


def _unfinished(
    convex_set: ConvexSet, system: LinearSystem | None, scores: Floats, points: Floats
) -> Ints:
    """Return the rows that hold NaN, ignore their mask or, from a user's function, break a row."""
    failed = ~np.isfinite(points)
    if scores.min() == -np.inf:
        failed |= (scores == -np.inf) & (points != 0)
    if system is not None and not is_built_in(convex_set) and not system.has_auxiliary:
        failed |= ~are_outputs(system, np.where(failed, 0.0, points))[:, None]
    return np.flatnonzero(failed.any(axis=1) if failed.any() else [])


def _no_answer(convex_set: ConvexSet, scores: Floats, row: int) -> PolyprojError:
    source = f"the argmax of {type(convex_set).__name__}"
    if np.isneginf(scores[row]).any():
        message = f"{source} finds no output with the masked entries at 0: mask fewer entries"
        return InfeasibleError(message, row=row)
    return SolverError(f"{source} returned NaN or inf: it must return an output", row=row)


def _by_blocks(
    convex_set: ConvexSet, scores: Floats, relax: bool, time_limit: float | None
) -> _Found:
    blocks, points, gaps = blocks_of(convex_set) or (), [], np.zeros(len(scores))
    # A Product has no rows of its own to explain an empty factor by.
    maximize = _diagnosed if output_system(convex_set) is None else _maximize
    for block in blocks:
        n_copies = len(block.columns)
        with reporting_examples(n_copies.__rfloordiv__):
            block_points, block_gaps = maximize(block.set, block.gather(scores), relax, time_limit)
        points.append(block_points)
        gaps += block_gaps.reshape(len(scores), n_copies).sum(axis=1)
    return join_blocks(blocks, points, scores.shape), gaps
