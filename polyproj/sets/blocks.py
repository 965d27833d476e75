"""A set as independent blocks."""

from dataclasses import replace

import numpy as np

from polyproj.core.arrays import Ints
from polyproj.core.memo import per_set
from polyproj.dsl.system import LinearSystem
from polyproj.dsl.terms import offsets
from polyproj.oracles.recognition.block import Block
from polyproj.oracles.recognition.families import named_matches
from polyproj.sets.base import ConvexSet
from polyproj.sets.hull import Hull, outputs_owner
from polyproj.sets.named.birkhoff import Birkhoff
from polyproj.sets.named.budget import Budget
from polyproj.sets.named.chain import Chain
from polyproj.sets.named.label_counts import LabelCounts
from polyproj.sets.named.order_simplex import OrderSimplex
from polyproj.sets.named.reals import Reals
from polyproj.sets.named.row_stochastic import RowStochastic
from polyproj.sets.named.simplex import Simplex
from polyproj.sets.named.unit_cube import UnitCube
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product
from polyproj.solvers.structure.canonical import canonical_form, only_rows
from polyproj.solvers.structure.components import Components
from polyproj.solvers.structure.general import (
    PartLabels,
    equal_components,
    general_parts,
    part_of,
)

_NAMED_POLYTOPES = (Birkhoff, Budget, Chain, OrderSimplex, Reals, RowStochastic, Simplex, UnitCube)
# Their rows give the hull of their outputs and no more.
_INTEGRAL = (Birkhoff, Budget, Chain, LabelCounts, OrderSimplex, RowStochastic, Simplex, UnitCube)
_MOST_NAMED_KINDS = 128


@per_set
def blocks_of(convex_set: ConvexSet) -> tuple[Block, ...] | None:
    """Return blocks that partition the set's entries, or None if nothing is gained.

    The set is exactly the product of the blocks, for `project` and `argmax` alike. A named block
    may have fewer outputs: only the vertices, where the variables were declared real or where it
    is a permutahedron.
    """
    if isinstance(convex_set, Product):
        return _factors(convex_set)
    if (owner := outputs_owner(convex_set)) is not convex_set:
        return _hulls_of_blocks(owner)
    if not isinstance(convex_set, Polytope) or type(convex_set) in _NAMED_POLYTOPES:
        return None
    system = convex_set._linear_system()
    if isinstance(system.labels, PartLabels):  # It is a block already.
        return None
    restricting = _without_idle_rows(system)
    return None if restricting is None else _split(restricting)


def components_of(polytope: Polytope) -> tuple[Block, ...] | None:
    """Return every independent part as declared, so with all its outputs; None if there is one."""
    system = _without_idle_rows(polytope._linear_system())
    if system is None or (components := _tied_components(system)) is None or components.count == 1:
        return None
    kinds = equal_components(system, components, np.ones(components.count, dtype=bool))
    return tuple(_general_block(system, components, components.columns(kind)) for kind in kinds)


def is_own_hull(convex_set: ConvexSet) -> bool:
    """Return whether a set with outputs is known to be their convex hull, and no relaxation."""
    if isinstance(convex_set, Product):
        return all(map(is_own_hull, convex_set.sets))
    return not isinstance(convex_set, Polytope) or type(convex_set) in _INTEGRAL


def _hulls_of_blocks(owner: ConvexSet) -> tuple[Block, ...] | None:
    """Return the blocks of ``Hull.of(owner)``: the hull of a product is the product of hulls."""
    if _needs_no_hull(owner):
        return (Block(owner, np.arange(owner.size)[None]),)
    blocks = blocks_of(owner)
    if blocks is None:
        return None
    return tuple(b if _needs_no_hull(b.set) else Block(Hull.of(b.set), b.columns) for b in blocks)


def _needs_no_hull(convex_set: ConvexSet) -> bool:
    continuous = isinstance(convex_set, Polytope) and not convex_set._linear_system().integer.any()
    return continuous or is_own_hull(convex_set)


def _factors(product: Product) -> tuple[Block, ...]:
    starts = offsets([factor.size for factor in product.sets])
    copies: dict[object, list[int]] = {}
    for number, factor in enumerate(product.sets):
        copies.setdefault(_kind(factor), []).append(number)
    firsts = [(product.sets[numbers[0]], numbers) for numbers in copies.values()]
    return tuple(Block(first, starts[at, None] + np.arange(first.size)) for first, at in firsts)


def _kind(factor: ConvexSet) -> object:
    """Return a key that only equal sets share."""
    if type(factor) is Budget:
        return Budget, factor.shape, factor.lower, factor.upper
    return (type(factor), factor.shape) if type(factor) in _NAMED_POLYTOPES else id(factor)


def _without_idle_rows(system: LinearSystem) -> LinearSystem | None:
    """Drop the rows that have no entry or no bound; None if one is false, as 0 = 1 is."""
    is_empty = np.diff(system.matrix.indptr) == 0
    if (is_empty & ((system.row_lower > 0) | (system.row_upper < 0))).any():
        return None
    rows = np.flatnonzero(~is_empty & ~(np.isinf(system.row_lower) & np.isinf(system.row_upper)))
    labels = PartLabels(system.labels, rows, np.arange(system.n_columns))
    return replace(only_rows(system, rows), labels=labels)


def _tied_components(system: LinearSystem) -> Components | None:
    """Return None if auxiliary variables are tied to no entry: in no block, they may conflict."""
    components = Components(system)
    return components if components.tally(components.of_column[: system.size]).all() else None


def _general_block(system: LinearSystem, components: Components, copies: Ints) -> Block:
    part = part_of(system, components, copies)
    return Block(part, np.ascontiguousarray(copies[:, : part.size]))


def _split(system: LinearSystem) -> tuple[Block, ...] | None:
    if (components := _tied_components(system)) is None:
        return None
    matches = named_matches(canonical_form(system, components))
    largest = sorted(matches, key=lambda match: -match.columns.size)[:_MOST_NAMED_KINDS]
    blocks = [Block(match.build(), match.columns) for match in largest]
    left = np.ones(components.count, dtype=bool)
    for block in blocks:
        left[components.of_column[block.columns]] = False
    for copies in general_parts(system, components, left):
        if copies.shape[1] == system.n_columns:
            return None
        blocks.append(_general_block(system, components, copies))
    return tuple(sorted(blocks, key=lambda block: block.columns.min()))
