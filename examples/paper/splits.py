"""The paper's data sets, each split into a training and a test part."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from datasets import load_ranking, read_arff, read_lines
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

RANKING = ("authorship", "glass", "iris", "vehicle", "vowel", "wine")
MULTILABEL = ("birds", "cal500", "emotions", "scene", "yeast", "tmc2007-500")
ORDINAL = (
    *("ERA", "ESL", "LEV", "SWD", "automobile", "balance-scale", "bondrate", "car"),
    *("contact-lenses", "eucalyptus", "newthyroid", "pasture", "squash-stored"),
    *("squash-unstored", "tae", "toy", "winequality-red"),
)


class Split(NamedTuple):
    X_train: np.ndarray
    X_test: np.ndarray
    Y_train: np.ndarray
    Y_test: np.ndarray


def read_split(folder: Path, name: str) -> Split:
    """Return a data set as it is published, split at random if it has no test file."""
    if name in RANKING:
        return _random_split(*load_ranking(folder, name))
    if name in ORDINAL:
        return _ordinal(folder / "ordinal" / name)
    return _multilabel(folder / "multilabel" / name.partition("-")[0], name)


def load(folder: Path, name: str) -> Split:
    """Return a data set, standardised on its training part, with a last column of ones."""
    split = read_split(folder, name)
    scaler = StandardScaler().fit(split.X_train)
    X_train, X_test = (np.column_stack([scaler.transform(X), np.ones(len(X))]) for X in split[:2])
    return split._replace(X_train=X_train, X_test=X_test)


def _random_split(X: np.ndarray, Y: np.ndarray) -> Split:
    return Split(*train_test_split(X, Y, test_size=0.2, random_state=0))


def _ordinal(folder: Path) -> Split:
    train, test = (
        np.loadtxt(read_lines(folder / f"{part}_{folder.name}.0")) for part in ("train", "test")
    )
    return Split(train[:, :-1], test[:, :-1], train[:, -1].astype(int), test[:, -1].astype(int))


def _multilabel(folder: Path, name: str) -> Split:
    n_labels = len(ElementTree.fromstringlist(read_lines(folder / f"{name}.xml")))
    if name == "cal500":  # It has no official split.
        return _random_split(*_labelled_rows(folder / f"{name}.arff", n_labels))
    X_train, Y_train = _labelled_rows(folder / f"{name}-train.arff", n_labels)
    X_test, Y_test = _labelled_rows(folder / f"{name}-test.arff", n_labels)
    return Split(X_train, X_test, Y_train, Y_test)


def _labelled_rows(path: Path, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    attributes, lines = read_arff(path)
    if lines[0].startswith("{"):
        table = np.zeros((len(lines), len(attributes)))
        for row, line in zip(table, lines, strict=True):
            for column, value in map(str.split, filter(None, line.strip("{}").split(","))):
                row[int(column)] = float(value)
    else:
        table = np.loadtxt(lines, delimiter=",")
    table = table[table[:, -n_labels:].any(axis=1)]
    return table[:, :-n_labels], table[:, -n_labels:].astype(int)
