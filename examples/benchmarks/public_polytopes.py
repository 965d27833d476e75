"""Project on public LP, MPS and cdd files, beside Clarabel alone on the same problem.

    python examples/benchmarks/public_polytopes.py [DATA_FOLDER] [--cpu-time]

The files are those in DATA_FOLDER/polytopes; the folder defaults to POLYPROJ_DATA. Each time is
that of a first call on a newly read set, so it includes all set-up but Numba's and the imports.
The goal is an answer, or an error that names the cause, within 5 times Clarabel's time plus 1 s.

"outside" is the largest violation of a bound, or of a row scaled to a largest coefficient of 1.
"apart" is the largest difference between the two answers, over the largest entry or 1.
"""

import argparse
import os
import time
from pathlib import Path

import clarabel
import numpy as np
from harness import Table, describe_machine, format_seconds, use_one_thread
from scipy import sparse

import polyproj as pp

FACTOR, GRACE_SECONDS = 5, 1.0
COLUMNS = {
    "file": "<14",
    "scores": "<6",
    "polyproj": ">9",
    "outcome": "<15",
    "outside": ">7",
    "Clarabel": ">9",
    "status": "<18",
    "outside ": ">8",
    "apart": ">7",
    "goal": "<6",
}


def stacked_limits(system):
    """Return the rows and the bounds as one matrix, with its lower and upper limits."""
    matrix = sparse.vstack([system.matrix, sparse.eye_array(system.n_columns)], format="csr")
    return matrix, np.r_[system.row_lower, system.lower], np.r_[system.row_upper, system.upper]


def by_clarabel(system, scores):
    """Return the status and all the variables, at Clarabel's default settings."""
    matrix, lower, upper = stacked_limits(system)
    equal = lower == upper
    below, above = ~equal & np.isfinite(upper), ~equal & np.isfinite(lower)
    rows = sparse.vstack([matrix[equal], matrix[below], -matrix[above]], format="csc")
    limits = np.r_[upper[equal], upper[below], -lower[above]]
    cones = [clarabel.ZeroConeT(equal.sum()), clarabel.NonnegativeConeT(len(limits) - equal.sum())]
    scored = sparse.diags_array(1.0 * (np.arange(system.n_columns) < system.size), format="csc")
    costs = np.r_[-scores, np.zeros(system.n_columns - system.size)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(scored, costs, rows, limits, cones, settings).solve()
    status = str(solution.status)
    return status, np.array(solution.x) if "Solved" in status else None


def by_polyproj(convex_set, scores):
    """Return the method and the point, or the name of the error and None."""
    try:
        point, info = pp.project(convex_set, scores, return_info=True)
    except pp.PolyprojError as error:
        return type(error).__name__, None
    return str(info.method), point


def outside(system, point):
    if point is None or len(point) < system.n_columns:
        return "-"
    matrix, lower, upper = stacked_limits(system)
    activity, sizes = matrix @ point, abs(matrix).max(axis=1).toarray().ravel()
    excess = np.maximum(lower - activity, activity - upper) / np.where(sizes > 0, sizes, 1.0)
    return f"{max(excess.max(), 0.0):.0e}"


def apart(ours, theirs):
    if ours is None or theirs is None:
        return "-"
    return f"{np.abs(ours - theirs[: len(ours)]).max() / max(1.0, np.abs(ours).max()):.0e}"


def timed(clock, function, *arguments):
    start = clock()
    outcome, point = function(*arguments)
    return clock() - start, outcome, point


def compare(path, kind, clock):
    """Return the cells of one row of the table."""
    convex_set = pp.read(path)
    size = convex_set.size
    scores = np.zeros(size) if kind == "zero" else np.random.default_rng(0).normal(size=size)
    our_time, outcome, ours = timed(clock, by_polyproj, convex_set, scores)
    system = convex_set._linear_system()
    their_time, status, theirs = timed(clock, by_clarabel, system, scores)
    met = outcome != "SolverError" and our_time <= FACTOR * their_time + GRACE_SECONDS
    return (
        *(path.name, kind, format_seconds(our_time), outcome, outside(system, ours)),
        *(format_seconds(their_time), status, outside(system, theirs)),
        *(apart(ours, theirs), "met" if met else "missed"),
    )


def load_everything():
    """Compile the kernels, and import CVXPY and HiGHS."""
    u = pp.real(3, 0, 1)
    for method in ("polyhedral", "cvxpy"):
        pp.project(pp.Polytope(u, [u[0] + 2 * u[1] <= u[2]]), np.ones(3), method=method)
    pp.project(pp.Hull(np.eye(3)), np.ones(3))
    long = pp.real(200, 0, 1)  # A single example on a larger set has a solver of its own.
    pp.project(pp.Polytope(long, [long[:-1] + 2 * long[1:] <= 1]), np.ones(200))
    by_polyproj(pp.Polytope(u, [u[0] + 2 * u[1] <= u[2] - 2]), np.ones(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("POLYPROJ_DATA"))
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    arguments = parser.parse_args()
    if arguments.data is None or not (arguments.data / "polytopes").is_dir():
        parser.error("give the folder that holds polytopes/, or set POLYPROJ_DATA")
    use_one_thread()
    load_everything()
    print(describe_machine())
    table, n_missed = Table(COLUMNS), 0
    for path in sorted((arguments.data / "polytopes").iterdir()):
        for kind in ("zero", "normal"):
            cells = compare(path, kind, time.process_time if arguments.cpu_time else time.monotonic)
            table.add(*cells)
            n_missed += cells[-1] == "missed"
    raise SystemExit(n_missed > 0)
