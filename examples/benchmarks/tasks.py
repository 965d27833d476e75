"""Time the oracles of tagging, parsing, matching and transport beside their peers, on one thread.

    pip install -r examples/benchmarks/requirements.txt
    python examples/benchmarks/tasks.py [chain] [tree] [matching] [transport]

All inputs are generated. "ratio" is the peer's time over polyproj's.
"""

import argparse
from functools import partial

import numpy as np
from harness import Table, best_time, describe_machine, format_seconds, use_one_thread
from scipy.optimize import linear_sum_assignment

import polyproj as pp

SECONDS = 1.0


def timed(call):
    call()  # Compiles.
    return best_time(call, SECONDS)


def chain(rng):
    """Forward and backward on 32 padded sentences. Emissions are small early in training."""
    import torch
    from torchcrf import CRF

    import polyproj.torch as ppt

    torch.set_num_threads(1)
    for length, n_tags in ((40, 9), (40, 23)):
        tags = torch.tensor(rng.integers(n_tags, size=(32, length)))
        mask = torch.arange(length) < torch.tensor(rng.integers(10, length + 1, size=(32, 1)))
        for scale in (0.1, 1, 3):
            emissions = torch.tensor(scale * rng.normal(size=(*tags.shape, n_tags))).float()
            batch, peer = (emissions.requires_grad_(), tags, mask), CRF(n_tags, batch_first=True)

            def step(module, batch=batch):
                (value := module(*batch)).backward()
                return value.item()

            theirs, likelihood = timed(partial(step, peer))
            for surrogate in ("projection", "crf"):
                loss = ppt.ChainLoss(n_tags, surrogate=surrogate, reduction="sum")
                loss.load_state_dict(peer.state_dict())
                ours, value = timed(partial(step, loss))
                note = f"losses differ by {abs(value / likelihood + 1):.0e}" * (surrogate == "crf")
                case = f"ChainLoss, {surrogate}, {n_tags} tags, scale {scale}"
                yield case, ours, "pytorch-crf", theirs, note


def tree(rng):
    """One Euclidean projection on small scores, which spread it over many trees."""
    trees, scores = pp.Arborescence(40), 0.1 * rng.normal(size=(40, 40))

    class OnlyArgmax(pp.ConvexSet):
        pass

    pp.register_argmax(OnlyArgmax)(lambda _, scores: pp.argmax(trees, scores))
    ours, point = timed(partial(pp.project, trees, scores))
    theirs, other = timed(partial(pp.project, OnlyArgmax(trees.shape), scores))
    note = f"points differ by {np.abs(point - other).max():.0e}"
    yield "Arborescence(40), project", ours, "a registered argmax", theirs, note


def matching(rng):
    """Find the best partial matchings of noisy copies of points in the plane, some of them lost."""

    def scores_of(m, n):
        points = rng.random((max(m, n), 2))
        moved = rng.permutation(points)[:n] + 0.05 * rng.normal(size=(n, 2))
        return 0.15 - np.linalg.norm(points[:m, None] - moved, axis=2)

    def loop(all_scores):
        outputs = []
        for scores in all_scores:
            rows, columns = linear_sum_assignment(np.maximum(scores, 0), maximize=True)
            outputs.append(np.zeros(scores.shape, dtype=np.int64))
            outputs[-1][rows, columns] = scores[rows, columns] > 0
        return outputs

    cases = {f"{n} × {n}": [(n, n)] * 1000 for n in (10, 40)}
    cases["10 to 40 a side"] = rng.integers(10, 41, size=(1000, 2)).tolist()
    for name, shapes in cases.items():
        sets = [pp.Matching(*shape, partial=True) for shape in shapes]
        scores = [scores_of(*shape) for shape in shapes]
        if shapes.count(shapes[0]) == len(shapes):
            sets, scores = sets[0], np.array(scores)
        ours, best = timed(partial(pp.argmax, sets, scores))
        theirs, other = timed(partial(loop, scores))
        note = f"{sum(map(np.array_equal, best, other))} answers agree"
        yield f"1,000 partial matchings, {name}", ours, "SciPy's assignment", theirs, note


def transport(rng):
    """Entropic transport between two Gaussians on 100 bins, whose tails hold tiny masses."""
    import ot

    bins = np.arange(100.0)
    a, b = (np.exp(-((bins - mean) ** 2) / (2 * sd**2)) for mean, sd in ((20, 5), (60, 10)))
    a, b, costs = a / a.sum(), b / b.sum(), (np.subtract.outer(bins, bins) / 99) ** 2
    for epsilon in (1e-1, 1e-2, 1e-3):
        project = partial(pp.project, pp.Transport(a, b), -costs / epsilon, geometry="kl", tol=1e-9)
        ours, plan = timed(project)
        theirs, other = timed(
            partial(ot.sinkhorn, a, b, costs, epsilon, "sinkhorn_log", 10**5, 1e-9)
        )
        errors = [np.abs(np.append(u.sum(1) - a, u.sum(0) - b)).max() for u in (plan, other)]
        note = "residuals {:.0e} and {:.0e}".format(*errors)
        yield f"Transport, KL, epsilon {epsilon:g}", ours, "POT's log Sinkhorn", theirs, note


def main():
    tasks = {task.__name__: task for task in (chain, tree, matching, transport)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", help=f"some of {', '.join(tasks)} (default: all)")
    chosen = parser.parse_args().tasks or tasks
    if not set(chosen) <= set(tasks):
        parser.error(f"choose among {', '.join(tasks)}")
    use_one_thread()
    print(describe_machine())
    columns = {"case": "<42", "polyproj": ">9", "peer": "<19", "its time": ">9", "ratio": ">7"}
    table = Table(columns | {"check": "<"})
    for name in chosen:
        for case, ours, peer, theirs, note in tasks[name](np.random.default_rng(0)):
            times = format_seconds(ours), peer, format_seconds(theirs)
            table.add(case, *times, f"{theirs / ours:.1f}", note)


if __name__ == "__main__":
    main()
