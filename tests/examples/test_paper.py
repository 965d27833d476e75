import csv
import importlib
import runpy
import sys
from pathlib import Path

import pytest

PAPER = Path(__file__).parents[2] / "examples" / "paper"


@pytest.fixture
def paper(monkeypatch):
    """Import the example's modules as its command does."""
    monkeypatch.syspath_prepend(PAPER.parent)
    monkeypatch.syspath_prepend(PAPER)
    return importlib.import_module


@pytest.mark.parametrize("name", ["wine", "emotions"])
def test_objectives_match_an_independent_solve(paper, data_folder, name):
    path = data_folder.resolve().parent / "paper_results.csv"
    if not path.exists():
        pytest.skip(f"there is no {path.name} beside the data folder")
    tables, split = paper("tables"), paper("splits").load(data_folder, name)
    listed = csv.DictReader(path.read_text().splitlines())
    rows = [row for row in listed if row["dataset"] == name and row["objective"]]
    assert rows
    for row in rows:
        if row["task"] == "ranking":
            model = tables.ranker(row["projection"], geometry=row["geometry"])
        else:
            model = tables.multilabel(
                row["projection"].replace("budget", "hull"), max_labels="auto"
            )
        model.set_params(alpha=float(row["alpha"])).fit(split.X_train, split.Y_train)
        assert abs(model.objective_ - float(row["objective"])) < 1e-4


def test_reals_and_cube_match_the_published_digits(paper, data_folder, monkeypatch, capsys):
    arguments = [str(data_folder), "--table", "ranking", "--dataset", "iris", "--jobs", "1"]
    monkeypatch.setattr(sys, "argv", ["paper", *arguments])
    runpy.run_path(str(PAPER / "__main__.py"), run_name="__main__")
    row = capsys.readouterr().out.strip().splitlines()[-1]
    assert [cell.strip() for cell in row.split("|")[1:4]] == [
        "iris",
        "19.26 (19.26)",
        "4.44 (4.44)",
    ]


def test_the_comparisons_print_means_with_standard_errors(paper, data_folder, monkeypatch, capsys):
    beyond = paper("beyond")
    monkeypatch.setitem(beyond.FOREST, "n_estimators", 5)
    monkeypatch.setattr(sys, "argv", ["beyond", str(data_folder), "--dataset=wine", "--splits=2"])
    beyond.main()
    name, *cells = capsys.readouterr().out.strip().splitlines()[-2].strip("| ").split(" | ")
    assert (name, len(cells)) == ("wine", 7)
    assert all(0.7 < float(cell.split(" ± ")[0]) <= 1 for cell in cells)
