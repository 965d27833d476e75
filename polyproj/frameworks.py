"""What `polyproj.torch` and `polyproj.jax` run on the host, and what else they share.

An operation maps NumPy arrays to a tuple of them, and can tell their shapes and types beforehand.
Every array has the same leading batch axes. The first is the scores, in float32 or float64.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import Batch, as_batch, as_scalar
from polyproj.core.errors import InputError, reporting_examples
from polyproj.core.geometry import GEOMETRIES, Geometry
from polyproj.losses.base import SurrogateLoss
from polyproj.losses.classes import one_hot, takes_indices
from polyproj.oracles.derivative import multiply, multiply_in_values
from polyproj.oracles.projection import project
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetBatch, SetFamily, SetList, Sets
from polyproj.sets.given import GivenSets
from polyproj.sets.list_input import require_one_each
from polyproj.sets.product import Product
from polyproj.solvers.derivatives.projected import Projected

Array = NDArray[Any]
Shape = tuple[int, ...]
Layout = tuple[tuple[Shape, bool], ...]  # Each result's shape, and whether it is int32.

IGNORED = -100  # The default of PyTorch's cross_entropy.
NO_TARGET_GRADIENT = (
    "the losses have no gradient in their targets: detach Y, or stop its gradient, first"
)
NO_VALUE_GRADIENT = (
    "only project has a gradient in the values of parameters, and only on what given returns: "
    "detach the values, or stop their gradient, first"
)
NO_LOSS_HESSIAN = (
    "the losses have no second derivative here: the gradient of ProjectionLoss is "
    "project(set, scores) - Y, so differentiate that"
)
NO_CURVATURE = (
    "a KL or logistic projection has no second derivative here: differentiate it once, or use "
    "geometry='euclidean'"
)


@dataclass(frozen=True)
class WithValues:
    """Stands for the sets of `given` where a framework follows the values of their parameters.

    Each example's array is then its flat scores, followed by its flat values. The derivative of
    the points in the values, beside its transpose, keeps the Jacobian of the whole symmetric.
    """

    like: GivenSets  # It has no examples, so that it holds no array of the framework.

    @classmethod
    def of(cls, given: GivenSets, *, is_single: bool) -> "WithValues":
        """Stand for these sets. If `is_single`, the values will be passed in float32."""
        like = given.with_flat(np.empty((0, given.template._substitution.n_values)))
        return cls(replace(like, is_single=is_single or given.is_single))

    @property
    def size(self) -> int:
        """The number of scores in each example's array."""
        return int(self.like.template.size)

    @property
    def shape(self) -> Shape:
        """The shape of each example's array."""
        return (self.size + self.like.template._substitution.n_values,)

    def sets(self, values: Array) -> SetFamily:
        """Return the sets that have these flat values."""
        return SetFamily(self.like.with_flat(values.reshape(-1, values.shape[-1]).astype(float)))


def given_of(convex_set: Any) -> GivenSets | None:
    """Return the values that a set or a batch was made from, if `given` made it."""
    if isinstance(convex_set, SetFamily):
        return convex_set.source[convex_set.members]  # type: ignore[no-any-return]
    return getattr(convex_set, "_given", None)


def values_in(convex_set: Any) -> list[Any]:
    """Return the arrays that `given` was called with: for a set, or for those that it holds."""
    if isinstance(convex_set, SetFamily):
        return [*convex_set.source.values.values()]
    if (given := given_of(convex_set)) is not None:
        return [*given.values.values()]
    sets = convex_set.sets if isinstance(convex_set, Product) else convex_set
    members = sets if isinstance(sets, SetList | tuple) else ()
    return [value for each in members if each._holds_tensors for value in values_in(each)]


