"""Cheap models of the objective's Hessian, in whitened coordinates, to precondition L-BFGS.

The Hessian is the mean of Jᵢ ⊗ xᵢxᵢᵀ plus the penalty's, where Jᵢ is the loss's own Hessian at
example i. The first model takes every Jᵢ for one multiple of the identity. The second keeps the
diagonal of each, which gives a block for each score: it sees that a label's coefficients are held
only by the few examples on which that label is in doubt, and it takes about a third of the steps.
"""

import numpy as np
from scipy import linalg

from polyproj.core.arrays import Floats
from polyproj.core.chunks import small_chunks
from polyproj.estimators.features import Features
from polyproj.estimators.problem import Objective, Problem, Sums
from polyproj.estimators.whitening import Whitening
from polyproj.sets.base import ConvexSet

_LEVEL_RANGE = (1e-10, 1e10)
_MOST_BLOCK_ENTRIES = 2**24
_MOST_EQUALITY_ENTRIES = 2**20
_SLIGHT = 1e-2  # A curvature under this is left to the damping.
# Added to a block, as shares of its own mean curvature and of all blocks'.
_OWN_DAMPING, _COMMON_DAMPING = 0.1, 1e-2
# Costs, in floating-point operations, by which the blocks are refreshed as often as pays.
_ORACLE_COST, _CALL_COST = 600, 1e7
_FEWEST_STEPS = 5


class Curvature:
    """The better of the two models that is affordable, refitted as the iterates move."""

    def __init__(self, problem: Objective, whitening: Whitening) -> None:
        self._problem, self._whitening = problem, whitening
        self._level: float = 1.0
        self._inverses: Floats | None = None
        self._normals = np.zeros((problem.size, 0))
        self._steps = 0  # Since the blocks were made.
        self._steps_due = np.inf
        if problem.size * len(whitening.spread) ** 2 <= _MOST_BLOCK_ENTRIES:
            self._normals = _equality_normals(problem.loss.set)
            self._steps_due = self._steps_worth_a_refresh(0.0) / 2

    def update(self, parameters: Floats, step: Floats, change: Floats) -> None:
        """Learn from the step to `parameters`, which changed the gradient by `change`."""
        self._steps += 1
        if self._steps >= self._steps_due:
            self._refresh(parameters)
        # The level makes ⟨change, H⁻¹ change⟩ = ⟨change, step⟩, as it is for the true Hessian.
        for _ in range(3 if self._inverses is None else 1):
            ratio = np.vdot(change, self.solve(change)) / np.vdot(change, step)
            self._level = float(np.clip(self._level * ratio, *_LEVEL_RANGE))

    def solve(self, gradient: Floats) -> Floats:
        """Apply the inverse of the model."""
        spread: Floats = self._whitening.spread
        ridge: Floats = self._whitening.ridge
        if self._inverses is None:
            return gradient / (self._level * spread + ridge)
        # The loss is flat across the set's equalities, where blocks would see it curve.
        across = self._across(gradient)
        along: Floats = (self._inverses @ (gradient - across).T[:, :, None])[:, :, 0].T
        along -= self._across(along)
        return (along + across / (_COMMON_DAMPING * spread + ridge)) / self._level

    def _across(self, coordinates: Floats) -> Floats:
        return np.asarray(coordinates @ self._normals @ self._normals.T)

    def _refresh(self, parameters: Floats) -> None:
        basis, width = self._whitening.matrix(), len(self._whitening.spread)
        blocks, means, n_curved = self._problem.total(_block_sums, parameters, basis)
        self._steps, self._steps_due = 0, self._steps_worth_a_refresh(n_curved)
        damping = _OWN_DAMPING * means + _COMMON_DAMPING * means.mean() + _LEVEL_RANGE[0]
        diagonals = self._whitening.ridge + self._whitening.spread * damping
        blocks = np.require(blocks, requirements="W")  # It may have come over a network.
        blocks[:, range(width), range(width)] += diagonals.T
        self._inverses = np.asarray(np.linalg.inv(blocks))

    def _steps_worth_a_refresh(self, n_curved: float) -> float:
        """Return how many steps cost as much as a refresh, if each example curves in this many."""
        n, size = self._problem.features.n_rows, self._problem.size
        width = len(self._whitening.spread)
        refresh = width**2 * (n * (n_curved + 2) + 6 * size * width)
        step = n * size * (4 * width + _ORACLE_COST) + _CALL_COST
        return max(_FEWEST_STEPS, 2 * refresh / step)


def _block_sums(problem: Problem, parameters: Floats, basis: Floats) -> Sums:
    """Return each score's block and mean curvature, and in how many scores an example curves."""
    features, width = problem.features, len(parameters)
    blocks, means = np.zeros((problem.size, width, width)), np.zeros(problem.size)
    n_curved = 0.0
    for rows in features.blocks(problem.size):
        weights, curvatures = features.weights[rows], problem.curvatures(parameters, rows)
        means += weights @ curvatures
        curved = curvatures > _SLIGHT
        n_curved += weights @ curved.sum(axis=1)
        roots = np.sqrt(curvatures * curved * weights[:, None])
        _accumulate(blocks, roots, features, basis, rows.start)
    return blocks, means, n_curved


def _accumulate(
    blocks: Floats, roots: Floats, features: Features, basis: Floats, first_row: int
) -> None:
    """Add to each score's block the examples from `first_row` on, scaled by its `roots`."""
    for rows in small_chunks(len(roots), blocks.shape[1], at_least=1024):
        own = features.matrix[first_row + rows.start : first_row + rows.stop]
        whitened = own @ basis - features.offset @ basis
        examples = np.column_stack([whitened, np.full(len(whitened), features.fit_intercept)])
        for block, scales in zip(blocks, roots[rows].T, strict=True):
            curved = np.flatnonzero(scales)
            scaled = examples[curved] * scales[curved, None]
            block += scaled.T @ scaled


def _equality_normals(convex_set: ConvexSet) -> Floats:
    """Return an orthonormal basis of the directions in which the set's rows say it is flat."""
    system = convex_set._linear_system()
    if system is not None and not system.has_auxiliary:
        equalities = system.normalized.matrix[np.flatnonzero(system.row_lower == system.row_upper)]
        if 0 < equalities.shape[0] * system.size <= _MOST_EQUALITY_ENTRIES:
            return np.asarray(linalg.orth(equalities.toarray().T))
    return np.zeros((convex_set.size, 0))
