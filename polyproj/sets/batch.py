"""A list of sets, one for each example.

A public function calls `read_sets`, and then `by_shape`, which hands it arrays of one shape at a
time. A function of flat rows takes the resulting `PerExample` like any set, and `by_set` hands it
the rows of one set at a time, or of one `Family`. Code that keeps some rows keeps their sets with
``convex_set._for_rows(rows)``.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from polyproj.core.arrays import Ints, as_numbers
from polyproj.core.errors import InputError, PolyprojError, reporting_examples
from polyproj.core.frames import axis_labels, is_table, unwrapped
from polyproj.core.lazy import map_rows
from polyproj.sets.base import ConvexSet, check_is_set, in_entry_order
from polyproj.sets.grouping import Family, Grouping, group_sets, rows_by_label
from polyproj.sets.named.unit_cube import UnitCube

Sets = ConvexSet | Sequence[ConvexSet]
Result = TypeVar("Result")


class PerExample(ConvexSet):
    """The set of each row. It has a `shape` only if they all have the same."""

    def __init__(self, sets: Any, grouping: Grouping, shape: tuple[int, ...] | None = None) -> None:
        self.sets, self.grouping = sets, grouping
        shapes = (
            {self[rows[0]].shape for rows in grouping.rows_by_part} if shape is None else {shape}
        )
        if len(shapes) == 1:
            (self.shape,) = shapes

    def __len__(self) -> int:
        return len(self.sets)

    def __getitem__(self, row: int) -> ConvexSet:
        convex_set: ConvexSet = self.sets[row]
        return convex_set

    def __repr__(self) -> str:
        return f"<a list of {len(self)} sets>"

    @property
    def is_ragged(self) -> bool:
        """Whether the sets differ in shape, or there is none to give one."""
        return not hasattr(self, "shape")

    def _for_rows(self, rows: Ints | slice) -> "PerExample":
        return PerExample(self.sets[rows], self.grouping.take(rows), getattr(self, "shape", None))

    def _of_row(self, row: int) -> ConvexSet:
        return self[row]

    @cached_property
    def rows_by_shape(self) -> dict[tuple[int, ...], Ints]:
        """The rows of each shape."""
        found: dict[tuple[int, ...], list[Ints]] = {}
        for rows in self.grouping.rows_by_part:
            found.setdefault(self[rows[0]].shape, []).append(rows)
        return {
            shape: np.sort(np.concatenate(rows), kind="stable") for shape, rows in found.items()
        }

    @cached_property
    def distinct(self) -> list[tuple[Ints, ConvexSet]]:
        """Each distinct set, with its rows. Without rows, any set serves to shape the results."""
        if not len(self):
            return [(np.arange(0), UnitCube(1 if self.is_ragged else max(1, self.size)))]
        return [(rows, self[rows[0]]) for rows in rows_by_label(self.grouping.kind)]

    @cached_property
    def parts(self) -> list[tuple[Ints, ConvexSet]]:
        """As `distinct`, but with the members of each family together, as `Siblings`."""
        if not len(self):
            return self.distinct
        return [(rows, self._part(rows)) for rows in self.grouping.rows_by_part]

    def _part(self, rows: Ints) -> ConvexSet:
        if self.grouping.family[rows[0]] < 0:
            return self[rows[0]]
        return Siblings(self.sets[rows], self.grouping.take(rows), self[rows[0]].shape)


class Siblings(PerExample):
    """Sets of one family."""

    @property
    def family(self) -> Family:
        """Their matrix, and the limits of all its members."""
        return self.grouping.families[int(self.grouping.family[0])]

    @property
    def members(self) -> Ints:
        """For each row, its row in the family's limits."""
        return self.grouping.member


def read_sets(value: Any, name: str = "the first argument") -> ConvexSet:
    """Return a set as it is, and a list, tuple or array of sets as a `PerExample`."""
    if isinstance(value, PerExample):
        return value
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == "O":
        sets = list(value)
        return PerExample(np.fromiter(sets, object, len(sets)), group_sets(sets))
    return check_is_set(value, name)


def covering_sets(convex_set: ConvexSet) -> list[ConvexSet]:
    """Return a few ordinary sets, one of which holds the set of each row, with its outputs."""
    parts = convex_set.parts if isinstance(convex_set, PerExample) else [(None, convex_set)]
    return [part.family.envelope if isinstance(part, Siblings) else part for _, part in parts]


def by_set(
    function: Callable[..., Result],
    convex_set: ConvexSet,
    *arrays: Any,
    siblings: Callable[..., Result] | None = None,
) -> Result:
    """Call ``function(set, *its_rows_of_arrays)`` for each distinct set, and join the results.

    They are arrays with a row per example, or tuples of them. `siblings`, if given, is called
    in the same way on each family as a whole.
    """
    if not isinstance(convex_set, PerExample):
        return function(convex_set, *arrays)
    parts = convex_set.parts if siblings else convex_set.distinct
    results = []
    for rows, part in parts:
        own = arrays if len(parts) == 1 else [array[rows] for array in arrays]
        call = siblings if siblings and isinstance(part, Siblings) else function
        with blaming(rows):
            results.append(call(part, *own))
    joined: Result = join_rows([rows for rows, _ in parts], results)
    return joined


def by_shape(function: Callable[..., Any], convex_set: ConvexSet, /, **arguments: Any) -> Any:
    """Call ``function(set, *arguments)`` on users' arrays, one shape at a time.

    With a list of sets, the first argument has an item for each; so have the others, or they are
    None, if shapes differ. Then results that differ in shape come back as lists.
    """
    if not isinstance(convex_set, PerExample):
        return function(convex_set, *arguments.values())
    groups = shape_groups(convex_set, **arguments)
    results = []
    for rows, part, arrays in groups:
        with reporting_examples(rows.__getitem__):
            results.append(function(part, *arrays))
    return join_rows([rows for rows, _, _ in groups], results)


