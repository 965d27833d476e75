import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def table_of(name, capsys, **constants):
    """Run an example with some constants changed; return its text, and each model's figures."""
    main = runpy.run_path(str(EXAMPLES / name))["main"]
    main.__globals__.update(constants)
    main()
    text = capsys.readouterr().out
    rows = [line.replace("%", "").split() for line in text.splitlines()[-3:]]
    assert [row[0] for row in rows] == ["reals", "cube", "declared"]
    assert "generated data" in text
    return text, [[float(word) for word in row[1:]] for row in rows]


def test_fair_ranking(capsys):
    text, rows = table_of("fair_ranking.py", capsys, ALPHA=0.1)
    assert float(text.split()[3].rstrip(",")) == pytest.approx(71 / 18, abs=1e-9)
    assert "no single ranking is fair" in text
    for _, gap, fair_ndcg, sampled_ndcg, sampled_gap in rows:
        assert abs(sampled_gap) < 0.03 < gap
        assert sampled_ndcg == pytest.approx(fair_ndcg, abs=0.01)
        assert fair_ndcg > 0.9  # A random ranking has 0.85.


def test_shifts(capsys):
    _, (reals, cube, declared) = table_of("shifts.py", capsys, ALPHA=0.1)
    assert reals[2] == cube[2] == declared[2] == 100
    assert declared[1] > max(reals[1], cube[1]) > 60


def test_demand(capsys):
    pytest.importorskip("torch", reason="needs the torch extra")
    main = runpy.run_path(str(EXAMPLES / "demand.py"))["main"]
    main.__globals__.update(EPOCHS=3)
    main()
    plain, _, through = (line.split()[-3:] for line in capsys.readouterr().out.splitlines()[-3:])
    assert through[1:] == ["0.0000", "100%"] != plain[1:]
    assert float(through[0]) < 0.1  # Equal shares are off by 0.4.
