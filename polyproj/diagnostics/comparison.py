"""Every projection method on a set, and users' own: whether each is right, and what it costs."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError, InputTypeError, PolyprojError
from polyproj.core.geometry import Geometry, check_geometry
from polyproj.diagnostics.evidence import Verdict, judge
from polyproj.diagnostics.exactness import is_proved_exact
from polyproj.diagnostics.tables import Records, describe_error, duration, title_of
from polyproj.diagnostics.timing import (
    Projector,
    awkward_rows,
    call_leading,
    project_leading,
    score_rows,
    timed_run,
)
from polyproj.oracles.plan import plan
from polyproj.oracles.projection import obstacle
from polyproj.oracles.projection_methods import METHOD_NAMES, PROJECTION
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch, Sets, read_sets
from polyproj.sets.hull import Hull
from polyproj.sets.outputs import has_outputs

_SOLVERS = ("CLARABEL", "ECOS")
_GENERIC = ("polyhedral", "oracle", "cvxpy")  # They serve any set, and certify their answers.
_OURS = ("auto", *METHOD_NAMES)
_DOES_NOT_APPLY = "does not apply"
_HEADINGS = ("method", "rows", "set-up", "per row", "speed-up", "violation", "distance")
_FEWEST_AWKWARD = 5  # The awkward rows that even a slow method has to answer.
_MOST_QUOTED = 12  # Scores of a counterexample that fit on a line.


@dataclass(frozen=True)
class Record:
    """One method's results on one set; the measurements are None if it failed or does not apply.

    Attributes
    ----------
    method : str
        One of `project`'s, or the name of a candidate.
    solver : str or None
    n_rows : int
        How many leading rows it was given: slow methods get fewer.
    setup_seconds, seconds_per_row : float or None
        The extra cost of the first call on a new set, and the cost of a row after it.
    speedup : float or None
        Over the baseline. None if it is wrong.
    violation : float or None
        The largest, beyond rounding, as `contains` measures it. None if nothing can tell.
    distance : float or None
        The largest difference in one entry from the most accurate answer.
    most_accurate : bool
    failure : str or None
    wrong : bool
        Whether some answer is off by more than `tol`.
    counterexample : list or None
        The scores of its worst answer, if it is wrong.
    baseline : bool
        Whether the speed-ups on its set are measured against it.
    set : str
        The set's name, or its key in a dict of sets.
    size : int
        The set's number of entries; the largest, in a list of sets.
    """

    method: str
    solver: str | None = None
    n_rows: int = 0
    setup_seconds: float | None = None
    seconds_per_row: float | None = None
    speedup: float | None = None
    violation: float | None = None
    distance: float | None = None
    most_accurate: bool = False
    failure: str | None = None
    wrong: bool = False
    counterexample: Any = None
    baseline: bool = False
    set: str = ""
    size: int = 0

    @property
    def label(self) -> str:
        """The method, with its solver if it has one."""
        if self.solver:
            return f"{self.method} ({self.solver})"
        return self.method


@dataclass(frozen=True, repr=False)
class Comparison(Records[Record]):
    """The result of `compare`: a sequence of `Record`, which prints as a table."""

    set: str
    geometry: Geometry
    records: tuple[Record, ...]

    def by_set(self) -> dict[str, list[Record]]:
        """Return the records of each set."""
        records: dict[str, list[Record]] = {}
        for record in self:
            records.setdefault(record.set, []).append(record)
        return records

    def _title(self) -> str:
        return f"{self.set}, {self.geometry}, on one thread"

    def _rows(self) -> list[tuple[str, ...]]:
        by_set = self.by_set()
        if len(by_set) == 1:
            return [_HEADINGS, *map(_cells, self)]
        rows: list[tuple[str, ...]] = [("set", "size", *_HEADINGS)]
        for name, (first, *others) in by_set.items():
            rows.append((name, f"{first.size:,}", *_cells(first)))
            rows += [("", "", *_cells(record)) for record in others]
        return rows

    def _notes(self) -> list[str]:
        by_set = self.by_set()
        notes = []
        for name, records in by_set.items():
            where = f" on {name}" if len(by_set) > 1 else ""
            notes += [_fault(record, where) for record in records if record.wrong]
            answered = {record.method for record in records if record.failure is None}
            if answered and answered.isdisjoint(_OURS):
                notes.append(f"No method of ours answered{where}: the candidates check each other.")
        baselines = [record for record in self if record.baseline]
        labels = " or ".join(dict.fromkeys(record.label for record in baselines))
        if baselines and all(record.method in _GENERIC for record in baselines):
            notes.append(f"The baseline is {labels}: the fastest generic method that is accurate.")
        elif baselines:
            notes.append(f"The baseline is {labels}. Without a generic one, the slowest is taken.")
        if any(record.solver and not record.failure for record in self):
            notes.append("cvxpy's answers are refined by Newton steps, in its time.")
        return notes


def compare(
    convex_set: Sets | Mapping[Any, Sets],
    /,
    scores: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    *,
    candidates: Mapping[str, Callable[[Any, Any], Any]] | None = None,
    geometry: Geometry = "euclidean",
    solvers: str | Iterable[str] | None = None,
    time_limit: float = 0.5,
    tol: float = 1e-6,
) -> Comparison:
    """Project the same scores by every method, and report whether each is right, and how fast.

    A method that fails, or does not apply, is a row that says why. One whose answer is wrong is
    marked, and gets no speed-up. Speed-ups are over the baseline: the fastest of "polyhedral",
    "oracle" and "cvxpy" that is accurate. Compilation is left out of the times.

    Parameters
    ----------
    convex_set : ConvexSet, list of ConvexSet, or a dict of these
        A list has a set for each row of scores. A method applies if it does to them all.
        A dict, such as one with a set for each size, is compared item by item in one table.
    scores : array_like of shape (..., *set.shape), optional
        By default, up to 512 rows of seeded standard normal scores are timed, and some awkward
        rows are checked too: ties, zeros, small and large scores. For a dict of sets, a dict may
        give each its own.
    candidates : dict of str to function, optional
        Your own projections: ``f(set, scores)`` takes an array of shape (n, *set.shape), and
        returns the points in that shape.
    geometry : {"euclidean", "kl", "logistic"}
    solvers : list of str, optional
        CVXPY's solvers to try; by default Clarabel, and ECOS if it is installed.
    time_limit : float
        About how many seconds each method gets. A slow one is given fewer rows, but at least one.
    tol : float
        The error in an entry that makes an answer wrong; relative, if the point has entries over 1.

    Returns
    -------
    Comparison
        A sequence of records. It prints as a table, renders in a notebook, and has
        ``to_dataframe()`` and ``to_dict()``.

    Notes
    -----
    Pass `scores` if the set reaches beyond about 30, or no default row may leave it. Where the
    methods disagree, each answer is tested against the constraints and the optimality condition.
    The truth is one that these do not refute: a general method's before the set's own algorithm's,
    and that before a candidate's.

    Examples
    --------
    >>> import polyproj as pp
    >>> mine = {"clip": lambda cube, scores: scores.clip(0, 1), "abs": lambda cube, s: abs(s)}
    >>> table = pp.compare(pp.UnitCube(3), candidates=mine, solvers=[], time_limit=0.01)
    >>> [record.method for record in table if record.wrong]
    ['abs']
    """
    geometry = check_geometry(geometry)
    if not (isinstance(time_limit, Real) and time_limit > 0):
        raise InputError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
    if not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise InputError(f"tol must be a positive number, not {tol!r}")
    functions = _checked_candidates(candidates)
    solver_names = _solver_names(solvers)
    trials = _trials(convex_set, scores)
    records = []
    for trial in trials:
        entrants = _our_entrants(trial.sets, geometry, solver_names)
        entrants += [_Entrant(Record(name), partial(call_leading, f)) for name, f in functions]
        for entrant in entrants:
            # A candidate gets only rows that one of our methods has answered, to check it by.
            answered = [len(other.points) for other in entrants if other.is_ours]
            n_rows = None if entrant.is_ours else max(answered) or None
            entrant.run(trial, n_rows, min(time_limit, 1e9))
        _judge_all(entrants, trial, geometry, tol)
        measured = _with_speedups([entrant.record for entrant in entrants])
        records += [replace(x, set=trial.name, size=trial.scores.shape[1]) for x in measured]
    title = trials[0].name if len(trials) == 1 else f"{len(trials)} sets"
    return Comparison(title, geometry, tuple(records))


class _Trial(NamedTuple):
    """Sets with the flat scores to time, and perhaps with a trial of awkward scores to check."""

    name: str
    sets: SetBatch
    scores: Floats
    awkward: "_Trial | None" = None


def _trials(convex_set: Any, scores: Any) -> list[_Trial]:
    if not isinstance(convex_set, Mapping):
        sets = read_sets(convex_set)
        return [_trial(title_of(sets.given), sets, scores)]
    if not convex_set or len(set(map(str, convex_set))) < len(convex_set):
        raise InputError("the dict must have at least one set, and keys that print differently")
    if not isinstance(scores, Mapping):
        scores = dict.fromkeys(convex_set, scores)
    if scores.keys() != convex_set.keys():
        raise InputError(f"scores has the keys {list(scores)}: give those of the sets")
    return [
        _trial(str(key), read_sets(sets, f"the set {key!r}"), scores[key])
        for key, sets in convex_set.items()
    ]


def _trial(name: str, sets: SetBatch, scores: ArrayLike | None) -> _Trial:
    rows = score_rows(sets, scores)
    if scores is not None:
        return _Trial(name, sets, rows)
    awkward = awkward_rows(rows.shape[1])
    their_sets = sets.take(np.arange(len(awkward)) % len(rows))
    return _Trial(name, sets, rows, _Trial(name, their_sets, awkward))


def _checked_candidates(candidates: Any) -> list[tuple[str, Callable[..., Any]]]:
    if candidates is None:
        return []
    if not isinstance(candidates, Mapping):
        raise InputTypeError("candidates must be a dict of functions, as in {'mine': f}")
    for name, function in candidates.items():
        if not isinstance(name, str) or name in _OURS:
            raise InputError(f"a candidate needs a string as its name, and no method's: {name!r}")
        if not callable(function):
            raise InputTypeError(f"the candidate {name!r} must be a function of (set, scores)")
    return list(candidates.items())


def _solver_names(solvers: str | Iterable[str] | None) -> list[str]:
    if solvers is None:
        from cvxpy.reductions.solvers.defines import INSTALLED_SOLVERS

        return [name for name in _SOLVERS if name in INSTALLED_SOLVERS]
    if isinstance(solvers, str):
        return [solvers.upper()]
    return [str(name).upper() for name in solvers]


class _Entrant:
    """A method, with its record and its answers so far."""

    def __init__(self, record: Record, projector: Projector) -> None:
        self.record = record
        self.is_ours = record.method in _OURS
        self.points: Floats = np.empty((0, 0))
        self.awkward_points: Floats = np.empty((0, 0))
        self._projector = projector

    @property
    def suspicion(self) -> int:
        """0 for certified answers, 1 for the set's own algorithm, and 2 for a candidate."""
        return (self.record.method not in _GENERIC) + (not self.is_ours)

    def run(self, trial: _Trial, n_rows: int | None, seconds: float) -> None:
        """Time the method on at most so many rows, and let it answer the awkward ones."""
        if self.record.failure is not None:
            return
        try:
            points, setup, each = timed_run(
                self._projector, trial.sets, trial.scores[:n_rows], seconds
            )
        except Exception as error:  # A user's own function may raise anything.
            self.record = replace(self.record, failure=describe_error(error))
            return
        if trial.awkward is not None:
            rows = trial.awkward.scores[: max(_FEWEST_AWKWARD, int(seconds / each))]
            try:
                self.awkward_points = self._projector(trial.awkward.sets, rows)
            except Exception as error:
                # A certified method that refuses has said nothing wrong.
                if self.suspicion or not isinstance(error, PolyprojError):
                    failure = f"on ties, zeros, small or large scores, {describe_error(error)}"
                    self.record = replace(self.record, failure=failure)
                    return
        self.points = points
        self.record = replace(
            self.record, n_rows=len(points), setup_seconds=setup, seconds_per_row=each
        )

    def add(self, verdict: Verdict, trial: _Trial) -> None:
        """Record a verdict on its answers in a trial, beside any earlier one."""
        record = self.record
        violations = [x for x in (record.violation, verdict.violation) if x is not None]
        record = replace(record, violation=max(violations, default=None))
        if record.distance is None:
            record = replace(record, distance=verdict.distance, most_accurate=verdict.is_best)
        elif verdict.wrong_example is not None or not record.most_accurate:
            record = replace(record, distance=max(record.distance, verdict.distance))
        if verdict.wrong_example is not None and not record.wrong:
            its_set = trial.sets[verdict.wrong_example]
            scores = trial.scores[verdict.wrong_example, : its_set.size].reshape(its_set.shape)
            record = replace(
                record, wrong=True, counterexample=scores.tolist(), most_accurate=False
            )
        self.record = record


