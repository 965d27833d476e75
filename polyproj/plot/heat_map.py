"""Marginals as a heat map, labelled with the set's names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError
from polyproj.dsl.axes import entry_index
from polyproj.plot.canvas import Axes, axes_for, plain
from polyproj.sets.base import ConvexSet, as_points, axis_names, check_is_set

_MOST_TICKS = 40
_MOST_WRITTEN = 12  # Rows or columns; beyond, the values would not fit their cells.


def marginals(convex_set: ConvexSet, /, u: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a heat map of one point of a set, or of a batch of vectors with a row for each.

    The columns are the set's last axis, and the rows are its other axes. The colours span 0 to 1,
    and more if the values do.

    Parameters
    ----------
    convex_set : ConvexSet
        It gives the shape and the names.
    u : array_like of shape set.shape, or (n, size) for a set of vectors
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> from polyproj import plot
    >>> rankings = pp.Birkhoff(["tea", "milk", "juice"])
    >>> ax = plot.marginals(rankings, pp.project(rankings, 0.5 * np.eye(3)))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['tea', 'milk', 'juice']
    """
    shape = check_is_set(convex_set).shape
    rows, names = as_points(convex_set, u, "u").rows, axis_names(convex_set) or (None,)
    if not rows.size or (len(shape) > 1 and len(rows) > 1):
        raise InputError(f"u has {len(rows)} examples: pass one, of shape {shape}")
    table = rows.reshape(-1, shape[-1] if shape else 1)
    row_names: Sequence[str] | None = names[0] if len(shape) == 2 else None
    if len(shape) > 2:
        row_names = [entry_index(row, shape[:-1], names[:-1]) for row in range(len(table))]

    ax = axes_for(ax, figsize=(6.4, min(6.4, 1.4 + 0.45 * len(table))))
    low, high = min(0.0, table.min()), max(1.0, table.max())
    image = ax.imshow(table, cmap="Blues", vmin=low, vmax=high, aspect="auto")
    ax.figure.colorbar(image, ax=ax)
    _name_ticks(ax.xaxis, names[-1], table.shape[1])
    _name_ticks(ax.yaxis, row_names, len(table))
    if sum(len(name) + 2 for name in names[-1] or ()) > 50:
        for label in ax.get_xticklabels():
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    if len(shape) < 2 and len(table) > 1:
        ax.set_ylabel("example")
    elif len(shape) < 2:
        ax.set_yticks([])
    if max(table.shape) <= _MOST_WRITTEN:
        _write_values(ax, table, light_above=low + 0.6 * (high - low))
    return ax


def _name_ticks(axis: Any, names: Sequence[str] | None, length: int) -> None:
    if names is None:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return
    positions = range(0, length, -(-length // _MOST_TICKS))
    axis.set_ticks(positions, [plain(names[position]) for position in positions])


def _write_values(ax: Axes, table: Floats, light_above: float) -> None:
    for (row, column), value in np.ndenumerate(table):
        color = "white" if value > light_above else "black"
        text = f"{round(value, 2) + 0.0:.3g}"
        ax.text(column, row, text, color=color, ha="center", va="center", fontsize="small")
