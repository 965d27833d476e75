"""Run worked examples for the manual's gallery: keep what each prints, and draw its picture."""

import argparse
import io
import os
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import numpy as np
from datasets import load_hierarchy, parent
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from pictures import save_small

import polyproj as pp
from polyproj import plot

RESULTS = Path(__file__).parent.parent / "docs" / "gallery" / "results"


def draw_tree(ax, nodes: list[str], marginals: np.ndarray, truth: np.ndarray, title: str) -> None:
    """Draw labels over their children, shaded by probability. The true ones have a ring."""
    leaves = sorted((node for node in nodes if node not in map(parent, nodes)), key=str.lower)

    def place(node: str) -> tuple[float, int]:
        below = [at for at, leaf in enumerate(leaves) if f"{leaf}/".startswith(f"{node}/")]
        return np.mean(below), -node.count("/")

    places = np.array([place(node) for node in nodes])
    edges = [(place(node), place(parent(node))) for node in nodes if parent(node)]
    ax.add_collection(LineCollection(edges, color="0.8", zorder=0))
    ax.scatter(*places.T, 45, marginals, cmap="Blues", vmin=0, vmax=1, edgecolors="0.6")
    ax.scatter(*places[truth == 1].T, 150, facecolors="none", edgecolors="C1", linewidths=1.5)
    ax.set(title=title, ymargin=0.15)
    ax.axis("off")


def hierarchy(figure, example, folder):
    models, data = example.main(folder), load_hierarchy(folder, "ImCLEF07A")
    is_right = {k: (m.predict(data.X_test) == data.Y_test).all(axis=1) for k, m in models.items()}
    at = np.argmax(is_right["tree"] & ~is_right["cube"])
    for ax, name in zip(figure.subplots(2), ("cube", "tree"), strict=True):
        scaler, model = models[name]
        (marginals,) = model.predict_marginals(scaler.transform(data.X_test[[at]]))
        draw_tree(ax, data.nodes, marginals, data.Y_test[at], f"Trained on the {name}")


def label_budget(figure, example, folder):
    model, data = example.main(folder)["declared"], load_hierarchy(folder, "Enron")
    (marginals,) = model.predict_marginals(data.X_test[:1])
    draw_tree(figure.subplots(), data.nodes, marginals, data.Y_test[0], "The first test e-mail")


def routes(figure, example, _folder):
    model, side = example.main()["routes"], 6
    conditions = np.random.default_rng(1).normal(size=(1, model.n_features_in_))
    rows, columns = np.divmod(model.outputs.edges, side)
    edges = np.stack([columns, -rows], axis=2)
    shown = {"Marginals": model.predict_marginals, "The decoded route": model.predict}
    for ax, (title, predict) in zip(figure.subplots(1, 2), shown.items(), strict=True):
        ax.add_collection(LineCollection(edges, color="0.85"))
        ax.add_collection(LineCollection(edges, linewidths=9 * predict(conditions)[0]))
        ax.set(title=title, aspect=1, xlim=(-0.3, side - 0.7), ylim=(0.7 - side, 0.3))
        ax.axis("off")


def shifts(figure, example, _folder):
    titles = "Marginals for one test week", "The decoded roster"
    for ax, title, weeks in zip(figure.subplots(2), titles, example.main(), strict=True):
        plot.marginals(example.declare_rosters(), weeks[0], ax=ax).set_title(title)


def fair_ranking(figure, example, _folder):
    protected, *predictions = example.main()
    names = [
        f"{item}{'*' * is_protected}" for item, is_protected in enumerate(protected[0].tolist())
    ]
    titles = "The best ranking", "The best fair random ranking"
    for ax, title, queries in zip(figure.subplots(1, 2), titles, predictions, strict=True):
        plot.marginals(pp.Birkhoff(names), queries[0], ax=ax)
        ax.set(title=title, xlabel="item (* is protected)", ylabel="rank")


