"""The base class of every set."""

import math
from functools import cached_property
from numbers import Integral
from typing import Any, Self

from polyproj.core.arrays import Allowed, Batch, Ints, as_batch, as_scalar
from polyproj.core.errors import InputError, InputTypeError
from polyproj.core.frames import aligned
from polyproj.dsl.axes import AxisNames
from polyproj.dsl.system import LinearSystem

_FIRST = "the first argument"


class ConvexSet:
    """A convex set of arrays of one shape, and the outputs that lie in it.

    A set is immutable, picklable data: the oracles (`project`, `argmax`, `contains`) do the
    solving. Subclass `Polytope` for a set with linear constraints. Subclass this class for a set
    known only by the functions that you register for it.

    Parameters
    ----------
    shape : int or tuple of int
        The shape of one point.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> class Ball(pp.ConvexSet):
    ...     pass
    >>> @pp.register_projection(Ball)
    ... def project_ball(ball, scores):
    ...     return scores / np.maximum(1, np.linalg.norm(scores, axis=1, keepdims=True))
    >>> pp.project(Ball(2), [3.0, 4.0])
    array([0.6, 0.8])
    """

    shape: tuple[int, ...]
    _takes_class_indices = False  # Whether its outputs are exactly the one-hot vectors.

    def __init__(self, shape: int | tuple[int, ...]) -> None:
        axes = [*map(as_scalar, shape if isinstance(shape, tuple | list) else (shape,))]
        if not all(isinstance(length, Integral) and length >= 0 for length in axes):
            raise InputError(f"shape must be a size or a tuple of sizes, not {shape!r}")
        self.shape = tuple(int(length) for length in axes)

    @property
    def size(self) -> int:
        """The number of entries of one point."""
        return math.prod(self.shape)

    @cached_property
    def names(self) -> tuple[Any, ...] | None:
        """The names of a vector's entries; for more axes, those of each axis (None if it has none).

        None if no axis has names.
        """
        return None

    def _linear_system(self) -> LinearSystem | None:
        """Return rows that describe the set, with auxiliary columns if need be, or None."""
        return None

    def _for_rows(self, rows: Ints | slice) -> "ConvexSet":
        """Return the set for some rows of a batch: itself, unless it is a set per example."""
        return self

    def _of_row(self, row: int) -> "ConvexSet":
        """Return the ordinary set of one row of a batch."""
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        # Solvers keep their set-up for as long as a set lives, so a set must never change.
        if name in self.__dict__:
            raise AttributeError(f"a set is immutable: build a new one to change {name!r}")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a set is immutable: {name!r} cannot be deleted")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # So the clones of an estimator share the solvers' set-up.

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


def check_is_set(value: object, name: str = _FIRST) -> ConvexSet:
    """Return `value` if it is a usable set, and raise otherwise."""
    if isinstance(value, list | tuple) and name == _FIRST:
        raise InputTypeError(f"{name} must be a set, not a list: call this on one set at a time")
    if not isinstance(value, ConvexSet):
        raise InputTypeError(
            f"{name} must be a set, such as Polytope(y, constraints) or Simplex(3), "
            f"not {value if isinstance(value, type) else type(value).__name__}"
        )
    if not hasattr(value, "shape"):
        raise InputTypeError(
            f"{type(value).__name__} has no shape: call super().__init__(...) in its __init__"
        )
    return value


def is_built_in(convex_set: ConvexSet) -> bool:
    """Return whether the set's exact type is one of this library's."""
    return type(convex_set).__module__.startswith("polyproj.")


def as_points(convex_set: ConvexSet, values: Any, name: str, *, allow: Allowed = "finite") -> Batch:
    """Read a batch in the set's shape, with labelled entries in the order of its names."""
    return as_batch(in_entry_order(convex_set, values, name), convex_set.shape, name, allow=allow)


def in_entry_order(convex_set: ConvexSet, values: Any, name: str) -> Any:
    """Return labelled values in the order of the set's names, and others as they are."""
    return aligned(values, axis_names(convex_set), name) if convex_set.names else values


def axis_names(convex_set: ConvexSet) -> AxisNames:
    """Return the names along each of a set's axes, None where there are none."""
    names: Any = convex_set.names
    if names is None:
        return (None,) * len(convex_set.shape)
    return (names,) if len(convex_set.shape) == 1 else tuple(names)
