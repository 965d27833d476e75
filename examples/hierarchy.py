"""Classify X-ray images (ImCLEF07A) into a tree of 96 labels, training on three nested sets."""

from pathlib import Path

from datasets import data_folder, load_hierarchy, parent
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import polyproj as pp


def declare_tree(nodes: list[str]) -> pp.Polytope:
    """Return the set whose outputs are the paths from a top node to a leaf."""
    y = pp.binary(nodes)
    children = {node: [each for each in nodes if parent(each) == node] for node in ["", *nodes]}
    rules = {"one top node": y[children[""]].sum() == 1}
    for node in nodes:
        if children[node]:
            rules[f"{node} is one of its children"] = y[node] == y[children[node]].sum()
    return pp.Polytope(y, rules)


def main(folder: Path, **options) -> dict[str, Pipeline]:
    data = load_hierarchy(folder, "ImCLEF07A")
    tree, models = declare_tree(data.nodes), {}

    print("project on    alpha   objective   exact match")
    supersets = {"reals": pp.Reals(tree.shape), "cube": pp.UnitCube(tree.shape), "tree": tree}
    for name, superset in supersets.items():
        model = pp.StructuredPredictor(tree, project_on=superset, **options)
        models[name] = make_pipeline(StandardScaler(), model).fit(data.X_train, data.Y_train)
        predicted = models[name].predict(data.X_test)
        if not pp.is_output(tree, predicted).all():
            raise SystemExit("some predictions are not paths of the tree")
        exact = (predicted == data.Y_test).all(axis=1).mean()
        print(f"{name:<10}{model.alpha_:>9.2g}{model.objective_:>12.6f}{exact:>14.1%}", flush=True)
    return models


if __name__ == "__main__":
    main(data_folder(__doc__))
