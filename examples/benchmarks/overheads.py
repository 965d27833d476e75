"""What a projection costs beyond its arithmetic: importing, compiling, and threads.

python examples/benchmarks/overheads.py
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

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
README = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
PROGRAMS = {
    "import polyproj": "",
    "first projection, Simplex": "pp.project(pp.Simplex(3), [1, 2, 3])",
    "first projection, Birkhoff": "pp.project(pp.Birkhoff(2), [[1, 2], [3, 5]])",
    "the README's example": README.split("```python")[1].split("```")[0],
}


def first_use():
    table = Table({"new process": "<28", "empty cache": ">11", "cached": ">9"})
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_USE.format(program)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            runs = (subprocess.check_output(command, env=environment) for _ in range(2))
            table.add(name, *(format_seconds(float(output.split()[-1])) for output in runs))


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
    threads()
