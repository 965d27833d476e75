"""What a set's outputs are: whether it has any, of what kind, their forest and their list.

A set describes its outputs in one of seven ways: by their list, by its factors, by a recurrence, by
constraints, by a separation routine, by cones, or only by its argmax. `_description` picks the way,
and each way answers the same questions. What a type states or registers goes ahead of that answer,
so a named set need not build its constraints.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints, read_only
from polyproj.core.errors import InfeasibleError, InputError, UnboundedError, blaming
from polyproj.core.memo import per_set
from polyproj.core.system import LinearSystem
from polyproj.sets.ambiguity import ambiguity_of, output_derived_twice
from polyproj.sets.base import ConvexSet
from polyproj.sets.blocks import Block, FactoredSet, over_blocks
from polyproj.sets.cones import ConicSet
from polyproj.sets.hull import averages_of, given_vertices, outputs_owner
from polyproj.sets.naming import BINARY_ENTRIES, NamedPolytope
from polyproj.sets.on_demand import on_demand, relaxation
from polyproj.sets.polytope import Polytope
from polyproj.sets.recurrence import Recurrence
from polyproj.sets.registry import flat_result, registered, shaped
from polyproj.solvers.forest.automata import as_automaton
from polyproj.solvers.forest.compiling import QUICK, THOROUGH, compile_forest, in_whole_numbers
from polyproj.solvers.forest.direct import EDGE_WORK
from polyproj.solvers.forest.graph import Forest
from polyproj.solvers.forest.queries import all_outputs, best_outputs
from polyproj.solvers.forest.restricting import restricted
from polyproj.solvers.linear.checks import implied_bounds, rounded_inwards
from polyproj.solvers.linear.conflicts import explain_empty
from polyproj.solvers.linear.program import LinearProgram, are_outputs
from polyproj.solvers.problem import DEFAULT_TOL

MAX_LISTED_ENTRIES = 1 << 25  # 256 MiB as float64.
_N_PROBES = 64  # More calls to an argmax would find a rarer output that is not 0/1.
_FEW_OUTPUTS = 8192  # Up to here, scoring every output takes less time than one solver call.
_FEW_ENTRIES = 1 << 22  # The same, for the entries of the whole list.
_TINY_SIZE = 8  # The points of so many 0/1 entries are all tried.
_MOST_AVERAGED = 4096  # Each output of a hull costs the solver an auxiliary variable.
_TOO_LARGE = "its forest is too large"


def output_system(convex_set: ConvexSet) -> LinearSystem | None:
    """Return the rows whose integer points are the set's outputs, if such rows define them."""
    convex_set = outputs_owner(convex_set)
    if not convex_set._has_rows_at_hand:
        return None
    if isinstance(convex_set, Polytope) and not convex_set._only_projects:
        return convex_set._linear_system()
    return None


def has_outputs(convex_set: ConvexSet) -> bool:
    """Return whether `argmax` and `decode` apply to the set."""
    owner = outputs_owner(convex_set)
    if registered("argmax", owner):
        return True
    return _description(owner).is_searchable()


def require_outputs(convex_set: ConvexSet) -> None:
    """Raise unless `argmax` and `decode` apply to the set."""
    if not has_outputs(convex_set):
        raise no_outputs(convex_set)


def no_outputs(convex_set: ConvexSet) -> InputError:
    """Return the error for a set that has no outputs."""
    return InputError(
        f"{type(outputs_owner(convex_set)).__name__} has no outputs to search: pass the set "
        "of the outputs themselves, not one that only serves to project on, or give it an "
        "argmax with register_argmax"
    )


def is_own_hull(convex_set: ConvexSet) -> bool:
    """Return whether the set is the hull of its outputs, by its type or as no variable is whole."""
    if convex_set.traits.own_hull:
        return True
    if not isinstance(convex_set, Polytope):
        return False
    return not convex_set._declaration.closed().system.integer.any()


@per_set
def is_binary(convex_set: ConvexSet) -> bool:
    """Return whether all outputs are 0/1. A set known only by its argmax is judged on a sample."""
    owner = outputs_owner(convex_set)
    if isinstance(owner, NamedPolytope) and owner._entries == BINARY_ENTRIES:
        return True
    return _description(owner).is_binary()


@per_set
def forest_of(convex_set: ConvexSet, effort: float) -> Forest | None:
    """Return the outputs as a forest, if this effort, QUICK or THOROUGH, makes one."""
    # Sets with the same outputs share one forest, that of the set with the fewest constraints.
    plainest = convex_set._tightens or outputs_owner(convex_set)
    if plainest is not convex_set:
        return forest_of(plainest, effort)
    if effort > QUICK:
        quick_forest = forest_of(convex_set, QUICK)
        if quick_forest:
            return quick_forest
    builder = registered("forest", convex_set)
    if builder:
        return cast(Forest | None, builder.function(convex_set, effort))
    return _description(convex_set).forest(effort)


