"""The size of a declaration, checked before its arrays are made.

Both limits are far under 2³¹, so the solvers' 32-bit indices cannot overflow.
"""

import math
from typing import Any

import numpy as np

from polyproj.core.errors import InputError

_MOST_ENTRIES = 20_000_000
_MOST_TERMS = 50_000_000


def require_few_entries(count: int, what: str) -> None:
    """Raise if a variable, an expression or a set would have too many entries or rows."""
    if count > _MOST_ENTRIES:
        raise InputError(
            f"{what} would number {count:,}, over the limit of {_MOST_ENTRIES:,}: check the "
            "shapes, and declare one example only, as a batch needs no axis of its own"
        )


def require_few_picks(index: tuple[Any, ...]) -> None:
    """Raise if the integer arrays of an index broadcast to too many entries."""
    shapes = [part.shape for part in index if isinstance(part, np.ndarray) and part.dtype != bool]
    if len(shapes) > 1:
        require_few_entries(math.prod(np.broadcast_shapes(*shapes)), "the indexed entries")


def require_few_terms(count: int) -> None:
    """Raise if rows would have too many non-zero coefficients."""
    if count > _MOST_TERMS:
        raise InputError(
            f"the non-zero coefficients would number {count:,}, over the limit of "
            f"{_MOST_TERMS:,}: check what is broadcast, or give a long sum that many rows repeat "
            "a variable of its own"
        )
