"""Running the compiled Newton solvers on a batch: in lock step if that pays, and then carefully.

This file decides which solver runs, how much work an example may take, and how a batch is cut up
for threads. None of that can make an answer wrong: each comes with its certified residual.
"""

import copy
import math
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import sparse

from polyproj.core.arrays import Bools, Floats, Ints, all_true, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.examples import put, take
from polyproj.core.geometry import GEOMETRIES, Geometry
from polyproj.core.limits import Limits
from polyproj.core.memory import require_memory
from polyproj.simd.lanes import WIDTH, empty_lanes
from polyproj.simd.links import Link
from polyproj.solvers.polyhedral import (
    careful,
    cholesky,
    jacobian,
    lock_step,
    normal,
)
from polyproj.solvers.polyhedral.matrix import Matrix
from polyproj.solvers.polyhedral.starts import DENSE_WORK, Problems, find_start
from polyproj.solvers.polyhedral.symbolic import Pattern

# Clarabel takes some 50 steps, each a factorisation and 200 operations per entry of the problem.
# An example may take twice that, and what it costs to set CVXPY up.
_FACTORIZATIONS = 100
_WORK_PER_ENTRY = 2e4
LEAST_WORK = 5e7
_USUAL_SHARE = 1e-3  # Of the allowance. Examples that may last over half a second count as heavy.
_MOST_WORK = 1e15  # Days, yet small enough that spending from it is not lost to rounding.

FEWEST_IN_LANES = 3  # A group costs as much as about two examples alone.
_TINY = 150  # Entries. Such a group costs less than the call, and lanes are quicker to compile.
_MOST_IN_LANES = 50_000  # Entries of the problem. Sixteen times more outgrow the caches.
_MOST_CONSTRAINTS_IN_LANES = 600  # With more, a group waits too long for its slowest example.
_LANE_WORK_PER_ENTRY = 40.0  # Past it, factorising only the working constraints is faster.
_MOST_OWN_PRODUCTS = 8_000  # In a pattern. With more, those of a group outgrow the caches.
_FILLED = 0.01  # Times the cube of the rows: the work of a factor that has mostly filled in.
_MOST_DENSE_ROWS = 300  # With more, conjugate gradients are faster.
_MOST_DENSE_ENTRIES = 1 << 20  # Of those rows, with their zeros. More outgrow the caches.
_PRODUCT_PASSES = 5  # Over the problem, roughly, in one product with a Jacobian.

_last_spaces = threading.local()


class Solved(NamedTuple):
    """Points, their certified residuals, and the constraints' multipliers."""

    points: Floats
    residual: Floats
    multipliers: Floats


def link_of(geometry: Geometry, size: int) -> Link:
    """Return the link that puts the first `size` variables in a geometry."""
    regularizer = GEOMETRIES[geometry]
    if regularizer.is_quadratic:  # As the variables after `size` are in any case.
        return Link(kind=regularizer.number, size=0)
    return Link(kind=regularizer.number, size=size)


