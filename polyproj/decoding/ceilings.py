"""Bounds on linear functions that follow from a system's equalities, with no search."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from polyproj.core.arrays import EPSILON, Floats
from polyproj.core.memo import per_set
from polyproj.dsl.system import LinearSystem

_MOST_PRODUCTS = 10**7  # In forming the normal equations.
_DAMPING = 1e-10  # Lets equalities be redundant. Refinement takes it out again.
_REFINEMENTS = 3


def ceilings(system: LinearSystem, directions: Floats) -> Floats:
    """Return an upper bound on ⟨c, y⟩ for each row c, tight if the equalities make it constant.

    With equalities Ex = b, ⟨c, x⟩ = ⟨λ, b⟩ + ⟨c − Eᵀλ, x⟩, and the bounds on x limit the last
    term. That holds for any λ, so a poor least-squares fit only loosens the result.
    """
    matrix, levels, free, factor = _equalities(system)
    costs = np.pad(directions, ((0, 0), (0, system.n_columns - system.size)))
    multipliers, rest = np.zeros((len(costs), len(levels))), costs
    for _ in range(_REFINEMENTS if len(levels) else 0):
        multipliers += factor.solve(free @ rest.T).T
        rest = costs - multipliers @ matrix
    extremes = np.where(rest > 0, system.upper, np.where(rest < 0, system.lower, 0.0))
    terms = np.hstack([multipliers * levels, rest * extremes])
    reach = abs(matrix) @ np.maximum(np.abs(system.lower), np.abs(system.upper))
    rounding = 16 * EPSILON * (np.abs(terms).sum(axis=1) + np.abs(multipliers) @ reach)
    return np.asarray(terms.sum(axis=1) + rounding)


@per_set
def _equalities(system: LinearSystem) -> tuple[sparse.csr_array, Floats, sparse.csr_array, Any]:
    """Return E, b, the part F of E on variables that are not fixed, and a factor of FFᵀ."""
    rows = system.normalized
    # On an unbounded variable, even the rounding of c − Eᵀλ has no limit.
    is_bounded = np.isfinite(abs(rows.matrix) @ (rows.upper - rows.lower))
    chosen = np.flatnonzero((rows.row_lower == rows.row_upper) & is_bounded)
    if (np.bincount(rows.matrix[chosen].indices) ** 2).sum() > _MOST_PRODUCTS:
        chosen = chosen[:0]
    matrix = rows.matrix[chosen]
    free = matrix @ sparse.diags_array(1.0 * (rows.lower < rows.upper))
    normal = sparse.csc_array(free @ free.T + _DAMPING * sparse.eye_array(len(chosen)))
    return matrix, rows.row_lower[chosen], free, splu(normal) if len(chosen) else None
