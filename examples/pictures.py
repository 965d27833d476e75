"""Draw the pictures of the README and the manual.

python examples/pictures.py [FOLDER]
"""

import argparse
import io
from itertools import takewhile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import polyproj as pp
from polyproj import plot

TARGET = [1, 1]
SCORES = [0.25, 1.45]


def nested_sets():
    y = pp.binary(["sport", "football"])
    topics = pp.Polytope(y, {"football is a sport": y["football"] <= y["sport"]})
    return {"declared set": topics, "unit cube": pp.UnitCube(2), "reals": pp.Reals(2)}


def overview(figure):
    """Show a projection on a declared set, and the losses of nested sets."""
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.15])
    sets = nested_sets()
    bounded = {name: sets[name] for name in ("declared set", "unit cube")}
    plot.sets(bounded, SCORES, limits=([-0.2, -0.2], [1.3, 1.65]), ax=left)
    left.set_title("Project the scores on a set")
    plot.loss_curves(sets, TARGET, direction=[-0.5, 1], limits=(-2, 3), ax=right)
    right.set(title="A smaller set gives a smaller loss", xlabel="t, at scores t · (−½, 1)")


def solids(figure):
    """Show a flat set in its cube, and a declared solid."""
    left, right = (figure.add_subplot(1, 2, number, projection="3d") for number in (1, 2))
    plot.sets({"simplex": pp.Simplex(["cat", "dog", "eel"]), "unit cube": pp.UnitCube(3)}, ax=left)
    y = pp.binary(["sport", "football", "tennis"])
    topics = pp.Polytope(y, [y[["football", "tennis"]] <= y["sport"]])
    plot.sets({"topics": topics}, [0.2, 1.3, 0.7], ax=right)


def contours(figure):
    """Show the level lines of the losses of nested sets."""
    plot.loss_contours(nested_sets(), TARGET, levels=[0.1, 0.5], ax=figure.subplots())


def marginals(figure):
    """Show the probability of each drink at each rank."""
    rankings = pp.Birkhoff(["tea", "coffee", "juice", "milk", "water"])
    scores = 2 * np.eye(5) + np.random.default_rng(0).normal(size=(5, 5))
    ax = plot.marginals(rankings, pp.project(rankings, scores, geometry="kl"), ax=figure.subplots())
    ax.set_ylabel("rank")


def speed(figure):
    """Chart the first table of the page on speed."""
    lines = (Path(__file__).parents[1] / "docs" / "benchmarks.md").read_text("utf-8").splitlines()
    first = next(number for number, line in enumerate(lines) if line.startswith("|"))
    cells = (line.strip("| ").split(" | ") for line in takewhile(bool, lines[first:]))
    headings, _, *rows = cells
    ax, places = figure.subplots(), np.arange(len(rows))
    for column, shift in ((2, -0.2), (3, 0.2)):
        ratios = [float(row[column].rstrip("×").replace(",", "")) for row in rows]
        ax.barh(places + shift, np.subtract(ratios, 1), 0.38, left=1, label=headings[column])
    ax.set(xscale="log", xlim=(1, None), xlabel="times faster")
    ax.set_yticks(places, [row[0] for row in rows])
    ax.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2, frameon=False)


SIZES = {
    overview: (9, 3.8),
    solids: (10, 4),
    contours: (5.6, 4),
    marginals: (5, 3.2),
    speed: (7.5, 3.8),
}


def save_small(figure, path):
    """Write a PNG with a palette, which takes a third of the space."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, bbox_inches="tight", pad_inches=0.2)
    Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = Path(__file__).parent.parent / "docs" / "images"
    parser.add_argument("folder", nargs="?", type=Path, default=default)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for draw, size in SIZES.items():
        figure = Figure(size, layout="constrained")
        draw(figure)
        save_small(figure, folder / f"{draw.__name__}.png")


if __name__ == "__main__":
    main()