def _our_entrants(sets: SetBatch, geometry: Geometry, solvers: list[str]) -> list[_Entrant]:
    """Return an entrant for each method and solver."""
    # On sets or blocks of mixed kinds, "auto" does what no single method does.
    is_mixed = not sets.takes_any_batch or (
        plan(sets[0], PROJECTION, geometry).blocks and obstacle(sets[0], geometry, "specialized")
    )
    entrants = []
    for method in _OURS if is_mixed else METHOD_NAMES:
        projector = project_leading
        try:
            reason = _obstacle(sets, geometry, method)
            if reason and method == "oracle" and _is_hull(sets, geometry):
                reason = None
                projector = _on_hull
            failure = reason and f"{_DOES_NOT_APPLY}: {reason}"
        except PolyprojError as error:
            failure = describe_error(error)
        for solver in solvers if method == "cvxpy" else [None]:
            forced = partial(projector, geometry=geometry, method=method, solver=solver)
            entrants.append(_Entrant(Record(method, solver, failure=failure), forced))
    return entrants


def _obstacle(sets: SetBatch, geometry: Geometry, method: str) -> str | None:
    if method == "auto":  # Its own error says more.
        return None
    for group in sets.distinct:
        reason = obstacle(group.template, geometry, method)
        if reason:
            return sets.about(group, reason)
    return None


