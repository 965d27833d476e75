"""``polyproj compile``: fill the cache of compiled kernels, by running each on a small input."""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import polyproj as pp
from polyproj.cli.notation import NAMES, small_set
from polyproj.cli.output import Say
from polyproj.core.geometry import GEOMETRIES

_BATCH_SIZES = (1, 20)  # A batch and a single example have different solvers.


def add_to(commands: Any) -> argparse.ArgumentParser:
    """Add the command to a parser's subcommands."""
    summary = "compile every solver now, so that no later process waits for the compiler"
    parser: argparse.ArgumentParser = commands.add_parser(
        "compile", help=summary, description=summary
    )
    return parser


def run(_: argparse.Namespace, say: Say) -> dict[str, Any]:
    """Report the time that each part took."""
    seconds = {}
    for name, exercise in _exercises():
        start = time.perf_counter()
        exercise()
        seconds[name] = time.perf_counter() - start
        say(f"{name:<18}{seconds[name]:5.1f} s")
    return {"seconds": seconds}


def _exercises() -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield the parts of the work, with their names. Together they must reach every kernel."""
    yield "declared sets", _use_declared_sets
    for name in NAMES:
        yield name, partial(_use_named_sets, name)
    yield "training", _train


def _use_declared_sets() -> None:
    listed = pp.binary(10)
    by_a_forest = pp.binary(60)
    for_the_simplex_method = pp.real(6, 0, 1)
    for y in (listed, by_a_forest, for_the_simplex_method):
        declared = pp.Polytope(y, [y[:-1] + y[1:] <= 1, y.sum() <= y.size // 3])
        _use(declared)
        _use(pp.Hull.of(declared))

    scores = np.random.default_rng(0).normal(size=(20, 6))
    pp.project(pp.Budget(6, upper=2), scores, weights=np.exp(scores))
    pp.project(pp.Arborescence(3), np.ones((3, 3)), geometry="logistic")  # It adds cuts.

    pp.project(pp.PairwiseOrders(40), np.random.default_rng(0).normal(size=780))  # By sweeps.

    dense = pp.real(30, -1, 1)
    rows = np.random.default_rng(0).normal(size=(30, 30))
    pp.project(pp.Polytope(dense, rows @ dense <= 1), rows)  # From an active set.
    weights = pp.real((3, 600), lower=0)
    margins = [weights.sum(axis=1) == 1, weights[:, :300].sum() == 1]
    pp.project(pp.Polytope(weights, margins), np.zeros((3, 600)), geometry="kl")  # By scaling.

    y = pp.binary(4)
    auxiliary = pp.binary(2)
    _use(pp.Polytope(y, [y[:2] + y[2:] >= 2 * auxiliary]))
    _use(pp.DynamicProgram(2, 0, lambda _: [([0], []), ([1], [])]))


def _use_named_sets(name: str) -> None:
    sets = [small_set(name, size) for size in (4, 5)]
    _use(sets[0])
    with suppress(pp.InputError, pp.UnboundedError):
        pp.argmax(sets, [np.ones(convex_set.shape) for convex_set in sets])


def _use(convex_set: "pp.ConvexSet") -> None:
    """Call every oracle on the set, for one example and for a batch."""
    calls: list[Callable[..., Any]] = [
        pp.contains,
        pp.argmax,
        partial(pp.top_k, k=2),
        partial(pp.sample, n=2),
        pp.marginals,
        _differentiate_marginals,
    ]
    for geometry in GEOMETRIES:
        calls.append(partial(_differentiate, geometry=geometry))
    for n_examples in _BATCH_SIZES:
        scores = np.random.default_rng(0).normal(size=(n_examples, *convex_set.shape))
        for call in calls:
            with suppress(pp.InputError, pp.UnboundedError):  # Not every set takes every call.
                call(convex_set, scores)


def _differentiate_marginals(convex_set: "pp.ConvexSet", scores: Any) -> None:
    from polyproj.oracles.inference import marginals_slope
    from polyproj.sets.batch import read_sets

    marginals_slope(read_sets(convex_set), scores, scores)


def _differentiate(convex_set: "pp.ConvexSet", scores: Any, geometry: Any) -> None:
    pp.project_vjp(convex_set, scores, scores, geometry=geometry)


def _train() -> None:
    X = np.random.default_rng(0).normal(size=(20, 2))
    pp.StructuredPredictor(pp.UnitCube(2), surrogate="hinge", tol=0.5).fit(X, X > 0)
    pp.PartsPredictor(pp.UnitCube(2), surrogate="hinge", tol=0.5).fit(X[:, :, None], X > 0)
    sentences = list(X.reshape(10, 4, 1))
    tags = list((X > 0).astype(int).reshape(10, 4))
    for surrogate in ("projection", "crf"):
        tagger = pp.SequenceTagger(surrogate=surrogate, tol=0.5)
        tagger.fit(sentences, tags)
        tagger.predict([np.ones((4, 1))])
