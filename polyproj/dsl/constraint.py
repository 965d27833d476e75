"""A constraint: rows between bounds. Some are valid but seldom meant, and give a warning."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.core.errors import warn
from polyproj.dsl.axes import AxisNames
from polyproj.dsl.symbolic import OPERATIONS, Logical, refusal
from polyproj.dsl.terms import Terms, Unknowns


def _as_number(method: str) -> Callable[..., Any]:
    """Return a method that treats a comparison as 1 where it holds, and else as 0."""
    return lambda self, *args, **options: getattr(OPERATIONS["condition"](self), method)(
        *args, **options
    )


@dataclass(frozen=True, eq=False, repr=False)
class Constraint(Logical):
    """An array of rows ``lower <= terms <= upper``, made by comparing expressions or by a rule.

    Attributes
    ----------
    entries : ndarray of int, optional
        The flat entry of each row, for a rule whose entries take any number of rows.
    text : function, optional
        Prints an entry of such a rule, given the entry and what to call each scalar variable.
    is_paired : bool
        Whether the first axis only holds the two sides of each comparison.
    """

    terms: Terms
    lower: Floats
    upper: Floats
    variables: Mapping[int, Unknowns]
    shape: tuple[int, ...] = ()
    axis_names: AxisNames = ()
    entries: Ints | None = None
    text: Callable[[int, Callable[[int], str]], str] | None = None
    is_paired: bool = False

    is_condition = True

    __bool__ = refusal(
        "a constraint is neither true nor false: write between(lo, expr, hi) for lo <= expr <= hi, "
        "a list [a, b] for 'a and b', and (a) | (b), in parentheses, for 'a or b'"
    )
    __le__ = __ge__ = refusal(
        "a constraint cannot be compared again: write between(lo, expr, hi) for two bounds"
    )
    __add__ = __radd__ = _as_number("__add__")
    __mul__ = __rmul__ = _as_number("__mul__")
    __sub__, __rsub__, __neg__ = map(_as_number, ("__sub__", "__rsub__", "__neg__"))
    __matmul__, __rmatmul__ = map(_as_number, ("__matmul__", "__rmatmul__"))
    __getitem__, __truediv__ = map(_as_number, ("__getitem__", "__truediv__"))
    __eq__, sum, mean = map(_as_number, ("__eq__", "sum", "mean"))
    __hash__ = Logical.__hash__

    def __repr__(self) -> str:
        return f"<constraint of shape {self.shape}>"


def gathered(parts: Sequence[Constraint], variables: Mapping[int, Unknowns] = {}) -> Constraint:
    """Return the rows of the parts of one rule, in the order of their `entries`."""
    entries = np.concatenate([np.zeros(0, np.int64), *(np.asarray(x.entries) for x in parts)])
    order = entries.argsort(kind="stable")
    return Constraint(
        Terms.stack([part.terms for part in parts]).take(order),
        np.concatenate([[], *(part.lower for part in parts)])[order],
        np.concatenate([[], *(part.upper for part in parts)])[order],
        {**variables, **{key: each for part in parts for key, each in part.variables.items()}},
        entries=entries[order],
    )


def both(above: Constraint, below: Constraint) -> Constraint:
    """Join lower limits and upper limits: in the same rows, if they share their terms."""
    if above.terms is below.terms:
        return replace(above, upper=below.upper)
    return Constraint(
        Terms.stack([above.terms, below.terms]),
        np.concatenate([above.lower, below.lower]),
        np.concatenate([above.upper, below.upper]),
        {**above.variables, **below.variables},
        (2, *above.shape),
        (None, *above.axis_names),
        is_paired=True,
    )


def warn_if_batched(shape: tuple[int, ...], compared: tuple[int, ...]) -> None:
    """Warn if constant limits repeat the entries of an expression of this shape."""
    if math.prod(compared) > math.prod(shape):
        warn(
            f"an expression of shape {shape} is compared with constants of shape {compared}: "
            f"this is {math.prod(compared)} constraints on one set, of which only the tightest "
            "count. For a limit per example, compare with a parameter; "
            "write a - b <= 0 if you do mean them all"
        )


def warn_if_unrelated(
    constraints: Sequence[Constraint], own: Container[int], name: Callable[[int], str]
) -> None:
    """Warn of constraints that no chain of shared variables ties to the keys in `own`."""
    uses = defaultdict(list)
    unknowns = [
        [k for k, v in each.variables.items() if not v.is_parameter] for each in constraints
    ]
    for number, keys in enumerate(unknowns):
        for key in keys:
            uses[key].append(number)
    unrelated = {n for n, each in enumerate(constraints) if unknowns[n] and len(each.lower)}
    reached = [key for key in uses if key in own]
    while reached:
        for number in unrelated.intersection(uses.pop(reached.pop(), ())):
            unrelated.remove(number)
            reached.extend(unknowns[number])
    if unrelated:
        others = f" (and {len(unrelated) - 1} more)" if len(unrelated) > 1 else ""
        warn(
            f"{name(min(unrelated))}{others} uses none of the set's variables, and no other rule "
            "ties it to them, so it does not shape the set: write it on the variable given to "
            "Polytope, which is the set's .variable"
        )
