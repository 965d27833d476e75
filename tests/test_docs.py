"""Every Python block of the README and the manual runs, and prints what the page shows after it."""

import re
from pathlib import Path

import pytest

import polyproj

ROOT = Path(__file__).parent.parent
# A block that starts with --8<-- is an excerpt of examples/, which has tests of its own.
BLOCK = re.compile(r"^```python\n(?!--8<--)(.*?)^```", re.DOTALL | re.MULTILINE)
OUTPUT = re.compile(r"\s*^```text\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTIONAL = re.compile(r"^(?:import|from) (?:polyproj\.)?(torch|jax|dask)\b", re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch, capsys):
    text = page.read_text("utf-8")
    for package in OPTIONAL.findall(text):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__docs__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # So tracebacks give the page's lines.
        exec(compile(padding + block[1], str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if shown := OUTPUT.match(text, block.end()):
            assert printed.split() == shown[1].split()


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    listed = set(re.findall(r"^::: polyproj\.(\w+)", reference, re.MULTILINE))
    assert listed - {"jax", "plot", "torch"} == set(polyproj.__all__)
    assert all(getattr(polyproj, name).__doc__ for name in polyproj.__all__)