def no_forest(convex_set: ConvexSet, effort: float = THOROUGH) -> str | None:
    """Say why the set has no forest, or return None."""
    if forest_of(convex_set, effort):
        return None
    owner = outputs_owner(convex_set)
    if registered("forest", owner):
        return _TOO_LARGE
    return _description(owner).why_no_forest(effort)


@per_set
def list_outputs(convex_set: ConvexSet, limit: int) -> Floats | None:
    """Return every output as read-only flat rows; None if over `limit`, or too hard to find."""
    owner = outputs_owner(convex_set)
    vertices = given_vertices(owner)
    if vertices is None:
        vertices = _by_trying_all(owner)
    if vertices is not None:
        if len(vertices) <= limit:
            return vertices
        return None
    effort = QUICK if limit <= _FEW_OUTPUTS else THOROUGH
    forest = forest_of(owner, effort)
    if forest is None:
        return None
    most_that_fit = MAX_LISTED_ENTRIES // max(1, owner.size)
    outputs = all_outputs(forest, owner.size, min(limit, most_that_fit))
    if outputs is not None:
        outputs.flags.writeable = False
    return outputs


def _by_trying_all(owner: ConvexSet) -> Floats | None:
    """List a tiny program's outputs with no forest, whose kernels take seconds to compile."""
    system = output_system(owner)
    if system is None or system.has_auxiliary or not (system.size and system.integer.all()):
        return None
    lowest, highest, _, _ = rounded_inwards(system).limits
    n_values = highest - lowest + 1
    if system.size > _TINY_SIZE or not (n_values.min() >= 1 and n_values.prod() <= 2**_TINY_SIZE):
        return None
    steps = np.indices(n_values.astype(int).tolist(), np.float64).reshape(system.size, -1)
    points = lowest + steps.T
    return read_only(points[are_outputs(system, points)])


def is_output(convex_set: ConvexSet, points: Floats) -> Bools:
    """Return which flat points are outputs, exactly."""
    require_outputs(convex_set)
    owner = outputs_owner(convex_set)
    if not owner.size:  # The empty array is its one output.
        return np.ones(len(points), dtype=bool)
    if owner._has_formulas:
        return np.asarray(owner._are_outputs(points))
    return _description(owner).are_outputs(points)


def registered_outputs(convex_set: ConvexSet, scores: Floats) -> Floats:
    """Call the set's registered argmax on flat rows, and check the shape of what it returns."""
    argmax = registered("argmax", convex_set)
    assert argmax is not None
    outputs = argmax.function(convex_set, shaped(convex_set, scores))
    # The sum turns −0 into 0, in a copy that the function holds no reference to.
    return flat_result("argmax", convex_set, outputs, len(scores)) + 0.0


