import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# A shell's background jobs ignore Ctrl-C, and the tests that send it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW = ("tests/examples/", "tests/simd/", "tests/core/test_processes.py", "tests/test_docs.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW) or "data_folder" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("POLYPROJ_DATA"):
        pytest.skip("set POLYPROJ_DATA to the folder of public data sets (see docs/data.md)")
    return Path(os.environ["POLYPROJ_DATA"])


@pytest.fixture
def da():
    """dask.array, on a scheduler that runs tasks in the test's own thread."""
    dask = pytest.importorskip("dask", reason="needs the dask extra")
    with dask.config.set(scheduler="synchronous"):
        yield pytest.importorskip("dask.array", reason="needs the dask extra")