def _is_hull(sets: SetBatch, geometry: Geometry) -> bool:
    """Tell whether `explain` proves what the plan does not know: that the argmax spans each set."""

    def is_spanned(convex_set: ConvexSet) -> bool:
        is_in_doubt = has_outputs(convex_set) and not convex_set.traits.own_hull
        if is_in_doubt:
            return is_proved_exact(convex_set)
        return obstacle(convex_set, geometry, "oracle") is None

    return geometry == "euclidean" and all(is_spanned(group.template) for group in sets.distinct)


def _on_hull(sets: SetBatch, rows: Floats, **options: Any) -> Floats:
    """Do what `project_leading` does, on the hull of each set's outputs."""
    if sets.takes_any_batch:
        return project_leading(read_sets(Hull.of(sets[0])), rows, **options)
    hulls = [Hull.of(sets[example]) for example in range(len(rows))]
    return project_leading(read_sets(hulls), rows, **options)


def _judge_all(entrants: list[_Entrant], trial: _Trial, geometry: Geometry, tol: float) -> None:
    def judge_in(trial: _Trial, answers: dict[_Entrant, Floats]) -> None:
        answers = {entrant: points for entrant, points in answers.items() if len(points)}
        suspicions = [entrant.suspicion for entrant in answers]
        verdicts = judge(trial.sets, geometry, trial.scores, [*answers.values()], suspicions, tol)
        for entrant, verdict in zip(answers, verdicts, strict=True):
            entrant.add(verdict, trial)

    ours = [entrant for entrant in entrants if entrant.is_ours]
    was_tried = any(not str(own.record.failure).startswith(_DOES_NOT_APPLY) for own in ours)
    if was_tried and not any(len(own.points) for own in ours):
        failure = "it cannot be checked, as none of polyproj's methods answered"
        for entrant in entrants:
            if len(entrant.points):
                entrant.record = Record(entrant.record.method, None, failure=failure)
        return
    judge_in(trial, {entrant: entrant.points for entrant in entrants})
    if trial.awkward is not None:
        n_checked = max(len(entrant.awkward_points) for entrant in ours)
        checked = slice(n_checked or None)
        judge_in(trial.awkward, {entrant: entrant.awkward_points[checked] for entrant in entrants})


