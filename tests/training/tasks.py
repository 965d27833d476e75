import numpy as np

import polyproj as pp


def tree(n_labels=7, budget=3):
    y = pp.binary(n_labels)
    children = np.arange(1, n_labels)
    return pp.Polytope(y, [y[children] <= y[(children - 1) // 2], y.sum() <= budget])


def examples(outputs, n_rows=300, n_features=5):
    """Features that are far from centred and that drift, so that no two partitions are alike."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    scores = X @ rng.normal(size=(n_features, outputs.size))
    Y = pp.argmax(outputs, scores + rng.normal(size=scores.shape))
    return X + 3 + np.linspace(0, 2, n_rows)[:, None], Y
