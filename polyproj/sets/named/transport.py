"""The plans that move one distribution of mass onto another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyproj.core.arrays import EPSILON, Bools, Floats, as_numbers
from polyproj.core.errors import InfeasibleError, InputError
from polyproj.core.geometry import Geometry
from polyproj.core.memo import per_set
from polyproj.dsl.axes import Names, as_declared
from polyproj.dsl.variables import Variable
from polyproj.sets.base import Traits, are_whole
from polyproj.sets.entry_names import labels_of, read_names, require_lengths
from polyproj.sets.naming import NamedPolytope
from polyproj.sets.registry import (
    Crossover,
    Match,
    register_argmax,
    register_kernel,
    register_recognizer,
)
from polyproj.solvers.network.graph import Network
from polyproj.solvers.special.transport import project_on_transport
from polyproj.solvers.structure.canonical import Canonical
from polyproj.solvers.structure.grids import grids_in
from polyproj.solvers.structure.runs import equal_rows


class Transport(NamedPolytope):
    """The matrices u ≥ 0 with given row and column sums.

    The KL projection of ``-costs / epsilon`` is the entropic optimal transport plan, and the
    Euclidean one is a sparse plan. The outputs are the whole matrices if all sums are whole, and
    otherwise every point.

    Parameters
    ----------
    row_sums, column_sums : array_like of shape (m,) and (n,)
        Masses of 0 or more, with one total. If the totals differ by rounding, the columns are
        rescaled to that of the rows.
    names : (list or None, list or None), optional
        Those of the rows and of the columns. By default, the index of each pandas Series.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> plans = pp.Transport([0.5, 0.5], [0.25, 0.75])
    >>> pp.project(plans, np.zeros((2, 2)), geometry="kl")
    array([[0.125, 0.375],
           [0.125, 0.375]])
    >>> pp.argmax(pp.Transport([2, 1], [1, 2]), [[0.0, 1.0], [1.0, 0.0]])
    array([[0, 2],
           [1, 0]])
    """

    def __init__(self, row_sums: ArrayLike, column_sums: ArrayLike, *, names: Any = None) -> None:
        if names is None:
            names = (None, None)
        row_names, column_names = read_names(names, 2)
        row_names = row_names or labels_of(row_sums, 1, "row_sums")[0]
        column_names = column_names or labels_of(column_sums, 1, "column_sums")[0]
        rows, row_rounding = _read_sums(row_sums, row_names, "row_sums")
        columns, column_rounding = _read_sums(column_sums, column_names, "column_sums")
        require_lengths((row_names, column_names), (len(rows), len(columns)))
        total = rows.sum()
        difference = abs(total - columns.sum())
        if difference > (row_rounding + column_rounding) * total:
            raise InfeasibleError(
                f"row_sums add up to {total:.17g} and column_sums to {columns.sum():.17g}: "
                "give both one total, as by dividing each by its sum"
            )
        if difference > 4 * EPSILON * total:
            columns *= total / columns.sum()
        self.row_sums = rows
        self.column_sums = columns
        rows.flags.writeable = False
        columns.flags.writeable = False
        is_integer = are_whole(rows) and are_whole(columns)
        self._entries = (0, np.inf, is_integer)
        axes = as_declared(row_names, len(rows)), as_declared(column_names, len(columns))
        arguments: dict[str, Any] = {"row_sums": rows, "column_sums": columns}
        if row_names or column_names:
            arguments["names"] = tuple(axis if isinstance(axis, list) else None for axis in axes)
        super().__init__(axes, **arguments)

    def _constraints(self, y: Variable) -> dict[str, Any]:
        return {
            "the row sums": y.sum(axis=1) == self.row_sums,
            "the column sums": y.sum(axis=0) == self.column_sums,
        }

    def _completed(self, stated: Traits) -> Traits:
        is_exact = stated.own_hull or type(self) is Transport
        _, _, is_integer = self._entries
        return replace(stated, integer=is_integer, nonnegative=True, own_hull=is_exact)


def _read_sums(values: ArrayLike, names: Names | None, name: str) -> tuple[Floats, float]:
    """Return a copy of the masses, and the relative error that their total may have."""
    masses = as_numbers(values, name, axes=[names])
    sums = masses.astype(np.float64)
    if sums.ndim != 1 or not (sums >= 0).all() or not 0 < sums.sum() < np.inf:
        raise InputError(f"{name} must be a vector of finite masses, none negative and not all 0")
    precision = 0.0
    if masses.dtype.kind == "f":
        precision = float(np.finfo(masses.dtype).eps)
    return sums, precision * (4 + np.sqrt(len(sums)))


def _project(
    plans: Transport, scores: Floats, tol: float, state: Floats | None, *, kl: bool
) -> tuple[Floats, Floats, Floats]:
    sums = np.concatenate([plans.row_sums, plans.column_sums])
    return project_on_transport(scores, sums, tol, state, kl)


def _has_usual_sums(plans: Transport) -> bool:
    """Tell whether an absolute tolerance suits every sum. The kernel's is relative."""
    sums = np.concatenate([plans.row_sums, plans.column_sums])
    return bool(sums.min() >= 1e-3 and sums.max() <= 1e3)


