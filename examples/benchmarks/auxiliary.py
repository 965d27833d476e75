"""Sets with auxiliary variables: the compiled method beside CVXPY, and beside a set without them.

python examples/benchmarks/auxiliary.py
"""

import numpy as np
from harness import Table, describe_machine, format_seconds, time_per_row, use_one_thread
from workloads import WITH_AUXILIARY, conjunction

import polyproj as pp

N_EXAMPLES, SECONDS = 2000, 0.5


def timing(declared, method="auto"):
    scores = np.random.default_rng(0).normal(size=(N_EXAMPLES, *declared.shape))
    return time_per_row(lambda part: pp.project(declared, part, method=method), scores, SECONDS)


def report(table, name, ours, other):
    """Print both times for one example and the distance between the answers; return the ratio."""
    ratio, n = (
        other.seconds_per_row / ours.seconds_per_row,
        min(len(ours.answers), len(other.answers)),
    )
    times = (format_seconds(each.seconds_per_row) for each in (ours, other))
    table.add(
        name, *times, f"{ratio:.2f}×", f"{np.abs(ours.answers[:n] - other.answers[:n]).max():.0e}"
    )
    return ratio


if __name__ == "__main__":
    use_one_thread()
    print(describe_machine())
    table = Table({"set": "<34", "ours": ">9", "other": ">9", "ratio": ">8", "apart": ">6"})
    ratios = [
        report(table, f"{name}, beside CVXPY", timing(build()), timing(build(), "cvxpy"))
        for name, build in WITH_AUXILIARY.items()
    ]
    report(table, "a conjunction, beside no z", timing(conjunction()), timing(conjunction(False)))
    print(f"beside CVXPY: geometric mean {np.exp(np.log(ratios).mean()):.0f}×")
