"""The general solver on declared sets: cold beside CVXPY, DAQP and Moreau, and warm beside cold.

    python examples/benchmarks/declared_sets.py [--seconds 0.1] [part of a workload's name]

Errors are the largest distance from polyproj's answers, whose first rows pass the independent
check of stress.py. The fastest peer within 1e-5 counts; if there is none, the most accurate.
"""

import argparse
import itertools
import os
from collections import defaultdict

import cvxpy as cp
import numpy as np
from harness import Table, best_time, describe_machine, format_seconds, time_per_row, use_one_thread
from qp_peers import CVXPY_SOLVERS, cvxpy_loop, daqp_loop, moreau_batch
from stress import Rows, is_right
from workloads import WORKLOADS

import polyproj as pp

N_ROWS = 500
ACCURATE = 1e-5
FAMILIES = ("CVXPY", "DAQP or Moreau", "warm")


def peers(system, geometry):
    """Yield (family, name, solver)."""
    for solver in CVXPY_SOLVERS:
        if solver in cp.installed_solvers() and (geometry == "euclidean" or solver != "OSQP"):
            yield "CVXPY", solver, cvxpy_loop(system, geometry, solver)
    if geometry == "euclidean":
        yield "DAQP or Moreau", "DAQP", daqp_loop(system)
        yield "DAQP or Moreau", "Moreau IPM", moreau_batch(system, "ipm")
        yield "DAQP or Moreau", "Moreau AS", moreau_batch(system, "active_set")


def measure(declared, geometry, scale, seconds):
    """Return our cold time per row, and (name, time, error) of the best in each family."""
    system, rng = declared._linear_system(), np.random.default_rng(0)
    scores = scale * rng.normal(size=(N_ROWS, *declared.shape))
    moved = scores + 0.01 * rng.normal(size=scores.shape)

    def project(scores, **options):
        return pp.project(declared, scores, geometry=geometry, method="polyhedral", **options)

    ours, info = project(scores, return_info=True)
    flat, ours = scores.reshape(N_ROWS, -1), ours.reshape(N_ROWS, -1)
    limits = system.row_lower, system.row_upper, system.lower, system.upper
    rows = Rows(system.matrix.toarray(), *limits)
    if not all(is_right(rows, geometry, flat[i], ours[i]) for i in range(3)):
        raise SystemExit("polyproj's answer fails the independent check")
    cold = best_time(lambda: project(scores), 3 * seconds)[0] / N_ROWS
    warm, warm_answers = best_time(lambda: project(moved, warm_start=info), 3 * seconds)

    found = defaultdict(list)
    for family, name, solve in peers(system, geometry):
        timing = time_per_row(solve, flat, seconds)
        error = np.abs(timing.answers - ours[: len(timing.answers)]).max()
        found[family].append((name, timing.seconds_per_row, np.nan_to_num(error, nan=np.inf)))
    best = {f: min(each, key=lambda r: (max(r[2], ACCURATE), r[1])) for f, each in found.items()}
    return cold, {**best, "warm": ("", warm / N_ROWS, np.abs(warm_answers - project(moved)).max())}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="?", default="")
    parser.add_argument("--seconds", type=float, default=0.1)
    arguments = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    use_one_thread()
    print(describe_machine())
    columns = {"set": "<24", "geometry": "<9", "scale": ">5", "cold": ">9"}
    table = Table(columns | {f"{family}: ratio, time, error": "<36" for family in FAMILIES})
    ratios = defaultdict(list)
    for name in filter(lambda name: arguments.only in name, WORKLOADS):
        declared = WORKLOADS[name]()
        is_nonnegative = (declared._linear_system().lower >= 0).all()
        geometries = ("euclidean", "kl") if is_nonnegative else ("euclidean",)
        for geometry, scale in itertools.product(geometries, (1, 30)):
            cold, best = measure(declared, geometry, scale, arguments.seconds)
            cells = dict.fromkeys(FAMILIES, "")
            for family, (peer, seconds, error) in best.items():
                ratio = cold / seconds if family == "warm" else seconds / cold
                ratios[family].append(ratio)
                cells[family] = f"{ratio:6.1f}× {format_seconds(seconds):>9} {error:.0e} {peer}"
            table.add(name, geometry, scale, format_seconds(cold), *cells.values())
    for family in FAMILIES:
        mean, least = np.exp(np.log(ratios[family]).mean()), min(ratios[family])
        print(f"{family}: geometric mean {mean:.1f}×, least {least:.1f}×")


if __name__ == "__main__":
    main()
