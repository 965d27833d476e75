"""Rebuild the tables of "Structured Prediction with Projection Oracles" (NeurIPS 2019)."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

sys.path.append(str(Path(__file__).resolve().parents[1]))  # For the examples' shared readers.

from protocol import Measure, figure_on_test
from splits import MULTILABEL, ORDINAL, RANKING, load
from tables import TABLES, Table

SLOW = "tmc2007-500"
DATASETS = (*MULTILABEL, *RANKING, *ORDINAL)  # The slowest first, so that workers end together.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python examples/paper", description=__doc__)
    add, default_folder = parser.add_argument, os.environ.get("POLYPROJ_DATA") or None
    add("data", nargs="?", type=Path, default=default_folder, help="default: $POLYPROJ_DATA")
    add("--table", action="append", choices=[*TABLES, "picture"], help="only this; repeatable")
    add("--dataset", action="append", choices=DATASETS, metavar="NAME", help="only this data set")
    add("--tmc", action="store_true", help=f"include {SLOW}, which takes far longer")
    add("--picture", type=Path, default=Path("soft_permutations.png"), help="where to save it")
    add("--jobs", type=int, default=-1, help="the number of processes (default: every core)")
    arguments = parser.parse_args()
    if arguments.data is None or not arguments.data.is_dir():
        parser.error("give the folder of data sets, or set POLYPROJ_DATA (see docs/data.md)")
    return arguments


def cell(folder: Path, name: str, model: Any, measure: Measure) -> float:
    return figure_on_test(model, load(folder, name), measure)


def print_tables(folder: Path, tables: list[Table], names: list[str], n_jobs: int) -> None:
    cells = {  # A column that is in two tables is computed once.
        (name, model, table.measure): None
        for name in names
        for table in tables
        if name in table.datasets
        for model in table.columns.values()
    }
    results = Parallel(n_jobs, return_as="generator")(delayed(cell)(folder, *key) for key in cells)
    figures = dict(zip(cells, tqdm(results, total=len(cells), unit="model"), strict=True))
    for table in tables:
        rows = {
            name: [figures[name, model, table.measure] for model in table.columns.values()]
            for name in table.datasets
            if name in names
        }
        if table.with_mean and len(rows) == len(table.datasets):
            rows["mean"] = list(np.mean(list(rows.values()), axis=0))
        if rows:
            print(as_markdown(table, rows))


def as_markdown(table: Table, rows: dict[str, list[float]]) -> str:
    lines = [["", *table.columns]]
    for name, figures in rows.items():
        published = table.published.get(name, [None] * len(figures))
        lines.append([name])
        for ours, theirs in zip(figures, published, strict=True):
            beside = "" if theirs is None else f" ({theirs:.2f})"
            lines[-1].append(f"{ours:.{table.measure.digits}f}{beside}")
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    body = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    better = "higher" if table.measure.higher_is_better else "lower"
    note = "; published figures in brackets" if table.published else ""
    return f"{table.title}: {table.measure.description} ({better} is better{note})\n\n{body}"


def main() -> None:
    arguments = parse_arguments()
    names = arguments.dataset or [name for name in DATASETS if arguments.tmc or name != SLOW]
    chosen = arguments.table or [*TABLES, *([] if arguments.dataset else ["picture"])]
    if tables := [table for key, table in TABLES.items() if key in chosen]:
        if not any(name in table.datasets for table in tables for name in names):
            raise SystemExit("none of these tables uses any of these data sets")
        print_tables(arguments.data, tables, names, arguments.jobs)
    if "picture" in chosen:
        from picture import draw

        draw(arguments.data, arguments.picture)
        print(f"The soft permutation matrices are in {arguments.picture}")


if __name__ == "__main__":
    main()
