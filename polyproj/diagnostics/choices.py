"""The plans of the oracles, put into words."""

import time
from dataclasses import dataclass

import numpy as np

from polyproj.core.errors import InputError, SolverError, UnboundedError
from polyproj.core.geometry import GEOMETRIES, Geometry
from polyproj.core.system import LinearSystem
from polyproj.diagnostics.survey import Relaxation
from polyproj.diagnostics.tables import title_of
from polyproj.oracles.argmax_methods import ARGMAX
from polyproj.oracles.counting import amount, count
from polyproj.oracles.in_lock_step import FEWEST_EXAMPLES, has_lanes
from polyproj.oracles.narrowed import without_base
from polyproj.oracles.plan import Method, plan
from polyproj.oracles.projection import AMONG, project_flat
from polyproj.oracles.projection_methods import METHOD_NAMES, PROJECTION
from polyproj.sets.base import ConvexSet, is_built_in
from polyproj.sets.blocks import Block
from polyproj.sets.hull import outputs_owner
from polyproj.sets.on_demand import on_demand
from polyproj.sets.outputs import forest_of, output_system, recurrence_of
from polyproj.sets.polytope import Polytope
from polyproj.solvers.forest.compiling import QUICK
from polyproj.solvers.linear.conflicts import explain_empty
from polyproj.solvers.polyhedral.domain import doubtful_bounds

_SECONDS = 1.0  # For settling whether a set lies in a geometry's domain; then the report says so.
_ROUNDING = 1e-13  # A vertex that leaves the domain by less is taken to lie on its edge.

_INTEGER_PROGRAM = "it has no small forest, so an integer program: branch and bound"
_LOCK_STEP = (
    f"{FEWEST_EXAMPLES} or more examples with moderate scores go to polyhedral, in lock step"
)
_SOLVERS = "compiled where its answer can be proved, and otherwise by HiGHS"


@dataclass(frozen=True)
class Choice:
    """The method that is tried first, or None if there is none, and why."""

    method: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.method or 'none'}: {self.reason}"


def whole_set_methods(convex_set: ConvexSet, geometry: Geometry) -> list[str]:
    """Return the methods that apply to the set without splitting it, in the order of "auto"."""
    plans = {name: plan(convex_set, PROJECTION, geometry, AMONG[name]) for name in METHOD_NAMES}
    return [name for name, its in plans.items() if isinstance(its.method, Method)]


def projection_choice(convex_set: ConvexSet, geometry: Geometry) -> Choice:
    """Return how a set that is not empty is projected. Of blocks, the most general method."""
    choice = _first_method(convex_set, geometry)
    if choice.method is not None and _takes_lock_step(convex_set, geometry):
        choice = Choice(choice.method, f"{choice.reason}; {_LOCK_STEP}")
    if geometry == "euclidean" or choice.method is None:
        return choice
    try:
        cause = _outside_domain(convex_set, geometry, time.monotonic() + _SECONDS)
    except SolverError:
        domain = GEOMETRIES[geometry].domain
        return Choice(choice.method, f"{choice.reason}; it needs {domain}, which was not settled")
    if cause is None:
        return choice
    return Choice(None, f"it is not defined here, as {cause}")


def decoding_choice(convex_set: ConvexSet) -> Choice:
    """Return how `argmax`, and so `decode`, searches the outputs."""
    convex_set = outputs_owner(convex_set)
    chosen = plan(convex_set, ARGMAX, False)
    method = chosen.name
    system = output_system(convex_set)
    if not method:
        return Choice(method, "the set has no outputs")
    if method == "blocks":
        return _decoding_by_blocks(chosen.blocks)
    if method == "on demand":
        return Choice(method, "the solver, with constraints added as its answer breaks them")
    if method == "listed" and system is None:
        return Choice(method, f"its {count(convex_set)} vertices are all scored")
    if method == "forest" and recurrence_of(convex_set):
        return Choice(method, "the best derivation of its recurrence")
    if method in ("listed", "forest") and system is not None:
        forest = forest_of(convex_set, QUICK)
        if forest:
            return _decoding_by_forest(convex_set, system, method, forest.n_nodes)
    if method == "network":
        return Choice(method, "its outputs are flows: the network simplex method")
    if method == "solver" and system is not None:
        kind = _INTEGER_PROGRAM if system.integer.any() else "a linear program: the simplex method"
        return Choice(method, f"{kind}, {_SOLVERS}")
    if method == "cvxpy":
        return Choice(method, "a conic program: Clarabel, and then Newton steps")
    if method == "base" and isinstance(convex_set, Polytope):
        first = f"the argmax of {title_of(convex_set._base)}"
        others = decoding_choice(without_base(convex_set))
        if on_demand(convex_set):
            others = Choice("on demand", "the solver, with constraints added as it needs them")
        return Choice(method, f"{first}; where that breaks an extra rule, {others}")
    return Choice(method, f"{convex_set._kind.__name__} has its own argmax")


