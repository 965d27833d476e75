"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest

from tests.released.snapshot import MODULES, choices, sample_sets, signatures

RELEASES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*.json"))]
NEEDS = {"polyproj.plot": "matplotlib", "polyproj.torch": "torch", "polyproj.jax": "jax"}
# Parameters that took another name, and whose released name still works as a keyword.
RENAMED = {f"StructuredPredictor.{method}": ("Y", "y") for method in ("fit", "score")}
# Sets that a faster method now takes first. Their answers, ties included, are as released.
FASTER = {"not listed": {"decoding": "diagram"}}
# Sets with auxiliary variables, which went to CVXPY for the same answers.
COMPILED_SINCE = ("vertices", "hull", "auxiliary")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def takes_every_call(released, current):
    """Tell whether each call that fits the released parameters means the same to the current."""
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(current)}
    for place, (name, kind, default) in enumerate(released):
        if name not in now:
            return False
        own_place, own_kind, own_default = now.pop(name)
        moved = kind in POSITIONAL and own_place != place
        if moved or own_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            return False
        if default is not None and own_default != default:
            return False
    return all(default is not None or "VAR" in kind for _, kind, default in now.values())


def test_the_comparison_notices_each_kind_of_break():
    a, b = ["a", "POSITIONAL_OR_KEYWORD", None], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert takes_every_call([a], [a, b])
    for current in ([a], [b, a], [a, [*b[:2], "2"]], [a, ["b", "KEYWORD_ONLY", "1"]]):
        assert not takes_every_call([a, b], current)
    assert not takes_every_call([], [a])


@pytest.mark.parametrize("module", MODULES)
def test_every_released_name_takes_its_released_calls(module):
    pytest.importorskip(NEEDS.get(module, "polyproj"))
    current = signatures(module)
    for name, (old, new) in RENAMED.items() if module == "polyproj" else ():
        current[name].remove([old, "KEYWORD_ONLY", "None"])
        current[name] = [[old if key == new else key, *rest] for key, *rest in current[name]]
    for release in RELEASES:
        assert set(release[module]) - set(current) == set()
        for name, released in release[module].items():
            assert released is None or takes_every_call(released, current[name]), name


@pytest.mark.parametrize(("name", "convex_set"), sample_sets().items())
def test_sets_take_their_released_methods_and_break_ties_as_released(name, convex_set):
    released = json.dumps(RELEASES[0]["choices"][name])
    if name in COMPILED_SINCE:
        released = released.replace('"cvxpy"', '"polyhedral"')
    assert choices(convex_set) == json.loads(released) | FASTER.get(name, {})
