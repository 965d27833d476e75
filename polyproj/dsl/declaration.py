"""From variables and constraints to one linear system."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polyproj.core.arrays import Floats, Ints
from polyproj.core.errors import InputError, InputTypeError
from polyproj.dsl.constraint import Constraint, warn_if_unrelated
from polyproj.dsl.expression import Expression
from polyproj.dsl.labels import DeclaredLabels, Span
from polyproj.dsl.sizes import require_few_entries, require_few_terms
from polyproj.dsl.system import LinearSystem
from polyproj.dsl.terms import Terms, offsets
from polyproj.dsl.variables import Variable, concatenated, variable_on


class Listed(NamedTuple):
    """A constraint with the name, and the place under that name, that the user gave it."""

    constraint: Constraint
    name: str | None
    place: str


@dataclass(frozen=True, eq=False)
class Declaration:
    """A linear system that remembers its variables, so that constraints can be added to it.

    Attributes
    ----------
    arrays : tuple of Variable
        They cover the columns, in order. The first is the set's own.
    starts : dict
        The first column of each variable that constraints may use, by its key. It is None for one
        that stands in several places, as in ``Product(a, a)``.
    """

    arrays: tuple[Variable, ...]
    starts: Mapping[int, int | None]
    system: LinearSystem
    labels: DeclaredLabels

    @classmethod
    def assemble(
        cls,
        arrays: Sequence[Variable],
        matrix: sparse.csr_array,
        row_lower: Floats,
        row_upper: Floats,
        rows: Sequence[Span],
        aliases: Mapping[int, int | None] | None = None,
    ) -> "Declaration":
        """Return these rows over these arrays. `aliases` places other variables among them."""
        starts = offsets([each.size for each in arrays]).tolist()
        columns = tuple(
            Span(starts[number], f"z{number}" if number else "y", "", each.shape, each.axis_names)
            for number, each in enumerate(arrays)
        )
        labels = DeclaredLabels(tuple(rows), columns, matrix, row_lower, row_upper)
        lower, upper, integer = (
            np.concatenate([getattr(each, part).ravel() for each in arrays])
            for part in ("lower", "upper", "integer")
        )
        system = LinearSystem(
            matrix, row_lower, row_upper, lower, upper, integer, starts[1], labels
        )
        by_key = {each.key: start for each, start in zip(arrays, starts, strict=False)}
        return cls(tuple(arrays), {**by_key, **(aliases or {})}, system, labels)

    @classmethod
    def of(cls, variable: Variable) -> "Declaration":
        """Return the declaration of a variable with no constraints."""
        matrix, nothing = sparse.csr_array((0, variable.size)), np.zeros(0)
        return cls.assemble([variable], matrix, nothing, nothing, ())

    @classmethod
    def of_system(cls, system: LinearSystem, shape: tuple[int, ...] | None = None) -> "Declaration":
        """Return a system's declaration on new variables; its messages keep their labels."""
        columns, size = (system.lower, system.upper, system.integer), system.size
        arrays = [variable_on((size,) if shape is None else shape, slice(size), *columns)]
        if system.has_auxiliary:
            arrays.append(variable_on((system.n_columns - size,), slice(size, None), *columns))
        rows = [Span(0, None, "", (system.n_rows,), (None,))]
        declared = cls.assemble(arrays, system.matrix, system.row_lower, system.row_upper, rows)
        return replace(declared, system=replace(declared.system, labels=system.labels))

    @classmethod
    def side_by_side(
        cls, factors: Sequence["Declaration"], key: int, names: tuple[Any, ...] | None
    ) -> "Declaration":
        """Return the product of declarations, on a new flat variable that has this key and names.

        The factors' own columns come first, then all their auxiliary ones.
        """
        systems = [factor.system for factor in factors]
        require_few_entries(sum(each.n_columns for each in systems), "the product's variables")
        require_few_entries(sum(each.n_rows for each in systems), "the product's rows")
        require_few_terms(sum(each.matrix.nnz for each in systems))
        is_auxiliary = np.concatenate([np.arange(each.n_columns) >= each.size for each in systems])
        order = np.argsort(is_auxiliary, kind="stable")
        places = np.split(np.argsort(order), offsets([each.n_columns for each in systems])[1:-1])
        matrix = sparse.csr_array(sparse.block_diag([each.matrix for each in systems]))[:, order]
        matrix.sort_indices()

        aliases: dict[int, int | None] = {}
        rows, first_rows = [], offsets([each.n_rows for each in systems]).tolist()
        for number, (factor, place) in enumerate(zip(factors, places, strict=True)):
            for own, start in factor.starts.items():
                aliases[own] = None if start is None or own in aliases else int(place[start])
            for span in factor.labels.rows:
                name = span.name and f"factor {number}: {span.name}"
                rows.append(span._replace(start=first_rows[number] + span.start, name=name))
        arrays = [concatenated([factor.variable for factor in factors], key, names)]
        arrays += [each for factor in factors for each in factor.arrays[1:]]
        row_lower = np.concatenate([each.row_lower for each in systems])
        row_upper = np.concatenate([each.row_upper for each in systems])
        return cls.assemble(arrays, matrix, row_lower, row_upper, rows, aliases)

    @property
    def variable(self) -> Variable:
        """The set's own variable."""
        return self.arrays[0]

    def constraints(self) -> list[Any]:
        """Return constraints that declare the same rows on `variable`, under the same names."""
        system = self.system
        columns = system.lower, system.upper, system.integer
        arrays = [self.variable]
        arrays += [variable_on(span.axes, span.range, *columns) for span in self.labels.columns[1:]]
        identifiers = np.concatenate([each.terms.columns for each in arrays])
        used, made = {each.key: each for each in arrays}, list[Any]()
        for span in self.labels.rows:
            matrix = system.matrix[span.range]
            terms = Terms(matrix.indptr, identifiers[matrix.indices], matrix.data)
            limits = system.row_lower[span.range], system.row_upper[span.range]
            rows = Constraint(terms, *limits, used, span.shape, span.axis_names)
            made.append(rows if span.name is None else {span.name + span.place: rows})
        return made

    def extended(self, constraints: Any) -> "Declaration":
        """Return this declaration with more constraints; their new variables are auxiliary."""
        listed, old = list(_flatten(constraints, None, "")), self.system
        added = [item.constraint for item in listed]
        used: dict[int, Any] = {key: own for each in added for key, own in each.variables.items()}
        auxiliary = [variable for key, variable in used.items() if key not in self.starts]
        firsts = (old.n_columns + offsets([variable.size for variable in auxiliary])).tolist()
        starts = {
            **self.starts,
            **{each.key: at for each, at in zip(auxiliary, firsts, strict=False)},
        }
        first_rows = (old.n_rows + offsets([len(each.lower) for each in added])).tolist()
        spans = [
            Span(start, name, place, constraint.shape, constraint.axis_names)
            for start, (constraint, name, place) in zip(first_rows, listed, strict=False)
        ]
        new = self.assemble(
            [*self.arrays, *auxiliary],
            _matrix(old.matrix, added, {key: starts[key] for key in used}, firsts[-1]),
            np.concatenate([old.row_lower, *(each.lower for each in added)]),
            np.concatenate([old.row_upper, *(each.upper for each in added)]),
            [*self.labels.rows, *spans],
            starts,
        )
        _refuse_overflow(new.system)
        if auxiliary:
            warn_if_unrelated(added, self.starts, lambda at: new.labels.row(spans[at].start))
        return new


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
    above: sparse.csr_array, added: Sequence[Constraint], starts: Mapping[int, Any], width: int
) -> sparse.csr_array:
    """Return the rows of the added constraints under those that there were."""
    terms = Terms.stack([constraint.terms for constraint in added])
    terms = terms._replace(columns=_columns(terms.columns, starts)).merged()
    whole = Terms.stack([Terms(above.indptr, above.indices, above.data), terms])
    index = sparse.get_index_dtype(maxval=max(width, len(whole.values)))
    arrays = (whole.values, whole.columns.astype(index), whole.indptr.astype(index))
    return sparse.csr_array(arrays, shape=(whole.n_rows, width))


def _columns(identifiers: Ints, starts: Mapping[int, Any]) -> Ints:
    """Return the column of each scalar variable."""
    if None in starts.values():
        raise InputError(
            "a constraint uses a variable that stands in several factors of a product: "
            "write it on the product's own .variable"
        )
    keys, firsts = np.array(sorted(starts.items()), dtype=np.int64).reshape(-1, 2).T
    owner = np.searchsorted(keys, identifiers, side="right") - 1
    columns: Ints = identifiers - keys[owner] + firsts[owner]
    return columns


def _refuse_overflow(system: LinearSystem) -> None:
    broken = ~((system.row_lower < np.inf) & (system.row_upper > -np.inf))
    broken[system.entry_rows[~np.isfinite(system.matrix.data)]] = True
    if broken.any():
        raise InputError(f"{system.labels.row(int(broken.argmax()))} overflows: scale it down")
