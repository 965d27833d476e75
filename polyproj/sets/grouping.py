"""Which sets of a list are equal, and which differ only in their bounds and right-hand sides."""

import operator
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.oracles.recognition import blocks_of
from polyproj.sets.base import ConvexSet, check_is_set
from polyproj.sets.named.birkhoff import Birkhoff
from polyproj.sets.named.budget import Budget
from polyproj.sets.named.chain import Chain
from polyproj.sets.named.label_counts import LabelCounts
from polyproj.sets.named.order_simplex import OrderSimplex
from polyproj.sets.named.pairwise_orders import PairwiseOrders
from polyproj.sets.named.permutahedron import Permutahedron
from polyproj.sets.named.reals import Reals
from polyproj.sets.named.row_stochastic import RowStochastic
from polyproj.sets.named.simplex import Simplex
from polyproj.sets.named.unit_cube import UnitCube
from polyproj.sets.polytope import Polytope
from polyproj.sets.product import Product
from polyproj.sets.registry import registered_argmax, registered_projection

# Up to this many sets, the algorithm of each repays a call for each.
_FEW_SETS = 32
_FIXED_BY_SHAPE = (
    Birkhoff, Chain, OrderSimplex, PairwiseOrders, Reals, RowStochastic, Simplex, UnitCube,
)  # fmt: skip
_NAMED_POLYTOPES = (*_FIXED_BY_SHAPE, Budget, LabelCounts)
_LIMITS = ("lower", "upper", "row_lower", "row_upper")


@dataclass(frozen=True, eq=False)
class Family:
    """Declared sets with one matrix, and no auxiliary variable.

    Attributes
    ----------
    envelope : Polytope
        The same rows with the loosest of each limit, so that it holds every member.
    limits : tuple of ndarray
        Lower, upper, row lower and row upper, each with a row per member.
    """

    envelope: Polytope
    limits: tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups of a list. It refers to none of the sets.

    Attributes
    ----------
    kind : ndarray of shape (n,)
        Equal sets have the same number.
    family, member : ndarray of shape (n,)
        The set's place in `families`, or -1; and its row in that family's limits.
    """

    kind: Ints
    family: Ints
    member: Ints
    families: tuple[Family, ...]

    @cached_property
    def rows_by_part(self) -> list[Ints]:
        """The rows of each family, and of each distinct set that is in none."""
        return rows_by_label(np.where(self.family < 0, self.kind, -1 - self.family))

    def take(self, rows: Ints | slice) -> "Grouping":
        """Return the grouping of some of the sets."""
        return Grouping(self.kind[rows], self.family[rows], self.member[rows], self.families)


_recent: deque[tuple[list["weakref.ref[ConvexSet]"], Grouping]] = deque(maxlen=4)


def group_sets(sets: Sequence[Any]) -> Grouping:
    """Check and group a list of sets. The last few lists are remembered, but not kept alive."""
    for references, known in tuple(_recent):
        is_same = map(operator.is_, map(operator.call, references), sets)
        # A dead reference gives None, which the list may hold by mistake.
        if len(references) == len(sets) and all(is_same) and None not in sets:
            return known
    grouping = _group(sets)
    _recent.append((list(map(weakref.ref, sets)), grouping))
    return grouping


def rows_by_label(labels: Ints) -> list[Ints]:
    """Return the rising positions of each distinct label, in order of first occurrence."""
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []
    return sorted(groups, key=lambda rows: rows[0])


def _group(sets: Sequence[Any]) -> Grouping:
    identities = np.fromiter(map(id, sets), np.int64, len(sets))
    _, firsts, copies = np.unique(identities, return_index=True, return_inverse=True)
    alike: dict[object, list[int]] = {}
    for row in np.sort(firsts).tolist():
        alike.setdefault(_key(check_is_set(sets[row], f"item {row} of the list")), []).append(row)
    kind, family, member = np.full((3, len(sets)), -1)
    families: list[Family] = []
    for rows in alike.values():
        kind[rows] = rows[0]
        if len(rows) > 1 and _is_declared(first := sets[rows[0]]):
            limits, distinct, member[rows] = _distinct_limits([sets[row] for row in rows])
            kind[rows] = np.take(rows, distinct)[member[rows]]
            if _gains_from_sharing(first, len(distinct)):
                family[rows] = len(families)
                families.append(Family(_envelope(first, limits), limits))
    return Grouping(kind, family, member, tuple(families)).take(firsts[copies])


def _key(convex_set: Any) -> object:
    """Return what equal sets share, and declared sets with one matrix."""
    set_type = type(convex_set)
    if _is_declared(convex_set):
        system = convex_set._linear_system()
        arrays = system.matrix.indptr, system.matrix.indices, system.matrix.data, system.integer
        return (convex_set.shape, *map(np.ndarray.tobytes, arrays))
    if set_type in _FIXED_BY_SHAPE:
        return set_type, convex_set.shape
    if set_type is Budget:
        return set_type, convex_set.shape, convex_set.lower, convex_set.upper
    if set_type is LabelCounts:
        return set_type, convex_set.shape, tuple(convex_set.counts)
    if set_type is Permutahedron:
        return set_type, convex_set.weights.tobytes()
    if set_type is Product:
        return set_type, *(id(f) if _is_declared(f) else _key(f) for f in convex_set.sets)
    return id(convex_set)


def _is_declared(convex_set: ConvexSet) -> bool:
    """Return whether the set's rows are all that the oracles know of it."""
    if type(convex_set) is Polytope:
        return True
    if not isinstance(convex_set, Polytope) or isinstance(convex_set, _NAMED_POLYTOPES):
        return False
    return not (
        registered_projection(convex_set, "euclidean")
        or registered_projection(convex_set, "kl")
        or registered_argmax(convex_set)
    )


def _distinct_limits(sets: Sequence[Polytope]) -> tuple[tuple[Floats, ...], Ints, Ints]:
    """Return the distinct limits, the first set with each, and which of them each set has."""
    systems = [each._linear_system() for each in sets]
    limits = [np.array(list(map(operator.attrgetter(name), systems))) for name in _LIMITS]
    varying = np.hstack([limit[:, (limit != limit[0]).any(axis=0)] for limit in limits])
    seen: dict[bytes, int] = {}
    member = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in varying])
    distinct = np.unique(member, return_index=True)[1]
    return tuple(limit[distinct] for limit in limits), distinct, member


def _gains_from_sharing(first: Polytope, n_members: int) -> bool:
    if n_members == 1 or first._linear_system().has_auxiliary:
        return False
    return n_members > _FEW_SETS or blocks_of(first) is None


def _envelope(first: Polytope, limits: tuple[Floats, ...]) -> Polytope:
    lower, upper, row_lower, row_upper = limits
    system = replace(
        first._linear_system(),
        lower=lower.min(axis=0),
        upper=upper.max(axis=0),
        row_lower=row_lower.min(axis=0),
        row_upper=row_upper.max(axis=0),
    )
    return Polytope._of(replace(first._declaration, system=system))