_CROSSOVERS: dict[Geometry, Crossover] = {
    "euclidean": Crossover(with_mild_scores=30**2, with_large_scores=30**2, suits=_has_usual_sums),
    "kl": Crossover(with_mild_scores=6**2, with_large_scores=6**2, suits=_has_usual_sums),
}
for geometry, crossover in _CROSSOVERS.items():
    register_kernel(Transport, geometry, crossover)(partial(_project, kl=geometry == "kl"))


@register_argmax(Transport)
def _argmax(plans: Transport, scores: Floats) -> Floats:
    network, lower, upper = _network(plans)
    flows = network.best_flows(scores.reshape(-1, plans.size), lower, upper, plans.size)
    return flows.reshape(scores.shape)


@per_set
def _network(plans: Transport) -> tuple[Network, Floats, Floats]:
    """Return arcs from rows to columns, and from the ground and back to it; and their bounds."""
    m, n = plans.shape
    ground = m + n
    rows, columns = np.split(np.arange(ground), [m])
    tails = np.concatenate([rows.repeat(n), np.full(m, ground), columns])
    heads = np.concatenate([np.tile(columns, m), rows, np.full(n, ground)])
    sums = plans.row_sums, plans.column_sums
    lower = np.concatenate([np.zeros(m * n), *sums])
    upper = np.concatenate([np.full(m * n, np.inf), *sums])
    if m < n:  # The solver starts best with the longer side as its supplies.
        tails, heads = heads, tails
    network = Network(tails, heads, n_nodes=ground + 1)
    return network, lower[None], upper[None]


@register_recognizer(rank=9)
def _recognize(form: Canonical, untaken: Bools) -> Iterator[Match]:
    """Find the grids whose lines have fixed sums, with one total for the rows and the columns."""
    for (m, _), columns, sums, upper in grids_in(form, untaken):
        are_fixed = (sums == upper).all(axis=1) & sums.any(axis=1)
        # With fractional sums, a `Transport` has no integer entries.
        are_integral = (sums == np.rint(sums)).all(axis=1)
        has_integers = form.system.integer[columns].any(axis=1)
        row_totals = sums[:, :m].sum(axis=1)
        column_totals = sums[:, m:].sum(axis=1)
        is_balanced = np.isclose(row_totals, column_totals, rtol=8 * EPSILON, atol=0)
        fits = are_fixed & is_balanced & (are_integral | ~has_integers)
        for group in equal_rows(sums[fits]):
            masses = sums[fits][group[0]]
            yield Match(partial(Transport, masses[:m], masses[m:]), columns[fits][group])
