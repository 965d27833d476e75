"""Finding the network whose flows are the points of a linear system.

With a slack variable for each row, the system reads [A −I]·x = 0 between bounds. That is a flow if
each column has at most one 1 and one −1: a row is then a node, and a column an arc. A missing end
lies at one more node, the ground. Rows may be negated to that end, and one may be subtracted from
another, since neither changes the points.
"""

import numpy as np
from scipy import sparse

from polyproj.core.arrays import Bools, Floats
from polyproj.core.limits import Limits
from polyproj.core.memo import per_set
from polyproj.core.system import LinearSystem
from polyproj.solvers.linear.checks import Checker, relaxed
from polyproj.solvers.linear.unimodular import network_signs
from polyproj.solvers.network.graph import Network

_MOST_ENTRIES = 6  # In a column. With more, taking rows out of others is not worth a try.


@per_set
def network_of(system: LinearSystem) -> Network | None:
    """Return a network whose arcs are the system's columns and then its rows' values, or None."""
    n_rows = system.n_rows
    is_sparse = np.bincount(system.matrix.indices).max(initial=0) <= _MOST_ENTRIES
    if not (n_rows and is_sparse and (np.abs(system.matrix.data) == 1).all()):
        return None
    rows = sparse.hstack([system.matrix, -sparse.eye_array(n_rows)], format="csr")
    if np.bincount(rows.indices).max() > 2:
        rows = _without_nested_rows(rows)
    columns = sparse.csr_array(rows.T)
    signs = network_signs(columns) if (np.abs(rows.data) == 1).all() else None
    if signs is None:
        return None
    arcs, nodes = columns.tocoo().coords
    leaves = columns.data * signs[nodes] > 0
    tails, heads = np.full((2, columns.shape[0]), n_rows)
    tails[arcs[leaves]] = nodes[leaves]
    heads[arcs[~leaves]] = nodes[~leaves]
    return Network(tails, heads, n_nodes=n_rows + 1)


def best_flows(
    system: LinearSystem, scores: Floats, limits: Limits, *, relax: bool
) -> tuple[Floats, Bools]:
    """Return the best points of a network's system, and which meet it as it was declared.

    Under whole limits they are whole. Under others, only those that are can be outputs.
    """
    network = network_of(system)
    assert network is not None
    lower, upper, row_lower, row_upper = map(np.atleast_2d, limits)
    bounds = np.hstack([lower, row_lower]), np.hstack([upper, row_upper])
    points = network.best_flows(scores, *bounds, system.n_columns)
    return points[:, : system.size].copy(), _checker(system, relax).accepts(points, limits)


@per_set
def _checker(system: LinearSystem, relax: bool) -> Checker:
    return Checker(relaxed(system) if relax else system)


def _without_nested_rows(rows: sparse.csr_array) -> sparse.csr_array:
    """Subtract each row from one longer row that has all its shared entries.

    So a node's inflow, which defines a variable or has a limit, splits that node in two.
    """
    is_shared = np.bincount(rows.indices) > 1
    n_shared = abs(rows) @ is_shared
    overlaps = (rows @ rows.T).tocoo()
    inner, outer = overlaps.coords
    ranks = np.argsort(np.argsort(n_shared, kind="stable"))  # So that it can all be undone.
    is_nested = (np.abs(overlaps.data) == n_shared[inner]) & (ranks[inner] < ranks[outer])
    _, firsts = np.unique(inner[is_nested], return_index=True)
    chosen = np.flatnonzero(is_nested)[firsts]
    signs = np.sign(overlaps.data[chosen])
    multiples = sparse.csr_array((signs, (outer[chosen], inner[chosen])), overlaps.shape)
    return sparse.csr_array(rows - multiples @ rows)
