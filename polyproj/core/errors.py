"""The exceptions."""

from collections.abc import Callable
from typing import Any


class PolyprojError(Exception):
    """Base class of every error that polyproj raises.

    Attributes
    ----------
    row : int, tuple of int or None
        The position in the batch of the example at fault, if one is.
    """

    def __init__(self, message: str, *, row: int | tuple[int, ...] | None = None) -> None:
        super().__init__(message)
        self.row = row

    def __str__(self) -> str:
        message = super().__str__()
        return message if self.row is None else f"row {self.row}: {message}"


class InputError(PolyprojError, ValueError):
    """An argument is wrong: its shape, its values, or its fit with the other arguments."""


class InputTypeError(InputError, TypeError):
    """An argument or an operator is of the wrong kind."""


class InfeasibleError(InputError):
    """The set is empty, or a mask leaves nothing of it."""


class UnboundedError(InputError):
    """A linear function has no maximum on the set."""


class OutsideSetError(InputError):
    """A point that must lie in the set does not."""


class SolverError(PolyprojError, RuntimeError):
    """No solver reached an answer that passes the checks."""


class reporting_examples:
    """A context in which errors raised on a part of a batch name the row as the caller knows it.

    It is on the path of every call, and a class is several times faster than `contextmanager`.
    """

    def __init__(self, original_row: Callable[[int], Any]) -> None:
        self._original_row = original_row

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, PolyprojError) and isinstance(error.row, int):
            row = self._original_row(error.row)
            error.row = row if row is None or isinstance(row, tuple) else int(row)
