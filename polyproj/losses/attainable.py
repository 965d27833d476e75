"""Whether targets are averages of outputs, as the losses that range over outputs need.

A declared set may be larger than the hull of its outputs. Between the two, these losses are
unbounded below.
"""

from functools import partial

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.core.errors import OutsideSetError, reporting_examples
from polyproj.oracles.membership import contains_flat
from polyproj.oracles.projection import project_flat
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch
from polyproj.sets.blocks import over_blocks
from polyproj.sets.hull import Hull
from polyproj.sets.outputs import few_outputs, is_binary, is_output, output_system
from polyproj.sets.recognition import blocks_of


def attainable(sets: SetBatch, targets: Floats, tol: float, precision: float) -> Bools:
    """Return False for the rows, all points of the set, that are no average of its outputs.

    Only whole rows are judged, and only those of 0 and 1 where the outputs are too many to list.
    Soft ones, such as another model's projections, may lie anywhere in the set.
    """
    if not any(_in_doubt(each, targets).any() for each in sets.templates):
        return np.ones(len(targets), dtype=bool)
    return sets.map(partial(_in_hull, tol=tol, precision=precision), targets)


def nearest_attainable(sets: SetBatch, targets: Floats) -> Floats:
    """Return the average of outputs that is nearest to each row."""

    def nearest(own: ConvexSet, rows: Floats) -> Floats:
        return project_flat(Hull.of(own), rows, "euclidean").points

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
    if (system := output_system(convex_set)) is None:
        return np.ones(len(targets), dtype=bool)
    is_soft = ((targets != np.rint(targets)) & system.integer[: system.size]).any(axis=1)
    return np.asarray(~is_soft & system.integer[system.size :].any())


def _in_hull(convex_set: ConvexSet, targets: Floats, tol: float, precision: float) -> Bools:
    fits = np.ones(len(targets), dtype=bool)
    rows = np.flatnonzero(_in_doubt(convex_set, targets))
    if not len(rows):
        return fits
    if blocks := blocks_of(convex_set):
        in_hull = partial(_in_hull, tol=tol, precision=precision)
        fits = over_blocks(blocks, in_hull, targets, np.logical_and)
    elif few_outputs(convex_set) is not None:
        with reporting_examples(rows):
            fits[rows] = contains_flat(Hull.of(convex_set), targets[rows], tol, precision)
    elif is_binary(convex_set):  # A corner of the cube is no average of other corners.
        corners = rows[np.isin(targets[rows], (0, 1)).all(axis=1)]
        fits[corners] = is_output(convex_set, targets[corners])
    return fits