def _with_speedups(records: list[Record]) -> list[Record]:
    """Name the baseline, and give a speed-up to each method that is right."""
    times = {
        number: record.seconds_per_row
        for number, record in enumerate(records)
        if record.seconds_per_row is not None and not record.wrong
    }
    if not times:
        return records
    generic = [number for number in times if records[number].method in _GENERIC]
    if generic:
        baseline = min(generic, key=times.__getitem__)
    else:
        baseline = max(times, key=times.__getitem__)
    for number, seconds in times.items():
        speedup = times[baseline] / seconds
        records[number] = replace(records[number], speedup=speedup, baseline=number == baseline)
    return records


def _cells(record: Record) -> tuple[str, ...]:
    if record.setup_seconds is None or record.seconds_per_row is None:
        return record.label, str(record.failure)
    if record.speedup is None:
        speedup = "WRONG"
    elif record.baseline:
        speedup = "baseline"
    elif record.speedup >= 10:
        speedup = f"{record.speedup:,.0f}x"
    else:
        speedup = f"{record.speedup:.2g}x"
    return (
        record.label,
        f"{record.n_rows:,}",
        duration(record.setup_seconds),
        duration(record.seconds_per_row),
        speedup,
        "unknown" if record.violation is None else f"{record.violation:.1e}",
        "most accurate" if record.most_accurate else f"{record.distance:.1e}",
    )


def _fault(record: Record, where: str) -> str:
    scores = np.ravel(record.counterexample)
    if len(scores) > _MOST_QUOTED:
        return f"{record.label} is wrong{where}: its record has a counterexample."
    quoted = ", ".join(f"{score:.4g}" for score in scores)
    return f"{record.label} is wrong{where}, as for the scores {quoted}."
