"""Choosing a cheaper method to start Newton's from. A poor start costs time, and nothing else."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.chunks import run_chunks
from polyproj.core.limits import Limits
from polyproj.simd.links import KL, Link
from polyproj.solvers.polyhedral import active_set, sweeps
from polyproj.solvers.polyhedral.certificate import MARGIN
from polyproj.solvers.polyhedral.matrix import Matrix

# The work of a factorisation, for each entry of the problem, past which
DENSE_WORK = 10.0  # dense arithmetic is faster,
_WORK_WORTH_SWEEPS = 2e3  # and a thousand sweeps take less.

_MOST_ACTIVE = 64  # Variables. With more, Newton's few steps beat the active-set method's many.
_MOST_IN_GRAM = 1000  # Constraints. That method keeps the product of each pair.
_LONG_SUM = 500  # Entries of a row, on average. From here on, scaling beats Newton's steps.
_MILD = 30.0  # Larger scores make scaling crawl, and are better reached in stages.


class Problems(NamedTuple):
    """A batch, as the kernels take it. `values` has a row for each example, or one for all."""

    pattern: Matrix
    values: Floats
    limits: Limits
    scores: Floats

    def take(self, chunk: slice) -> "Problems":
        """Return those of some examples."""
        values = self.values if len(self.values) == 1 else self.values[chunk]
        return Problems(self.pattern, values, self.limits.take(chunk), self.scores[chunk])


def find_start(
    problems: Problems,
    link: Link,
    tol: float,
    multipliers: Floats,
    work_per_entry: float,
    space_of: Callable[[Callable[..., Any]], Any],
    *,
    warm: bool,
) -> bool:
    """Improve `multipliers` where that pays, and tell whether they are a start.

    ``space_of(allocate)`` returns the calling thread's work space.
    """
    n_examples, n_rows = multipliers.shape
    n_columns = problems.scores.shape[1]
    n_entries = len(problems.pattern.value)
    is_euclidean = link.size == 0
    is_small = n_columns <= _MOST_ACTIVE and n_rows <= _MOST_IN_GRAM
    goal = 0.1 * MARGIN * tol  # Within Newton's own, so that it need take no step.

    def by_active_set(chunk: slice) -> None:
        space = space_of(active_set.allocate)
        active_set.activate_batch(*problems.take(chunk), multipliers[chunk], space)

    def by_sweeps(chunk: slice) -> None:
        sweeps.sweep_batch(*problems.take(chunk), goal, multipliers[chunk], np.empty(n_columns))

    def by_scaling(chunk: slice) -> None:
        pattern, _, limits, scores = problems.take(chunk)
        sweeps.scale_batch(pattern, limits, scores, goal, multipliers[chunk], np.empty(n_columns))

    if is_euclidean and is_small and work_per_entry >= DENSE_WORK and not warm:
        run_chunks(by_active_set, n_examples, n_columns * (n_rows + n_columns))
    elif is_euclidean and work_per_entry > _WORK_WORTH_SWEEPS:
        multipliers[~np.isfinite(multipliers) | (not warm)] = 0.0
        run_chunks(by_sweeps, n_examples, int(_WORK_WORTH_SWEEPS * n_entries))
    elif link == Link(KL, n_columns) and not warm and _suits_scaling(problems, n_rows):
        run_chunks(by_scaling, n_examples, n_entries)
    else:
        return warm
    return True


def _suits_scaling(problems: Problems, n_rows: int) -> bool:
    """Tell whether the rows are plain sums, so long that a factorisation is mostly reading them."""
    is_long = len(problems.pattern.value) > _LONG_SUM * n_rows > 0
    return bool(
        is_long and problems.scores.max(initial=0) <= _MILD and (problems.values == 1).all()
    )
