"""Reading the targets and the weights of training rows, and dealing with rows outside the set."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import Bools, Floats, Ints, as_numbers
from polyproj.core.chunks import small_chunks
from polyproj.core.errors import InputError, OutsideSetError, reporting_examples
from polyproj.core.frames import aligned, axis_labels, is_table
from polyproj.core.lazy import refuse_lazy
from polyproj.estimators.mean_set import MeanSet
from polyproj.estimators.problem import Objective, Problem, Sums
from polyproj.losses.base import SurrogateLoss
from polyproj.losses.targets import complete_targets, unrounded
from polyproj.oracles.membership import require_inside
from polyproj.sets.base import ConvexSet, axis_names
from polyproj.sets.batch import PerExample, blaming, read_sets, require_one_each

ON_OUTSIDE = ("raise", "drop", "project", "keep")
IN_MEMORY = "make X and the other arguments Dask arrays too, or .compute() it first"


def read_targets(Y: Any, convex_set: ConvexSet, n_rows: int) -> NDArray[Any]:
    """Return encoded targets as rows of their own type. A table is matched by name."""
    refuse_lazy(Y, "Y", IN_MEMORY)
    if Y is None:
        raise InputError("this estimator requires y to be passed, but the target y is None")
    # Columns with words for names are meant to be the set's; any others may just be numbered.
    strict = is_table(Y) and any(isinstance(label, str) for label in axis_labels(Y)[1] or ())
    array = as_numbers(aligned(Y, axis_names(convex_set), "Y", strict=strict), "Y")
    require_target_shape(array.shape, convex_set, n_rows)
    return array.reshape(n_rows, convex_set.size)


def require_target_shape(shape: tuple[int, ...], convex_set: ConvexSet, n_rows: int) -> None:
    """Raise unless Y has this many points of the set's shape."""
    if shape != (n_rows, *convex_set.shape):
        raise InputError(
            f"Y has shape {shape}, but {n_rows} rows of X and this set need shape "
            f"{(n_rows, *convex_set.shape)}: give one encoded output for each row"
        )


def read_output_sets(sets: Any, outputs: ConvexSet, n_rows: int) -> ConvexSet:
    """Return the set of each row's outputs: `sets` in the encoding of `outputs`, or `outputs`."""
    if sets is None:
        return outputs
    own = read_sets(sets, "sets")
    if not isinstance(own, PerExample):
        require_encoding(own, outputs, "sets")
        return own
    require_one_each(own, range(n_rows), "X")
    for rows, each in own.distinct if n_rows else ():
        with blaming(rows):
            require_encoding(each, outputs, "this item of sets")
    return own if n_rows else outputs


