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
    objectives = paper("objectives")
    rows = [row for row in objectives.reference_rows(data_folder) if row["dataset"] == name]
    if not rows:
        pytest.skip(f"there is no {objectives.FILE} beside the data folder")
    assert max(abs(objectives.objective_error(data_folder, row)) for row in rows) < 1e-4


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
