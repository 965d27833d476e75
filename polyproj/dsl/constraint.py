"""A constraint: rows between bounds. Some are valid but seldom meant, and give a warning."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.core.errors import warn
from polyproj.dsl.axes import AxisNames
from polyproj.dsl.refusals import refusal
from polyproj.dsl.terms import Terms, Unknowns


@dataclass(frozen=True, eq=False, repr=False)
class Constraint:
    """An array of rows ``lower <= terms <= upper``, made by comparing expressions."""

    terms: Terms
    lower: Floats
    upper: Floats
    variables: Mapping[int, Unknowns]
    shape: tuple[int, ...]
    axis_names: AxisNames

    __bool__ = refusal(
        "a constraint is neither true nor false: write between(lo, expr, hi) for "
        "lo <= expr <= hi, and a list [a, b] for 'a and b'"
    )
    __and__ = __or__ = __invert__ = refusal(
        "constraints cannot be combined with &, | or ~: put those that must all hold in a list, "
        "and on 0/1 entries use implies(a, b) or at_least(1, [a, b])"
    )
    __le__ = __ge__ = refusal(
        "a constraint cannot be compared again: write between(lo, expr, hi) for two bounds"
    )

    def __repr__(self) -> str:
        return f"<constraint of shape {self.shape}>"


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
    )


def warn_if_batched(shape: tuple[int, ...], compared: tuple[int, ...]) -> None:
    """Warn if constant limits repeat the entries of an expression of this shape."""
    if math.prod(compared) > math.prod(shape):
        warn(
            f"an expression of shape {shape} is compared with constants of shape {compared}: "
            f"this is {math.prod(compared)} constraints on one set, of which only the tightest "
            "count. For a limit per example, declare a list of sets, one for each; "
            "write a - b <= 0 if you do mean them all"
        )


def warn_if_unrelated(
    constraints: Sequence[Constraint], own: Container[int], name: Callable[[int], str]
) -> None:
    """Warn of constraints that no chain of shared variables ties to the keys in `own`."""
    uses = defaultdict(list)
    for number, constraint in enumerate(constraints):
        for key in constraint.variables:
            uses[key].append(number)
    unrelated = {n for n, each in enumerate(constraints) if each.variables and len(each.lower)}
    reached = [key for key in uses if key in own]
    while reached:
        for number in unrelated.intersection(uses.pop(reached.pop(), ())):
            unrelated.remove(number)
            reached.extend(constraints[number].variables)
    if unrelated:
        others = f" (and {len(unrelated) - 1} more)" if len(unrelated) > 1 else ""
        warn(
            f"{name(min(unrelated))}{others} uses none of the set's variables, and no other rule "
            "ties it to them, so it does not shape the set: write it on the variable given to "
            "Polytope, which is the set's .variable"
        )
