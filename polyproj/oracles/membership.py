"""The membership oracle."""

import math
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import EPSILON, Batch, Bools, Floats
from polyproj.core.chunks import small_chunks
from polyproj.core.errors import InfeasibleError, InputError, OutsideSetError, blaming
from polyproj.core.limits import Limits
from polyproj.core.system import LinearSystem
from polyproj.dsl.margins import margins_of, tolerated
from polyproj.oracles.plan import Method, Operation, Split, run
from polyproj.oracles.projection import project_flat
from polyproj.oracles.public import public_oracle
from polyproj.oracles.violations import violations
from polyproj.sets import outputs
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import Group, SetBatch, Sets, read_sets
from polyproj.sets.blocks import over_blocks
from polyproj.sets.cones import ConicSet
from polyproj.sets.hull import given_vertices, outputs_owner
from polyproj.sets.on_demand import on_demand, relaxation
from polyproj.sets.outputs import has_no_plain_system
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product
from polyproj.sets.recognition import blocks_of
from polyproj.sets.strict import has_margins, separating_type
from polyproj.solvers.example_data import ExampleData, per_table
from polyproj.solvers.linear.checks import Checker, coefficient_range, rounding_room
from polyproj.solvers.linear.conflicts import conflict_at
from polyproj.solvers.polyhedral.limit_derivative import Rows

DEFAULT_TOL = 1e-8
_NEARLY_INSIDE = 0.1  # A separation routine is not asked about a point that is farther out.
_WIDE_ROW = 1e-3  # The ratio of two coefficients, from which the larger could hide the smaller.


class _Points(NamedTuple):
    points: Floats
    precision: float


def contains(convex_set: Sets, /, u: ArrayLike, *, tol: float = DEFAULT_TOL) -> Any:
    """Tell whether points lie in a set, with integrality dropped.

    Parameters
    ----------
    convex_set : ConvexSet or list of ConvexSet
        A list has a set for each example. If their shapes differ, arrays are lists too.
    u : array_like of shape (..., *set.shape)
        A Dask array gives a lazy one.
    tol : float
        The violation allowed of each bound, and of each row scaled to a largest coefficient of 1;
        less, if only entries with far smaller coefficients are free to mend the row. The rounding
        of `u`'s own floating type, and of sums in it, is allowed on top. For a set without such
        rows, it is the distance allowed in each entry from the projection. Only a `tol`
        above the default can excuse a point that a negated comparison forbids.

    Returns
    -------
    ndarray of bool, in the batch's shape
        A NumPy bool for a single point.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.contains(pp.Simplex(2), [[0.25, 0.75], [0.5, 0.6]])
    array([ True, False])
    """
    if not (isinstance(tol, Real) and 0 <= tol < math.inf):
        raise InputError(f"tol must be a number, 0 or more, not {tol!r}")
    return _contains(read_sets(convex_set), u, tol=tol)


@public_oracle(u="finite")
def _contains(sets: SetBatch, u: Batch, *, tol: float) -> Bools:
    inside = largest_excess(sets, u.rows, _precision(u.dtype)) <= tol
    if tol <= DEFAULT_TOL:
        inside &= ~_are_forbidden(sets, u.rows)
    return inside


def _precision(dtype: np.dtype[Any]) -> float:
    return max(EPSILON, float(np.finfo(dtype).eps))


def is_output(convex_set: Sets, /, y: ArrayLike) -> Any:
    """Tell whether arrays are outputs of a set: what `argmax` and `decode` may return.

    Unlike `contains`, it needs whole numbers where they were declared, in auxiliary variables too.
    `violations` tells which rules are broken.

    Parameters
    ----------
    convex_set : ConvexSet, or a set for each example
    y : array_like of shape (..., *set.shape)
        A Dask array gives a lazy one.

    Returns
    -------
    ndarray of bool, in the batch's shape
        A NumPy bool for a single array.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.is_output(pp.Simplex(2), [[0, 1], [0.5, 0.5], [1, 1]])
    array([ True, False, False])
    """
    return _is_output(read_sets(convex_set), y)


@public_oracle(y="finite")
def _is_output(sets: SetBatch, y: Batch) -> Bools:
    def on_group(group: Group, points: Floats) -> Bools:
        return _are_outputs_of_group(group, sets.take(group.examples), points, y.dtype)

    if not len(y.rows):
        return np.zeros(0, dtype=bool)
    return sets.map_groups(on_group, y.rows) & ~_are_forbidden(sets, y.rows)


