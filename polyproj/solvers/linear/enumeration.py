"""Listing the outputs of a system where they are few, and giving up cheaply where they are not."""

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.dsl.system import LinearSystem
from polyproj.solvers.linear.checks import Checker, implied_bounds, rounded_inwards
from polyproj.solvers.linear.program import LinearProgram

MAX_LISTED_ENTRIES = 1 << 25
_WORK_PER_OUTPUT = 4000  # Entries of the matrix read, for each output that the caller would take.
_MIN_WORK, _MAX_WORK = 1 << 23, 1 << 29
_CHECKED_ENTRIES = 1 << 20
_MAX_COMPLETED = 2000  # Each takes a call to the solver.


def list_integer_points(system: LinearSystem, limit: int) -> Floats | None:
    """Return the outputs in lexicographic order; None if over `limit`, or too hard to find."""
    limit = min(limit, MAX_LISTED_ENTRIES // max(1, system.size))
    box = np.array(implied_bounds(system))
    if (box[0] > box[1]).any():
        return np.empty((0, system.size))
    settled = system.integer | (box[0] == box[1])
    if not settled[: system.size].all() or not np.isfinite(box[:, system.integer]).all():
        return None
    # Where some auxiliary columns are continuous, they are all left to the solver.
    searched = system.integer.copy()
    width = system.n_columns if settled.all() else system.size
    searched[width:] = False
    points = _search(rounded_inwards(system), searched, box, limit, width)
    if points is None or (width < system.n_columns and len(points) > _MAX_COMPLETED):
        return None
    outputs = points[are_outputs(system, points), : system.size]
    is_new = np.ones(len(outputs), dtype=bool)
    is_new[1:] = (outputs[1:] != outputs[:-1]).any(axis=1)
    return np.ascontiguousarray(outputs[is_new])


def are_outputs(system: LinearSystem, points: Floats) -> Bools:
    """Check points exactly; a solver supplies the auxiliary columns where they are missing."""
    if points.shape[1] < system.n_columns:
        integer, program = system.integer[: system.size], LinearProgram(system)
        distinct, copies = np.unique(points, axis=0, return_inverse=True)
        fits = [(y == np.rint(y))[integer].all() and program.completes(y) for y in distinct]
        return np.array(fits, dtype=bool)[copies]
    checker = Checker(rounded_inwards(system))
    n_chunks = 1 + len(points) * (system.n_rows + system.n_columns) // _CHECKED_ENTRIES
    return np.concatenate([checker.accepts(chunk) for chunk in np.array_split(points, n_chunks)])


def _search(
    system: LinearSystem, searched: Bools, box: Floats, limit: int, width: int
) -> Floats | None:
    """Return a list that holds every output, and maybe points that miss a row by a hair."""
    from polyproj.kernels.enumeration import GAVE_UP, list_points

    matrix, by_column = system.matrix, system.matrix.tocsc()
    extent = np.nan_to_num(np.abs(box).max(axis=0), posinf=0.0)
    margin = 4 * Checker(system).slack(extent[None])[0]
    pattern = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    rows = (*pattern, matrix.data.copy(), system.row_lower - margin, system.row_upper + margin)
    uses = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int64)
    work = min(max(_WORK_PER_OUTPUT * limit, _MIN_WORK), _MAX_WORK)
    state = (
        np.empty((4 * system.n_columns + 4 * limit + 4096, 3)),
        np.arange(system.n_rows),
        np.ones(system.n_rows, dtype=bool),
        np.array([0, system.n_rows, work]),
    )
    path, out = np.empty((system.n_columns + 1, 2), dtype=np.int64), np.empty((limit, width))
    count = list_points(rows, uses, searched, box, state, path, out)
    return None if count == GAVE_UP else out[:count] + 0.0
