"""Run worked examples for the manual's gallery: keep what each prints, and draw its picture."""

import argparse
import io
import os
import re
from contextlib import redirect_stdout
from importlib import import_module
from inspect import signature
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from datasets import load_chunks, load_hierarchy, load_treebank, load_words, parent
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from pictures import save_small
from sklearn.preprocessing import StandardScaler

import polyproj as pp
from polyproj import plot

GALLERY = Path(__file__).parent.parent / "docs" / "gallery"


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


def draw_table(ax, table: np.ndarray, rows: list[str], columns: list[str]) -> None:
    """Draw probabilities under names that may repeat, as words do."""
    plot.marginals(pp.UnitCube(table.shape), table, ax=ax)
    ax.set_yticks(range(len(rows)), rows)
    ax.set_xticks(range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor")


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


def supersets(figure, example, folder):
    with redirect_stdout(io.StringIO()):  # It prints timings.
        models = example.main(folder)
    data, ax = load_hierarchy(folder, "ImCLEF07A"), figure.subplots()
    X_test = StandardScaler().fit(data.X_train[::20]).transform(data.X_test)
    print("trained on   exact match")
    for name, model in models.items():
        print(f"{name:<11}{example.exact_match(model, X_test, data.Y_test):>13.1%}")
    sets = {name: models[name].project_on for name in ("cube", "rules", "tightened")}
    hull = models["hull"]
    table = pp.compare_supersets(hull.outputs, sets, hull.decision_function(X_test[:200]))
    bars = ax.barh([each.name for each in table], [each.distance for each in table], alpha=0.5)
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.set(xlabel="mean distance from the projection on the hull", xmargin=0.1)
    ax.invert_yaxis()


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


def handwriting(figure, _example, folder):
    words = load_words(folder)
    X, y, _ = zip(*(word for word in words if word.fold == 1), strict=True)
    tagger = pp.SequenceTagger(alpha=0.01).fit(X, y)
    words = [word for word in words if word.fold != 1][::900][:6]
    predictions = tagger.predict([word.pixels for word in words])
    for ax, word, read in zip(figure.subplots(2, 3).flat, words, predictions, strict=True):
        ax.imshow(np.hstack(word.pixels.reshape(-1, 16, 8)), cmap="Greys")
        for at, (letter, true) in enumerate(zip(read, word.letters, strict=True)):
            color = "black" if letter == true else "C3"
            ax.text(8 * at + 3.5, 17, ascii_lowercase[letter], color=color, ha="center", va="top")
        ax.set_xlim(-1, 95)  # One scale for all words.
        ax.axis("off")


def chunking(figure, example, folder):
    train, ax = load_chunks(folder, "train")[::10], figure.subplots()
    X, y = list(map(example.features, train)), [[token[2] for token in own] for own in train]
    tagger = pp.SequenceTagger("BIO", alpha=0.003).fit(X, y)
    sentence = next(own for own in load_chunks(folder, "test") if len(own) == 12)
    (marginals,) = tagger.predict_marginals([example.features(sentence)])
    used = marginals.max(axis=0) > 0.005
    axes = tagger.classes_[used].tolist(), [token[0] for token in sentence]
    draw_table(ax, marginals.T[used], *axes)


def parsing(figure, example, folder):
    sentences, numbers, ax = load_treebank(folder), {}, figure.subplots()
    shown = [*sentences[1::5], next(own for own in sentences[::5] if len(own) == 10)]
    X = [example.arc_features(sentence, numbers) for sentence in shown]
    trees = [pp.Arborescence(len(sentence), single_root=True) for sentence in shown]
    Y = [tree.from_heads([w[2] for w in own]) for tree, own in zip(trees, shown, strict=True)]
    parser = pp.PartsPredictor(alpha=0.1, tol=1e-3).fit(X[:-1], Y[:-1], sets=trees[:-1])
    words = [word[0] for word in shown[-1]]
    draw_table(ax, parser.predict_marginals(X[-1:], sets=trees[-1:])[0], words, words)
    ax.scatter(*np.nonzero(Y[-1].T), 520, facecolors="none", edgecolors="C1", linewidths=1.5)
    ax.set(xlabel="word", ylabel="its head (itself for the root)")


def gene_functions(figure, example, folder):
    X, Y, X_test, Y_test, functions, _ = example.load(folder, "FUN", every=1)
    model = pp.StructuredPredictor(functions, geometry="logistic", alpha=0.1, tol=1e-4).fit(X, Y)
    branch = [at for at, name in enumerate(functions.names) if name.split("/")[0] == "10"]
    gene = np.argmax(Y_test[:, branch].sum(axis=1) >= 3)
    marginals = model.predict_marginals(X_test)[gene, branch]
    names, shades = [functions.names[at] for at in branch], np.sqrt(marginals / marginals.max())
    title = "One branch of FunCat, for one test gene"
    draw_tree(figure.subplots(), names, shades, Y_test[gene, branch], title)


def sort_digits(figure, example, _folder):
    network, groups = example.main()
    rankings, scores, images = pp.Birkhoff(example.GROUP), network(groups[:3]), groups[:3].numpy()
    in_order = pp.decode(rankings, pp.project(rankings, scores, geometry="kl")) @ images
    shown = {"Three held-out groups": images, "As the network orders them": in_order}
    for ax, (title, pixels) in zip(figure.subplots(1, 2), shown.items(), strict=True):
        framed = np.pad(pixels.reshape(3, -1, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
        ax.imshow(np.vstack([np.hstack(group) for group in framed]), cmap="Greys")
        ax.set(title=title, xticks=[], yticks=[])


def demand(figure, example, _folder):
    (demands, dispatches), ax = example.main(), figure.subplots()
    for name in ("no projection", "trained through it"):
        ax.plot(demands, dispatches[name].sum(axis=1) - demands, ".", label=name)
    ax.set(xlabel="demand of a test hour", ylabel="power made, less the demand")
    ax.legend()


def forecasts(_figure, example, folder):
    example.main(folder)


def digit_sums(_figure, example, _folder):
    example.main()


def show_output(name: str, text: str) -> None:
    """Put what an example printed under its command, on the page that has that."""
    block = re.compile(rf"(^\$ python examples/{name}\.py.*?\n).*?^```", re.DOTALL | re.MULTILINE)
    for page in GALLERY.glob("*.md"):
        updated = block.sub(lambda match: f"{match[1]}{text}\n```", page.read_text("utf-8"))
        page.write_text(updated, "utf-8")


SIZES = {
    hierarchy: (9, 4),
    label_budget: (9, 2.4),
    supersets: (7, 2.4),
    routes: (7, 3.6),
    shifts: (9, 5.2),
    fair_ranking: (9, 3.6),
    no_majority: (9, 3.4),
    surrogates: (7, 3.4),
    handwriting: (10, 2.0),
    chunking: (8, 3.6),
    parsing: (7.5, 5.4),
    gene_functions: (9, 2.8),
    sort_digits: (8, 2.8),
    demand: (7, 3.4),
    forecasts: None,
    digit_sums: None,
}


def main() -> None:
    drawers = {draw.__name__: draw for draw in SIZES}
    parser = argparse.ArgumentParser(description=__doc__)
    add, default_folder = parser.add_argument, os.environ.get("POLYPROJ_DATA") or None
    add("data", nargs="?", type=Path, default=default_folder, help="default: $POLYPROJ_DATA")
    add("--example", action="append", choices=drawers, help="only this; repeatable")
    arguments = parser.parse_args()
    chosen = [drawers[name] for name in arguments.example or drawers]
    if arguments.data is None and any("folder" in signature(f).parameters for f in chosen):
        parser.error("give the folder of data sets, or set POLYPROJ_DATA (see docs/data.md)")
    for draw in chosen:
        name, figure = draw.__name__, Figure(SIZES[draw], layout="constrained")
        with redirect_stdout(io.StringIO()) as printed:
            draw(figure, import_module(name), arguments.data)
        if text := printed.getvalue().strip("\n"):  # Long, timed examples are only drawn.
            show_output(name, text)
        if figure.axes:
            save_small(figure, GALLERY / "results" / f"{name}.png")
        print(f"{name}\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
