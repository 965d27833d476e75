"""Predict the functions of yeast genes (cellcycle), in two hierarchies of labels.

On the Gene Ontology, a linear model trains on the hierarchy and on the cube. On FunCat, a network
trains with the logistic geometry and with cross-entropy, which is that geometry on the cube.
"""

import copy
import time
from pathlib import Path

import numpy as np
from datasets import command_line, load_genes
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polyproj as pp

GO_ROOTS = ("GO0003674", "GO0005575", "GO0008150")  # Every gene has them, so they are not scored.
ALPHA = 1.0
HIDDEN, DROPOUT, BATCH, MOST_EPOCHS, PATIENCE, SEEDS = 500, 0.7, 64, 200, 15, 3


def load(folder: Path, name: str, every: int):
    data, edges = load_genes(folder, name)
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(data.X_train[::every])
    X, X_test = (scaler.transform(part[::every]) for part in (data.X_train, data.X_test))
    hierarchy = pp.Hierarchy(edges, labels=data.nodes)
    return X, data.Y_train[::every], X_test, data.Y_test[::every], hierarchy, edges


def report(name: str, hierarchy, edges, Y, marginals: np.ndarray, seconds: float) -> float:
    column = {label: at for at, label in enumerate(hierarchy.names)}
    parents, children = np.array([[column[a], column[b]] for a, b in edges]).T
    broken = (marginals[:, children] > marginals[:, parents]).any(axis=1).mean()
    scored = ~np.isin(hierarchy.names, GO_ROOTS)
    precision = average_precision_score(Y[:, scored], marginals[:, scored], average="micro")
    print(f"{name:<32}{precision:>17.4f}{broken:>22.0%}{seconds:>14.1f}", flush=True)
    return precision


def linear_models(folder: Path, every: int = 1) -> None:
    X, Y, X_test, Y_test, hierarchy, edges = load(folder, "GO", every)
    for name, superset in {"cube": pp.UnitCube(hierarchy.shape), "hierarchy": hierarchy}.items():
        model = pp.StructuredPredictor(hierarchy, project_on=superset, alpha=ALPHA, n_jobs=1)
        pp.project(superset, Y[0])  # Keeps compilation out of the timing.
        start = time.process_time()
        model.fit(X, Y)
        seconds = time.process_time() - start
        report(
            f"GO, linear, {name}",
            hierarchy,
            edges,
            Y_test,
            model.predict_marginals(X_test),
            seconds,
        )


def train_network(loss, predict, X: np.ndarray, Y: np.ndarray, seed: int):
    """Return the network of the epoch with the best average precision on held-out genes."""
    import torch

    torch.manual_seed(seed)
    X, X_held, Y, Y_held = train_test_split(X, Y, test_size=0.2, random_state=seed)
    X, X_held, Y = (torch.tensor(each, dtype=torch.float32) for each in (X, X_held, Y))
    layers = torch.nn.Linear(X.shape[1], HIDDEN), torch.nn.Linear(HIDDEN, Y.shape[1])
    layers[1].bias.data = torch.logit(Y.mean(dim=0), eps=1e-4)
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), torch.nn.Dropout(DROPOUT), layers[1])
    optimizer, best = torch.optim.AdamW(network.parameters(), 1e-3), (-1.0, 0, None)
    for epoch in range(MOST_EPOCHS):
        network.train()
        for batch in torch.randperm(len(X)).split(BATCH):
            optimizer.zero_grad()
            loss(network(X[batch]), Y[batch]).backward()
            optimizer.step()
        marginals = predict(network.eval()(X_held)).detach()
        if (precision := average_precision_score(Y_held, marginals, average="micro")) > best[0]:
            best = precision, epoch, copy.deepcopy(network)
        if epoch >= best[1] + PATIENCE:
            break
    return best[2]


def networks(folder: Path, every: int = 1) -> None:
    import torch

    import polyproj.torch as ppt

    torch.set_num_threads(1)
    X, Y, X_test, Y_test, hierarchy, edges = load(folder, "FUN", every)
    entropy = torch.nn.BCEWithLogitsLoss(reduction="none")
    methods = {
        "cross-entropy": (lambda scores, Y: entropy(scores, Y).sum(dim=1).mean(), torch.sigmoid),
        "hierarchy": (
            ppt.ProjectionLoss(hierarchy, "logistic"),
            ppt.Projection(hierarchy, geometry="logistic"),
        ),
    }
    for seed in range(SEEDS):
        for name, (loss, predict) in methods.items():
            start = time.process_time()
            network = train_network(loss, predict, X, Y, seed)
            seconds = time.process_time() - start
            marginals = predict(network(torch.tensor(X_test, dtype=torch.float32))).detach().numpy()
            report(f"FunCat, seed {seed}, {name}", hierarchy, edges, Y_test, marginals, seconds)


def main(folder: Path, skip_linear: bool = False, skip_networks: bool = False) -> None:
    print(f"{'model':<32}average precision   a child over a parent   CPU seconds")
    if not skip_linear:
        linear_models(folder)
    if not skip_networks:
        networks(folder)


if __name__ == "__main__":
    flags = {
        "skip_linear": "leave out GO",
        "skip_networks": "leave out FunCat, which needs PyTorch",
    }
    main(**command_line(__doc__, **flags))
