"""Choose alpha for F1 with ``alpha="cv"``, beside a full grid search on the same three folds."""

import sys
import time
from pathlib import Path

import numpy as np
from harness import Table, describe_machine, format_seconds, use_one_thread
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("", "paper")]

from datasets import data_folder
from splits import read_split

import polyproj as pp

NAMES = ("emotions", "birds", "scene", "yeast")
GRID = {"alpha": np.logspace(-3, 2, 11)}


def main() -> None:
    folder = data_folder(__doc__)
    use_one_thread()
    print(describe_machine())
    headings = ("default F1", "grid F1", "grid time", "cv F1", "cv time", "ratio")
    table = Table({"data": "<8"} | dict.fromkeys(headings, ">10"))
    default = pp.MultilabelClassifier(target_loss="f1")
    models = [
        default,  # It goes first, and so compiles for the others.
        GridSearchCV(default, GRID, cv=KFold(3, shuffle=True, random_state=0)),
        pp.MultilabelClassifier(target_loss="f1", alpha="cv"),
    ]
    for name in NAMES:
        X, X_test, Y, Y_test = read_split(folder, name)
        scaler, figures, seconds = StandardScaler().fit(X), [], []
        for model in models:
            start = time.perf_counter()
            model.fit(scaler.transform(X), Y)
            seconds.append(time.perf_counter() - start)
            figures.append(f"{100 * (1 + model.score(scaler.transform(X_test), Y_test)):.1f}")
        _, grid, cv = seconds
        times = format_seconds(grid), format_seconds(cv)
        table.add(name, *figures[:2], times[0], figures[2], times[1], f"{grid / cv:.1f}×")


if __name__ == "__main__":
    main()
