"""A report on a list of sets: how they are batched, and a report on each."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from polyproj.core.arrays import Ints
from polyproj.diagnostics.tables import html_table, text_table, title_of
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetList

_MOST_SHOWN = 8


class _Report(Protocol):
    def to_dict(self) -> dict[str, Any]: ...
    def _repr_html_(self) -> str: ...


Report = TypeVar("Report", bound=_Report)


class ListReport(Sequence[Report]):
    """The report on each example's set, made when it is first read."""

    def __init__(self, sets: SetList, report: Callable[[ConvexSet], Report]) -> None:
        self._sets, self._report = sets, report
        self._made: dict[ConvexSet, Report] = {}

    @property
    def batches(self) -> list[list[int]]:
        """The positions of the sets that are solved together, with one set-up."""
        return [rows.tolist() for rows in self._sets.grouping.examples_by_group]

    def __len__(self) -> int:
        return len(self._sets)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[row] for row in range(len(self))[position]]
        if (own := self._sets[position]) not in self._made:
            self._made[own] = self._report(own)
        return self._made[own]

    def to_dict(self) -> dict[str, Any]:
        """Return the batches and every set's report, as plain data that `json.dumps` takes."""
        return {"batches": self.batches, "sets": [report.to_dict() for report in self]}

    def __repr__(self) -> str:
        summary = "\n  ".join([self._title(), *text_table(self._rows()).splitlines()])
        return "\n".join([summary, *(f"set 0: {report!r}" for report in self[:1])])

    def _repr_html_(self) -> str:
        summary = html_table(self._title(), self._rows(), ["Set 0:"][: len(self)])
        return summary + "".join(report._repr_html_() for report in self[:1])

    def _title(self) -> str:
        return f"sets: {len(self):,}, batches: {len(self.batches):,}"

    def _rows(self) -> list[tuple[str, ...]]:
        batches = self._sets.grouping.examples_by_group
        shown = map(self._describe, batches[:_MOST_SHOWN])
        more = len(batches) - _MOST_SHOWN
        return [("first", "sets", "batch"), *shown, *[(f"and {more:,} more",)] * (more > 0)]

    def _describe(self, rows: Ints) -> tuple[str, ...]:
        text = title_of(self._sets[rows[0]])
        if (n_distinct := len(np.unique(self._sets.grouping.kind[rows]))) > 1:
            text += f": one matrix with {n_distinct:,} different limits, on the compiled solvers"
        return f"{rows[0]:,}", f"{len(rows):,}", text
