"""Measure how much closer `tighten` brings some sets to the hull of their outputs.

Usage: python examples/benchmarks/tightening.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from harness import Table

import polyproj as pp


def declarations(folder):
    rng, y = np.random.default_rng(0), pp.binary(30)
    yield "ROAD-R", pp.read(folder / "logic" / "road_r.cnf")
    one, other = np.nonzero(np.triu(rng.random((30, 30)) < 0.2, 1))
    yield "30 labels, random exclusions", pp.Polytope(y, y[one] + y[other] <= 1)
    grid, y = np.arange(16).reshape(4, 4), pp.binary(40)
    one, other = y[np.append(grid[1:], grid[:, 1:])], y[np.append(grid[:-1], grid[:, :-1])]
    yield (
        "4 × 4 Markov field",
        pp.Polytope(y, [y[16:] <= one, y[16:] <= other, y[16:] >= one + other - 1]),
    )
    y, parents = pp.binary(60), rng.integers(np.arange(1, 60))
    yield "tree of 60, at most 6", pp.Polytope(y, [y[1:] <= y[parents], y.sum() <= 6])
    weights = rng.integers(1, 20, (2, 32))
    yield "32 items, 2 capacities", pp.Polytope.from_matrices(weights, None, weights.sum(1) // 6)


if __name__ == "__main__":
    table = Table(
        {"set": "<30", "constraints": ">11", "added": ">6", "before": ">7", "after": ">7"}
    )
    for name, rules in declarations(Path(sys.argv[1])):
        tight = pp.tighten(rules)
        before, after, _ = pp.compare_supersets(rules, {"rules": rules, "tight": tight})
        n_before, n_after = (len(each.to_matrices()["row_upper"]) for each in (rules, tight))
        table.add(
            name, n_before, n_after - n_before, f"{before.distance:.3f}", f"{after.distance:.3f}"
        )