def few_outputs(convex_set: ConvexSet) -> Floats | None:
    """Return a hull's or an integer program's outputs, if scoring all is the fastest argmax."""
    vertices = given_vertices(convex_set)
    if vertices is not None:
        return vertices
    system = output_system(convex_set)
    if system is None or not np.all(system.integer):
        return None
    return list_outputs(convex_set, min(_FEW_OUTPUTS, _FEW_ENTRIES // max(1, system.n_columns)))


def system_of(convex_set: ConvexSet) -> LinearSystem | None:
    """Return the set's rows; for `Hull.of`, those of its outputs' list if that is short."""
    if outputs_owner(convex_set) is not convex_set:
        return _listed_hull(convex_set)
    if convex_set._routines:
        return None
    return convex_set._linear_system()


def plain_system(convex_set: ConvexSet) -> LinearSystem | None:
    """Return the set's rows if they are on its own entries alone."""
    # A set has a formula for its violations where its own rows would be too many to build.
    if not isinstance(convex_set, Polytope) or convex_set._has_formulas:
        return None
    if not convex_set._has_rows_at_hand:
        return None
    system = convex_set._linear_system()
    if system.has_auxiliary:
        return None
    return system


def is_plain(convex_set: ConvexSet) -> bool:
    """Tell whether rows on its own entries alone define the set, or each of its factors."""
    if isinstance(convex_set, FactoredSet):
        return all(is_plain(block.set) for block in convex_set._blocks)
    return plain_system(convex_set) is not None


def recurrence_of(convex_set: ConvexSet) -> Recurrence | None:
    """Return the recurrence that the set is, or that it narrows by extra rules."""
    owner = outputs_owner(convex_set)
    if owner._routines:
        return None
    for candidate in (owner, getattr(owner, "_base", None)):
        if isinstance(candidate, Recurrence) and candidate._is_recurrence:
            return candidate
    return None


def has_no_plain_system(convex_set: ConvexSet, _setting: object) -> str | None:
    """Say why an oracle cannot evaluate the set's constraints at a point, or return None."""
    if plain_system(convex_set):
        return None
    return "it has no constraints on its own entries alone"


@per_set
def _listed_hull(hull: ConvexSet) -> LinearSystem | None:
    outputs = list_outputs(hull, _MOST_AVERAGED)
    if outputs is None:
        return None
    if len(outputs) == 0:
        raise InfeasibleError("the hull is empty, as its set has no outputs: relax the constraints")
    return averages_of(outputs)


class _Description(Protocol):
    """One way to say what a set's outputs are."""

    def is_searchable(self) -> bool:
        """Tell whether the best output can be found without a registered argmax."""

    def is_binary(self) -> bool:
        """Tell whether all outputs are 0/1."""

    def are_outputs(self, points: Floats) -> Bools:
        """Tell which flat points are outputs."""

    def forest(self, effort: float) -> Forest | None:
        """Return the outputs as a forest, if this effort makes one."""

    def why_no_forest(self, effort: float) -> str:
        """Say why `forest` returned None."""


def _description(owner: ConvexSet) -> _Description:
    """Return how a set, other than a `Hull.of`, describes its outputs."""
    vertices = given_vertices(owner)
    if vertices is not None:
        return _ByList(vertices)
    if isinstance(owner, FactoredSet):
        return _ByFactors(owner._blocks)
    if isinstance(owner, Polytope) and owner._routines:
        return _BySeparation(owner)
    if isinstance(owner, Recurrence) and owner._is_recurrence:
        return _ByRecurrence(owner)
    if isinstance(owner, ConicSet):
        return _ByCones(owner)
    system = output_system(owner)
    if system is not None:
        return _ByConstraints(owner, system)
    return _ByArgmax(owner)


@dataclass
class _ByList:
    """The outputs are the rows of an array."""

    vertices: Floats

    def is_searchable(self) -> bool:
        return True

    def is_binary(self) -> bool:
        return bool(np.isin(self.vertices, (0, 1)).all())

    def are_outputs(self, points: Floats) -> Bools:
        listed = {vertex.tobytes() for vertex in self.vertices}
        points = points + 0.0  # −0 has other bytes than 0.
        return np.array([point.tobytes() in listed for point in points], dtype=bool)

    def forest(self, effort: float) -> Forest | None:
        return Forest.of_list(self.vertices)

    def why_no_forest(self, effort: float) -> str:
        return _TOO_LARGE


@dataclass
class _ByFactors:
    """An output is one output of each factor."""

    factors: Sequence[Block]

    def is_searchable(self) -> bool:
        return all(has_outputs(factor.set) for factor in self.factors)

    def is_binary(self) -> bool:
        return all(is_binary(factor.set) for factor in self.factors)

    def are_outputs(self, points: Floats) -> Bools:
        return np.asarray(over_blocks(self.factors, is_output, points, np.logical_and))

    def forest(self, effort: float) -> Forest | None:
        copies: list[tuple[Forest, Ints]] = []
        for factor in self.factors:
            forest = forest_of(factor.set, effort)
            if forest is None:
                return None
            copies += [(forest, columns) for columns in factor.columns]
        n_edges = sum(len(forest.edges) for forest, _ in copies)
        if EDGE_WORK * n_edges > effort:
            return None
        return Forest.of_product(copies)

    def why_no_forest(self, effort: float) -> str:
        for factor in self.factors:
            reason = no_forest(factor.set, effort)
            if reason:
                return f"in its factor {factor.set._kind.__name__}, {reason}"
        return _TOO_LARGE


@dataclass
class _ByRecurrence:
    """The outputs are those of the set's own forest."""

    owner: Recurrence

    def is_searchable(self) -> bool:
        return True

    def is_binary(self) -> bool:
        return self.owner._entries == BINARY_ENTRIES

    def are_outputs(self, points: Floats) -> Bools:
        if not self.is_binary():
            return _ByConstraints(self.owner, self.owner._linear_system()).are_outputs(points)
        # A 0/1 output y is the only maximiser of 2y − 1.
        nearest, _ = best_outputs(self.owner._forest, 2.0 * (points == 1) - 1.0)
        return np.asarray((nearest == points).all(axis=1))

    def forest(self, effort: float) -> Forest | None:
        if output_derived_twice(self.owner) is None:
            return self.owner._forest
        return None

    def why_no_forest(self, effort: float) -> str:
        return ambiguity_of(self.owner)


@dataclass
class _ByConstraints:
    """The outputs are the points of a system that are whole where it says so."""

    owner: ConvexSet
    system: LinearSystem

    def is_searchable(self) -> bool:
        return True

    def is_binary(self) -> bool:
        return self.owner.traits.integer and _stays_in_cube(self.system)

    def are_outputs(self, points: Floats) -> Bools:
        is_finite = np.isfinite(points)
        meets_rows = are_outputs(self.system, np.where(is_finite, points, 0.0))
        return np.asarray(is_finite.all(axis=1) & meets_rows)

    def forest(self, effort: float) -> Forest | None:
        narrowed = self._forest_and_rules(effort)
        forest = restricted(*narrowed, effort) if narrowed else None
        return forest or compile_forest(self.system, effort)

    def _forest_and_rules(self, effort: float) -> tuple[Forest, LinearSystem] | None:
        """Return a forest that needs no compiler, and the rules that narrow it to the outputs."""
        recurrence = recurrence_of(self.owner)
        if recurrence is None:
            return as_automaton(self.system)
        forest = forest_of(recurrence, effort)
        rules = cast(Polytope, self.owner)._extra_rules
        if forest is None or rules.has_auxiliary:
            return None
        return forest, rules

    def why_no_forest(self, effort: float) -> str:
        system = in_whole_numbers(self.system)
        is_real = ~system.integer & (system.lower < system.upper)
        is_unbounded = np.isinf(system.lower) | np.isinf(system.upper)
        for is_at_fault, fault in ((is_real, "real"), (is_unbounded, "unbounded")):
            if is_at_fault.any():
                return f"the variable {system.labels.column(int(is_at_fault.argmax()))} is {fault}"
        return _TOO_LARGE


@dataclass
class _BySeparation:
    """The outputs are those of the declared constraints at which the routines find no others."""

    owner: Polytope

    def is_searchable(self) -> bool:
        return True

    def is_binary(self) -> bool:
        return is_binary(relaxation(self.owner))

    def are_outputs(self, points: Floats) -> Bools:
        is_valid = is_output(relaxation(self.owner), points)
        source = on_demand(self.owner)
        assert source is not None
        for example in np.flatnonzero(is_valid):
            with blaming([example]):
                is_valid[example] = not len(source.separate(points[example], DEFAULT_TOL).lower)
        return is_valid

    def forest(self, effort: float) -> Forest | None:
        return None

    def why_no_forest(self, effort: float) -> str:
        return "that needs all constraints at once, and a routine gives them on demand"


@dataclass
class _ByCones:
    """Every point of the set is an output."""

    owner: ConicSet

    def is_searchable(self) -> bool:
        return True

    def is_binary(self) -> bool:
        return False

    def are_outputs(self, points: Floats) -> Bools:
        from polyproj.solvers.conic.cones import are_inside

        return are_inside(points, self.owner._conic_system)

    def forest(self, effort: float) -> Forest | None:
        return None

    def why_no_forest(self, effort: float) -> str:
        return "its variables are real"


@dataclass
class _ByArgmax:
    """The outputs are whatever the registered argmax returns; without one, there are none."""

    owner: ConvexSet

    def is_searchable(self) -> bool:
        return False

    def is_binary(self) -> bool:
        if not has_outputs(self.owner):
            return False
        scores = np.random.default_rng(0).standard_normal((_N_PROBES, self.owner.size))
        # Two probes ask for the largest and the smallest entries that an output can have.
        scores[0] += 10.0
        scores[1] -= 10.0
        return bool(np.isin(registered_outputs(self.owner, scores), (0, 1)).all())

    def are_outputs(self, points: Floats) -> Bools:
        if not is_binary(self.owner):
            raise InputError(
                f"{type(self.owner).__name__} is known only by its argmax, and its outputs are not "
                "0/1, so they cannot be told from other points: declare it as a Polytope"
            )
        # A 0/1 output y is the only maximiser of 2y − 1.
        nearest = registered_outputs(self.owner, np.where(points == 1, 1.0, -1.0))
        return np.asarray((nearest == points).all(axis=1))

    def forest(self, effort: float) -> Forest | None:
        return None

    def why_no_forest(self, effort: float) -> str:
        return "no constraints define its outputs"


def _stays_in_cube(system: LinearSystem) -> bool:
    """Tell whether all outputs lie in [0, 1]. An entry in doubt costs one integer program."""
    lower, upper = implied_bounds(system)
    may_exceed_one = upper[: system.size] > 1
    may_be_negative = lower[: system.size] < 0
    program = LinearProgram(system)
    for sign, in_doubt, limit in ((1.0, may_exceed_one, 1.0), (-1.0, may_be_negative, 0.0)):
        for column in np.flatnonzero(in_doubt):
            costs = np.zeros(system.n_columns)
            costs[column] = sign
            try:
                if costs @ program.maximize(costs, integer=True) > limit:
                    return False
            except UnboundedError:
                return False
            except InfeasibleError:
                raise explain_empty(system) from None
    return True
