"""From variables and constraints to one linear system."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polyproj.core.arrays import Ints
from polyproj.core.errors import InputError, InputTypeError
from polyproj.dsl.constraint import Constraint
from polyproj.dsl.expression import Expression
from polyproj.dsl.labels import DeclaredLabels, Span
from polyproj.dsl.suspicions import warn_if_unrelated
from polyproj.dsl.system import LinearSystem
from polyproj.dsl.terms import Terms, offsets
from polyproj.dsl.unknowns import Unknowns
from polyproj.dsl.variables import Variable


class Placement(NamedTuple):
    """The first column of a variable; None if it stands in several places, as in Product(a, a)."""

    variable: Unknowns
    start: int | None


class Listed(NamedTuple):
    """A constraint with the name, and the place under that name, that the user gave it."""

    constraint: Constraint
    name: str | None
    place: str


@dataclass(frozen=True, eq=False)
class Declaration:
    """A linear system that remembers its variables, so that constraints can be added to it."""

    variable: Variable
    placements: Mapping[int, Placement]
    system: LinearSystem
    labels: DeclaredLabels

    @classmethod
    def of(cls, variable: Variable) -> "Declaration":
        """Return the declaration of a variable with no constraints."""
        matrix, nothing = sparse.csr_array((0, variable.size)), np.zeros(0)
        labels = DeclaredLabels((), (_span(variable, 0, "y"),), matrix, nothing, nothing)
        bounds = (variable.lower.flatten(), variable.upper.flatten(), variable.integer.flatten())
        system = LinearSystem(matrix, nothing, nothing, *bounds, variable.size, labels)
        return cls(variable, {variable.key: Placement(variable, 0)}, system, labels)

    @classmethod
    def of_system(cls, system: LinearSystem) -> "Declaration":
        """Return a system's declaration on new flat variables; its messages keep their labels."""
        variables = [
            Variable(len(group), system.lower[group], system.upper[group], system.integer[group])
            for group in np.split(np.arange(system.n_columns), [system.size])
            if len(group)
        ]
        rows = _constraint(system, variables, Span(0, None, "", (system.n_rows,), (None,)))
        declaration = cls.of(variables[0]).extended(rows)
        return replace(declaration, system=replace(declaration.system, labels=system.labels))

    def constraints(self) -> list[Any]:
        """Return constraints that declare the same rows on `variable`, under the same names."""
        system, variables = self.system, [self.variable]
        for span in self.labels.columns[1:]:
            columns = slice(span.start, span.start + math.prod(span.shape))
            fields: list[Any] = [system.lower, system.upper, system.integer]
            variables.append(Variable(span.axes, *(f[columns].reshape(span.shape) for f in fields)))
        made = ((span, _constraint(system, variables, span)) for span in self.labels.rows)
        return [each if s.name is None else {s.name + s.place: each} for s, each in made]

    def extended(self, constraints: Any) -> "Declaration":
        """Return this declaration with more constraints; their new variables are auxiliary."""
        listed = list(_flatten(constraints, None, ""))
        added = [item.constraint for item in listed]
        used = {key: variable for each in added for key, variable in each.variables.items()}
        auxiliary = [variable for key, variable in used.items() if key not in self.placements]

        old = self.system
        starts = (old.n_columns + offsets([variable.size for variable in auxiliary])).tolist()
        placed = [Placement(*pair) for pair in zip(auxiliary, starts, strict=False)]
        placements = {**self.placements, **{each.variable.key: each for each in placed}}
        matrix = _matrix(old.matrix, added, [placements[key] for key in used], starts[-1])
        row_lower = np.concatenate([old.row_lower, *(each.lower for each in added)])
        row_upper = np.concatenate([old.row_upper, *(each.upper for each in added)])
        rows, columns = self._row_spans(listed), self._column_spans(auxiliary, starts)
        labels = DeclaredLabels(rows, columns, matrix, row_lower, row_upper)
        system = LinearSystem(
            matrix,
            row_lower,
            row_upper,
            np.concatenate([old.lower, *(each.lower.ravel() for each in auxiliary)]),
            np.concatenate([old.upper, *(each.upper.ravel() for each in auxiliary)]),
            np.concatenate([old.integer, *(each.integer.ravel() for each in auxiliary)]),
            old.size,
            labels,
        )
        _refuse_overflow(system)
        if auxiliary:
            spans = rows[len(self.labels.rows) :]
            warn_if_unrelated(added, self.placements, lambda at: labels.row(spans[at].start))
        return Declaration(self.variable, placements, system, labels)

    def _row_spans(self, listed: Sequence[Listed]) -> tuple[Span, ...]:
        starts = self.system.n_rows + offsets([len(item.constraint.lower) for item in listed])
        return self.labels.rows + tuple(
            Span(start, name, place, constraint.shape, constraint.axis_names)
            for start, (constraint, name, place) in zip(starts.tolist(), listed, strict=False)
        )

    def _column_spans(self, auxiliary: Sequence[Unknowns], starts: list[int]) -> tuple[Span, ...]:
        known = self.labels.columns
        return known + tuple(
            _span(variable, starts[number], f"z{len(known) + number}")
            for number, variable in enumerate(auxiliary)
        )


