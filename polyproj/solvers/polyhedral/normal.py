"""Solving (A·diag(weights)·Aᵀ + shift·I) x = b on some rows of A."""

import math
from typing import NamedTuple

from polyproj.core.arrays import Floats
from polyproj.simd.jit import routine
from polyproj.solvers.polyhedral import cholesky, conjugate_gradient, dense
from polyproj.solvers.polyhedral.budget import Budget, unlimited
from polyproj.solvers.polyhedral.cholesky import Elimination, Factor, factorize, substitute
from polyproj.solvers.polyhedral.conjugate_gradient import Krylov, iterate
from polyproj.solvers.polyhedral.dense import Dense
from polyproj.solvers.polyhedral.matrix import Indices, Matrix

# The entries that a factor may have: this many, and this many for each entry of the matrix.
_LEAST_CAPACITY = 2_000_000
_CAPACITY_PER_ENTRY = 20
# The work of a factorisation that is cheaper than iterating, counted in the same way.
_LEAST_CHEAP_WORK = 1e5
_CHEAP_WORK_PER_ENTRY = 100.0


class NormalSpace(NamedTuple):
    """The work space of both solvers."""

    factor: Factor
    elimination: Elimination
    dense: Dense  # Without room for any row, unless the factor fills in.
    krylov: Krylov
    budget: Budget


def allocate(matrix: Matrix, n_dense: int = 0) -> NormalSpace:
    """Make a work space that is linear in the matrix. Up to `n_dense` rows are taken as dense."""
    capacity = _LEAST_CAPACITY + _CAPACITY_PER_ENTRY * len(matrix.value)
    factor, elimination = cholesky.allocate(matrix, capacity)
    krylov = conjugate_gradient.allocate(matrix)
    return NormalSpace(factor, elimination, dense.allocate(matrix, n_dense), krylov, unlimited())


@routine
def solve_normal(
    matrix: Matrix,
    rows: Indices,
    weights: Floats,
    shift: float,
    right_side: Floats,
    out: Floats,
    space: NormalSpace,
) -> bool:
    """Solve for `out`; return whether ``space.factor`` now serves other right sides too.

    A variable in many rows makes the factor dense, and is just what conjugate gradients do well
    on. So factorise while that is cheap, then iterate, and factorise in earnest if that fails.
    """
    factor = space.factor
    budget = space.budget
    elimination = space.elimination
    cheap_work = _LEAST_CHEAP_WORK + _CHEAP_WORK_PER_ENTRY * len(matrix.value)
    if 0 < len(rows) <= len(space.dense.gram):
        dense.factorize(matrix, rows, weights, shift, factor, space.dense, budget)
    elif not factorize(matrix, rows, weights, shift, cheap_work, factor, elimination, budget):
        if iterate(matrix, rows, weights, shift, right_side, out, space.krylov, budget):
            return False
        if not factorize(matrix, rows, weights, shift, math.inf, factor, elimination, budget):
            return False  # The last iterate will have to do.
    substitute(factor, rows, right_side, out)
    return True
