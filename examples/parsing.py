"""Parse English PUD with PartsPredictor: the projection loss, the CRF, and one head for each word.

Every fifth sentence is a test sentence. All models have the same features, and predict trees.
The projective models leave out the training sentences whose arcs cross, but no test sentence.
"""

import time
from pathlib import Path

import numpy as np
from datasets import command_line, load_treebank
from scipy import sparse
from sklearn.model_selection import ShuffleSplit

import polyproj as pp

# What an arc's feature joins, of its head and of its word: 0 is the form, 1 the part of speech,
# and 2 and 3 are the parts of speech before and after.
TEMPLATES = [
    *(([0], []), ([1], []), ([], [0]), ([], [1])),
    *(([1], [1]), ([0], [1]), ([1], [0]), ([0], [0])),
    *(([1, a], [1, b]) for a in (2, 3) for b in (2, 3)),
    *(pair for a in (2, 3) for pair in (([1, a], [1]), ([1], [1, a]))),
]
DISTANCES = [-10, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 11]
N_FEATURES = 2**19
ALPHAS = {
    "projection": 0.01,
    "CRF": 0.001,
    "projective, projection": 0.01,
    "projective, CRF": 0.001,
    "one head per word": 0.001,
}
HELD_OUT = ShuffleSplit(1, test_size=0.2, random_state=0)


def arc_features(sentence: list, numbers: dict) -> sparse.csr_array:
    """Hash each template with the arc's direction, and with its length; and the tags between."""
    n, forms, tags = len(sentence), *([word[at] for word in sentence] for at in (0, 1))
    texts = [form.lower() for form in forms], tags, ["<s>", *tags[:-1]], [*tags[1:], "</s>"]
    fields = np.array([[numbers.setdefault(text, len(numbers) + 1) for text in t] for t in texts])
    heads, words = np.indices((n, n)).reshape(2, -1)
    of_head, of_word = fields[:, heads] * (heads != words), fields[:, words]  # The root is 0.
    direction, length = np.sign(heads - words), np.digitize(heads - words, DISTANCES) + 2

    arcs = np.arange(n * n)
    keys = [
        (arcs, [*of_head[a], *of_word[b], c]) for a, b in TEMPLATES for c in (direction, length)
    ]
    for tag in np.unique(fields[1]):
        seen = np.cumsum(fields[1] == tag)
        at = np.flatnonzero(seen[np.maximum(heads, words) - 1] > seen[np.minimum(heads, words)])
        at = at[heads[at] != words[at]]
        keys.append((at, [of_head[1, at], of_word[1, at], direction[at], np.full(len(at), tag)]))
    rows, columns = [], []
    for number, (at, values) in enumerate(keys):
        code = min(number, 2 * len(TEMPLATES))
        for value in values:
            code = (code * 1_000_003 + value) % 2_147_483_647
        rows.append(at)
        columns.append(code % N_FEATURES)
    places = np.concatenate(rows, dtype=np.int32), np.concatenate(columns, dtype=np.int32)
    return sparse.csr_array((np.ones(len(places[0])), places), shape=(n * n, N_FEATURES))


def one_head_each(n_words: int) -> pp.Polytope:
    arcs = pp.binary((n_words, n_words))
    return pp.Polytope(arcs, [arcs.sum(axis=0) == 1])


def main(folder: Path, tune: bool = False, every: int = 1) -> dict[str, float]:
    sentences, numbers = load_treebank(folder)[::every], {}
    heads = [[word[2] for word in sentence] for sentence in sentences]
    X = [arc_features(sentence, numbers) for sentence in sentences]
    trees = [pp.Arborescence(len(own), single_root=True) for own in heads]
    columns = {n: one_head_each(n) for n in set(map(len, heads))}
    Y = [tree.from_heads(own) for tree, own in zip(trees, heads, strict=True)]

    projective = [pp.Arborescence(len(own), single_root=True, projective=True) for own in heads]
    models = {  # The surrogate, the sets to train on, and those to predict in.
        "projection": ("projection", trees, trees),
        "CRF": ("crf", trees, trees),
        "projective, projection": ("projection", projective, projective),
        "projective, CRF": ("crf", projective, projective),
        "one head per word": ("crf", [columns[len(own)] for own in heads], trees),
    }
    print("loss                      alpha   right heads   steps   CPU seconds")
    shares = {}
    for name, (surrogate, sets, predicted_in) in models.items():
        kept = [at for at in range(len(X)) if at % 5 and pp.is_output(sets[at], Y[at])]
        X_train, Y_train, sets_train = ([items[at] for at in kept] for items in (X, Y, sets))
        model = pp.PartsPredictor(surrogate=surrogate, alpha=ALPHAS[name], tol=1e-3, n_jobs=1)
        model.fit(X_train[:1], Y_train[:1], sets=sets_train[:1])  # It compiles.
        if tune:
            model.set_params(alpha="cv", cv=HELD_OUT)
        start = time.process_time()
        model.fit(X_train, Y_train, sets=sets_train)
        seconds = time.process_time() - start
        predicted = model.predict(X[::5], sets=predicted_in[::5])
        # to_heads raises unless it is given a tree.
        found = [tree.to_heads(arcs) for tree, arcs in zip(trees[::5], predicted, strict=True)]
        shares[name] = np.mean(np.concatenate(found) == np.concatenate(heads[::5]))
        figures = f"{model.alpha_:>7.2g}{shares[name]:>14.1%}{model.n_iter_:>8}{seconds:>14.1f}"
        print(f"{name:<24}{figures}", flush=True)
    return shares


if __name__ == "__main__":
    main(**command_line(__doc__, tune="choose each alpha on held-out training sentences"))
