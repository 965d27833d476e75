"""The trade-off among supersets: what a projection costs, and how far it is from the hull's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError, InputTypeError
from polyproj.diagnostics.tables import Records, duration, title_of
from polyproj.diagnostics.timing import project_leading, score_rows, timed_run
from polyproj.oracles.argmax_methods import argmax_flat
from polyproj.oracles.membership import contains_flat
from polyproj.oracles.projection import project_flat
from polyproj.sets.base import ConvexSet, check_is_set
from polyproj.sets.batch import output_type, read_sets
from polyproj.sets.hull import Hull, outputs_owner
from polyproj.sets.outputs import list_outputs, plain_system, require_outputs

_N_SCORES = 100
_MOST_LISTED = 1000
_MOST_SIDES = 5000
_SECONDS = 0.2
_APART = 1e-6
_HULL = "the hull"


@dataclass(frozen=True)
class Superset:
    """One candidate's results, in the Euclidean geometry.

    Attributes
    ----------
    name : str
    seconds_per_example : float
    distance : float
        The mean Euclidean distance of its projections from the hull's.
    outside : float
        The share of its projections that lie outside the hull.
    cut_off : list or None
        An output that it does not contain, if one was found.
    """

    name: str
    seconds_per_example: float
    distance: float
    outside: float
    cut_off: list[Any] | None = None


@dataclass(frozen=True, repr=False)
class Supersets(Records[Superset]):
    """The result of `compare_supersets`: a sequence of `Superset`, which prints as a table."""

    set: str
    n_examples: int
    records: tuple[Superset, ...]

    def _title(self) -> str:
        return f"{self.set}, {self.n_examples:,} examples, euclidean, on one thread"

    def _rows(self) -> list[tuple[str, ...]]:
        cells = (
            (
                record.name,
                duration(record.seconds_per_example),
                f"{record.distance:.3f}",
                f"{record.outside:.0%}",
            )
            for record in self
        )
        return [("superset", "per example", "distance", "outside the hull"), *cells]

    def _notes(self) -> list[str]:
        faulty = (record for record in self if record.cut_off is not None)
        return [
            f"{record.name} is no superset: it cuts off the output {record.cut_off}"
            for record in faulty
        ]


def compare_supersets(
    outputs: ConvexSet, candidates: Mapping[str, ConvexSet], /, scores: ArrayLike | None = None
) -> Supersets:
    """Project the same scores on several supersets, and measure each against the outputs' hull.

    A smaller superset gives a tighter loss, and usually costs more. `polyproj.plot.comparison`
    draws the result.

    Parameters
    ----------
    outputs : ConvexSet
        A set with outputs.
    candidates : dict of str to ConvexSet
        Sets of the same shape. The hull is added as the last.
    scores : array_like of shape (..., *outputs.shape), optional
        Best those of a trained model. By default, 100 seeded normal ones of mean 0.5.

    Returns
    -------
    Supersets
        A sequence of records, with ``name``, ``seconds_per_example``, ``distance``, ``outside`` and
        ``cut_off``. It prints as a table, and has ``to_dataframe()`` and ``to_dict()``.

    Notes
    -----
    The search for `cut_off` is complete for up to 1,000 outputs, and for a candidate with up to
    2,500 constraints and entries and no auxiliary variables.

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(3)
    >>> rivals = pp.Polytope(y, y[[0, 0, 1]] + y[[1, 2, 2]] <= 1)
    >>> table = pp.compare_supersets(rivals, {"rules": rivals, "one": pp.Simplex(3)}, [[1, 1, 1]])
    >>> [(record.name, record.outside, record.cut_off) for record in table]
    [('rules', 1.0, None), ('one', 0.0, [0, 0, 0]), ('the hull', 0.0, None)]
    """
    require_outputs(check_is_set(outputs))
    _check_candidates(outputs, candidates)
    if scores is None:
        scores = np.random.default_rng(0).normal(0.5, 1.0, (_N_SCORES, *outputs.shape))
    hull = Hull.of(outputs)
    flat = score_rows(read_sets(outputs), scores)
    exact = project_flat(hull, flat, "euclidean").points
    records = []
    for name, candidate in [*candidates.items(), (_HULL, hull)]:
        points = exact if candidate is hull else project_flat(candidate, flat, "euclidean").points
        cut_off = _cut_off(outputs, candidate, flat)
        # On a true superset, a projection that lies in the hull is the hull's own.
        is_outside = np.abs(points - exact).max(axis=1, initial=0.0) > _APART
        if cut_off is not None:
            is_outside = ~contains_flat(hull, points, _APART)
        run = timed_run(project_leading, read_sets(candidate), flat, _SECONDS)
        distance = float(np.linalg.norm(points - exact, axis=1).mean())
        records.append(
            Superset(str(name), run.seconds_per_row, distance, float(is_outside.mean()), cut_off)
        )
    return Supersets(title_of(outputs), len(flat), tuple(records))


def _check_candidates(outputs: ConvexSet, candidates: Any) -> None:
    if not isinstance(candidates, Mapping):
        raise InputTypeError(
            "the candidates must be a dict by name, such as {'cube': UnitCube(3)}, "
            f"not {type(candidates).__name__}"
        )
    for name, candidate in candidates.items():
        if check_is_set(candidate, f"candidate {name!r}").shape != outputs.shape:
            raise InputError(
                f"candidate {name!r} has shape {candidate.shape}, and the outputs have shape "
                f"{outputs.shape}: give a set of their shape"
            )
        labels = candidate._table_labels
        if labels and outputs._table_labels and labels != outputs._table_labels:
            raise InputError(
                f"candidate {name!r} names its entries differently from the outputs: "
                "give it their names, in their order"
            )


def _cut_off(outputs: ConvexSet, candidate: ConvexSet, scores: Floats) -> list[Any] | None:
    """Look for an output outside the candidate: among all, or those that strain its constraints."""
    if outputs_owner(candidate) is outputs_owner(outputs):
        return None
    suspects = list_outputs(outputs, _MOST_LISTED)
    if suspects is None:
        directions = [scores, -np.where(np.isinf(scores), 0.0, scores)]
        system = plain_system(candidate)
        if system is not None and 2 * (system.n_rows + system.size) <= _MOST_SIDES:
            normals = np.vstack([system.normalized.matrix.toarray(), np.eye(system.size)])
            lower = np.append(system.row_lower, system.lower)
            upper = np.append(system.row_upper, system.upper)
            directions += [normals[upper < np.inf], -normals[lower > -np.inf]]
        suspects = argmax_flat(outputs, np.vstack(directions))
    missing = suspects[~contains_flat(candidate, suspects, _APART)].astype(output_type(outputs))
    if len(missing):
        return cast("list[Any]", missing[0].reshape(outputs.shape).tolist())
    return None
