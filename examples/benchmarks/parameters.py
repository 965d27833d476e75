"""Time examples that have their own right-hand sides against one shared set, on one thread.

The shared set has the first example's values. Each batch is new, so its time includes `given`
and all set-up. Both sides use the method "polyhedral", and neither includes compilation.
"""

import argparse
from functools import partial

import numpy as np
from harness import Table, best_time, describe_machine, format_seconds, use_one_thread

import polyproj as pp


def knapsack(rng, n, size):
    y, weights = pp.binary(size), 1 + np.arange(size) % 5
    declared = pp.Polytope(y, [weights @ y <= pp.parameter("limit"), y[1:4] <= y[0]])
    return declared, rng.uniform(0.1, 0.3, n) * weights.sum()


def roster(rng, n):
    works = pp.binary((5, 7, 2))
    rules = [works.sum(axis=2) <= 1, works[:, :-1, 1] + works[:, 1:, 0] <= 1]
    declared = pp.Polytope(works, [rules, works.sum(axis=0) == pp.parameter("limit", (7, 2))])
    return declared, 1.0 + (rng.random((n, 7, 2)) < 0.3)


SETS = {
    "knapsack, 10": partial(knapsack, size=10),
    "knapsack, 50": partial(knapsack, size=50),
    "roster, 5 × 7 × 2": roster,
}


def measure(declared, limits, scores, seconds):
    shared = declared.given(limit=limits[0])
    calls = [
        lambda: declared.given(limit=limits),
        lambda: pp.project(shared, scores, method="polyhedral"),
        lambda: pp.project(declared.given(limit=limits), scores, method="polyhedral"),
    ]
    for call in calls:  # A rare example may be the first to need a kernel.
        call()
    return [best_time(call, seconds)[0] for call in calls]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each measurement")
    options = parser.parse_args()
    use_one_thread()
    print(f"{options.examples} examples; {describe_machine()}")
    table = Table(
        {"set": "<17", **dict.fromkeys(["given", "shared", "own limits", "ratio"], ">11")}
    )
    for name, make in SETS.items():
        declared, limits = make(rng := np.random.default_rng(0), options.examples)
        scores = rng.normal(size=(options.examples, *declared.shape))
        times = measure(declared, limits, scores, options.seconds)
        table.add(name, *map(format_seconds, times), f"{times[2] / times[1]:.2f}")


if __name__ == "__main__":
    main()
