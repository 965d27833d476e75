"""What a set is, and how it will be solved."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, overload

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import InfeasibleError
from polyproj.core.geometry import GEOMETRIES
from polyproj.core.system import Labels
from polyproj.diagnostics.choices import Choice, decoding_choice, projection_choice
from polyproj.diagnostics.exactness import Exactness, Verdict, exactness
from polyproj.diagnostics.survey import survey
from polyproj.diagnostics.tables import html_table, text_table, title_of
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import Group, SetBatch, Sets, read_sets
from polyproj.sets.cones import ConicSet
from polyproj.sets.outputs import output_system, system_of
from polyproj.sets.polytope import Polytope
from polyproj.sets.recognition import blocks_of
from polyproj.solvers.linear.checks import relaxed
from polyproj.solvers.linear.conflicts import explain_empty

_MOST_SHOWN = 8


@dataclass(frozen=True, repr=False)
class Explanation:
    """The report of `explain`. None stands for "not known".

    Attributes
    ----------
    set : str
    shape : tuple of int
    n_variables, n_auxiliary, n_constraints : int or None
        The last two are known for a `Polytope`.
    recognized : dict of str to int
        The named sets and smaller polytopes that the set is made of, and how many of each.
    empty, bounded : bool or None
    conflict : str or None
        The constraints that make it empty.
    projection : dict of str to Choice
        For each geometry, the ``method`` (None if there is none) and the ``reason``.
    decoding : Choice
    fixed : dict of str to float
        Entries that take one value on the whole convex set.
    all_fixed_found : bool
    relaxation : {"exact", "not exact", "unknown", "not applicable"}
        Whether the convex set is the hull of the outputs.
    relaxation_reason : str
    fractional_vertex : dict of str to float, or None
        For "not exact", the nonzero entries of a vertex outside that hull.
    """

    set: str
    shape: tuple[int, ...]
    n_variables: int
    n_auxiliary: int | None
    n_constraints: int | None
    recognized: dict[str, int]
    empty: bool | None
    bounded: bool | None
    conflict: str | None
    projection: dict[str, Choice]
    decoding: Choice
    fixed: dict[str, float]
    all_fixed_found: bool
    relaxation: Verdict
    relaxation_reason: str
    fractional_vertex: dict[str, float] | None

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain data that `json.dumps` takes."""
        return {**asdict(self), "shape": list(self.shape)}

    def __repr__(self) -> str:
        return "\n  ".join([self.set, *text_table(self._rows()).splitlines()])

    def _repr_html_(self) -> str:
        return html_table(self.set, self._rows())

    def _rows(self) -> list[tuple[str, str]]:
        counts = {
            "variables": self.n_variables,
            "auxiliary": self.n_auxiliary or None,
            "constraints": self.n_constraints,
        }
        sizes = [f"{noun}: {count:,}" for noun, count in counts.items() if count is not None]
        parts = [name if n == 1 else f"{n:,} × {name}" for name, n in self.recognized.items()]
        rows = [("size", ", ".join([f"shape {self.shape}", *sizes]))]
        if self.empty:
            return [*rows, ("empty", self.conflict or "")]
        if parts:
            rows.append(("recognised", _shortened(parts)))
        if self.bounded is False:
            rows.append(("unbounded", "some scores have no maximum on it"))
        rows += [(geometry, str(choice)) for geometry, choice in self.projection.items()]
        rows += [("decoding", str(self.decoding)), ("fixed", self._fixed_text())]
        rows.append(("relaxation", f"{self.relaxation}: {self.relaxation_reason}"))
        if self.fractional_vertex is not None:
            # The fractions first, as they are the point and the list may be cut short.
            entries = sorted(self.fractional_vertex.items(), key=lambda item: item[1].is_integer())
            rest = ["the rest 0"] * (len(entries) < self.n_variables)
            rows.append(("vertex", ", ".join(filter(None, [_assignments(dict(entries)), *rest]))))
            rows.append(("tighter", "tighten(set) or Hull.of(set); compare_supersets weighs them"))
        return rows

    def _fixed_text(self) -> str:
        if self.all_fixed_found:
            return _assignments(self.fixed) or "none"
        if self.fixed:
            return f"{_assignments(self.fixed)}; there may be more"
        return "none known"


class ListReport(Sequence[Explanation]):
    """The report on each example's set, made when it is first read."""

    def __init__(self, sets: SetBatch) -> None:
        self._sets = sets
        self._groups = [group for group in sets.groups if not group.is_empty]
        self._made: dict[ConvexSet, Explanation] = {}

    @property
    def batches(self) -> list[list[int]]:
        """The positions of the sets that are solved together, with one set-up."""
        return [group.examples.tolist() for group in self._groups]

    def __len__(self) -> int:
        return len(self._sets)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[example] for example in range(len(self))[position]]
        its_set = self._sets[position]
        if its_set not in self._made:
            self._made[its_set] = _explain(its_set)
        return self._made[its_set]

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
        shown = map(self._describe, self._groups[:_MOST_SHOWN])
        more = len(self._groups) - _MOST_SHOWN
        return [("first", "sets", "batch"), *shown, *[(f"and {more:,} more",)] * (more > 0)]

    def _describe(self, group: Group) -> tuple[str, ...]:
        examples = group.examples
        text = title_of(self._sets[examples[0]])
        n_distinct = self._sets.n_distinct(group)
        if group.data is not None and group.data.value_table is not None:
            text += f": one set-up for {n_distinct:,} different values"
        elif n_distinct > 1:
            text += f": one matrix with {n_distinct:,} different limits, on the compiled solvers"
        return f"{examples[0]:,}", f"{len(examples):,}", text


