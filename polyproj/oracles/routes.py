"""Which way `argmax` goes on a set. It depends on the set alone, so that ties are repeatable."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from polyproj.core.arrays import Floats
from polyproj.oracles.recognition import blocks_of, is_own_hull
from polyproj.sets.base import ConvexSet
from polyproj.sets.hull import Hull, given_vertices, outputs_owner
from polyproj.sets.outputs import has_outputs, list_outputs, output_system, require_outputs
from polyproj.sets.registry import registered_argmax

# Up to here, scoring every output takes less time than one call to the solver.
_MAX_OUTPUTS = 8192
_MAX_ENTRIES = 1 << 22
_SOLVERS = "compiled where its answer can be proved, and otherwise by HiGHS"


@dataclass(frozen=True)
class Route:
    """A way to maximise, and why it was chosen."""

    name: Literal["specialized", "blocks", "listed", "solver"]
    reason: str


def argmax_route(convex_set: ConvexSet, *, relax: bool = False) -> Route:
    """Return the route that `argmax` takes; raise if the set has no outputs."""
    require_outputs(convex_set)
    if isinstance(convex_set, Hull):
        return _hull_route(convex_set, relax)
    system = output_system(convex_set)
    loosened = relax and system is not None and bool(system.integer.any())
    if registered_argmax(convex_set) and (not loosened or is_own_hull(convex_set)):
        return Route("specialized", f"{type(convex_set).__name__} has its own argmax")
    blocks = blocks_of(convex_set)
    # Free variables come back as Reals, which has no argmax, though the declaration has one.
    if blocks and all(has_outputs(block.set) for block in blocks):
        n_copies = sum(len(block.columns) for block in blocks)
        kinds = ", ".join(dict.fromkeys(type(block.set).__name__ for block in blocks))
        if n_copies == 1:
            return Route("blocks", f"it is recognised as {kinds}")
        return Route("blocks", f"it falls into {n_copies} independent blocks ({kinds})")
    if relax or system is None or not system.integer.any():
        return Route("solver", f"a linear program: the simplex method, {_SOLVERS}")
    if (outputs := few_outputs(convex_set)) is not None:
        return Route("listed", f"its {len(outputs)} outputs are listed once, and all are scored")
    return Route(
        "solver", f"its outputs are not listed, so an integer program: branch and bound, {_SOLVERS}"
    )


def _hull_route(hull: Hull, relax: bool) -> Route:
    """Keep `relax` from the rows that define the outputs, as a hull is its own relaxation."""
    if (vertices := given_vertices(hull)) is not None:
        reason = f"its {len(vertices)} vertices are all scored"
        return Route("specialized" if relax and registered_argmax(hull) else "listed", reason)
    route = argmax_route(outputs_owner(hull))
    return Route("specialized", route.reason) if relax else route


def few_outputs(convex_set: ConvexSet) -> Floats | None:
    """Return a hull's or an integer program's outputs, if scoring all is the fastest argmax."""
    if (vertices := given_vertices(convex_set)) is not None:
        return vertices
    system = output_system(convex_set)
    if system is None or not np.all(system.integer):
        return None
    return list_outputs(convex_set, min(_MAX_OUTPUTS, _MAX_ENTRIES // max(1, system.n_columns)))