def _constraint(system: LinearSystem, variables: Sequence[Variable], span: Span) -> Constraint:
    """Return some rows of a system as a constraint on variables that cover its columns."""
    rows = slice(span.start, span.start + math.prod(span.shape))
    matrix = system.matrix[rows]
    identifiers = np.concatenate([variable.terms.columns for variable in variables])
    terms = Terms(matrix.indptr, identifiers[matrix.indices], matrix.data)
    used = {variable.key: variable for variable in variables}
    limits = system.row_lower[rows], system.row_upper[rows]
    return Constraint(terms, *limits, used, span.shape, span.axis_names)


def _span(variable: Unknowns, start: int, name: str) -> Span:
    return Span(start, name, "", variable.shape, variable.axis_names)


def _flatten(value: Any, name: str | None, place: str) -> Iterator[Listed]:
    if isinstance(value, Constraint):
        yield Listed(value, name, place)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten(item, str(key) if name is None else f"{name}{place}: {key}", "")
    elif np.iterable(value) and not isinstance(value, Expression | str | bytes):
        for index, item in enumerate(value):
            yield from _flatten(item, name, "" if name is None else f"{place}[{index}]")
    else:
        raise InputTypeError(_not_a_constraint(value, name))


def _not_a_constraint(value: Any, name: str | None) -> str:
    subject = "a constraint" if name is None else f"constraint '{name}'"
    if isinstance(value, bool | np.bool_):
        return (
            f"{subject} is the plain value {value}, so it compares no variable: remove it, "
            "or use at_most, at_least or exactly, which also count an empty list"
        )
    if isinstance(value, Expression):
        return f"{subject} is an expression with no comparison: add <=, >= or =="
    return f"{subject} must be a comparison such as y.sum() <= 2, not {type(value).__name__}"


def _matrix(
    above: sparse.csr_array, added: Sequence[Constraint], used: Sequence[Placement], width: int
) -> sparse.csr_array:
    """Return the rows of the added constraints under those that there were."""
    terms = Terms.stack([constraint.terms for constraint in added])
    terms = terms._replace(columns=_columns(terms.columns, used)).merged()
    whole = Terms.stack([Terms(above.indptr, above.indices, above.data), terms])
    index = sparse.get_index_dtype(maxval=max(width, len(whole.values)))
    arrays = (whole.values, whole.columns.astype(index), whole.indptr.astype(index))
    return sparse.csr_array(arrays, shape=(whole.n_rows, width))


def _columns(identifiers: Ints, used: Sequence[Placement]) -> Ints:
    """Return the column of each scalar variable."""
    if any(start is None for _, start in used):
        raise InputError(
            "a constraint uses a variable that stands in several factors of a product: "
            "write it on the product's own .variable"
        )
    pairs = sorted((variable.key, start) for variable, start in used)
    keys, starts = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    owner = np.searchsorted(keys, identifiers, side="right") - 1
    columns: Ints = identifiers - keys[owner] + starts[owner]
    return columns


def _refuse_overflow(system: LinearSystem) -> None:
    broken = ~((system.row_lower < np.inf) & (system.row_upper > -np.inf))
    broken[system.entry_rows[~np.isfinite(system.matrix.data)]] = True
    if broken.any():
        raise InputError(f"{system.labels.row(int(broken.argmax()))} overflows: scale it down")