def by_partition(function: Callable[..., Any], convex_set: Sets, array: Any, **others: Any) -> Any:
    """Return ``function(set, array, **others)`` lazily, where one of the arrays is Dask's."""
    if isinstance(convex_set := read_sets(convex_set), PerExample):
        raise InputError(
            "a list of sets is not supported with Dask arrays: give one set, or .compute() them"
        )
    return map_rows(partial(function, convex_set), convex_set.shape, array, **others)


def shape_groups(sets: PerExample, /, **arguments: Any) -> list[tuple[Ints, PerExample, list[Any]]]:
    """Return the rows of each shape, with their sets and their part of each argument."""
    first_name = next(iter(arguments))
    require_one_each(sets, arguments[first_name], first_name)
    arguments = {name: in_entry_orders(sets, values, name) for name, values in arguments.items()}
    (_, first), *others = arguments.items()
    if not sets.is_ragged:
        rows = np.arange(len(sets))
        return [(rows, sets, [_stack(first, rows, sets.shape, first_name), *dict(others).values()])]
    for name, values in others:
        if values is not None:
            require_one_each(sets, values, name)
    if not len(sets):
        shape = np.shape(first)[1:]
        empty = [v if v is None else np.reshape(v, (0, *shape)) for v in arguments.values()]
        return [(np.arange(0), PerExample(sets.sets, sets.grouping, shape), empty)]
    return [
        (
            rows,
            sets._for_rows(rows),
            [v if v is None else _stack(v, rows, shape, name) for name, v in arguments.items()],
        )
        for shape, rows in sets.rows_by_shape.items()
    ]


def require_one_each(sets: PerExample, values: Any, name: str) -> None:
    """Raise unless `values` has as many items as there are sets."""
    count = len(values) if isinstance(values, Sequence) else next(iter(np.shape(values)), 0)
    if count != len(sets):
        raise InputError(
            f"the list has {len(sets)} sets, but {name} has length {count}: "
            "give one set for each example, or a single set for them all"
        )


def in_entry_orders(sets: ConvexSet, values: Any, name: str) -> Any:
    """Put labelled values, in one object or in one for each set, in the order of each's names."""
    if not isinstance(sets, PerExample):
        return in_entry_order(sets, values, name)
    values = _listed(values)
    if axis_labels(values):
        return _table_in_orders(sets, values, name)
    if not isinstance(values, list | tuple) or len(values) not in (1, len(sets)):
        return values
    if not any(axis_labels(item) for item in values if type(item) is not np.ndarray):
        return values
    items = []
    for row in range(len(sets)):
        with blaming(np.array([row])):
            items.append(in_entry_order(sets[row], values[row % len(values)], name))
    return items


def _table_in_orders(sets: PerExample, table: Any, name: str) -> Any:
    """Return the table in the sets' order or, if theirs differ, a list of each set's part of it."""
    by_names = {own.names: own for own in sets.sets}
    ordered = {names: in_entry_order(own, table, name) for names, own in by_names.items()}
    if len(ordered) == 1 or all(each is table for each in ordered.values()):
        return next(iter(ordered.values()), table)
    arrays = {names: as_numbers(each, name) for names, each in ordered.items()}
    batch_shape = np.shape(table)[: len(np.shape(table)) - len(sets[0].shape)]
    if batch_shape not in ((), (1,)):
        require_one_each(sets, table, name)
    return [
        arrays[own.names][row % len(table)] if batch_shape else arrays[own.names]
        for row, own in enumerate(sets.sets)
    ]


def _listed(values: Any) -> Any:
    """Return a column with an array for each example as a list, and anything else as it is."""
    column = values if is_table(values) else unwrapped(values)
    has_objects = getattr(column, "dtype", None) == np.dtype(object) and np.ndim(column) == 1
    return list(column) if has_objects and any(map(np.iterable, column)) else values


def _stack(values: Any, rows: Ints, shape: tuple[int, ...], name: str) -> Any:
    """Return the items of `rows` as one array, if each has this shape."""
    if not isinstance(values, list | tuple):
        values = as_numbers(values, name)
    if isinstance(values, np.ndarray) and values.shape[1:] == shape:
        return values if len(rows) == len(values) else values[rows]
    items = [as_numbers(values[row], name) for row in rows.tolist()]
    for row, item in zip(rows.tolist(), items, strict=True):
        if item.shape != shape:
            raise InputError(
                f"{name} has shape {item.shape} for this example, but its set has shape {shape}: "
                "with a list of sets, give one array of its own set's shape for each",
                row=row,
            )
    return np.stack(items)


def join_rows(groups: Sequence[Ints], results: Sequence[Any]) -> Any:
    """Put the results for groups of rows back in the rows' order: as a list, if shapes differ."""
    first = results[0]
    if len(results) == 1 or first is None:
        return first
    if isinstance(first, tuple):
        fields = (join_rows(groups, field) for field in zip(*results, strict=True))
        return getattr(first, "_make", tuple)(fields)
    rows = np.concatenate(groups)
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))
    if all(result.shape[1:] == first.shape[1:] for result in results):
        return np.concatenate(results).take(order, axis=0)
    items = [item for result in results for item in result]
    return [items[position] for position in order]


@contextmanager
def blaming(rows: Ints) -> Iterator[None]:
    """Make errors on these rows name the caller's row; for a fault of their set, the first."""
    with reporting_examples(rows.__getitem__):
        try:
            yield
        except PolyprojError as error:
            if error.row is None and len(rows):
                error.row = 0
            raise
