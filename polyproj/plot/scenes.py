"""Sets in two or three dimensions, with their outputs, scores and projections."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from polyproj.core.arrays import Floats
from polyproj.core.errors import InputError
from polyproj.core.geometry import Geometry, check_geometry
from polyproj.oracles.projection import project
from polyproj.plot.canvas import (
    INK,
    WIDE,
    Axes,
    axes_for,
    common_shape,
    labelled,
    read_limits,
    short_title,
)
from polyproj.plot.outlines import whole_outline
from polyproj.plot.regions import draw_region, frame, landmarks, window_around
from polyproj.sets.base import ConvexSet, as_points, check_is_set
from polyproj.sets.outputs import has_outputs, list_outputs

_MOST_OUTPUTS = 500


def sets(
    convex_sets: ConvexSet | Sequence[ConvexSet] | Mapping[str, ConvexSet],
    /,
    scores: ArrayLike | None = None,
    *,
    geometry: Geometry = "euclidean",
    limits: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw sets of two or three entries, the outputs of the first, and projections on each.

    Parameters
    ----------
    convex_sets : ConvexSet, list of ConvexSet, or dict of str to ConvexSet
        A set, and then any supersets. A dict gives the labels of the legend.
    scores : array_like of shape (..., *set.shape), optional
        Each is joined by a dashed line to its projection on each set.
    geometry : {"euclidean", "kl"}
    limits : (low, high), optional
        The part of space to show: two numbers, or two corners. By default it holds the scores and
        the bounded sets. Unbounded sets are cut there.
    ax : matplotlib.axes.Axes, optional
        Made with ``projection="3d"`` for sets of three entries.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import polyproj as pp
    >>> from polyproj import plot
    >>> ax = plot.sets([pp.Simplex(["cat", "dog", "eel"]), pp.UnitCube(3)], [1.2, 0.9, 0.7])
    >>> ax.get_zlabel()
    'eel'
    """
    pairs = labelled(convex_sets, short_title)
    members = [check_is_set(each, "each set to draw") for _, each in pairs]
    first, shape, geometry = members[0], common_shape(members), check_geometry(geometry)
    if first.size not in (2, 3):
        raise InputError(
            f"a picture shows sets of 2 or 3 entries, and this one has {first.size}: "
            "draw one of its points with plot.marginals, or its loss with plot.loss_curves"
        )
    rows = as_points(first, np.empty((0, *shape)) if scores is None else scores, "scores").rows
    outlines = [whole_outline(each) for each in members]
    projections = [_projections(each, rows, geometry) for each in members]
    if limits is None:
        shown = np.vstack([rows, *projections, *map(landmarks, members, outlines)])
        window = window_around(shown, 0.3 if None in outlines else 0.1)
    else:
        window = read_limits(limits, first.size)

    ax = axes_for(ax, first.size, figsize=WIDE)
    if first.size == 3:
        ax.computed_zorder = False  # Faces are see-through, so points belong in front.
        ax.view_init(elev=22, azim=28)
    handles = []
    for number, (label, each) in enumerate(pairs):
        color, opacity = f"C{number}", 0.1 if number else 0.35
        zorder = 1 + 1 / (number + 2)
        draw_region(ax, each, outlines[number], window, color=color, opacity=opacity, zorder=zorder)
        _draw_projections(ax, rows, projections[number], color)
        handles.append(Patch(facecolor=to_rgba(color, opacity), edgecolor=color, label=label))
    outputs = list_outputs(first, _MOST_OUTPUTS) if has_outputs(first) else None
    if outputs is not None and len(outputs):
        handles += ax.plot(*outputs.T, "o", color=INK, markersize=5, zorder=4, label="outputs")
    if len(rows):
        handles += ax.plot(*rows.T, "*", color=INK, markersize=12, zorder=5, label="scores")
        marker = {"marker": "D", "markerfacecolor": "white", "color": INK}
        handles += ax.plot(*rows[:0].T, "--", linewidth=1, label="projection", **marker)
    frame(ax, window, first, "u")
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    return ax


def _projections(convex_set: ConvexSet, rows: Floats, geometry: Geometry) -> Floats:
    if not len(rows):
        return rows
    points = project(convex_set, rows.reshape(-1, *convex_set.shape), geometry=geometry)
    return points.reshape(rows.shape)


def _draw_projections(ax: Axes, rows: Floats, points: Floats, color: str) -> None:
    breaks = np.full_like(rows, np.nan)
    path = np.stack([rows, points, breaks], axis=1).reshape(-1, rows.shape[1])
    ax.plot(*path.T, "--", color=color, linewidth=1.2, zorder=3)
    ax.plot(*points.T, "D", color=color, markeredgecolor="white", markersize=8, zorder=3.5)
