"""Rank the six kinds of glass from a sample's chemistry, with every surrogate loss."""

from pathlib import Path

import numpy as np
from datasets import data_folder, load_ranking
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polyproj as pp

SURROGATES = {
    "projection": {},
    "projection, KL": {"geometry": "kl"},
    "squared": {"surrogate": "squared"},
    "compositional": {"surrogate": "compositional"},
    "CRF, calibrated": {"surrogate": "crf"},
    "CRF, MAP": {"surrogate": "crf", "decoding": "map"},
    "hinge": {"surrogate": "hinge"},
    "perceptron": {"surrogate": "perceptron"},
}


def main(folder: Path, alpha="cv") -> dict[str, np.ndarray]:
    """Return each surrogate's footrule loss on each fold."""
    X, ranks = load_ranking(folder, "glass")
    n_labels = ranks.shape[1]
    rankings = pp.Birkhoff(n_labels)
    Y = ranks[:, None, :] == np.arange(1, n_labels + 1)[:, None]  # Y[i, rank, label]
    folds = KFold(3, shuffle=True, random_state=0)

    print(f"{len(X)} samples, 3 folds; alpha is chosen within each training part.\n")
    print("surrogate          footrule   its spread")
    losses = {}
    for name, options in SURROGATES.items():
        model = pp.StructuredPredictor(rankings, target_loss="footrule", alpha=alpha, **options)
        losses[name] = -cross_val_score(make_pipeline(StandardScaler(), model), X, Y, cv=folds)
        print(f"{name:<17}{losses[name].mean():>10.2f}{losses[name].std():>13.2f}", flush=True)
    return losses


if __name__ == "__main__":
    main(data_folder(__doc__))