def _decoding_by_blocks(blocks: tuple[Block, ...]) -> Choice:
    for block in blocks:
        choice = decoding_choice(block.set)
        if not choice.method:
            return choice
    n_copies = sum(len(block.columns) for block in blocks)
    kinds = ", ".join(dict.fromkeys(block.set._kind.__name__ for block in blocks))
    if n_copies > 1:
        return Choice("blocks", f"it falls into {n_copies} independent blocks ({kinds})")
    return Choice("blocks", f"it is recognised as {kinds}")


def _decoding_by_forest(
    convex_set: ConvexSet, system: LinearSystem, method: str, n_nodes: int
) -> Choice:
    n_outputs = count(convex_set)
    if not n_outputs:
        return Choice(None, str(explain_empty(system)))
    size = f"{n_nodes:,} nodes, with {amount(n_outputs)} outputs"
    ties = "their list" if method == "listed" else "the integer solver"
    return Choice(method, f"a forest of {size}; {ties} settles ties")


def _first_method(convex_set: ConvexSet, geometry: Geometry) -> Choice:
    """Return the plan's method. Its reason is what stood in the way of the more special ones."""
    chosen = plan(convex_set, PROJECTION, geometry)
    blocks = chosen.blocks
    if chosen.name == "on demand":
        return Choice("polyhedral", "its constraints are added as a projection breaks them")
    if not blocks:
        obstacles = "; ".join(why for name, why in chosen.obstacles.items() if name != "on demand")
        name = convex_set._kind.__name__
        return Choice(chosen.name, obstacles or f"{name} has its own projection")

    methods = []
    summaries = []
    for block in blocks:
        choice = _first_method(block.set, geometry)
        if not choice.method:
            return Choice(chosen.name, f"in {title_of(block.set)}, {choice.reason}")
        methods.append(choice.method)
        summaries.append(f"{block.set._kind.__name__} by {choice.method}")
    most_general = max(methods, key=METHOD_NAMES.index)
    n_copies = sum(len(block.columns) for block in blocks)
    if n_copies == 1 and most_general == "specialized":
        return Choice(most_general, f"it is recognised as {title_of(blocks[0].set)}")
    return Choice(most_general, f"block by block, {', '.join(dict.fromkeys(summaries))}")


def _takes_lock_step(convex_set: ConvexSet, geometry: Geometry) -> bool:
    """Tell whether a batch may leave the own projection of the set, or of one of its blocks."""
    chosen = plan(convex_set, PROJECTION, geometry)
    if chosen.name == "blocks":
        return any(_takes_lock_step(block.set, geometry) for block in chosen.blocks)
    return chosen.shortcut is not None and has_lanes(convex_set, geometry)


def _outside_domain(convex_set: ConvexSet, geometry: Geometry, deadline: float) -> str | None:
    """Say how the set leaves the geometry's domain, if it does. Give up at the deadline."""
    if convex_set._routines:
        return None
    if isinstance(convex_set, Polytope):
        return _entry_outside_domain(convex_set._linear_system(), geometry, deadline)
    blocks = plan(convex_set, PROJECTION, geometry).blocks
    for block in blocks:
        cause = _outside_domain(block.set, geometry, deadline)
        if cause:
            return cause
    if not blocks and is_built_in(convex_set):
        return _refusal(convex_set, geometry)
    return None


def _entry_outside_domain(system: LinearSystem, geometry: Geometry, deadline: float) -> str | None:
    """Push each doubtful entry towards the end of the domain, and name one that passes it."""
    relaxation = Relaxation(system, deadline)
    for column, sign, end in doubtful_bounds(system, geometry):
        scores = np.zeros(system.size)
        scores[column] = sign
        try:
            point = relaxation.vertex(scores)
            leaves = point is not None and sign * (point[column] - end) > _ROUNDING
        except UnboundedError:
            leaves = True
        if leaves:
            fault = "exceed 1" if end else "be negative"
            return f"{system.labels.column(column)} can {fault}"
    return None


def _refusal(convex_set: ConvexSet, geometry: Geometry) -> str | None:
    try:
        project_flat(convex_set, np.zeros((1, convex_set.size)), geometry)
    except InputError as error:
        return f"project refuses it ({error})"
    return None
