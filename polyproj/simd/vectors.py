"""Small operations on vectors, written so that they compile to SIMD instructions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyproj.core.arrays import Floats
from polyproj.simd.jit import inlined, routine, short_loop, vector_routine
from polyproj.simd.lanes import WIDTH, Lanes, as_lanes, larger, where


@inlined
def smaller(left: float, right: float) -> float:
    """Return the smaller of two numbers, neither NaN."""
    return float(-larger(-left, -right))


@inlined
def rounding_error(left: Lanes, right: Lanes) -> Lanes:
    """Return exactly what ``left + right`` loses to rounding (Knuth), or 0 if it is infinite."""
    rounded = left + right
    from_right = rounded - left
    error = (left - (rounded - from_right)) + (right - from_right)
    return where(abs(error) < np.inf, error, 0.0)


@routine
def largest(values: Floats) -> float:
    """Return the largest entry, or -inf if there is none."""
    result = -np.inf
    for i in range(len(values)):
        result = larger(result, values[i])
    return result


@routine
def largest_magnitude(values: Floats) -> float:
    """Return the largest absolute value, or 0 if there is none."""
    result = 0.0
    for i in range(len(values)):
        result = larger(result, abs(values[i]))
    return result


@routine
def count_above(values: Floats, level: float) -> int:
    """Count the entries strictly above `level`."""
    count = 0
    for i in range(len(values)):
        count += values[i] > level
    return count


@vector_routine
def total(values: NDArray[Any]) -> float:
    """Return the sum of the entries."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@vector_routine
def dot(left: Floats, right: Floats) -> float:
    """Return the inner product."""
    result = 0.0
    for i in range(len(left)):
        result += left[i] * right[i]
    return result


@inlined
def add_multiple(target: Floats, factor: float, values: Floats) -> None:
    """Add ``factor * values`` to `target`."""
    for i in range(len(target)):
        target[i] += factor * values[i]


@inlined
def add_padded(target: Floats, factor: float, values: Floats, length: int) -> None:
    """Do as `add_multiple` on the first entries, in whole `Lanes`. Both arrays must have room.

    On a few dozen entries that is several times faster, as no remainder is left to a plain loop.
    """
    stop = np.uint64(length + WIDTH - 1) // np.uint64(WIDTH) * np.uint64(WIDTH)
    targets = as_lanes(target[:stop])
    sources = as_lanes(values[:stop])
    for block in range(len(targets)):
        short_loop()
        targets[block] += factor * sources[block]


@inlined
def fill(target: NDArray[Any], value: float) -> None:
    """Set every entry. Slice assignment would allocate, and is slow to compile."""
    for i in range(len(target)):
        target[i] = value


@inlined
def copy(values: Floats, target: Floats) -> None:
    """Copy `values` to the start of `target`."""
    for i in range(len(values)):
        target[i] = values[i]