class NewtonSolver:
    """The solvers for one matrix, with all that is worked out once for it."""

    def __init__(self, rows: sparse.csr_array) -> None:
        self._rows = rows
        self.matrix = Matrix.of(rows)
        self._n_entries = int(rows.nnz + sum(rows.shape))
        self.values: Floats = rows.data[None]  # For each example, or in one row for all.

    def with_values(self, values: Floats) -> "NewtonSolver":
        """Return the solvers for other entries in the same pattern, whose analysis they share."""
        pattern = self.pattern
        solver = copy.copy(self)
        solver._factorization = self._factorization
        solver.values = values
        if len(values) == 1:
            solver.matrix = self.matrix._replace(value=values[0])
        if len(values) == 1 and pattern is not None:
            products = pattern.products._replace(value=values[0][self._pairs].prod(axis=0))
            solver.pattern = pattern._replace(products=products)
        return solver

    def take(self, examples: Ints | slice) -> "NewtonSolver":
        """Return the solvers for some of the examples."""
        if len(self.values) == 1:
            return self
        return self.with_values(self.values[examples])

    def project(
        self,
        limits: Limits,
        link: Link,
        scores: Floats,
        tol: float,
        start: Floats | None = None,
        effort: float = 1.0,
    ) -> Solved:
        """Project, from the multipliers in `start` if it has their shape.

        An example is given up after `effort` times the usual allowance of work.
        """
        scores = read_only(scores)
        n_examples = len(scores)
        shape = (n_examples, self._rows.shape[0])
        what = "a multiplier for each example and constraint"
        require_memory(8 * shape[0] * shape[1], what, "project fewer examples at a time")
        warm = start is not None and start.shape == shape
        multipliers = np.array(start) if warm else np.empty(shape)
        solved = Solved(np.empty(scores.shape), np.empty(n_examples), multipliers)
        problems = Problems(self.matrix, self.values, limits, scores)
        warm = find_start(
            problems, link, tol, multipliers, self.work_per_entry, self._space, warm=warm
        )
        if not self.takes_lanes(n_examples):
            self._carefully(limits, link, scores, tol, solved, warm=warm, effort=effort)
            return solved

        self._in_lock_step(limits, link, scores, tol, solved, warm=warm)
        is_finished = solved.residual <= tol
        if not all_true(is_finished):
            unfinished = np.flatnonzero(~is_finished)
            resumed = take(solved, unfinished)
            limits = limits.take(unfinished)
            scores = read_only(scores[unfinished])
            self.take(unfinished)._carefully(
                limits, link, scores, tol, resumed, warm=True, effort=effort
            )
            put(solved, unfinished, resumed)
        return solved

    def multiply(
        self,
        limits: Limits,
        link: Link,
        scores: Floats,
        points: Floats,
        residual: Floats,
        vectors: Floats,
    ) -> tuple[Floats, Bools]:
        """Multiply `vectors` by the Jacobians of the projections of `scores`, which are `points`.

        Return the products, and which were conditioned well enough to be trusted.
        """
        n_examples = len(scores)
        scores = read_only(scores)
        points = read_only(points)
        residual = read_only(residual).reshape(n_examples, 1)
        vectors = read_only(vectors)
        products = np.empty(vectors.shape)
        errors = np.empty((n_examples, 1))

        def in_lanes(chunk: slice, space: lock_step.Workspace) -> None:
            jacobian.multiply_groups(
                self.matrix,
                self.pattern,
                limits.take(chunk),
                link,
                scores[chunk],
                points[chunk],
                residual[chunk],
                vectors[chunk],
                products[chunk],
                errors[chunk],
                space,
            )

        def singly(chunk: slice) -> None:
            jacobian.multiply_batch(
                self.matrix,
                self._values_of(chunk),
                limits.take(chunk),
                link,
                scores[chunk],
                points[chunk],
                residual[chunk],
                vectors[chunk],
                products[chunk],
                errors[chunk],
                self._space(normal.allocate, self._n_dense),
            )

        if self.takes_lanes(n_examples) and len(self.values) == 1:
            self._run_groups(in_lanes, n_examples)
        else:
            run_chunks(singly, n_examples, _PRODUCT_PASSES * self._n_entries)
        # An error of NaN comes of a vector that is zero, or not finite. No method does better.
        return products, ~(errors[:, 0] > jacobian.ACCEPTABLE)

    def takes_lanes(self, n_examples: int) -> bool:
        """Tell whether a batch of this size is solved in lock step."""
        pays = n_examples >= FEWEST_IN_LANES or self._n_entries <= _TINY
        if not pays or self.pattern is None:
            return False
        return len(self.values) == 1 or self._pairs.shape[1] <= _MOST_OWN_PRODUCTS

    def _values_of(self, examples: slice) -> Floats:
        if len(self.values) == 1:
            return self.values
        return self.values[examples]

    @cached_property
    def pattern(self) -> Any:
        """The factorisation that all lanes share, or None if it takes too many operations."""
        n_rows, n_columns = self._rows.shape
        is_large = self._n_entries > _MOST_IN_LANES or n_rows > _MOST_CONSTRAINTS_IN_LANES
        if is_large or numba.config.DISABLE_JIT:
            return None
        work, factor = self._analysis(np.ones(n_columns))
        if work > _LANE_WORK_PER_ENTRY * self._n_entries:
            return None
        rows = np.arange(n_rows, dtype=np.uint32)
        lengths = factor.stop - factor.start
        columns = factor.column[: lengths.sum()].copy()
        # Entry (i, k) of A·diag(weights)·Aᵀ is ⟨A[i] * A[k], weights⟩. The diagonal comes first.
        firsts = np.append(rows, rows.repeat(lengths))
        seconds: Any = np.append(rows, columns)
        products, self._pairs = _products_of_rows(self._rows, firsts, seconds)
        return Pattern(rows, factor.start, factor.stop, columns, Matrix.of(products))

    @property
    def allowance(self) -> float:
        """The work that one example may take: a small multiple of what CVXPY would."""
        factorizations = _FACTORIZATIONS * self._factorization
        return LEAST_WORK + _WORK_PER_ENTRY * self._n_entries + factorizations

    @cached_property
    def _factorization(self) -> float:
        """The work of factorising all rows, in the better of two ways."""
        # An interior-point solver's factorisation leaves long columns for last.
        lengths = np.diff(self.matrix.column_start).astype(np.float64)
        is_long = lengths**2 > self._rows.nnz
        short_work, _ = self._analysis(np.where(is_long, 0.0, 1.0))
        by_rows = short_work + is_long.sum() * lengths[is_long].sum()
        # Or it eliminates the rows, and factorises a dense matrix on the columns.
        by_columns = len(lengths) ** 3 / 6 + len(lengths) * self._rows.nnz
        return float(min(by_rows, by_columns))

    @property
    def work_per_entry(self) -> float:
        """How much a factorisation takes, for each entry of the problem."""
        return self._factorization / max(self._n_entries, 1)

    @cached_property
    def _n_dense(self) -> int:
        """The most working rows that are factorised densely."""
        n_rows, n_columns = self._rows.shape
        if self.work_per_entry < DENSE_WORK:
            return 0
        work, _ = self._analysis(np.ones(n_columns))
        if work < _FILLED * n_rows**3:  # As where the rows fall into dense blocks.
            return 0
        return int(min(n_rows, _MOST_DENSE_ROWS, _MOST_DENSE_ENTRIES // n_columns))

    def _analysis(self, weights: Floats) -> tuple[float, cholesky.Factor]:
        """Return the work and the pattern of the factor, on the columns of nonzero weight."""
        space = normal.allocate(self.matrix)
        work = cholesky.find_pattern(self.matrix, weights, space.factor, space.elimination)
        return work, space.factor

    def _in_lock_step(
        self, limits: Limits, link: Link, scores: Floats, tol: float, solved: Solved, *, warm: bool
    ) -> None:
        """Fill `solved`, by groups of examples. If `warm`, start from its multipliers."""

        def work(chunk: slice, space: lock_step.Workspace) -> None:
            arguments = (
                self.matrix,
                self.pattern,
                limits.take(chunk),
                link,
                scores[chunk],
                tol,
                warm,
            )
            results = solved.multipliers[chunk], solved.points[chunk], solved.residual[chunk]
            if len(self.values) == 1:
                lock_step.project_groups(*arguments, *results, space)
                return
            coefficients = lock_step.Coefficients(
                table=self.values[chunk],
                pairs=self._pairs,
                values=empty_lanes(self._rows.nnz, WIDTH),
                products=empty_lanes(self._pairs.shape[1], WIDTH),
            )
            lock_step.project_own_groups(*arguments, *results, space, coefficients)

        self._run_groups(work, len(scores))

    def _carefully(
        self,
        limits: Limits,
        link: Link,
        scores: Floats,
        tol: float,
        solved: Solved,
        *,
        warm: bool,
        effort: float,
    ) -> None:
        """Fill `solved`, one example at a time. If `warm`, start from its multipliers."""
        allowance = min(effort * self.allowance, _MOST_WORK)

        def work(chunk: slice) -> None:
            space = self._space(careful.allocate, self._n_dense)
            while chunk.start < chunk.stop:  # The kernel returns now and then, to let Ctrl-C in.
                n_done = careful.project_batch(
                    self.matrix,
                    self._values_of(chunk),
                    limits.take(chunk),
                    link,
                    scores[chunk],
                    tol,
                    allowance,
                    warm,
                    solved.multipliers[chunk],
                    solved.points[chunk],
                    solved.residual[chunk],
                    space,
                )
                chunk = slice(chunk.start + n_done, chunk.stop)

        usual_work = _USUAL_SHARE * (max(self.allowance, allowance) - LEAST_WORK)
        run_chunks(work, len(scores), int(usual_work))

    def _run_groups(
        self, work: Callable[[slice, lock_step.Workspace], None], n_examples: int
    ) -> None:
        """Call `work` on chunks of examples that are made of whole groups."""

        def on_groups(groups: slice) -> None:
            space = self._space(lock_step.allocate, self.pattern)
            work(slice(WIDTH * groups.start, WIDTH * groups.stop), space)

        n_groups = math.ceil(n_examples / WIDTH)
        run_chunks(on_groups, n_groups, WIDTH * self._n_entries)

    def _space(self, allocate: Callable[..., Any], *arguments: Any) -> Any:
        """Return this thread's work space. The last is kept: it costs more than a small example."""
        spaces = vars(_last_spaces)  # One for each kind of space, with the matrix that it fits.
        kind = allocate.__module__
        rows, space = spaces.get(kind, (None, None))
        if rows is not self._rows:
            space = allocate(self.matrix, *arguments)
            spaces[kind] = (self._rows, space)
        return space


def _products_of_rows(
    rows: sparse.csr_array, firsts: Ints, seconds: Ints
) -> tuple[sparse.csr_array, Any]:
    """Multiply pairs of rows entry by entry. Also return the two entries behind each product."""
    numbered = sparse.csr_array((1.0 + np.arange(rows.nnz), rows.indices, rows.indptr), rows.shape)
    first_rows = numbered[firsts]
    second_rows = numbered[seconds]
    products = sparse.csr_array(first_rows.multiply(second_rows.sign()))
    of_seconds = sparse.csr_array(first_rows.sign().multiply(second_rows))
    pairs = (np.array([products.data, of_seconds.data]) - 1).astype(np.uint32)
    products.data = rows.data[pairs].prod(axis=0)
    return products, pairs