@overload
def explain(convex_set: ConvexSet, /) -> Explanation: ...
@overload
def explain(convex_set: Sequence[ConvexSet], /) -> ListReport: ...
def explain(convex_set: Sets, /) -> Explanation | ListReport:
    """Report what a set is, how each oracle will solve it, and whether its relaxation is exact.

    The relaxation is exact if the convex set is the hull of the outputs. That is claimed only with
    a proof, and denied only with a vertex outside the hull. The searches are seeded, and stop
    after a few seconds on a large set.

    Parameters
    ----------
    convex_set : ConvexSet or list of ConvexSet

    Returns
    -------
    Explanation
        Plain data that prints as a table, renders in a notebook, and has ``to_dict()``.
        For a list, a sequence of these, which prints how the sets are grouped into batches.

    Notes
    -----
    A set is proved exact if it is a named set that is its own hull, has no integer variable, has a
    few variables and only outputs as vertices, or falls into exact blocks. So is one with whole
    limits whose rows or columns are a network, intervals, or two families of nested groups. The
    search for a fractional vertex tries up to 200 directions.

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(3)
    >>> report = pp.explain(pp.Polytope(y, [y[[0, 0, 1]] + y[[1, 2, 2]] <= 1]))
    >>> report.projection["euclidean"].method, report.relaxation
    ('polyhedral', 'not exact')
    >>> report.fractional_vertex
    {'y[0]': 0.5, 'y[1]': 0.5, 'y[2]': 0.5}
    """
    sets = read_sets(convex_set)
    if sets.takes_any_batch:
        return _explain(sets[0])
    return ListReport(sets)


def _explain(convex_set: ConvexSet) -> Explanation:
    if isinstance(convex_set, ConicSet):
        convex_set._conic_system.at(None)  # It raises if a parameter is open.
    facts = survey(convex_set)
    system = system_of(convex_set) if isinstance(convex_set, Polytope) else None
    named_by = system or output_system(convex_set)
    labels = Labels() if named_by is None else named_by.labels
    projection: dict[str, Choice]
    if facts.empty:
        decoding = Choice(None, "the set is empty")
        projection = dict.fromkeys(GEOMETRIES, decoding)
        judged = Exactness("not applicable", decoding.reason)
    else:
        projection = {geometry: projection_choice(convex_set, geometry) for geometry in GEOMETRIES}
        decoding = decoding_choice(convex_set)
        judged = exactness(convex_set)
    vertex = judged.vertex
    if vertex is not None:
        vertex = np.where(np.abs(vertex) > 1e-12, vertex, np.nan)
    return Explanation(
        set=title_of(convex_set),
        shape=convex_set.shape,
        n_variables=convex_set.size,
        n_auxiliary=None if system is None else system.n_columns - system.size,
        n_constraints=None if system is None else system.n_rows,
        recognized=_parts(convex_set),
        empty=facts.empty,
        bounded=facts.bounded,
        conflict=str(_conflict(convex_set)) if facts.empty else None,
        projection=projection,
        decoding=decoding,
        fixed=_named(labels, facts.fixed),
        all_fixed_found=facts.all_fixed_found,
        relaxation=judged.verdict,
        relaxation_reason=judged.reason,
        fractional_vertex=None if vertex is None else _named(labels, vertex),
    )


def _parts(convex_set: ConvexSet) -> dict[str, int]:
    counts: dict[str, int] = {}
    for block in blocks_of(convex_set) or ():
        name = title_of(block.set)
        name += f" of {block.set.size:,} variables" * (type(block.set) is Polytope)
        counts[name] = counts.get(name, 0) + len(block.columns)
    return counts


def _conflict(convex_set: ConvexSet) -> InfeasibleError:
    system = convex_set._linear_system()
    if system is not None:
        return explain_empty(relaxed(system))
    system = output_system(convex_set)
    if system is not None:  # It is the hull of no outputs.
        return explain_empty(system)
    blocks = blocks_of(convex_set)
    if not blocks:
        return InfeasibleError("the set is empty: no point meets its constraints")
    factors = (block.set for block in blocks)
    return _conflict(next(factor for factor in factors if survey(factor).empty))


def _named(labels: Labels, values: Floats) -> dict[str, float]:
    """Return the entries that are not NaN, by name."""
    columns = np.flatnonzero(~np.isnan(values)).tolist()
    return dict(zip(map(labels.column, columns), values[columns].tolist(), strict=True))


def _assignments(values: dict[str, float]) -> str:
    return _shortened([f"{name} = {value:.6g}" for name, value in values.items()])


def _shortened(items: list[str]) -> str:
    more = len(items) - _MOST_SHOWN
    return ", ".join(items[:_MOST_SHOWN]) + f" and {more:,} more" * (more > 0)
