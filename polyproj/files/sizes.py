"""The limit on the memory that a small file may ask for."""

import os

from polyproj.core.errors import InputError

DEFAULT_LIMIT = 2**30
# Bytes of memory that an expanded byte counts for: text becomes objects, and arrays are copied.
TEXT_COST, ARRAY_COST = 32, 8
_USUAL_GROWTH = 100  # Real models compress less than this, so they open however large they are.
_SETTING = "POLYPROJ_FILE_LIMIT_GIB"


def most_items(file_size: int, cost: int) -> int:
    """Return how many items, of `cost` bytes each, a file of this size may expand to."""
    return max(_limit() // cost, _USUAL_GROWTH * file_size)


def require_within_limit(what: str, n_items: int, file_size: int, cost: int) -> None:
    """Raise if `what` has more items than `most_items` allows."""
    if n_items > most_items(file_size, cost):
        raise InputError(
            f"{what} would take more than {_limit() / 2**30:.3g} GiB, the limit for so small a "
            f"file: if you trust the file, set the environment variable {_SETTING} higher"
        )


def _limit() -> int:
    setting = os.environ.get(_SETTING)
    try:
        return int(float(setting) * 2**30) if setting else DEFAULT_LIMIT
    except (ValueError, OverflowError):
        raise InputError(f"{_SETTING} must be a finite number, not {setting!r}") from None