@dataclass(frozen=True)
class Projector:
    """scores -> (points, exact points, residuals).

    The face is read from the last two. They are float64 cast bit for bit to pairs of int32, so
    that no framework rounds or differentiates them.
    """

    set: Any
    geometry: Geometry
    method: str
    tol: float | None
    solver: str | None
    n_jobs: int | None

    def __call__(self, scores: Array) -> tuple[Array, ...]:
        """Project."""
        if isinstance(self.set, WithValues):
            batch = as_batch(scores, self.set.shape, "scores", allow="anything")
            own, values = np.hsplit(batch.rows, [self.set.size])
            with batch.reporting_positions():
                sets = self.set.sets(values)
                points, residual = self._project(sets, own.reshape(len(own), *sets.shape))
            points = np.hstack([points.reshape(own.shape), np.zeros(values.shape)])
            points, residual = points.reshape(scores.shape), residual.reshape(batch.batch_shape)
        else:
            points, residual = self._project(self.set, scores)
        rounded = GEOMETRIES[self.geometry].rounded(points, scores.dtype)
        return rounded, _as_bits(points), _as_bits(residual)

    def _project(self, sets: Sets, scores: Array) -> tuple[Array, Array]:
        points, info = project(
            sets,
            np.asarray(scores, np.float64),
            geometry=self.geometry,
            method=self.method,
            tol=self.tol,
            solver=self.solver,
            n_jobs=self.n_jobs,
            return_info=True,
        )
        return points, info.residual

    def layout(self, shape: Shape) -> Layout:
        """Describe the results for scores of this shape."""
        return (shape, False), ((*shape, 2), True), ((*batch_shape(self.set, shape), 2), True)


@dataclass(frozen=True)
class Multiplier:
    """(scores, exact points, residuals, vectors) -> (the Jacobian times the vectors,)."""

    set: Any
    geometry: Geometry

    def __call__(
        self, scores: Array, points: Array, residual: Array, vectors: Array
    ) -> tuple[Array]:
        """Multiply. Overflowed cotangents pass through, as loss scaling expects."""
        batch = as_batch(vectors, self.set.shape, "cotangent", allow="anything")
        scores, points = (each.reshape(batch.rows.shape) for each in (scores, _from_bits(points)))
        at = Projected(scores, points, _from_bits(residual), batch.rows, self.geometry)
        with batch.reporting_positions():
            if not isinstance(self.set, WithValues):
                return (batch.restore(multiply(self.set, at)),)
            (scores, values), (points, _), (vectors, changes) = (
                map(np.ascontiguousarray, np.hsplit(each, [self.set.size]))
                for each in (scores, points, batch.rows)
            )
            sets, at = (
                self.set.sets(values),
                at._replace(scores=scores, points=points, vectors=vectors),
            )
            moves, gradients = multiply_in_values(sets, at, changes)
            return (batch.restore(np.hstack([multiply(sets, at) + moves, gradients])),)

    def layout(self, shape: Shape) -> Layout:
        """Describe the results for scores of this shape."""
        return ((shape, False),)


@dataclass(frozen=True)
class Evaluator:
    """(scores, targets) -> (a loss's values, its gradients).

    The targets have the scores' shape, or else they are class indices. With `followed`, a third
    array has the flat values of each example's parameters.
    """

    loss: SurrogateLoss
    ignore_index: int
    followed: WithValues | None = None

    @property
    def set(self) -> Any:
        """The loss's set, or its set for each example."""
        return self.loss.set

    def __call__(self, scores: Array, targets: Array, *given: Array) -> tuple[Array, Array]:
        """Evaluate."""
        if self.followed is not None:
            loss = self.loss._on(self.followed.sets(*given))
            batch = given[0].shape[:-1]
            flat = (x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in (scores, targets))
            values, gradients = Evaluator(loss, self.ignore_index)(*flat)
            return values.reshape(batch), gradients.reshape(scores.shape)
        if targets.ndim < scores.ndim:
            return self._of_indices(scores, targets)
        values, gradients = self.loss.value_and_grad(scores, targets)
        return np.asarray(values), gradients

    def _of_indices(self, scores: Array, indices: Array) -> tuple[Array, Array]:
        """Give ignored examples a loss and a gradient of 0, whatever their scores hold."""
        kept = indices.astype(np.int64) != self.ignore_index
        Y = one_hot(np.where(kept, indices, 0), self.set.size)[kept]
        examples = np.flatnonzero(kept)
        values, gradients = np.zeros(kept.shape, scores.dtype), np.zeros_like(scores, order="C")
        batch = Batch(np.empty(0), kept.shape, self.set.shape, scores.dtype)
        with reporting_examples(lambda example: batch.position(int(examples[example]))):
            loss = self.loss._take(examples)
            values[kept], gradients[kept] = loss.value_and_grad(scores[kept], Y)
        return values, gradients

    def layout(self, shape: Shape) -> Layout:
        """Describe the results for scores of this shape."""
        return (batch_shape(self.set, shape), False), (shape, False)


Operation = Projector | Multiplier | Evaluator


