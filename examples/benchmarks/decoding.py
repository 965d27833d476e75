"""Time `argmax` on declared sets beside a loop over `scipy.optimize.milp`, on one thread.

    python examples/benchmarks/decoding.py

Scores are normal, with standard deviations 1 and 30. "integral" is the share of rows whose linear
program has an integral optimum.
"shortfall" is the most by which polyproj's value lies under milp's, relative to the scale. milp is
asked for no gap, since polyproj leaves none.
"""

import argparse
from functools import partial

import numpy as np
from harness import Table, best_time, describe_machine, format_seconds, use_one_thread
from scipy.optimize import Bounds, LinearConstraint, milp
from workloads import WORKLOADS

import polyproj as pp

SCALES = (1, 30)
COLUMNS = {
    "set": "<25",
    "scale": ">5",
    "integral": ">8",
    "polyproj": ">9",
    "milp": ">9",
    "ratio": ">7",
    "shortfall": ">9",
}


def milp_loop(polytope, scores):
    system = polytope._linear_system()
    problem = {
        "constraints": LinearConstraint(system.matrix, system.row_lower, system.row_upper),
        "bounds": Bounds(system.lower, system.upper),
        "integrality": system.integer,
        "options": {"mip_rel_gap": 0},
    }
    return np.reshape([milp(-row.ravel(), **problem).x for row in scores], scores.shape)


def integral_share(polytope, scores):
    vertices = pp.argmax(polytope, scores, relax=True).reshape(len(scores), -1)
    return np.mean(np.abs(vertices - np.rint(vertices)).max(axis=1) < 1e-7)


def measure(polytope, scale, n_rows, seconds):
    """Return the cells of one line of the table, from "integral" on."""
    scores = scale * np.random.default_rng(0).normal(size=(n_rows, *polytope.shape))
    share = integral_share(polytope, scores)
    pp.argmax(polytope, scores[0])  # Set-up and compilation.
    # Some rows are far harder than others, so both get the same ones.
    our_time, ours = best_time(partial(pp.argmax, polytope, scores), seconds)
    their_time, theirs = best_time(partial(milp_loop, polytope, scores), seconds)
    shortfalls = (scores * (np.rint(theirs) - ours)).reshape(n_rows, -1).sum(axis=1)
    return (
        f"{share:.0%}",
        format_seconds(our_time / n_rows),
        format_seconds(their_time / n_rows),
        f"{their_time / our_time:.0f}×",
        f"{max(0.0, shortfalls.max()) / scale:.0e}",
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=100, help="examples in a batch")
    parser.add_argument("--seconds", type=float, default=0.5, help="least time to repeat for")
    arguments = parser.parse_args()

    use_one_thread()
    print(describe_machine())
    table = Table(COLUMNS)
    for name, declare in WORKLOADS.items():
        polytope = declare()
        for scale in SCALES:
            table.add(name, scale, *measure(polytope, scale, arguments.rows, arguments.seconds))


if __name__ == "__main__":
    main()
