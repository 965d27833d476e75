"""What messages and printouts call the rows and columns of a declaration."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy import sparse

from polyproj.core.arrays import Floats
from polyproj.dsl.axes import AxisNames, as_declared, entry_index
from polyproj.dsl.system import Labels

_MOST_TERMS_SHOWN = 6


class Span(NamedTuple):
    """A run of rows or of columns that were declared as one array."""

    start: int
    name: str | None
    place: str  # Where it stood in a list that has the name, as in "[2]".
    shape: tuple[int, ...]
    axis_names: AxisNames

    @property
    def axes(self) -> tuple[Any, ...]:
        """The names of each axis, or else its length."""
        return tuple(map(as_declared, self.axis_names, self.shape))

    @property
    def range(self) -> slice:
        """Its rows or columns."""
        return slice(self.start, self.start + math.prod(self.shape))

    def subscript(self, position: int) -> str:
        """Print the index, within the name, of a row or column of the system."""
        return self.place + entry_index(position - self.start, self.shape, self.axis_names)


@dataclass(frozen=True, eq=False)
class DeclaredLabels(Labels):
    """The user's names for constraints and entries, and the text of unnamed rows."""

    rows: tuple[Span, ...]
    columns: tuple[Span, ...]
    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats

    def row(self, index: int) -> str:
        """Name one row, by the user's name for its constraint or else by its text."""
        span = _span_at(self.rows, index)
        if span.name is None:
            return f"constraint {index} ({self.formula(index)})"
        return f"constraint '{span.name}'{span.subscript(index)}"

    def column(self, index: int) -> str:
        """Name one scalar variable."""
        span = _span_at(self.columns, index)
        return f"{span.name}{span.subscript(index)}"

    def title(self, index: int) -> str:
        """Return the user's name for a row, or nothing."""
        span = _span_at(self.rows, index)
        return "" if span.name is None else span.name + span.subscript(index)

    def formula(self, index: int) -> str:
        """Print one row as it might have been written."""
        entries = slice(*self.matrix.indptr[index : index + 2])
        terms = list(zip(self.matrix.indices[entries], self.matrix.data[entries], strict=True))
        return _formula(terms, self.row_lower[index], self.row_upper[index], self.column)


def _span_at(spans: tuple[Span, ...], position: int) -> Span:
    return spans[bisect_right(spans, position, key=lambda span: span.start) - 1]


def _formula(
    terms: list[tuple[int, float]], lower: float, upper: float, name: Callable[[int], str]
) -> str:
    if lower == upper:
        relation, limit = "==", upper
    elif lower == float("-inf"):
        relation, limit = "<=", upper
    elif upper == float("inf"):
        relation, limit = ">=", lower
    else:
        return f"{lower:.12g} <= {_sum(terms, name)} <= {upper:.12g}"
    left = [(column, value) for column, value in terms if value > 0]
    right = [(column, -value) for column, value in terms if value < 0]
    if limit == 0 and left and right:
        return f"{_sum(left, name)} {relation} {_sum(right, name)}"
    return f"{_sum(terms, name)} {relation} {limit:.12g}"


def _sum(terms: list[tuple[int, float]], name: Callable[[int], str]) -> str:
    def signed(column: int, value: float) -> str:
        factor = "" if abs(value) == 1 else f"{abs(value):.12g} "
        return f"{'-' if value < 0 else '+'} {factor}{name(column)}"

    if len(terms) > _MOST_TERMS_SHOWN:
        parts = [*(signed(*term) for term in terms[:3]), "+ ...", signed(*terms[-1])]
    else:
        parts = [signed(*term) for term in terms]
    text = " ".join(parts) or "+ 0"
    return text[2:] if text[0] == "+" else "-" + text[2:]