def _are_outputs_of_group(
    group: Group, sets: SetBatch, points: Floats, dtype: np.dtype[Any]
) -> Bools:
    system = None
    if type(group.template) is Polytope:
        system = outputs.plain_system(group.template)
    has_own_matrices = group.data is not None and group.data.coefficient_table is not None
    if system is None or has_own_matrices or (system.integer.all() and group.data is None):
        return sets.map(partial(_are_outputs, dtype=dtype), points)
    is_whole = (points == np.rint(points))[:, system.integer].all(axis=1)
    if system.integer.all():
        return np.asarray(is_whole & contains_flat(sets, points, EPSILON, EPSILON))
    limits = group.data.limits if group.data else system.limits
    precision = _precision(dtype)
    is_inside = contains_flat(sets, points, DEFAULT_TOL, precision)
    return np.asarray(is_whole & is_inside & ~_misses_switch(system, limits, points, precision))


def _misses_switch(system: LinearSystem, limits: Limits, points: Floats, precision: float) -> Bools:
    """Tell which points miss a row with a whole number in it, which no tolerance may move.

    The convex set excuses a miss of 1e-8 times a big M, as its switch could be that fractional.
    """
    has_integer = abs(system.matrix) @ system.integer > 0
    if not has_integer.any():
        return np.zeros(len(points), dtype=bool)
    activity = points @ system.matrix.T
    missed = np.maximum(limits.row_lower - activity, activity - limits.row_upper)
    allowed = DEFAULT_TOL * (abs(system.matrix) @ ~system.integer) + Checker(system).slack(points)
    allowed += rounding_room(system, points, precision).T
    return np.asarray((has_integer & (missed > allowed)).any(axis=1))


def _are_forbidden(sets: SetBatch, points: Floats) -> Bools:
    """Tell which flat points break a negated comparison, however small their miss."""
    if not (len(points) and any(map(has_margins, sets.templates))):
        return np.zeros(len(points), dtype=bool)
    # Sets that share a matrix may differ in their margins, so each is asked.
    return np.asarray(sets.map(_inside_margins, points))


def _inside_margins(convex_set: ConvexSet, points: Floats) -> Bools:
    """Tell which points miss a row on the set's own entries by much of its margin."""
    owner = outputs_owner(convex_set)
    if not has_margins(owner):
        return np.zeros(len(points), dtype=bool)
    if isinstance(owner, Product):
        return np.asarray(over_blocks(owner._blocks, _inside_margins, points, np.logical_or))
    declaration = cast(Polytope, owner)._declaration
    system = declaration.system
    margins = margins_of(declaration.labels)
    has_auxiliary = np.diff(system.matrix[:, system.size :].indptr) > 0
    rows = np.flatnonzero(np.isfinite(margins) & ~has_auxiliary)
    matrix = system.matrix[rows][:, : system.size]
    # A big M only reaches to the bounds, which rounding may have crossed.
    points = np.clip(points, system.lower[: system.size], system.upper[: system.size])
    is_inside = points @ matrix.T - system.row_upper[rows] > tolerated(margins[rows])
    # A fraction in place of a whole number is no forbidden point, and keeps the usual tolerance.
    is_fraction = system.integer[: system.size] & (points != np.rint(points))
    return np.asarray((is_inside & (is_fraction @ abs(matrix).T == 0)).any(axis=1))


def _are_outputs(convex_set: ConvexSet, points: Floats, dtype: np.dtype[Any]) -> Bools:
    """Tell which points are outputs, or what a short floating type has made of one."""
    is_exact = outputs.is_output(convex_set, points)
    if convex_set.traits.integer or dtype.itemsize >= points.itemsize or is_exact.all():
        return is_exact
    owner = outputs_owner(convex_set)
    rounded = points.astype(dtype)
    if isinstance(owner, Product):
        on_factor = partial(_are_outputs, dtype=dtype)
        return np.asarray(over_blocks(owner._blocks, on_factor, points, np.logical_and))
    if isinstance(owner, ConicSet):
        return contains_flat(owner, points, DEFAULT_TOL, _precision(dtype))
    vertices = given_vertices(owner)
    if vertices is not None:
        known = {vertex.tobytes() for vertex in vertices.astype(dtype) + 0}
        return np.array([point.tobytes() in known for point in rounded + 0])
    if owner._routines:
        precision = _precision(dtype)
        is_inside = contains_flat(owner, points, DEFAULT_TOL, precision)
        return np.asarray(is_inside & _are_outputs(relaxation(owner), points, dtype))
    system = outputs.output_system(owner)
    if system is None:
        # Outputs of one length, as a permutahedron's are, are each the best for themselves.
        best = outputs.registered_outputs(owner, points)
        return np.asarray(is_exact | (best.astype(dtype) == rounded).all(axis=1))
    if system.has_auxiliary and separating_type(owner, dtype) != dtype:
        return is_exact  # Auxiliary values could spend the room for rounding on crossing a margin.
    is_whole = (points == np.rint(points))[:, system.integer[: system.size]].all(axis=1)
    broken = violations(owner, rounded.reshape(len(points), *owner.shape)).values()
    return np.asarray(is_whole & ~np.any([*broken], axis=0))


