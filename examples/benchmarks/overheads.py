"""What a projection costs beyond its arithmetic: importing, compiling, one call, and threads.

python examples/benchmarks/overheads.py
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from harness import Table, best_time, describe_machine, format_seconds
from workloads import WORKLOADS

import polyproj as pp

FIRST_USE = """
import time
start = time.perf_counter()
import polyproj as pp
{}
print(time.perf_counter() - start)
"""
PROGRAMS = {
    "import polyproj": "",
    "first projection, Simplex": "pp.project(pp.Simplex(3), [1, 2, 3])",
    "first projection, Birkhoff": "pp.project(pp.Birkhoff(2), [[1, 2], [3, 5]])",
    "first projection, declared": (
        "y = pp.binary(3); pp.project(pp.Polytope(y, [y[0] <= y[1], y.sum() <= 2]), [1, 2, 3])"
    ),
}


def first_use():
    table = Table({"new process": "<28", "empty cache": ">11", "cached": ">9"})
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_USE.format(program)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            runs = (subprocess.check_output(command, env=environment) for _ in range(2))
            table.add(name, *(format_seconds(float(output)) for output in runs))


def one_call():
    """Time calls on sets so small that their arithmetic takes a few microseconds."""
    y = pp.binary(6)
    small = {
        "Simplex(10)": pp.Simplex(10),
        "declared": pp.Polytope(y, [y[0] <= y[1], y[1:].sum() <= 2]),
        "two blocks": pp.Product(pp.Simplex(10), pp.UnitCube(10)),
    }
    table = Table({"set": "<28", "a call on one example": ">21"})
    for name, convex_set in small.items():
        scores = np.random.default_rng(0).normal(size=(200, *convex_set.shape))
        one_by_one(convex_set, scores)
        seconds = best_time(partial(one_by_one, convex_set, scores), 1.0)[0]
        table.add(name, format_seconds(seconds / len(scores)))


def one_by_one(convex_set, scores):
    return [pp.project(convex_set, example) for example in scores]


def threads():
    table = Table({"set": "<28", "an example": ">10", "two threads": ">11"})
    for name, build in ({"Simplex(100)": lambda: pp.Simplex(100)} | WORKLOADS).items():
        convex_set = build()
        scores = np.random.default_rng(0).normal(size=(20_000, *convex_set.shape))
        one, two = (
            best_time(partial(pp.project, convex_set, scores, n_jobs=n), 0.5)[0] for n in (1, 2)
        )
        table.add(name, format_seconds(one / len(scores)), f"{one / two:.2f}×")


if __name__ == "__main__":
    print(describe_machine())
    first_use()
    one_call()
    threads()
