"""Readers of the public data sets that the examples use; docs/data.md says where to get them."""

import argparse
import gzip
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Hierarchy(NamedTuple):
    """A data set whose labels are the nodes of a tree, named by their paths, as in "4/6/2"."""

    X_train: np.ndarray
    Y_train: np.ndarray
    X_test: np.ndarray
    Y_test: np.ndarray
    nodes: list[str]


HIERARCHY_FILES = {
    "ImCLEF07A": ("ImCLEF07A_Train.arff", "ImCLEF07A_Test.arff"),
    "Enron": ("Enron_corr_trainvalid.arff", "Enron_corr_test.arff"),
}


def data_folder(description: str | None) -> Path:
    """Return the data folder, from the command line or from POLYPROJ_DATA."""
    return command_line(description)["folder"]


def command_line(description: str | None, **flags: str) -> dict:
    """Return the data `folder`, and whether each flag was given. A flag's value is its help."""
    parser = argparse.ArgumentParser(description=description)
    for flag, meaning in flags.items():
        parser.add_argument("--" + flag.replace("_", "-"), action="store_true", help=meaning)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=os.environ.get("POLYPROJ_DATA") or None,
        help="the folder of data sets (default: $POLYPROJ_DATA)",
    )
    arguments = parser.parse_args()
    if arguments.folder is None or not arguments.folder.is_dir():
        parser.error("give the folder of data sets, or set POLYPROJ_DATA (see docs/data.md)")
    return vars(arguments)


def read_text(path: Path) -> str:
    """Return the text of a file or of its gzipped twin."""
    zipped = path.with_name(path.name + ".gz")
    if not path.exists() and not zipped.exists():
        raise SystemExit(f"{path} is missing: docs/data.md says where to get it")
    content = path.read_bytes() if path.exists() else gzip.decompress(zipped.read_bytes())
    return content.decode()


def read_lines(path: Path) -> list[str]:
    """Return the lines that are not blank."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_arff(path: Path) -> tuple[list[str], list[str]]:
    """Return the attribute lines and the data lines of an ARFF file."""
    lines = [line for line in read_lines(path) if not line.startswith("%")]
    start = [line.lower() for line in lines].index("@data")
    attributes = [line for line in lines[:start] if line.lower().startswith("@attribute")]
    return attributes, lines[start + 1 :]


def parent(node: str) -> str:
    """Return the parent of a node, or "" for a top node."""
    return node.rpartition("/")[0]


def load_hierarchy(folder: Path, name: str) -> Hierarchy:
    """Read a hierarchical data set; each row's labels include all their ancestors."""
    train, test = (folder / "hierarchical" / file for file in HIERARCHY_FILES[name])
    X_train, Y_train, nodes = _read_hierarchy(train)
    X_test, Y_test, _ = _read_hierarchy(test)
    return Hierarchy(X_train, Y_train, X_test, Y_test, nodes)


def _read_hierarchy(path: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    attributes, lines = read_arff(path)
    nodes = attributes[-1].split()[-1].split(",")
    column = {node: index for index, node in enumerate(nodes)}
    X = np.loadtxt(lines, delimiter=",", usecols=range(len(attributes) - 1))
    Y = np.zeros((len(lines), len(nodes)), dtype=int)
    for labels, line in zip(Y, lines, strict=True):
        for node in line.rpartition(",")[2].split("@"):
            while node:
                labels[column[node]] = 1
                node = parent(node)
    return X, Y, nodes


def load_ranking(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read a label-ranking data set as features and ranks: `ranks[i, j]` is label j's, 1 best."""
    header, *lines = read_lines(folder / "ranking" / f"{name}.csv")
    is_label = np.array([column.startswith("L") for column in header.split(",")])
    table = np.loadtxt(lines, delimiter=",")
    return table[:, ~is_label], table[:, is_label].astype(int)


class Word(NamedTuple):
    """A handwritten word: 16×8 pixels and a letter (0 for a) at each step, and its fold."""

    pixels: np.ndarray
    letters: np.ndarray
    fold: int


def load_words(folder: Path) -> list[Word]:
    """Read the handwritten words."""
    path = folder / "sequence" / "ocr_letters.npz"
    if not path.exists():
        raise SystemExit(f"{path} is missing: docs/data.md says where to get it")
    with np.load(path) as data:
        cuts = np.cumsum(data["word_lengths"])[:-1]
        pixels, letters = np.split(data["pixels"], cuts), np.split(data["letters"], cuts)
        return list(map(Word, pixels, letters, data["folds"].tolist()))


def load_chunks(folder: Path, part: str) -> list[list[list[str]]]:
    """Read CoNLL-2000's "train" or "test" part: a token is [word, part of speech, chunk tag]."""
    blocks = read_text(folder / "chunking" / f"{part}.txt").strip().split("\n\n")
    return [[line.split() for line in block.splitlines()] for block in blocks]


def load_treebank(folder: Path) -> list[list[tuple[str, str, int]]]:
    """Read English PUD: a word is (form, part of speech, head), and the root is head 0."""
    blocks = read_text(folder / "parsing" / "en_pud.conllu").strip().split("\n\n")
    tables = ([line.split("\t") for line in block.splitlines()] for block in blocks)
    return [[(w[1], w[4], int(w[6])) for w in table if w[0].isdecimal()] for table in tables]


def load_genes(folder: Path, name: str) -> tuple[Hierarchy, list[tuple[str, str]]]:
    """Read cellcycle's "FUN" or "GO" labels, and their edges. Missing features are NaN."""
    parts = [
        read_arff(folder / "hierarchical" / f"cellcycle_{name}.{part}.arff")
        for part in ("train", "valid", "test")
    ]
    listed = parts[0][0][-1].split()[-1].split(",")
    edges = [tuple(e.split("/")) if name == "GO" else (parent(e) or "root", e) for e in listed]
    nodes = list(dict.fromkeys(child for _, child in edges))
    column, parents = {node: at for at, node in enumerate(nodes)}, {node: [] for node in nodes}
    edges = [edge for edge in edges if edge[0] != "root"]
    for above, node in edges:
        parents[node].append(above)

    @cache
    def lineage(node: str) -> set[int]:
        return {column[node]}.union(*map(lineage, parents[node]))

    def read(lines: list[str]) -> tuple[np.ndarray, np.ndarray]:
        rows = [line.replace("?", "nan").split(",") for line in lines]
        Y = np.zeros((len(rows), len(nodes)), dtype=np.int8)
        for labels, row in zip(Y, rows, strict=True):
            labels[list(set().union(*map(lineage, row[-1].split("@"))))] = 1
        return np.array([row[:-1] for row in rows], dtype=float), Y

    return Hierarchy(*read(parts[0][1] + parts[1][1]), *read(parts[2][1]), nodes), edges
