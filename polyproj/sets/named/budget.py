"""The hull of the label sets whose size is within bounds."""

from numbers import Real
from typing import Any

from polyproj.core.arrays import as_scalar
from polyproj.core.errors import InfeasibleError, InputError
from polyproj.dsl.axes import AxisLike, read_axis
from polyproj.dsl.rules import between
from polyproj.dsl.variables import binary, describe_axes
from polyproj.sets.polytope import Polytope


class Budget(Polytope):
    """The vectors with 0 ≤ u ≤ 1 and lower ≤ Σu ≤ upper. Its outputs are the 0/1 ones.

    Parameters
    ----------
    n_labels : int or list of str
        The number of labels, or their names. The shape is ``(n_labels,)``.
    lower, upper : int
        The fewest and the most labels in an output. An `upper` of None, or one over
        `n_labels`, is kept as `n_labels`.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.Budget(3, upper=2), [2.0, 0.9, 0.7])
    array([1. , 0.6, 0.4])
    """

    def __init__(self, n_labels: AxisLike, *, lower: int = 0, upper: int | None = None) -> None:
        size, names = read_axis(n_labels, "n_labels")
        self.n_labels = size
        lower, upper = as_scalar(lower), as_scalar(upper)
        self.lower = _read_count(lower, "lower")
        no_limit = upper is None or (isinstance(upper, Real) and upper >= size)
        self.upper = size if no_limit else _read_count(upper, "upper")
        if self.lower > self.upper:
            raise InfeasibleError(
                f"no set of {size} labels has at least {self.lower} and at most {self.upper}: "
                "lower must not exceed upper or n_labels"
            )
        y = binary(names or size)
        super().__init__(y, {"the label budget": between(self.lower, y.sum(), self.upper)})

    def __repr__(self) -> str:
        labels = describe_axes(self.variable)
        return f"{type(self).__name__}({labels}, lower={self.lower}, upper={self.upper})"


def _read_count(value: Any, name: str) -> int:
    if not (isinstance(value, Real) and float(value).is_integer() and float(value) >= 0):
        raise InputError(
            f"{name} must be a whole number of labels, 0 or more, not {value!r}: "
            "for another bound, declare Polytope(y, [between(lower, y.sum(), upper)])"
        )
    return int(float(value))
