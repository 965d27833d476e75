"""Time every operation on every set, and print the worst cells first.

    pip install -r examples/benchmarks/requirements.txt
    python examples/benchmarks/surface.py [--sets NAME ...] [--operations NAME ...] [--csv FILE]

A cell is a set at one of two sizes, an operation, and one example or a batch. Its "ratio" is the
fastest peer's time over ours, among the peers whose answers agree. Its "growth" is how many times
more an entry costs at the larger size, which has about ten times the entries. A cell that does not
answer within the limit has "stalled". To time another checkout, put it on PYTHONPATH.
"""

import argparse
import itertools
import math
import multiprocessing
import warnings
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pandas as pd
import workloads
from harness import (
    Timing,
    best_time,
    describe_machine,
    format_seconds,
    time_per_row,
    use_one_thread,
)
from peers import peers_of
from tqdm import tqdm

import polyproj as pp
from polyproj.cli.notation import NAMES, small_set

SIZES = (100, 1000)  # The least number of entries.
BATCHES = (1, 32)
SECONDS = 0.01  # For which a call is repeated.
SLOW = 0.02  # Seconds. A batch of such examples is not tried.
AGREEMENT = 1e-5
JAX_SECONDS = 4  # To import it, and to trace.
BASIC = ("project", "argmax")  # If one stalls, so would all that follow it.

