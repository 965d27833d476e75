"""What a set's outputs are: whether it has any, of what kind, and their list if they are few."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyproj.core.arrays import Bools, Floats, as_numbers
from polyproj.core.errors import InfeasibleError, InputError, UnboundedError
from polyproj.core.memo import per_set
from polyproj.dsl.system import LinearSystem
from polyproj.oracles.recognition import Block, blocks_of
from polyproj.sets.base import ConvexSet
from polyproj.sets.hull import given_vertices, outputs_owner
from polyproj.sets.named.label_counts import LabelCounts
from polyproj.sets.named.permutahedron import Permutahedron
from polyproj.sets.named.reals import Reals
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product
from polyproj.sets.registry import registered_argmax
from polyproj.solvers.linear.checks import implied_bounds
from polyproj.solvers.linear.conflicts import explain_empty
from polyproj.solvers.linear.enumeration import (
    MAX_LISTED_ENTRIES,
    are_outputs,
    list_integer_points,
)
from polyproj.solvers.linear.program import LinearProgram

_N_PROBES = 64
_LARGEST_EXACT_INTEGER = 2.0**53


def output_system(convex_set: ConvexSet) -> LinearSystem | None:
    """Return the rows whose integer points are the set's outputs, if there are such rows."""
    convex_set = outputs_owner(convex_set)
    if isinstance(convex_set, Polytope) and not isinstance(convex_set, Reals):
        return convex_set._linear_system()
    return None


def has_outputs(convex_set: ConvexSet) -> bool:
    """Return whether `argmax` and `decode` apply to the set."""
    convex_set = outputs_owner(convex_set)
    if registered_argmax(convex_set) is not None or given_vertices(convex_set) is not None:
        return True
    if factors := _factors(convex_set):
        return all(has_outputs(block.set) for block in factors)
    return output_system(convex_set) is not None


def require_outputs(convex_set: ConvexSet) -> None:
    """Raise unless `argmax` and `decode` apply to the set."""
    if not has_outputs(convex_set):
        raise InputError(
            f"{type(outputs_owner(convex_set)).__name__} has no outputs to search: pass the set "
            "of the outputs themselves, not one that only serves to project on, or give it an "
            "argmax with register_argmax"
        )


@per_set
def is_integer(convex_set: ConvexSet) -> bool:
    """Return whether the outputs are known to be arrays of integers."""
    convex_set = outputs_owner(convex_set)
    if (vertices := given_vertices(convex_set)) is not None:
        return _are_whole(vertices)
    if factors := _factors(convex_set):
        return all(is_integer(block.set) for block in factors)
    if isinstance(convex_set, Permutahedron):
        return _are_whole(convex_set.weights)
    system = output_system(convex_set)
    return system is not None and bool(system.integer[: system.size].all())


def output_dtype(convex_set: ConvexSet, floating: Any = np.float64) -> np.dtype[Any]:
    """Return the type in which users get outputs: int64 if `is_integer`, else `floating`."""
    return np.dtype(np.int64 if is_integer(convex_set) else floating)


@per_set
def is_binary(convex_set: ConvexSet) -> bool:
    """Return whether all outputs are 0/1. A set known only by its argmax is judged on a sample."""
    convex_set = outputs_owner(convex_set)
    if (vertices := given_vertices(convex_set)) is not None:
        return bool(_is_zero_one(vertices).all())
    if factors := _factors(convex_set):
        return all(is_binary(block.set) for block in factors)
    if (system := output_system(convex_set)) is not None:
        return is_integer(convex_set) and _stays_in_cube(system)
    if not has_outputs(convex_set):
        return False
    scores = np.random.default_rng(0).standard_normal((_N_PROBES, convex_set.size))
    scores[:2] += [[10.0], [-10.0]]
    return bool(_is_zero_one(registered_outputs(convex_set, scores)).all())


