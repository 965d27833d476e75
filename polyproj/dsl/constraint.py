"""A constraint: rows between bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.dsl.axes import AxisNames
from polyproj.dsl.refusals import refusal
from polyproj.dsl.terms import Terms
from polyproj.dsl.unknowns import Unknowns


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
