"""Outlines as Matplotlib artists, inside a window that holds them."""

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from polyproj.core.arrays import Floats
from polyproj.plot.canvas import Axes, entry_label
from polyproj.plot.outlines import Outline, clipped, nearest, outline_near
from polyproj.sets.base import ConvexSet

_MOST_ELONGATION = 10  # Beyond it, right angles are given up so that the set can be seen.


def landmarks(convex_set: ConvexSet, outline: Outline | None) -> Floats:
    """Return points that a picture must show: the corners, or the part near the unit cube."""
    if outline is not None:
        return outline.corners
    return nearest(convex_set, np.vstack([np.zeros(convex_set.size), np.eye(convex_set.size)]))


def window_around(points: Floats, margin: float) -> Floats:
    """Return the two corners of a box with that share of its width to spare on each side."""
    low, high = points.min(axis=0), points.max(axis=0)
    widths = high - low
    widest = widths.max() if widths.max() > 1e-9 * np.abs(points).max() else 1.0
    room = margin * np.where(widths > 1e-9 * widest, widths, widest)
    return np.array([low - room, high + room])


def frame(ax: Axes, window: Floats, convex_set: ConvexSet, symbol: str) -> None:
    """Set the limits, the labels and the aspect."""
    for position, letter in enumerate("xyz"[: convex_set.size]):
        label = entry_label(convex_set, position, symbol)
        ax.set(**{f"{letter}lim": window[:, position], f"{letter}label": label})
        getattr(ax, f"{letter}axis").set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    widths = window[1] - window[0]
    keeps_angles = widths.max() <= _MOST_ELONGATION * widths.min()
    if convex_set.size == 3:
        ax.set_box_aspect(widths if keeps_angles else None, zoom=0.88)
    elif keeps_angles:
        ax.set_aspect("equal")


def draw_region(
    ax: Axes,
    convex_set: ConvexSet,
    outline: Outline | None,
    window: Floats,
    *,
    color: str,
    opacity: float,
    zorder: float,
) -> None:
    """Draw the part of a set that lies in the window. `outline` is None for an unbounded set."""
    part = clipped(outline or outline_near(convex_set, window), window)
    if part is None:
        return
    if part.dimension == 0:
        ax.plot(*part.corners.T, "o", color=color, markersize=11, zorder=zorder)
        return
    edges = part.edges()
    is_cut = (edges[:, :, None] == window).all(axis=1).any(axis=(1, 2))
    edges = edges[~is_cut]  # The window's walls are no boundary of the set.
    if convex_set.size == 3:
        polygons, lines, add = Poly3DCollection, Line3DCollection, ax.add_collection3d
    else:
        polygons, lines, add = PolyCollection, LineCollection, ax.add_collection
    if faces := part.faces():
        # The eye passes through two faces of a solid.
        tint = to_rgba(color, opacity / 2 if part.dimension == 3 else opacity)
        add(polygons(faces, facecolors=tint, linewidths=0, zorder=zorder))
    if len(edges):
        add(lines(edges, colors=color, linewidths=1.5 if faces else 3, zorder=zorder))