def contains_flat(
    sets: ConvexSet | SetBatch, rows: Floats, tol: float = DEFAULT_TOL, precision: float = EPSILON
) -> Bools:
    """Tell which flat rows lie in the set."""
    return largest_excess(sets, rows, precision) <= tol


def require_inside(
    sets: SetBatch,
    rows: Floats,
    name: str,
    tol: float = DEFAULT_TOL,
    precision: float = EPSILON,
    *,
    remedy: str,
) -> None:
    """Raise `OutsideSetError` for the first row outside the set, naming what it violates."""
    amounts = largest_excess(sets, rows, precision)
    outside = np.flatnonzero(amounts > tol)
    if len(outside) == 0:
        return
    row = int(outside[0])
    its_set = sets[row]
    cause = f"it is off by {amounts[row]:.3g}"
    fault = its_set._fault_of(rows[row])
    if fault is not None:
        cause = fault
    elif its_set._routines:
        amounts_by_rule = violations(its_set, rows[row].reshape(its_set.shape))
        cause = f"it violates {max(amounts_by_rule, key=amounts_by_rule.__getitem__)!r}"
    elif isinstance(its_set, Polytope | Product) and its_set._linear_system():
        cause = _worst_violation(its_set._require_system(), rows[row])
    if len(outside) > 1:
        cause += f" ({len(outside)} of {len(rows)} rows are outside)"
    raise OutsideSetError(f"{name} lies outside the set: {cause}; {remedy}", row=row)


def largest_excess(
    sets: ConvexSet | SetBatch, points: Floats, precision: float = EPSILON
) -> Floats:
    """Return each flat point's largest violation, beyond the rounding of numbers this precise."""
    amounts: Floats = run(MEMBERSHIP, sets, _Points(points, precision))
    return amounts


def _by_constraints(
    polytope: Polytope, task: _Points, data: ExampleData | None = None
) -> tuple[Floats, None]:
    system = polytope._linear_system()
    points, precision = task
    amounts = np.empty(len(points))
    for chunk in small_chunks(len(points), system.n_rows + system.n_columns):
        if data is None:
            excess = _excess(system, points[chunk], precision)
        else:
            limits = (table[data.rows[chunk]].T for table in _scaled_limits(data))
            excess = _beyond(system, points[chunk], precision, *limits)
        amounts[chunk] = excess.max(axis=0)
    return amounts, None


def _by_own_rows(
    polytope: Polytope, task: _Points, data: ExampleData | None = None
) -> tuple[Floats, Bools | None]:
    """Accept the points that meet their own matrix's rows. Each other one goes to its own set."""
    if data is None or data.coefficient_table is None:
        return _by_constraints(polytope, task, data)
    points, precision = task
    rows = Rows(data.envelope)
    entries = data.coefficient_table[data.rows]
    lower, upper, row_lower, row_upper = data.limits
    activity = rows.times(entries, points)
    rounding = precision * rows.times(np.abs(entries), np.abs(points))
    meets_rows = (row_lower - rounding <= activity) & (activity <= row_upper + rounding)
    meets_bounds = (lower <= points) & (points <= upper)
    return np.zeros(len(points)), np.asarray(meets_rows.all(axis=1) & meets_bounds.all(axis=1))


@per_table
def _scaled_limits(data: ExampleData) -> tuple[Floats, Floats]:
    lower, upper, row_lower, row_upper = data.limit_table
    scale = coefficient_range(data.envelope)[1]
    return np.hstack([lower, row_lower / scale]), np.hstack([upper, row_upper / scale])


def _excess(system: LinearSystem, rows: Floats, precision: float) -> Floats:
    """Return the violations of the bounds and then the rows, with a column per point."""
    lower = np.concatenate([system.lower, system.normalized.row_lower])[:, None]
    upper = np.concatenate([system.upper, system.normalized.row_upper])[:, None]
    return _beyond(system, rows, precision, lower, upper)


def _beyond(
    system: LinearSystem, rows: Floats, precision: float, lower: Floats, upper: Floats
) -> Floats:
    matrix = system.normalized.matrix
    points = rows.T
    values = np.vstack([points, matrix @ points])
    of_rows = rounding_room(system.normalized, rows, precision)
    rounding = np.vstack([precision * np.abs(points), of_rows])
    excess: Floats = np.maximum(np.maximum(lower - values, values - upper) - rounding, 0.0)
    if np.abs(matrix.data).min(initial=1.0) < _WIDE_ROW:
        n = len(points)
        can_fall = points > lower[:n]
        can_rise = points < upper[:n]
        excess[n:] /= _leverage(matrix, can_fall, can_rise, values[n:] > upper[n:])
    return excess


