"""Projections beside those of another checkout of polyproj, such as the last release.

    python examples/benchmarks/releases.py OTHER_CHECKOUT

Each checkout runs in a process of its own, and the two take turns, so that both see the same load.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
from harness import Table, describe_machine, format_seconds, time_per_row, use_one_thread
from workloads import WITH_AUXILIARY, WORKLOADS

import polyproj as pp

N_EXAMPLES, TURNS, SECONDS = 500, 4, 0.03


@cache
def declared(name):
    return (WORKLOADS | WITH_AUXILIARY)[name]()


def timing(name, geometry, scale):
    convex_set, method = declared(name), "polyhedral" if name in WORKLOADS else "auto"
    scores = scale * np.random.default_rng(0).normal(size=(N_EXAMPLES, *convex_set.shape))

    def project(part):
        return pp.project(convex_set, part, geometry=geometry, method=method)

    return time_per_row(project, scores, SECONDS if name in WORKLOADS else 10 * SECONDS)


def main(checkout):
    use_one_thread()
    print(describe_machine())
    sys.path.insert(0, os.path.abspath(checkout))  # A spawned process takes this path.
    cases = [(name, g, s) for name in WORKLOADS for g in ("euclidean", "kl") for s in (1, 30)]
    cases += [(name, "euclidean", 1) for name in WITH_AUXILIARY]
    table = Table(
        {"set": "<24", "geometry": "<9", "scale": ">5"}
        | dict.fromkeys(["here", "other", "ratio", "apart"], ">9")
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as other:
        for case in cases:
            turns = [(timing(*case), other.submit(timing, *case).result()) for _ in range(TURNS)]
            ours, theirs = np.min([[each.seconds_per_row for each in turn] for turn in turns], 0)
            apart = max(
                np.abs(a - b).max() for a, b in zip(*(t.answers for t in turns[0]), strict=False)
            )
            times = map(format_seconds, (ours, theirs))
            table.add(*case, *times, f"{theirs / ours:.2f}×", f"{apart:.0e}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