@per_set
def list_outputs(convex_set: ConvexSet, limit: int) -> Floats | None:
    """Return every output as read-only flat rows; None if over `limit`, or too hard to find."""
    convex_set = outputs_owner(convex_set)
    if (vertices := given_vertices(convex_set)) is not None:
        return vertices if len(vertices) <= limit else None
    limit = min(limit, MAX_LISTED_ENTRIES // max(1, convex_set.size))
    if factors := _factors(convex_set):
        outputs = _combinations(factors, convex_set.size, limit)
    elif isinstance(convex_set, Permutahedron):
        outputs = _rearrangements(convex_set.weights, limit)
    elif type(convex_set) is LabelCounts:  # Its rows guide a search poorly.
        outputs = _label_sets(convex_set, limit)
    else:
        system = output_system(convex_set)
        outputs = None if system is None else list_integer_points(system, limit)
    if outputs is not None:
        outputs.flags.writeable = False
    return outputs


def is_output(convex_set: ConvexSet, rows: Floats) -> Bools:
    """Return which flat rows are outputs, exactly."""
    require_outputs(convex_set)
    convex_set = outputs_owner(convex_set)
    if (vertices := given_vertices(convex_set)) is not None:
        known = {vertex.tobytes() for vertex in vertices}
        return np.array([row.tobytes() in known for row in rows + 0.0], dtype=bool)
    if factors := _factors(convex_set):
        fits = np.ones(len(rows), dtype=bool)
        for block in factors:
            for columns in block.columns:
                fits &= is_output(block.set, rows[:, columns])
        return fits
    if isinstance(convex_set, Permutahedron):
        return np.asarray((np.sort(rows, axis=1) == np.sort(convex_set.weights)).all(axis=1))
    if (system := output_system(convex_set)) is not None:
        finite = np.asarray(np.isfinite(rows).all(axis=1))
        return np.asarray(finite & are_outputs(system, np.where(finite[:, None], rows, 0.0)))
    if not is_binary(convex_set):
        raise InputError(
            f"{type(convex_set).__name__} is known only by its argmax, and its outputs are not "
            "0/1, so they cannot be told from other points: declare it as a Polytope"
        )
    # A 0/1 output y is the only maximiser of 2y − 1.
    nearest = registered_outputs(convex_set, np.where(rows == 1, 1.0, -1.0))
    return np.asarray((nearest == rows).all(axis=1))


def registered_outputs(convex_set: ConvexSet, scores: Floats) -> Floats:
    """Call the set's registered argmax on flat rows, and check the shape of what it returns."""
    function = registered_argmax(convex_set)
    assert function is not None
    shaped = scores.reshape(len(scores), *convex_set.shape)
    shaped.flags.writeable = False
    name = f"the result of the argmax registered for {type(convex_set).__name__}"
    outputs = as_numbers(function(convex_set, shaped), name)
    if outputs.shape != shaped.shape:
        raise InputError(f"{name} has shape {outputs.shape}: return the scores' {shaped.shape}")
    # The sum turns −0 into 0, in a copy that the function holds no reference to.
    return np.asarray(np.add(outputs.reshape(scores.shape), 0.0, dtype=np.float64, order="C"))


def _factors(convex_set: ConvexSet) -> Sequence[Block] | None:
    return blocks_of(convex_set) if isinstance(convex_set, Product) else None


def _are_whole(values: Floats) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) <= _LARGEST_EXACT_INTEGER)).all())


def _is_zero_one(values: Floats) -> Bools:
    return np.asarray((values == 0) | (values == 1))


def _stays_in_cube(system: LinearSystem) -> bool:
    lower, upper = (bounds[: system.size] for bounds in implied_bounds(system))
    program = LinearProgram(system)
    for sign, doubtful, limit in ((1.0, upper > 1, 1.0), (-1.0, lower < 0, 0.0)):
        for column in np.flatnonzero(doubtful):
            costs = np.zeros(system.n_columns)
            costs[column] = sign
            try:
                if costs @ program.maximize(costs, integer=True) > limit:
                    return False
            except UnboundedError:
                return False
            except InfeasibleError:
                raise explain_empty(system) from None
    return True


def _combinations(factors: Sequence[Block], size: int, limit: int) -> Floats | None:
    outputs = np.zeros((1, size))
    for block in factors:
        choices = list_outputs(block.set, limit)
        for columns in block.columns:
            if choices is None or len(outputs) * len(choices) > limit:
                return None
            tiled = np.tile(choices, (len(outputs), 1))
            outputs = np.repeat(outputs, len(choices), axis=0)
            outputs[:, columns] = tiled
    return outputs


def _label_sets(tags: LabelCounts, limit: int) -> Floats | None:
    n_outputs = sum(math.comb(tags.n_labels, count) for count in tags.counts)
    if n_outputs > limit:
        return None
    labels = np.zeros((n_outputs, tags.n_labels))
    choices = (itertools.combinations(range(tags.n_labels), count) for count in tags.counts)
    for row, chosen in zip(labels, itertools.chain.from_iterable(choices), strict=True):
        row[list(chosen)] = 1.0
    return tags.from_labels(labels).reshape(n_outputs, -1).astype(np.float64)


def _rearrangements(weights: Floats, limit: int) -> Floats | None:
    """List the distinct rearrangements, by extending every prefix with each value left."""
    values, counts = np.unique(weights, return_counts=True)
    log_count = math.lgamma(len(weights) + 1) - sum(math.lgamma(count + 1) for count in counts)
    if log_count > math.log(limit + 0.5):
        return None
    prefixes, left = np.empty((1, 0)), counts[None]
    for _ in weights:
        parents, chosen = np.nonzero(left)
        prefixes, left = np.column_stack([prefixes[parents], values[chosen]]), left[parents]
        left[np.arange(len(left)), chosen] -= 1
    return prefixes