def _as_bits(values: Array) -> Array:
    return values[..., None].view(np.int32)


def _from_bits(pairs: Array) -> Array:
    return pairs.ravel().view(np.float64)


def batch_shape(convex_set: ConvexSet | SetList | WithValues, shape: Shape) -> Shape:
    """Return the batch axes of scores, or raise if they do not fit the set."""
    if isinstance(convex_set, SetList):
        if convex_set.is_ragged:
            raise InputError("these sets have no common shape: pass a list with an array per set")
        if shape != (expected := (len(convex_set), *convex_set.shape)):
            raise InputError(
                f"scores has shape {shape}, but this list of sets needs {expected}: "
                "give one set for each example"
            )
    n_axes = len(shape) - len(convex_set.shape)
    if n_axes < 0 or shape[n_axes:] != convex_set.shape:
        as_batch(np.broadcast_to(0.0, shape), convex_set.shape, "scores")  # It words the error.
    return shape[:n_axes]


def map_lists(
    function: Callable[..., Any], sets: SetList, stack: Callable[..., Any], **lists: Any
) -> list[Any]:
    """Return each example's result of ``function(sets, *stacked lists)``, one call per shape."""
    for name, items in lists.items():
        require_one_each(sets, items, name)
        if name == "Y" and takes_indices(sets) and not any(map(np.ndim, items)):
            continue
        for example, (own, item) in enumerate(zip(sets, items, strict=True)):
            if (shape := tuple(np.shape(item))) != own.shape:
                problem = f"{name} has shape {shape} for this example, but its set has {own.shape}"
                raise InputError(f"{problem}: give each an array of its set's shape", row=example)
    results: dict[int, Any] = {}
    for examples in sets.examples_by_shape.values():
        stacked = (stack([items[at] for at in examples.tolist()]) for items in lists.values())
        with reporting_examples(examples):
            found = function(sets.take(examples), *stacked)
        results.update(zip(examples.tolist(), found, strict=True))
    return [results[example] for example in range(len(sets))]


class FrameworkLoss:
    """A NumPy loss on a framework's arrays.

    Parameters
    ----------
    convex_set, *arguments, **options
        Those of the NumPy loss.
    ignore_index : int
        The class index of examples that have a loss of 0, and that no mean counts.
    """

    _numpy_loss: ClassVar[type[SurrogateLoss]]
    ignore_index = IGNORED  # For modules that were saved without one.

    def __init__(
        self, convex_set: Sets, *arguments: Any, ignore_index: int = IGNORED, **options: Any
    ) -> None:
        super().__init__()
        if not isinstance(ignore_index := as_scalar(ignore_index), Integral):
            raise InputError(f"ignore_index must be an integer, not {ignore_index!r}")
        self.ignore_index = int(ignore_index)
        self.loss = self._numpy_loss(convex_set, *arguments, **options)

    def _are_indices(self, sets: SetBatch, scores: Shape, Y: Shape, integer: bool) -> bool:
        """Tell class indices from encoded targets, and raise for a `Y` that is neither."""
        may_index = integer and self.loss._takes_indices and takes_indices(sets)
        if may_index and scores and scores[:-1] == Y:
            return True
        if scores != Y and getattr(sets, "shape", None) != Y:
            raise InputError(
                f"scores has shape {scores} and Y has shape {Y}: give one encoded target for "
                "each example or, on Simplex, an integer class index, with the classes on the "
                "last axis of the scores"
            )
        if self.ignore_index != IGNORED:
            raise InputError(
                "ignore_index applies to class indices on Simplex, but Y holds encoded targets: "
                "pass an integer for each example, or leave out the examples to ignore"
            )
        return False

    def _of_lists(
        self, evaluate: Callable[..., Any], stack: Callable[..., Any], scores: Any, Y: Any
    ) -> list[Any]:
        """Return each example's result of ``evaluate(loss, scores, Y)``, for a list of sets."""
        sets: Any = self.loss.set

        def of_one_shape(own: SetList, scores: Any, Y: Any) -> Any:
            return evaluate(self.loss._on(own), scores, Y)

        return map_lists(of_one_shape, sets, stack, scores=scores, Y=Y)


def missing(framework: str) -> ImportError:
    """Return the error for a framework that is not installed."""
    return ModuleNotFoundError(
        f"polyproj.{framework} needs {framework}: in your clone, pip install '.[{framework}]'",
        name=framework,
    )
