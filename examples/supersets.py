"""Classify X-ray images (ImCLEF07A) under loosely declared rules, on ever tighter supersets."""

import itertools
import time
from pathlib import Path

import numpy as np
from datasets import data_folder, load_hierarchy, parent
from sklearn.preprocessing import StandardScaler

import polyproj as pp


def declare_rules(nodes: list[str]) -> pp.Polytope:
    """Return the paths of the tree of labels, as a person might state them: pair by pair."""
    y, rules = pp.binary(nodes), []
    for node in ["", *nodes]:
        if children := [each for each in nodes if parent(each) == node]:
            is_on = y[node] if node else 1
            rules += [y[children] <= is_on, y[children].sum() >= is_on]
            rules += [y[one] + y[other] <= 1 for one, other in itertools.combinations(children, 2)]
    return pp.Polytope(y, rules)


def exact_match(model, X, Y) -> float:
    return (model.predict(X) == Y).all(axis=1).mean()


def main(folder: Path, every: int = 20, alphas=(0.3, 0.1, 0.03)) -> dict:
    data = load_hierarchy(folder, "ImCLEF07A")
    X, Y = data.X_train[::every], data.Y_train[::every]
    scaler = StandardScaler().fit(X)
    X, X_test, is_held = (
        scaler.transform(X),
        scaler.transform(data.X_test),
        np.arange(len(X)) % 4 == 0,
    )
    rules = declare_rules(data.nodes)
    supersets = {"cube": pp.UnitCube(rules.shape), "rules": rules, "tightened": pp.tighten(rules)}
    choices = {name: {"project_on": each} for name, each in supersets.items()}
    choices |= {"hull": {"project_on": pp.Hull.of(rules)}, "CRF": {"surrogate": "crf"}}

    print(f"{len(X):,} examples, {pp.count(rules)} outputs")
    print("trained on    alpha   exact match   wrong labels   seconds")
    models = {}
    for name, options in choices.items():
        trials = [pp.StructuredPredictor(rules, alpha=alpha, **options) for alpha in alphas]
        for trial in trials:
            trial.fit(X[~is_held], Y[~is_held])
        model = models[name] = max(
            trials, key=lambda each: exact_match(each, X[is_held], Y[is_held])
        )
        start = time.process_time()
        model.fit(X, Y)
        seconds, wrong = time.process_time() - start, (model.predict(X_test) != data.Y_test).sum(1)
        print(
            f"{name:<11}{model.alpha:>8g}{exact_match(model, X_test, data.Y_test):>14.1%}"
            f"{wrong.mean():>15.2f}{seconds:>10.1f}",
            flush=True,
        )
    print(pp.compare_supersets(rules, supersets, models["hull"].decision_function(X_test[:200])))
    return models


if __name__ == "__main__":
    main(data_folder(__doc__))
