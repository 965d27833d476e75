"""Which methods the oracles take on a set, and why."""

import time
from dataclasses import dataclass

import numpy as np

from polyproj.core.errors import InputError, SolverError, UnboundedError
from polyproj.core.geometry import Geometry
from polyproj.diagnostics.relaxation import Relaxation
from polyproj.diagnostics.tables import title_of
from polyproj.oracles.dispatch import METHODS, split
from polyproj.oracles.methods import specialized
from polyproj.oracles.projection import project_flat
from polyproj.oracles.recognition import blocks_of
from polyproj.oracles.routes import argmax_route, few_outputs
from polyproj.sets.base import ConvexSet, is_built_in
from polyproj.sets.outputs import has_outputs, output_system
from polyproj.sets.polytope import Polytope
from polyproj.solvers.linear.conflicts import explain_empty
from polyproj.solvers.presolve import presolve

_SECONDS = 1.0
_NEGATIVE = -1e-13


@dataclass(frozen=True)
class Choice:
    """The method that is tried first, or None if there is none, and why."""

    method: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.method or 'none'}: {self.reason}"


def whole_set_methods(convex_set: ConvexSet, geometry: Geometry) -> list[str]:
    """Return the methods that apply to the set without splitting it, in the order of "auto"."""
    return [name for name, method in METHODS.items() if not method.obstacle(convex_set, geometry)]


def projection_choice(convex_set: ConvexSet, geometry: Geometry) -> Choice:
    """Return how a set that is not empty is projected. Of blocks, the most general method."""
    choice = _first_method(convex_set, geometry)
    if geometry == "euclidean" or choice.method is None:
        return choice
    try:
        cause = _outside_orthant(convex_set, time.monotonic() + _SECONDS)
    except SolverError:
        return Choice(choice.method, f"{choice.reason}; it needs u >= 0, which was not settled")
    return choice if cause is None else Choice(None, f"KL is not defined here, as {cause}")


def decoding_choice(convex_set: ConvexSet) -> Choice:
    """Return how `argmax`, and so `decode`, searches the outputs."""
    if not has_outputs(convex_set):
        return Choice(None, "the set has no outputs")
    for part in [block.set for block in blocks_of(convex_set) or ()] or [convex_set]:
        is_listed = has_outputs(part) and argmax_route(part).name == "listed"
        outputs, system = few_outputs(part) if is_listed else None, output_system(part)
        if outputs is not None and not len(outputs) and system is not None:
            return Choice(None, str(explain_empty(system)))
    route = argmax_route(convex_set)
    return Choice(route.name, route.reason)


def _first_method(convex_set: ConvexSet, geometry: Geometry) -> Choice:
    if blocks := split(convex_set, geometry):
        parts = [(title_of(block.set), _first_method(block.set, geometry)) for block in blocks]
        if stuck := [f"in {title}, {part.reason}" for title, part in parts if not part.method]:
            return Choice(None, stuck[0])
        method = max((str(part.method) for _, part in parts), key=list(METHODS).index)
        if len(blocks) == 1 == len(blocks[0].columns) and method == specialized.NAME:
            return Choice(method, f"it is recognised as {parts[0][0]}")
        kinds = dict.fromkeys(
            f"{type(block.set).__name__} by {part.method}"
            for block, (_, part) in zip(blocks, parts, strict=True)
        )
        return Choice(method, f"block by block, {', '.join(kinds)}")
    obstacles: list[str] = []
    for name, module in METHODS.items():
        if not (obstacle := module.obstacle(convex_set, geometry)):
            own = f"{type(convex_set).__name__} has its own projection"
            return Choice(name, "; ".join(obstacles) or own)
        obstacles.append(obstacle)
    return Choice(None, "; ".join(obstacles))


def _outside_orthant(convex_set: ConvexSet, deadline: float) -> str | None:
    """Say how the set leaves u ≥ 0, if it does. Unlike `project`, give up at the deadline."""
    if not isinstance(convex_set, Polytope):
        if blocks := split(convex_set, "kl"):
            causes = (_outside_orthant(block.set, deadline) for block in blocks)
            return next(filter(None, causes), None)
        return _refusal(convex_set) if is_built_in(convex_set) else None
    system = convex_set._linear_system()
    if np.all(system.lower[: system.size] >= 0):
        return None
    relaxation = Relaxation(system, deadline)
    for column in np.flatnonzero(presolve(system).limits.lower[0, : system.size] < 0).tolist():
        try:
            point = relaxation.vertex(-1.0 * (np.arange(system.size) == column))
            is_negative = point is not None and point[column] < _NEGATIVE
        except UnboundedError:
            is_negative = True
        if is_negative:
            return f"{system.labels.column(column)} can be negative"
    return None


def _refusal(convex_set: ConvexSet) -> str | None:
    try:
        project_flat(convex_set, np.zeros((1, convex_set.size)), "kl")
    except InputError as error:
        return f"project refuses it ({error})"
    return None