def _leverage(matrix: Any, can_fall: Bools, can_rise: Bools, too_high: Bools) -> Floats:
    """Return less than 1 for rows that only entries with tiny coefficients could mend.

    So a big-M coefficient excuses nothing once its own entry is stuck at a bound.
    """
    positive = matrix.maximum(0)
    negative = -matrix.minimum(0)
    down = positive @ can_fall + negative @ can_rise
    up = positive @ can_rise + negative @ can_fall
    reach = np.where(too_high, down, up)
    return np.where(reach > 0, np.minimum(1.0, reach / _WIDE_ROW), 1.0)


def _worst_violation(system: LinearSystem, point: Floats) -> str:
    padded = np.pad(point, (0, system.n_columns - system.size))
    excess = _excess(system, padded[None], EPSILON)[:, 0]
    column = int(np.argmax(excess[: system.size]))
    if excess[column] > DEFAULT_TOL or system.n_rows == 0:
        bounds = f"[{system.lower[column]:g}, {system.upper[column]:g}]"
        return f"{system.labels.column(column)} is {point[column]:g}, beyond its bounds {bounds}"
    if system.has_auxiliary:
        return f"with these values, {conflict_at(system, point)}"
    return f"it violates {system.labels.row(int(np.argmax(excess[system.size :])))}"


def _no_formula(convex_set: ConvexSet, _setting: None) -> str | None:
    if convex_set._has_formulas:
        return None
    return "it has no formula of its own"


def _by_formula(convex_set: ConvexSet, task: _Points) -> tuple[Floats, None]:
    return _beyond_rounding(convex_set._violation(task.points), task), None


def _no_routine(convex_set: ConvexSet, _setting: None) -> str | None:
    if convex_set._routines:
        return None
    return "it has no separation routine"


def _by_routine(convex_set: ConvexSet, task: _Points) -> tuple[Floats, None]:
    """Ask the routine about the points that meet the declared constraints, as it expects."""
    source = on_demand(convex_set)
    assert source is not None
    amounts = largest_excess(relaxation(convex_set), *task)
    for example in np.flatnonzero(amounts <= _NEARLY_INSIDE):
        point = task.points[example]
        with blaming([example]):
            cuts = source.separate(point, DEFAULT_TOL / 10 + task.precision * np.abs(point).sum())
        amounts[example] = cuts.excesses(point).max(initial=amounts[example])
    return amounts, None


def _no_recurrence(convex_set: ConvexSet, _setting: None) -> str | None:
    if convex_set._is_recurrence and outputs.is_binary(convex_set):
        return None
    return "it is no recurrence with 0/1 outputs"


def _as_outputs(convex_set: ConvexSet, task: _Points) -> tuple[Floats, Bools]:
    """Accept the points that are outputs, as most targets are, in one pass over the forest."""
    return np.zeros(len(task.points)), outputs.is_output(convex_set, task.points)


def _no_auxiliary(convex_set: ConvexSet, _setting: None) -> str | None:
    has_rows = isinstance(convex_set, Polytope) and convex_set._has_rows_at_hand
    if has_rows and not convex_set._has_formulas and outputs.plain_system(convex_set) is None:
        return None
    return "it has no auxiliary variables to guess"


def _by_guessing(
    polytope: Polytope, task: _Points, data: ExampleData | None = None
) -> tuple[Floats, Bools]:
    """Accept the points whose auxiliary variables are easy to find, as those of targets are."""
    from polyproj.solvers.linear.completion import complete

    limits = data.limits if data else None
    _, fits = complete(polytope._linear_system(), task.points, limits, whole=False)
    return np.zeros(len(fits)), fits


def _by_projection(convex_set: ConvexSet, task: _Points) -> tuple[Floats, None]:
    distinct, copies = np.unique(task.points, axis=0, return_inverse=True)
    try:
        nearest = project_flat(convex_set, distinct, "euclidean").points
    except InfeasibleError:
        return np.full(len(task.points), np.inf), None
    return _beyond_rounding(np.abs(nearest - distinct).max(axis=1)[copies.ravel()], task), None


def _beyond_rounding(amounts: Floats, task: _Points) -> Floats:
    return np.asarray(np.maximum(amounts - task.precision * np.abs(task.points).sum(axis=1), 0.0))


MEMBERSHIP = Operation(
    methods=(
        Method(
            "constraints",
            has_no_plain_system,
            _by_own_rows,
            takes_limits=True,
            takes_coefficients=True,
        ),
        Method("on demand", _no_routine, _by_routine),
        Method("specialized", _no_formula, _by_formula),
        Method("outputs", _no_recurrence, _as_outputs),
        Split(blocks_of, combine=np.maximum),
        Method("completion", _no_auxiliary, _by_guessing, takes_limits=True),
        Method("projection", lambda *_: None, _by_projection),
    ),
    nothing=lambda task: np.zeros(len(task.points)),
)