def require_encoding(convex_set: ConvexSet, outputs: ConvexSet, name: str) -> None:
    """Raise unless a set's entries mean what those of `outputs` do."""
    if convex_set.shape != outputs.shape:
        raise InputError(
            f"{name} has shape {convex_set.shape} and outputs has shape {outputs.shape}: "
            "give a set in the same encoding as the outputs"
        )
    if outputs.names and convex_set.names and outputs.names != convex_set.names:
        raise InputError(f"{name} must have the same names as outputs, in the same order")


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return one weight for each row, the largest of them 1."""
    if sample_weight is None:
        return np.ones(n_rows)
    refuse_lazy(sample_weight, "sample_weight", IN_MEMORY)
    weights = check_weights(sample_weight, n_rows)
    require_weight(weights.max(initial=0.0))
    return np.asarray(weights / weights.max())


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return one weight for each row, if they are all finite and at least 0."""
    weights = as_numbers(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    weights = np.broadcast_to(weights, n_rows)
    if (refused := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(np.argmax(refused))
        raise InputError(
            f"sample_weight must be finite and at least 0, not {weights[row]}", row=row
        )
    return weights


def require_weight(largest: float) -> None:
    """Raise if the largest weight is 0."""
    if largest == 0:
        raise InputError("every sample_weight is zero: give some row a positive weight")


def require_rows_left(count: int) -> None:
    """Raise if `training_rows` has dropped every row."""
    if count == 0:
        raise OutsideSetError("every row of Y lies outside the set, so none is left")


def training_rows(
    loss: SurrogateLoss, targets: NDArray[Any], weights: Floats, on_outside: str
) -> tuple[Ints, NDArray[Any], bool]:
    """Return the rows to train on, their targets, and whether those all lie in the loss's set.

    A loss with a set per example is left with the sets of those rows.
    """
    kept = np.flatnonzero(weights)
    _keep_sets(loss, kept)
    rows = targets if len(kept) == len(weights) else targets[kept]
    with reporting_examples(kept):
        inside, soft = _survey(loss, rows, on_outside)
        rows = unrounded(loss.set, rows, rows.dtype)
        # Soft targets that are a rounding error outside would let the intercept run away.
        rows = _projected(loss, rows, (inside & soft) | (~inside & (on_outside == "project")))
    if on_outside == "drop" and not inside.all():
        _keep_sets(loss, np.flatnonzero(inside))
        return kept[inside], rows[inside], True
    return kept, rows, on_outside != "keep" or bool(inside.all())


def require_minimum(problem: Objective) -> None:
    """Raise if targets outside the set, whose loss is unbounded below, make training diverge."""
    if problem.alpha == 0:
        raise OutsideSetError(
            "some rows of Y lie outside the set, where the loss is unbounded below: "
            "use alpha > 0, or on_outside='drop' or 'project'"
        )
    if not problem.features.fit_intercept:
        return
    (mean,), convex_set = problem.total(_completed_sum), problem.loss.set
    remedy = "the intercept would diverge, so use on_outside='drop' or 'project', or no intercept"
    if isinstance(convex_set, PerExample):
        assert isinstance(problem, Problem)
        convex_set = MeanSet(convex_set, problem.features.weights)
    with reporting_examples(None):
        require_inside(convex_set, mean[None], "the mean of Y", tol=1e-8, remedy=remedy)


def _completed_sum(problem: Problem) -> Sums:
    total = np.zeros(problem.size)
    for rows in problem.features.blocks(problem.size):
        targets = problem.targets_of(rows).copy()
        if len(partial := np.flatnonzero(np.isnan(targets).any(axis=1))):
            own = problem.loss_on(rows).set._for_rows(partial)
            targets[partial] = complete_targets(own, targets[partial])
        total += problem.features.weights[rows] @ targets
    return (total,)


def _survey(loss: SurrogateLoss, targets: NDArray[Any], on_outside: str) -> tuple[Bools, Bools]:
    """Return which rows lie in the loss's set, and which are fully observed but not integer."""
    dtype = targets.dtype if targets.dtype.kind == "f" else np.dtype(np.float64)
    inside, soft = np.zeros((2, len(targets)), dtype=bool)
    for rows in small_chunks(*targets.shape):
        block = np.ascontiguousarray(targets[rows], dtype=np.float64)
        try:
            with reporting_examples(rows):
                inside[rows] = _checked_inside(loss._for_rows(rows), block, dtype, on_outside)
        except OutsideSetError:
            if len(block) < len(targets):  # Say it again of all rows, since the error counts them.
                _checked_inside(loss, np.ascontiguousarray(targets, np.float64), dtype, on_outside)
            raise
        soft[rows] = (block != np.rint(block)).any(axis=1) & ~np.isnan(block).any(axis=1)
    return inside, soft


def _keep_sets(loss: SurrogateLoss, rows: Ints) -> None:
    vars(loss).update(vars(loss._for_rows(rows)))


def _checked_inside(
    loss: SurrogateLoss, targets: Floats, dtype: np.dtype[Any], on_outside: str
) -> Bools:
    """Return which rows lie in the loss's set; raise for any that `on_outside` cannot handle."""
    if on_outside in ("raise", "keep"):
        loss._check_entries(targets)
    else:  # The loss may refuse more, in rows that are about to be dropped or projected.
        SurrogateLoss._check_entries(loss, targets)
    if on_outside == "raise":
        remedy = "correct the row or the set, or pass on_outside='drop', 'project' or 'keep'"
        loss._require_inside(targets, dtype, remedy)
        return np.ones(len(targets), dtype=bool)
    inside = loss._inside(targets, dtype)
    if on_outside != "drop":
        _refuse_partial_rows(targets, np.flatnonzero(~inside))
    return inside


def _projected(loss: SurrogateLoss, targets: NDArray[Any], chosen: Bools) -> NDArray[Any]:
    """Return the targets with the chosen rows moved to the nearest points of the set."""
    if not chosen.any():
        return targets
    moved, all_rows = targets.astype(np.float64), np.flatnonzero(chosen)
    for block in small_chunks(len(all_rows), targets.shape[1]):
        rows = all_rows[block]
        with reporting_examples(rows):
            moved[rows] = loss._for_rows(rows)._nearest_inside(moved[rows])
    return moved


def _refuse_partial_rows(targets: Floats, outside: Ints) -> None:
    partial = outside[np.isnan(targets[outside]).any(axis=1)]
    if len(partial):
        raise OutsideSetError(
            "no point of the set agrees with the observed entries of Y, and a row with NaN can "
            "be neither projected nor kept: correct it, or pass on_outside='drop'",
            row=int(partial[0]),
        )
