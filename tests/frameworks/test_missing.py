import importlib
import sys

import pytest


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_missing_framework_gets_an_install_hint(framework, monkeypatch):
    monkeypatch.setitem(sys.modules, framework, None)
    monkeypatch.delitem(sys.modules, f"polyproj.{framework}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{framework}\]'"):
        importlib.import_module(f"polyproj.{framework}")
