"""Checks of encoded targets, in which NaN marks an entry that was not observed."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import Bools, Floats, Ints, as_numbers
from polyproj.core.errors import InfeasibleError, InputError, OutsideSetError, reporting_examples
from polyproj.core.system import LinearSystem
from polyproj.dsl.declaration import Declaration
from polyproj.oracles.membership import contains_flat, require_inside
from polyproj.oracles.projection import project_flat
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch
from polyproj.sets.blocks import over_blocks
from polyproj.sets.hull import Hull
from polyproj.sets.on_demand import relaxation
from polyproj.sets.outputs import few_outputs, is_binary, is_output, output_system
from polyproj.sets.polytope import Polytope
from polyproj.sets.recognition import blocks_of

_RETRY_ROWS = 64  # Each impossible row costs one more projection of this many.
_ROUNDINGS = 4  # Room for a few operations, as in a softmax or a sum.


def keeping_precision(array: Any) -> Any:
    """Return bfloat16, which NumPy lacks, as float16, so that it gets the checks of a half."""
    dtype = getattr(array, "dtype", None)
    if getattr(dtype, "kind", "V") != "V" or "bfloat16" not in str(dtype):  # str() is slow.
        return array
    wide = as_numbers(array, "Y")
    if np.any(np.abs(wide) > np.finfo(np.float16).max):
        return wide
    return wide.astype(np.float16)


def check_entries(targets: Floats, shape: tuple[int, ...], *, unobserved: bool) -> None:
    """Refuse infinite entries, and NaN too unless `unobserved` entries are allowed."""
    refused = np.isinf(targets) if unobserved else ~np.isfinite(targets)
    if not refused.any():
        return
    row, column = np.argwhere(refused)[0]
    entry = [int(index) for index in np.unravel_index(column, shape)]
    if np.isnan(targets[row, column]):
        problem = f"NaN at entry {entry}: only the projection loss and the CRF loss allow that"
    else:
        problem = f"{targets[row, column]:+} at entry {entry}: use a finite number"
    raise InputError(f"Y has {problem}", row=int(row))


def require_targets_inside(
    sets: SetBatch, targets: Floats, dtype: np.dtype[Any], remedy: str
) -> None:
    """Raise `OutsideSetError` unless every row lies in the set, or can be completed to."""
    allowed = allowance(dtype)
    is_partial = np.isnan(targets).any(axis=1)
    if not is_partial.any():
        require_inside(sets, targets, "Y", *allowed, remedy=remedy)
        return
    complete = np.flatnonzero(~is_partial)
    partial = np.flatnonzero(is_partial)
    with reporting_examples(complete):
        require_inside(sets.take(complete), targets[complete], "Y", *allowed, remedy=remedy)
    try:
        with reporting_examples(partial):
            their_sets = sets.take(partial)
            complete_targets(their_sets, unrounded(their_sets, targets[partial], dtype))
    except InfeasibleError as error:
        raise OutsideSetError(
            f"no point of the set agrees with the observed entries of Y: {remedy}", row=error.row
        ) from error


def targets_inside(sets: SetBatch, targets: Floats, dtype: np.dtype[Any]) -> Bools:
    """Return which rows lie in the set, or can be completed to."""
    is_partial = np.isnan(targets).any(axis=1)
    inside = np.ones(len(targets), dtype=bool)
    complete = np.flatnonzero(~is_partial)
    partial = np.flatnonzero(is_partial)
    with reporting_examples(complete):
        their_sets = sets.take(complete)
        inside[complete] = contains_flat(their_sets, targets[complete], *allowance(dtype))
    inside[_impossible_rows(sets, unrounded(sets, targets, dtype), partial)] = False
    return inside


def unrounded(sets: SetBatch, targets: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Move the observed entries of partial targets that only rounding keeps from a completion."""
    if dtype.kind != "f" or dtype.itemsize >= np.dtype(np.float64).itemsize:
        return targets
    partial = np.flatnonzero(np.isnan(targets).any(axis=1))
    soft = partial[(np.abs(np.modf(targets[partial])[0]) > 0).any(axis=1)]
    if not len(soft):
        return targets
    moved = targets.astype(np.float64)
    precision = _ROUNDINGS * float(np.finfo(dtype).eps)
    for row in _impossible_rows(sets, moved, soft):
        system = sets[row]._linear_system()
        if system is not None:
            with suppress(InfeasibleError):  # It is outside by more: the checks will say so.
                moved[row] = _completable_nearby(system, moved[row], precision)
    return moved


def complete_targets(sets: SetBatch, targets: Floats) -> Floats:
    """Fill in the unobserved entries with the smallest values that the set allows."""
    return project_flat(sets, np.zeros_like(targets), "euclidean", pinned=targets).points


