"""Tag e-mails (Enron) with labels from a hierarchy, under a budget on their number.

The budget makes the declared set larger than the hull of its outputs, so the second table trains
on that hull too.
"""

from pathlib import Path

import numpy as np
from datasets import Hierarchy, data_folder, load_hierarchy, parent
from sklearn.base import clone
from sklearn.metrics import f1_score

import polyproj as pp


def declare_labels(nodes: list[str], budget: int) -> pp.Polytope:
    y = pp.binary(nodes)
    rules = {
        f"{node} needs its parent": y[node] <= y[parent(node)] for node in nodes if "/" in node
    }
    return pp.Polytope(y, {**rules, "budget": y.sum() <= budget})


def report(name: str, model: pp.StructuredPredictor, data: Hierarchy) -> float:
    """Print a model's test figures, and return its number of wrong labels per e-mail."""
    predicted = model.predict(data.X_test)
    if not pp.is_output(model.outputs, predicted).all():
        raise SystemExit("some predictions break the hierarchy or the budget")
    wrong = float(np.abs(predicted - data.Y_test).sum(axis=1).mean())
    f1 = f1_score(data.Y_test, predicted, average="samples")
    print(
        f"{name:<10}{model.alpha_:>6.2g}{model.objective_:>12.5f}{wrong:>15.3f}{f1:>8.1%}",
        flush=True,
    )
    return wrong


def main(folder: Path, every: int = 1, alpha="cv") -> dict[str, pp.StructuredPredictor]:
    """Compare the sets. A quick run takes `every` n-th e-mail, and a fixed `alpha`."""
    data = load_hierarchy(folder, "Enron")
    budget = int(np.quantile(data.Y_train.sum(axis=1), 0.8))
    data = Hierarchy(*(rows[::every] for rows in data[:4]), data.nodes)
    labels = declare_labels(data.nodes, budget)
    within = pp.contains(labels, data.Y_train)  # Every model trains on the same rows.
    X, Y = data.X_train[within], data.Y_train[within]

    print(f"{len(X)} of {len(within)} training e-mails have at most {budget} labels")
    print("project on alpha   objective   wrong labels      F1")
    supersets = {"reals": pp.Reals(labels.shape), "cube": pp.UnitCube(labels.shape)}
    models = {}
    for name, superset in {**supersets, "declared": labels}.items():
        model = pp.StructuredPredictor(labels, project_on=superset, alpha=alpha, tol=1e-4)
        models[name] = model.fit(X, Y)
        report(name, models[name], data)

    X, Y, hull = X[::5], Y[::5], pp.Hull.of(labels)
    print(f"\non {len(X)} of them")
    for name, superset in {"relaxed": labels, "hull": hull}.items():
        model = clone(model).set_params(project_on=superset, alpha=models["declared"].alpha_)
        models[name] = model.fit(X, Y)
        report(name, models[name], data)
    outside = ~pp.contains(hull, models["relaxed"].predict_marginals(data.X_test), tol=1e-6)
    print(f"{outside.sum()} of the relaxation's {len(outside)} test marginals lie outside the hull")
    return models


if __name__ == "__main__":
    main(data_folder(__doc__))
