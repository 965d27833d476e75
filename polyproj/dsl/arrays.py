"""Joining expressions, as NumPy joins arrays."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from polyproj.core.errors import InputError
from polyproj.dsl.axes import Names, common_names
from polyproj.dsl.expression import Expression, as_expression, end_to_end
from polyproj.dsl.terms import offsets


def concatenate(arrays: Iterable[Any], axis: int = 0) -> Expression:
    """Join expressions and constants along an axis that they have.

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(4)
    >>> padded = pp.concatenate([[0], y])
    >>> (padded[1:] - padded[:-1]).shape  # 1 where a run of ones starts.
    (4,)
    """
    parts = [as_expression(each) for each in arrays]
    whole = _arranged(np.concatenate, parts, axis)
    if axis is not None:
        names = list(common_names(*(part.axis_names for part in parts)))
        along = [name for part in parts for name in part.axis_names[axis] or ()]
        names[axis] = Names(along) if len(set(along)) == whole.shape[axis] else None
        whole.axis_names = tuple(names)
    return whole


def stack(arrays: Iterable[Any], axis: int = 0) -> Expression:
    """Join expressions and constants of one shape along a new axis.

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(4)
    >>> pp.stack([y, 1 - y], axis=1).shape
    (4, 2)
    """
    parts = [as_expression(each) for each in arrays]
    whole = _arranged(np.stack, parts, axis)
    names = list(common_names(*(part.axis_names for part in parts)))
    names.insert(axis % whole.ndim, None)
    whole.axis_names = tuple(names)
    return whole


def _arranged(join: Callable[..., Any], parts: list[Expression], axis: int) -> Expression:
    starts = offsets([part.size for part in parts])
    try:
        positions = join([x._positions + at for x, at in zip(parts, starts, strict=False)], axis)
    except (TypeError, ValueError) as error:
        shapes = [part.shape for part in parts]
        raise InputError(
            f"cannot {join.__name__} shapes {shapes} on axis {axis}: {error}"
        ) from None
    return end_to_end(parts)._take(positions)
