"""Every Python block of the README and the manual runs, and prints what the page shows after it."""

import inspect
import re
from pathlib import Path
from textwrap import indent

import pytest

import polyproj

ROOT = Path(__file__).parent.parent
# The gallery's blocks are excerpts of examples/, which has tests of its own.
BLOCK = re.compile(r"(?<! -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
EXCERPT = re.compile(r"^<!-- From (\S+) -->\n```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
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


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/gallery/*.md")), ids=lambda page: page.name)
def test_the_gallery_quotes_the_examples_as_they_are(page):
    excerpts = EXCERPT.findall(page.read_text("utf-8"))
    assert excerpts
    for path, code in excerpts:
        source = (ROOT / path).read_text("utf-8")
        assert any("\n" + indent(code, " " * depth) in source for depth in range(0, 20, 4)), code


def test_the_table_of_named_sets_has_their_signatures():
    rows = re.findall(r"^\| `(\w+)(\(.*?\))` \|", (ROOT / "docs/sets.md").read_text("utf-8"), re.M)
    assert len(rows) > 15
    for name, shown in rows:
        signature = inspect.signature(getattr(polyproj, name))
        plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        assert str(inspect.Signature(plain)) == shown, name


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    listed = set(re.findall(r"^::: polyproj\.(\w+)", reference, re.MULTILINE))
    assert listed - {"jax", "plot", "torch"} == set(polyproj.__all__)
    assert all(getattr(polyproj, name).__doc__ for name in polyproj.__all__)
