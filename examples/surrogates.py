"""Rank the six kinds of glass from a sample's chemistry, with every surrogate loss."""

import numpy as np
from datasets import data_folder, load_ranking
from sklearn.model_selection import KFold, ShuffleSplit, cross_validate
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
    "hinge": {"surrogate": "hinge", "tol": 1e-3},
    "perceptron": {"surrogate": "perceptron"},
}
ALPHA = "cv"


def main() -> None:
    X, ranks = load_ranking(data_folder(__doc__), "glass")
    n_labels = ranks.shape[1]
    rankings = pp.Birkhoff(n_labels)
    Y = ranks[:, None, :] == np.arange(1, n_labels + 1)[:, None]  # Y[i, rank, label]
    folds = KFold(3, shuffle=True, random_state=0)
    validation = ShuffleSplit(1, test_size=0.3, random_state=0)

    print(f"{len(X)} samples, 3 folds; alpha is chosen within each training part.\n")
    print("surrogate          footrule   its spread   seconds a fit")
    for name, options in SURROGATES.items():
        model = pp.StructuredPredictor(rankings, target_loss="footrule", **options)
        model.fit(X[:1], Y[:1])  # Keeps set-up out of the timing.
        pipeline = make_pipeline(StandardScaler(), model.set_params(alpha=ALPHA, cv=validation))
        results = cross_validate(pipeline, X, Y, cv=folds)
        footrule, seconds = -results["test_score"], results["fit_time"].mean()
        print(
            f"{name:<17}{footrule.mean():>10.2f}{footrule.std():>13.2f}{seconds:>16.2f}", flush=True
        )


if __name__ == "__main__":
    main()