def no_majority(figure, example, _folder):
    excess = example.main()
    for ax, target in zip(figure.subplots(1, 2), example.COSTS, strict=True):
        for name, style in zip(example.SURROGATES, ("s--", "^-", ".-"), strict=True):
            risks = [excess[target, n, name] for n in example.SIZES]
            ax.semilogx(example.SIZES, risks, style, label=name)
        ax.set(title=target, xlabel="training examples", ylabel="above the Bayes risk")
    ax.legend()


def surrogates(figure, example, folder):
    losses, ax = example.main(folder), figure.subplots()
    ax.barh(list(losses), [folds.mean() for folds in losses.values()], alpha=0.5)
    for name, folds in losses.items():
        ax.plot(folds, [name] * len(folds), "k.")
    ax.set_xlabel("footrule loss: each fold, and their mean (lower is better)")
    ax.invert_yaxis()


def sort_digits(figure, example, _folder):
    network, groups = example.main()
    rankings, scores, images = pp.Birkhoff(example.GROUP), network(groups[:3]), groups[:3].numpy()
    in_order = pp.decode(rankings, pp.project(rankings, scores, geometry="kl")) @ images
    shown = {"Three held-out groups": images, "As the network orders them": in_order}
    for ax, (title, pixels) in zip(figure.subplots(1, 2), shown.items(), strict=True):
        framed = np.pad(pixels.reshape(3, -1, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
        ax.imshow(np.vstack([np.hstack(group) for group in framed]), cmap="Greys")
        ax.set_title(title)
        ax.axis("off")


def demand(figure, example, _folder):
    (demands, dispatches), ax = example.main(), figure.subplots()
    for name in ("no projection", "trained through it"):
        ax.plot(demands, dispatches[name].sum(axis=1) - demands, ".", label=name)
    ax.set(xlabel="demand of a test hour", ylabel="power made, less the demand")
    ax.legend()


def own_set(figure, example, _folder):
    print(pp.testing.check_set(example.AtMostOne(10)))  # The rest of its output is timings.
    ax = figure.add_subplot(projection="3d")
    plot.sets({"at most one": example.AtMostOne(3)}, [0.1, 1.3, 1.0], geometry="kl", ax=ax)


SIZES = {
    hierarchy: (9, 4),
    label_budget: (9, 2.4),
    routes: (7, 3.6),
    shifts: (9, 5.2),
    fair_ranking: (9, 3.6),
    no_majority: (9, 3.4),
    surrogates: (7, 3.4),
    sort_digits: (8, 2.8),
    demand: (7, 3.4),
    own_set: (5.5, 4),
}
NEED_DATA = {hierarchy, label_budget, surrogates}


def main() -> None:
    drawers = {draw.__name__: draw for draw in SIZES}
    parser = argparse.ArgumentParser(description=__doc__)
    add, default_folder = parser.add_argument, os.environ.get("POLYPROJ_DATA") or None
    add("data", nargs="?", type=Path, default=default_folder, help="default: $POLYPROJ_DATA")
    add("--example", action="append", choices=drawers, help="only this; repeatable")
    arguments = parser.parse_args()
    chosen = [drawers[name] for name in arguments.example or drawers]
    if arguments.data is None and NEED_DATA.intersection(chosen):
        parser.error("give the folder of data sets, or set POLYPROJ_DATA (see docs/data.md)")
    for draw in chosen:
        name, figure = draw.__name__, Figure(SIZES[draw], layout="constrained")
        with redirect_stdout(io.StringIO()) as printed:
            draw(figure, import_module(name), arguments.data)
        (RESULTS / f"{name}.txt").write_text(printed.getvalue().strip("\n") + "\n", "utf-8")
        save_small(figure, RESULTS / f"{name}.png")
        print(f"{name}\n{printed.getvalue()}", flush=True)


if __name__ == "__main__":
    main()