def _completable_nearby(system: LinearSystem, target: Floats, precision: float) -> Floats:
    """Return observed entries that some point has, each within its rounding of the target's."""
    room = np.where(target == np.rint(target), 0.0, precision * np.abs(target))
    lower = system.lower.copy()
    upper = system.upper.copy()
    lower[: len(target)] = np.fmax(lower[: len(target)], target - room)
    upper[: len(target)] = np.fmin(upper[: len(target)], target + room)
    if (lower > upper).any():
        return target
    nearby = Polytope._of(Declaration.of_system(replace(system, lower=lower, upper=upper)))
    (point,) = project_flat(nearby, np.nan_to_num(target)[None], "euclidean").points
    return np.where(room > 0, point, target)


def _impossible_rows(sets: SetBatch, targets: Floats, partial: Ints) -> list[int]:
    """Return those of the `partial` rows that no point of the set agrees with."""
    impossible_rows = []
    for start in range(0, len(partial), _RETRY_ROWS):
        rows = partial[start : start + _RETRY_ROWS]
        impossible = _an_impossible_row(sets, targets, rows)
        while impossible is not None:
            impossible_rows.append(int(rows[impossible]))
            rows = np.delete(rows, impossible)
            impossible = _an_impossible_row(sets, targets, rows)
    return impossible_rows


def _an_impossible_row(sets: SetBatch, targets: Floats, rows: Ints) -> int | None:
    try:
        complete_targets(sets.take(rows), targets[rows])
    except InfeasibleError as error:
        if not isinstance(error.row, int):
            raise
        return error.row
    return None


def allowance(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Return a tolerance and a precision, for soft targets from a solver or in a short type.

    Both are capped: float16's own would excuse a wrong label in a long row.
    """
    epsilon = float(np.finfo(dtype).eps)
    precision = _ROUNDINGS * min(epsilon, float(np.finfo(np.float32).eps))
    return min(1e-2, max(1e-6, 100 * epsilon)), precision


def attainable(sets: SetBatch, targets: Floats, tol: float, precision: float) -> Bools:
    """Return False for the rows, all points of the set, that are no average of its outputs.

    A declared set may be larger than the hull of its outputs. Between the two, the losses that
    range over outputs are unbounded below.

    Only whole rows are judged, and only those of 0 and 1 where the outputs are too many to list.
    Soft ones, such as another model's projections, may lie anywhere in the set.
    """
    if not any(_in_doubt(template, targets).any() for template in sets.templates):
        return np.ones(len(targets), dtype=bool)
    return sets.map(partial(_in_hull, tol=tol, precision=precision), targets)


def nearest_attainable(sets: SetBatch, targets: Floats) -> Floats:
    """Return the average of outputs that is nearest to each row."""

    def nearest(convex_set: ConvexSet, rows: Floats) -> Floats:
        return project_flat(Hull.of(convex_set), rows, "euclidean").points

    return sets.map(nearest, targets)


def require_attained(flags: Bools, remedy: str) -> None:
    """Raise `OutsideSetError` for the first row that is flagged False."""
    if not flags.all():
        raise OutsideSetError(
            "Y is neither an output of the set nor an average of outputs: it meets the "
            "constraints only if integer variables may be fractional, so this loss is unbounded "
            f"below; {remedy}",
            row=int(np.argmin(flags)),
        )


def _in_doubt(convex_set: ConvexSet, targets: Floats) -> Bools:
    """Return which points of the set might lie outside the hull of its outputs."""
    if convex_set.traits.own_hull:
        return np.zeros(len(targets), dtype=bool)
    system = output_system(relaxation(convex_set) if convex_set._routines else convex_set)
    if system is None:
        return np.ones(len(targets), dtype=bool)
    is_soft = ((targets != np.rint(targets)) & system.integer[: system.size]).any(axis=1)
    return np.asarray(~is_soft & system.integer[system.size :].any())


def _in_hull(convex_set: ConvexSet, targets: Floats, tol: float, precision: float) -> Bools:
    from polyproj.solvers.linear.completion import complete

    fits = np.ones(len(targets), dtype=bool)
    rows = np.flatnonzero(_in_doubt(convex_set, targets))
    system = output_system(convex_set)
    if len(rows) and system is not None:  # Most targets are outputs, and plainly so.
        rows = rows[~complete(system, targets[rows], whole=True)[1]]
    if not len(rows):
        return fits
    blocks = blocks_of(convex_set)
    if blocks:
        in_hull = partial(_in_hull, tol=tol, precision=precision)
        fits = over_blocks(blocks, in_hull, targets, np.logical_and)
    elif few_outputs(convex_set) is not None:
        with reporting_examples(rows):
            fits[rows] = contains_flat(Hull.of(convex_set), targets[rows], tol, precision)
    elif is_binary(convex_set):  # A corner of the cube is no average of other corners.
        corners = rows[np.isin(targets[rows], (0, 1)).all(axis=1)]
        fits[corners] = is_output(convex_set, targets[corners])
    return fits
