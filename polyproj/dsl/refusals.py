"""What Python and NumPy would do to an expression unasked, and the errors that say so."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from polyproj.core.errors import InputTypeError

NOT_LINEAR = (
    "is not linear: expressions can only be added, and multiplied or divided by constants; "
    "for 'both a and b' on 0/1 entries, add a variable z with z <= a, z <= b, z >= a + b - 1"
)
_STRICT = "a strict inequality has no closed set: write <= or >= (on integers, a < b is a <= b - 1)"
_LOGIC = (
    "expressions have no and, or, not: on 0/1 entries write 1 - a for 'not a', a + b >= 1 for "
    "'a or b', and implies(a, b) for 'if a then b'; put comparisons in parentheses"
)
_NO_ARRAY = (
    "an expression cannot be put in a NumPy array: write A @ y for A.dot(y), "
    "y @ series or y @ frame.T for a pandas object, and sum([a, b]) for np.sum([a, b], axis=0)"
)
_METHODS = {np.sum, np.mean, np.transpose, np.reshape, np.ravel}


def refusal(message: str) -> Callable[..., NoReturn]:
    """Return a method that raises."""

    def refuse(*_: Any) -> NoReturn:
        raise InputTypeError(message)

    return refuse


class Symbolic:
    """Base of expressions: arrays defer to their operators, and what is not linear is refused."""

    shape: tuple[int, ...]

    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        # SciPy's sparse matrices defer only to what NumPy sees as one opaque object. Any other
        # caller would take the whole expression for one number, and compute something else.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if self.shape and not caller.startswith("scipy.sparse."):
            raise InputTypeError(_NO_ARRAY)
        opaque = np.empty((), dtype=object)
        opaque[()] = self
        return opaque

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _METHODS:
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        if function in (np.shape, np.ndim):
            return getattr(self, function.__name__)
        raise InputTypeError(
            f"numpy.{function.__name__} does not take expressions: write it with indexing, "
            "+, -, *, @ and .sum()"
        )

    __lt__ = __gt__ = refusal(_STRICT)
    __ne__ = refusal("!= has no convex set: on 0/1 entries, write a + b == 1 for a != b")
    __bool__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __invert__ = refusal(_LOGIC)
    __abs__ = refusal("abs is not linear: write between(-b, a, b) for abs(a) <= b")
    __pow__ = __rpow__ = refusal(f"a power {NOT_LINEAR}")
    __rtruediv__ = __floordiv__ = __mod__ = refusal(f"this division {NOT_LINEAR}")
    __float__ = refusal("an expression has no value: a constant is needed here")
    __setitem__ = refusal("an expression cannot be assigned to: write the constraint y[i] == value")
