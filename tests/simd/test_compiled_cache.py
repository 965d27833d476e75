"""Kernels still run when their cache, or the compiler itself, is not to be had."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyproj as pp

CLIP = """
import numpy as np, polyproj as pp
from polyproj.solvers.special.cube import project

def check():
    point = pp.project(pp.UnitCube(2), [0.0, 3.0], geometry="kl")
    assert np.allclose(point, [np.exp(-1), 1], rtol=1e-15, atol=0)
"""
COUNT_HITS = CLIP + "check(); print(sum(project.stats.cache_hits.values()))"

FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # Room for the index, not for the code.
"""

# Permissions do not bind a superuser, so every attempt to write is refused here.
READ_ONLY = """
import os, sys

def refuse_writing(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError(13, "Read-only file system")

sys.addaudithook(refuse_writing)
"""

FORK_WHILE_COMPILING = """
import os, signal, threading
from numba.core.compiler_lock import global_compiler_lock

compiling, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)

def compile_until_the_fork():
    with global_compiler_lock:
        compiling.set()
        forking.wait()
        check()

threading.Thread(target=compile_until_the_fork).start()
compiling.wait()
if not (child := os.fork()):
    signal.alarm(100)  # Ends a child that hangs.
    assert np.array_equal(pp.argmax(pp.UnitCube(2), [1.0, -1.0]), [1, 0])
    check()
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""

# Between them, these reach every function that is written as LLVM code.
UNCOMPILED = """
import json, numpy as np, polyproj as pp
y = pp.binary(3)
rivals = pp.Polytope(y, [y[[0, 0, 1]] + y[[1, 2, 2]] <= 1])
print(json.dumps([
    pp.project(pp.UnitCube(3), [-1.0, 0.5, 2.0]).tolist(),
    pp.project(pp.Simplex(3), np.log([1, 2, 5]), geometry="kl").tolist(),
    pp.project(rivals, [3.0, 3.0, 3.0], method="polyhedral").tolist(),
    pp.project(rivals, [0.0, 0.0, 0.0], method="polyhedral").tolist(),
]))
"""

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


def printed_by(script, cache, **variables):
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(cache))
    environment = os.environ | folders | variables
    command = [sys.executable, "-W", "error::RuntimeWarning", "-B", "-c", script]
    root = os.path.dirname(pp.__path__[0])
    return subprocess.check_output(command, cwd=root, env=environment, text=True).strip()


@pytest.fixture(scope="module")
def filled_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    assert printed_by(COUNT_HITS, cache) == "0"
    return cache


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_an_emptied_cache_file_is_written_anew(pattern, filled_cache, tmp_path):
    cache = shutil.copytree(filled_cache, tmp_path / "cache")
    files = list(cache.rglob(pattern))
    assert files
    for file in files:
        file.write_bytes(b"")
    assert printed_by(COUNT_HITS, cache) == "0"
    assert printed_by(COUNT_HITS, cache) == "1"


def test_a_terminal_is_told_of_compiling_and_only_then(tmp_path):
    as_terminal = "import sys; sys.stderr = open(1, 'w'); sys.stderr.isatty = lambda: True"
    assert printed_by(as_terminal + CLIP + "check()", tmp_path).count("compiling") == 1
    assert printed_by(as_terminal + CLIP + "check()", tmp_path) == ""


def test_a_filled_cache_is_used_where_nothing_can_be_written(filled_cache):
    assert printed_by(READ_ONLY + COUNT_HITS, filled_cache) == "1"


@needs_posix
def test_a_full_disk_only_costs_the_cache(tmp_path):
    assert printed_by(FULL_DISK + COUNT_HITS, tmp_path) == "0"
    assert not list(tmp_path.rglob("*.nb[ic]"))


@needs_posix
def test_a_child_forked_while_another_thread_compiles_can_compile(tmp_path):
    assert printed_by(CLIP + FORK_WHILE_COMPILING, tmp_path) == "0"


def test_projections_run_with_compilation_switched_off(tmp_path):
    points = json.loads(printed_by(UNCOMPILED, tmp_path, NUMBA_DISABLE_JIT="1"))
    expected = [[0, 0.5, 1], np.array([1, 2, 5]) / 8, [0.5] * 3, [0] * 3]
    assert_allclose(points, expected, atol=1e-12, rtol=0)