# Each builds a set from one number. A named set has that for each size, unless that is trivial.
SETS = {name: partial(small_set, name) for name in NAMES if name != "reals"} | {
    "budget": lambda n: pp.Budget(n, upper=n // 10),
    "hierarchy": lambda n: pp.Hierarchy([((child - 1) // 4, child) for child in range(1, n)]),
    "transport": lambda n: pp.Transport(np.ones(16 * n), np.full(8, 2 * n)),
    "priced assignment": workloads.assignment,
    "tree with budget": lambda n: workloads.tree_with_budget(n, n // 10),
    "groups": lambda n: workloads.overlapping_groups(10 * n, 2 * n),
    "dense rows": lambda n: workloads.dense_rows(n, 40),
    "grid flow": workloads.grid_flow,
    "terrain paths": workloads.terrain_paths,
    "few auxiliaries": lambda n: workloads.few_auxiliaries(4 * n),
    "total variation": workloads.total_variation,
    "raking": lambda n: workloads.raking(50 * n),
}
MORE_ENTRIES = {"raking": 50}


@cache
def sized(name, least_entries):
    """Return the smallest set of this kind with so many entries."""
    least_entries *= MORE_ENTRIES.get(name, 1)
    numbers = (n + n**2 // 100 for n in itertools.count(2))  # In ever larger steps.
    return next(space for space in map(SETS[name], numbers) if space.size >= least_entries)


def at_points(function):
    """Time a function of projections."""
    return lambda space, scores: partial(function, space, pp.project(space, scores))


def at_scores(function, **options):
    return lambda space, scores: partial(function, space, scores, **options)


def at_outputs(function):
    return lambda space, scores: partial(function, space, pp.argmax(space, scores))


def targets_for(space, scores):
    """Return outputs that the scores do not predict."""
    return pp.argmax(space, np.roll(scores, 1))


def loss(kind):
    def prepare(space, scores):
        return partial(kind(space).value_and_grad, scores, targets_for(space, scores))

    return prepare


def gradient(space, scores):
    return partial(pp.project_vjp, space, scores, np.roll(scores, 1))


def torch_layer(space, scores):
    import torch

    import polyproj.torch as ppt

    torch.set_num_threads(1)
    layer = ppt.Projection(space)
    tensor = torch.tensor(scores, dtype=torch.float32, requires_grad=True)
    return lambda: layer(tensor).square().sum().backward()


def jax_loss(space, scores):
    import jax

    import polyproj.jax as ppj

    targets = targets_for(space, scores)
    projection_loss = ppj.ProjectionLoss(space)
    step = jax.jit(jax.grad(lambda scores: projection_loss(scores, targets).sum()))
    return lambda: step(scores).block_until_ready()


def fit_and_predict(space, scores):
    X = np.random.default_rng(0).normal(size=(len(scores), 5))
    Y = targets_for(space, scores)
    return lambda: pp.StructuredPredictor(space, alpha=1.0, max_iter=3).fit(X, Y).predict(X)


# Each takes a set and a batch of scores, and returns the call to time.
OPERATIONS = {
    "project": at_scores(pp.project),
    "project, KL": at_scores(pp.project, geometry="kl"),
    "project_vjp": gradient,
    "contains": at_points(pp.contains),
    "argmax": at_scores(pp.argmax),
    "decode": at_points(pp.decode),
    "is_output": at_outputs(pp.is_output),
    "mixture": at_points(pp.mixture),
    "top_k": at_scores(pp.top_k, k=10),
    "sample": at_scores(pp.sample, n=10),
    "marginals": at_scores(pp.marginals),
    "ProjectionLoss": loss(pp.ProjectionLoss),
    "CompositionalLoss": loss(pp.CompositionalLoss),
    "CRFLoss": loss(pp.CRFLoss),
    "HingeLoss": loss(pp.HingeLoss),
    "PerceptronLoss": loss(pp.PerceptronLoss),
    "SPOPlusLoss": loss(pp.SPOPlusLoss),
    "torch.Projection": torch_layer,
    "jax.ProjectionLoss": jax_loss,
    "fit and predict": fit_and_predict,
}


def scores_for(name, space, n_examples):
    scores = np.random.default_rng(0).normal(size=(n_examples, *space.shape))
    if name == "terrain paths":  # Dijkstra's search needs costs that are positive.
        return -np.exp(scores)
    return scores


def timed(call):
    """Return the best time after the first call, which sets up, and the answers."""
    call()
    return best_time(call, SECONDS)


def measure(name, least_entries, operation, n_examples):
    """Yield what is known of a cell: first our own time, and then its ratio to the peers'."""
    space = sized(name, least_entries)
    scores = scores_for(name, space, n_examples)
    try:
        seconds, answers = timed(OPERATIONS[operation](space, scores))
    except pp.InputError:  # Not every set takes every operation.
        yield {"outcome": "refused"}
        return
    except pp.SolverError:
        yield {"outcome": "failed"}
        return
    yield {"outcome": "done", "entries": space.size, "seconds": seconds}
    best_ratio = math.inf
    for peer, solve in peers_of(name, space, operation).items():
        if peer == "DAQP":  # It remembers its last answer, so it must not meet one row twice.
            rows = scores_for(name, space, 4)
            their_seconds, points = timed(partial(solve, rows))
            theirs = Timing(their_seconds / len(rows), points[:n_examples])
        else:
            theirs = time_per_row(solve, scores, SECONDS)
        ours = answers[: len(theirs.answers)]
        agrees = np.abs(theirs.answers.reshape(ours.shape) - ours).max() <= AGREEMENT
        ratio = n_examples * theirs.seconds_per_row / seconds
        if agrees and ratio < best_ratio:
            best_ratio = ratio
            yield {"peer": peer, "ratio": best_ratio}


def warm_up():
    """Import, and load the kernels, once for all workers. JAX would not survive their fork."""
    for name, operation, n_examples in itertools.product(SETS, OPERATIONS, (1, 3)):
        if name != "raking" and not operation.startswith("jax"):
            space = sized(name, 12)
            with suppress(pp.PolyprojError):
                OPERATIONS[operation](space, scores_for(name, space, n_examples))()


def serve(connection):
    """Measure the cells that come, in a process that can be ended when one stalls."""
    while True:
        connection.send(None)
        for facts in measure(*connection.recv()):
            connection.send(facts)


class Worker:
    def __init__(self, limit):
        self.limit = limit
        self.start()

    def start(self):
        context = multiprocessing.get_context("fork")
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(other_end,), daemon=True)
        self.process.start()
        self.connection.recv()

    def measure(self, *cell):
        known = {"outcome": "stalled"}
        self.connection.send(cell)
        limit = self.limit + JAX_SECONDS * cell[2].startswith("jax")
        while self.connection.poll(limit):
            facts = self.connection.recv()
            if facts is None:
                return known
            known |= facts
        self.process.kill()
        self.start()
        return known


def measure_all(names, operations, limit):
    worker = Worker(limit)
    keys = ("set", "size", "operation", "examples")
    records = []
    for name, size in tqdm(list(itertools.product(names, SIZES))):
        for operation in operations:
            for n_examples in BATCHES:
                cell = (name, size, operation, n_examples)
                facts = worker.measure(*cell)
                records.append(dict(zip(keys, cell, strict=True)) | facts)
                if facts.get("seconds", math.inf) > SLOW:
                    break
            if operation in BASIC and records[-1]["outcome"] == "stalled" and n_examples == 1:
                break
    cells = pd.DataFrame(records, columns=[*keys, "outcome", "entries", "seconds", "peer", "ratio"])
    per_entry = cells.seconds / cells.entries
    of_smaller = per_entry.groupby([cells.set, cells.operation, cells.examples]).shift()
    return cells.assign(growth=per_entry / of_smaller)


def show(title, cells):
    formats = {"seconds": format_seconds, "ratio": "{:.2f}×".format, "growth": "{:.1f}×".format}
    table = cells.drop(columns=["entries", "outcome"]).dropna(axis=1, how="all")
    print(f"\n{title}\n{table.to_string(index=False, na_rep='', formatters=formats)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="NAME")
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--limit", type=float, default=4, help="seconds for two calls")
    parser.add_argument("--worst", type=int, default=20, help="cells to print of each kind")
    parser.add_argument("--csv", help="a file for all the cells")
    arguments = parser.parse_args()
    print(f"{describe_machine()}. Run `polyproj compile` first.")
    use_one_thread()
    warnings.simplefilter("ignore")
    warm_up()
    cells = measure_all(arguments.sets, arguments.operations, arguments.limit)
    if arguments.csv:
        cells.to_csv(arguments.csv, index=False)
    for outcome in ("stalled", "failed"):
        if (cells.outcome == outcome).any():
            show(outcome.capitalize(), cells[cells.outcome == outcome])
    show("By the ratio to a peer", cells.nsmallest(arguments.worst, "ratio"))
    show("By growth", cells.nlargest(arguments.worst, "growth"))
    print(f"\n{cells.outcome.value_counts().to_dict()}")
    print(
        f"Geometric mean of {cells.ratio.count()} ratios: {np.exp(np.log(cells.ratio).mean()):.1f}×"
    )


if __name__ == "__main__":
    main()
