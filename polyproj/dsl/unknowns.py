"""What expressions and constraints know of the variables in them."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from polyproj.core.arrays import Bools, Floats
from polyproj.dsl.axes import AxisNames
from polyproj.dsl.terms import Terms


class Unknowns(Protocol):
    """A `Variable`, apart from its arithmetic. Flat entry i has the identifier ``key + i``."""

    key: int
    shape: tuple[int, ...]
    axis_names: AxisNames
    lower: Floats
    upper: Floats
    integer: Bools

    @property
    def size(self) -> int:
        """The number of entries."""


def term_bounds(terms: Terms, variables: Mapping[int, Unknowns]) -> tuple[Floats, Floats]:
    """Return the lower and the upper bound of each term's variable."""
    lower, upper = np.empty((2, len(terms.values)))
    for key, variable in variables.items():
        own = (terms.columns >= key) & (terms.columns < key + variable.size)
        at = terms.columns[own] - key
        lower[own], upper[own] = variable.lower.flat[at], variable.upper.flat[at]
    return lower, upper
