"""What a projection costs beyond its arithmetic: importing, compiling, one call, and threads.

python examples/benchmarks/overheads.py
"""

import os
import subprocess
import sys
import tempfile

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


def calls_and_threads():
    columns = {"set": "<28", "one in a batch": ">14", "extra if alone": ">14", "two threads": ">11"}
    table = Table(columns)
    named = {
        "Simplex(100)": lambda: pp.Simplex(100),
        "two blocks": lambda: pp.Product(pp.Simplex(10), pp.UnitCube(10)),
    }
    for name, build in (named | WORKLOADS).items():
        table.add(name, *time_calls(build()))


def time_calls(convex_set):
    scores = np.random.default_rng(0).normal(size=(20_000, *convex_set.shape))
    pp.project(convex_set, scores[0])
    one, two = (
        best_time(lambda n=n: pp.project(convex_set, scores, n_jobs=n), 1.0)[0] for n in (1, 2)
    )
    together = best_time(lambda: pp.project(convex_set, scores[:200], n_jobs=1), 0.2)[0]
    alone = best_time(lambda: [pp.project(convex_set, row) for row in scores[:200]], 0.2)[0]
    extra = (alone - together) / 200
    return format_seconds(one / len(scores)), format_seconds(extra), f"{one / two:.2f}×"


if __name__ == "__main__":
    print(describe_machine())
    first_use()
    calls_and_threads()
