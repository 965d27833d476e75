"""The ways to find the best output of a set.

Each is a pair of functions. The first says why it does not apply to a set, with integrality kept
or relaxed. The second returns the `Best` outputs for an `Objective`, and which are finished.
"""

import weakref
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polyproj.core.arrays import Bools, Floats, Ints, all_true
from polyproj.core.errors import (
    InfeasibleError,
    PolyprojError,
    SolverError,
    UnboundedError,
    blaming,
    reporting_examples,
)
from polyproj.core.examples import Ragged, put, take
from polyproj.core.memo import per_set
from polyproj.core.system import LinearSystem
from polyproj.oracles.narrowed import best_of_base, not_narrowed, without_base
from polyproj.oracles.on_cones import best_on_cones, not_conic
from polyproj.oracles.plan import Method, Operation, Split, not_registered, plan, run
from polyproj.sets.base import ConvexSet, is_built_in
from polyproj.sets.batch import SetBatch
from polyproj.sets.hull import Hull, given_vertices, outputs_owner, source_block
from polyproj.sets.on_demand import no_cuts, on_demand
from polyproj.sets.outputs import (
    few_outputs,
    forest_of,
    is_binary,
    no_forest,
    no_outputs,
    output_system,
    recurrence_of,
    registered_outputs,
)
from polyproj.sets.polytope import Polytope
from polyproj.sets.recognition import blocks_of
from polyproj.sets.registry import registered
from polyproj.solvers.example_data import ExampleData
from polyproj.solvers.forest.compiling import QUICK, THOROUGH, in_whole_numbers
from polyproj.solvers.forest.gibbs import require_some_output
from polyproj.solvers.forest.graph import Forest
from polyproj.solvers.forest.queries import best_outputs, clear_best
from polyproj.solvers.linear.batch import maximize_batch
from polyproj.solvers.linear.checks import relaxed
from polyproj.solvers.linear.conflicts import explain_empty
from polyproj.solvers.linear.listed import OutputList
from polyproj.solvers.linear.program import are_outputs
from polyproj.solvers.min_norm.oracle import Oracle
from polyproj.solvers.network.recognition import best_flows, network_of
from polyproj.solvers.problem import DEFAULT_TOL
from polyproj.solvers.separation import Cuts, OnDemand, cut_until_done

_MOST_EDGES = 1 << 18  # Beyond it, a pass over a compiled forest is slower than the solver.
_SHORT_LIST = 16  # Scoring so many outputs is as fast as a pass over their forest.

_FAR = 1e9  # A set with a routine that reaches so far is taken to be unbounded.


class Objective(NamedTuple):
    """Flat scores to maximise, with the options of `argmax`."""

    scores: Floats
    relax: bool = False
    time_limit: float | None = None


class Best(NamedTuple):
    """Flat outputs, and by how much the value of each may fall short of the best."""

    outputs: Floats
    gaps: Floats


def maximize(sets: ConvexSet | SetBatch, objective: Objective) -> Best:
    """Run the plan for `argmax`."""
    best: Best = run(ARGMAX, sets, objective, objective.relax)
    return best


def argmax_flat(sets: ConvexSet | SetBatch, scores: Floats, *, relax: bool = False) -> Floats:
    """Return the best output for each example's flat scores, as float64."""
    return maximize(sets, Objective(scores, relax)).outputs


@per_set
def argmax_oracle(convex_set: ConvexSet) -> Oracle:
    """Return the set's argmax for the solvers that need nothing else. It keeps no set alive."""
    reference = weakref.ref(convex_set)
    system = output_system(convex_set)
    nonnegative = np.full(convex_set.size, convex_set.traits.nonnegative)
    if system is not None:
        nonnegative |= system.lower[: system.size] >= 0

    def best(scores: Floats) -> Floats:
        alive = reference()
        assert alive is not None
        return argmax_flat(alive, scores)

    forest = None
    if plan(outputs_owner(convex_set), ARGMAX, setting=False).name in ("listed", "forest"):
        forest = searched_forest(convex_set)
    return Oracle(convex_set._kind.__name__, best, is_binary(convex_set), nonnegative, forest)


def _not_averages(convex_set: ConvexSet, relax: bool) -> str | None:
    if not relax:
        return "it is not relaxed"
    by_argmax = registered("argmax", convex_set) and output_system(convex_set) is None
    if convex_set._routines:
        return "it has constraints to relax"
    if by_argmax or convex_set._is_recurrence or isinstance(convex_set, Hull):
        return None
    return "it has constraints to relax"


def _over_averages(convex_set: ConvexSet, objective: Objective) -> tuple[Best, None]:
    """Maximise over the hull of the outputs. An output is best, unless a mask cuts across."""
    from polyproj.solvers.min_norm.cuts import best_average

    masked = objective.scores == -np.inf
    system = output_system(convex_set)
    objective = objective._replace(relax=False)
    is_continuous = system is not None and not system.integer.any()
    if is_continuous or not masked.any():
        return maximize(convex_set, objective), None
    best = _nothing(objective)
    oracle = argmax_oracle(convex_set)
    is_cut = (masked & ~oracle.never_negative).any(axis=1)
    uncut = np.flatnonzero(~is_cut)
    with reporting_examples(uncut):
        put(best, uncut, maximize(convex_set, take(objective, uncut)))
    for example in np.flatnonzero(is_cut):
        with reporting_examples([example]):
            best.outputs[example] = best_average(oracle, objective.scores[example])
    return best, None


def _no_own_argmax(convex_set: ConvexSet, relax: bool) -> str | None:
    obstacle = not_registered("argmax", convex_set)
    if obstacle or not relax or convex_set.traits.own_hull:
        return obstacle
    system = output_system(convex_set)
    if convex_set._routines or (system and system.integer.any()):
        return "its relaxation may have other vertices"
    return None


def _by_registered(convex_set: ConvexSet, objective: Objective) -> tuple[Best, Bools | None]:
    """Call the set's own argmax. Users' answers are checked against what their set states."""
    scores = objective.scores
    outputs = registered_outputs(convex_set, scores)
    valid = np.isfinite(outputs)
    if scores.min() == -np.inf:
        valid &= (scores > -np.inf) | (outputs == 0)
    if not is_built_in(convex_set):
        if convex_set.traits.integer:
            valid &= outputs == np.rint(outputs)
        system = output_system(convex_set)
        if system and not system.has_auxiliary:
            valid &= are_outputs(system, np.where(valid, outputs, 0.0))[:, None]
    best = Best(outputs, np.zeros(len(scores)))
    if all_true(valid):
        return best, None
    finished = np.asarray(valid.all(axis=1))
    convex_set._check_masks(scores, np.flatnonzero(~finished))
    return best, finished


def _by_registered_ragged(sets: Any, scores: Ragged) -> Ints | None:
    algorithm = registered("ragged argmax", sets[0])
    if algorithm is None:
        return None
    outputs: Ints | None = algorithm.function(sets, scores)
    return outputs


def _by_base(polytope: Polytope, objective: Objective) -> tuple[Best, None]:
    """Keep the named set's answers that meet the extra rules, and solve the others as declared."""
    outputs, valid = best_of_base(polytope, objective.scores)
    best = Best(outputs, np.zeros(len(outputs)))
    broken = np.flatnonzero(~valid)
    if len(broken):
        rest = take(objective, broken)
        with reporting_examples(broken):
            if on_demand(polytope):
                put(best, broken, _by_cuts(polytope, rest)[0])
            else:
                put(best, broken, maximize(without_base(polytope), rest))
    return best, None


def _no_whole_cuts(convex_set: ConvexSet, _relax: bool) -> str | None:
    if not isinstance(convex_set, Polytope):  # Its cuts describe its hull, and not its outputs.
        return "no constraints define its outputs"
    return no_cuts(convex_set)


def _by_cuts(convex_set: ConvexSet, objective: Objective) -> tuple[Best, None]:
    """Solve each example from the declared constraints, so that no other can change its ties."""
    source = on_demand(convex_set)
    assert source is not None
    scores, relax, time_limit = objective
    best = _nothing(objective)
    for example, its_scores in enumerate(scores):
        with blaming([example]):
            answer = best_with_cuts(source, its_scores, relax, time_limit)
        best.outputs[example], best.gaps[example] = answer
    return best, None


def best_with_cuts(
    source: OnDemand, scores: Floats, relax: bool, time_limit: float | None
) -> tuple[Floats, float]:
    """Return the best output and its gap. Linear programs find most of the cuts, at less cost."""
    answers: list[Any] = []

    def solve(system: LinearSystem, _examples: Ints, *, is_relaxed: bool) -> Floats:
        try:
            outputs, gaps = maximize_batch(
                system, scores[None], relax=is_relaxed, time_limit=time_limit
            )
        except UnboundedError:  # The cuts that bound the set may be yet to come.
            far = _far_point(system, scores)
            if far is None or not len(source.separate(far[0], DEFAULT_TOL).lower):
                raise
            return far
        answers.append((outputs, gaps))
        return outputs

    only = np.zeros(1, np.int64)
    cuts = Cuts.none(len(scores))
    cuts = cut_until_done(source, cuts, only, partial(solve, is_relaxed=True), DEFAULT_TOL)
    if not relax and source.system.integer.any():
        cut_until_done(source, cuts, only, partial(solve, is_relaxed=False), DEFAULT_TOL)
    (output,), (gap,) = answers[-1]
    return output, float(gap)


def _far_point(system: LinearSystem, scores: Floats) -> Floats | None:
    """Return the best point within a wide box, in one row; None if the box holds no point."""
    lower = np.where(np.isinf(system.lower), np.minimum(system.upper, 0) - _FAR, system.lower)
    upper = np.where(np.isinf(system.upper), np.maximum(system.lower, 0) + _FAR, system.upper)
    boxed = replace(system, lower=lower, upper=upper)
    try:
        return maximize_batch(boxed, scores[None], relax=True, time_limit=None)[0]
    except InfeasibleError:
        return None


def _not_listed(convex_set: ConvexSet, relax: bool) -> str | None:
    if relax:
        return "it is relaxed"
    if few_outputs(convex_set) is None:
        return "its outputs are not listed"
    return None


def _by_listing(
    convex_set: ConvexSet, objective: Objective, data: ExampleData | None = None
) -> tuple[Best, None]:
    """Score every output. That is exact, and needed only where the forest's best is not clear."""
    if data is not None and data.envelope.has_auxiliary:  # They are not in the list.
        return _by_solver(convex_set, objective, data)
    scores = objective.scores
    is_short = len(_output_list(convex_set).outputs) <= _SHORT_LIST
    if is_short or data is not None or given_vertices(convex_set) is not None:
        return Best(_output_list(convex_set).best(scores, data), np.zeros(len(scores))), None
    best, is_clear = _clear_best(convex_set, objective)
    if not all_true(is_clear):
        unclear = np.flatnonzero(~is_clear)
        with reporting_examples(unclear):
            best.outputs[unclear] = _output_list(convex_set).best(scores[unclear])
    return best, None


@per_set
def _output_list(convex_set: ConvexSet) -> OutputList:
    return OutputList(np.asarray(few_outputs(convex_set)))


def searched_forest(convex_set: ConvexSet) -> Forest | None:
    """Return the forest whose best derivation is the best output, if it is quick to make."""
    recurrence = recurrence_of(convex_set)
    if recurrence is outputs_owner(convex_set):  # Here it does no harm to derive an output twice.
        return recurrence._forest
    return forest_of(convex_set, THOROUGH if recurrence else QUICK)


def _no_small_forest(convex_set: ConvexSet, relax: bool) -> str | None:
    if relax:
        return "it is relaxed"
    if recurrence_of(convex_set) and searched_forest(convex_set):
        return None
    system = output_system(convex_set)
    if system is None or not in_whole_numbers(system).integer.all():
        return "it is no program in whole numbers"
    forest = forest_of(convex_set, QUICK)
    if forest and len(forest.edges) > _MOST_EDGES:
        return "its forest is slower than the solver"
    return no_forest(convex_set, QUICK)


def _by_forest(convex_set: ConvexSet, objective: Objective) -> tuple[Best, Bools]:
    """Find the best derivation. On a declaration, ties and tiny leads are left to the solver."""
    if recurrence_of(convex_set) is None:
        return _clear_best(convex_set, objective)
    forest = searched_forest(convex_set)
    assert forest is not None
    outputs, is_found = best_outputs(forest, objective.scores)
    if convex_set._is_recurrence:  # It has no rules of which the solver could name the conflict.
        require_some_output(is_found)
    return Best(outputs, np.zeros(len(outputs))), is_found


def _clear_best(convex_set: ConvexSet, objective: Objective) -> tuple[Best, Bools]:
    forest = forest_of(convex_set, QUICK)
    assert forest is not None
    outputs, is_clear = clear_best(forest, objective.scores)
    return Best(outputs, np.zeros(len(outputs))), is_clear


def _no_network(convex_set: ConvexSet, _relax: bool) -> str | None:
    system = output_system(convex_set)
    if system is None or network_of(system) is None:
        return "its constraints are not those of a network"
    return None


def _by_network(
    convex_set: ConvexSet, objective: Objective, data: ExampleData | None = None
) -> tuple[Best, Bools]:
    system = output_system(convex_set)
    assert system is not None
    limits = data.limits if data else system.limits
    outputs, is_valid = best_flows(system, objective.scores, limits, relax=objective.relax)
    return Best(outputs, np.zeros(len(outputs))), is_valid


def _no_program(convex_set: ConvexSet, _relax: bool) -> str | None:
    if output_system(convex_set) is None:
        return "no constraints define its outputs"
    return None


def _by_solver(
    convex_set: ConvexSet, objective: Objective, data: ExampleData | None = None
) -> tuple[Best, None]:
    scores, relax, time_limit = objective
    if data is not None and data.coefficient_table is not None:
        best = _nothing(objective)
        for example, one in enumerate(np.arange(len(scores))[:, None]):
            with blaming([example]):
                own_system = data.system_of(example)
                put(
                    best,
                    one,
                    maximize_batch(own_system, scores[one], relax=relax, time_limit=time_limit),
                )
        return best, None
    system = output_system(convex_set)
    limits = data.limits if data else None
    assert system is not None
    outputs, gaps = maximize_batch(
        system, scores, relax=relax, time_limit=time_limit, limits=limits
    )
    return Best(outputs, gaps), None


def _by_cones(
    conic_set: Any, objective: Objective, data: ExampleData | None = None
) -> tuple[Best, None]:
    outputs = best_on_cones(conic_set, objective.scores, data)
    return Best(outputs, np.zeros(len(outputs))), None


def _nothing(objective: Objective) -> Best:
    return Best(np.empty(objective.scores.shape), np.zeros(len(objective.scores)))


def _no_answer(convex_set: ConvexSet, objective: Objective, best: Best) -> PolyprojError:
    source = f"the argmax of {type(convex_set).__name__}"
    if np.isneginf(objective.scores[0]).any():
        message = f"{source} finds no output with the masked entries at 0: mask fewer entries"
        return InfeasibleError(message, row=0)
    fault = "NaN or inf"
    if np.isfinite(best.outputs[0]).all():
        fault = "a fraction, though its traits say integer"
    return SolverError(f"{source} returned {fault}: it must return an output", row=0)


def _name_conflict(convex_set: ConvexSet, objective: Objective, example: int) -> None:
    convex_set._check_masks(objective.scores, [example])
    system = output_system(convex_set)
    if system and outputs_owner(convex_set) is convex_set:
        zeroed = np.isneginf(objective.scores[example])
        if objective.relax:
            system = relaxed(system)
        raise explain_empty(system, zeroed, row=example) from None


ARGMAX = Operation(
    methods=(
        Method("averages", _not_averages, _over_averages),
        Split(source_block, combine=np.add, name="source"),
        Method("specialized", _no_own_argmax, _by_registered, solve_ragged=_by_registered_ragged),
        Method("cvxpy", not_conic, _by_cones, takes_values=True),
        Method("base", not_narrowed, _by_base),
        Method("on demand", _no_whole_cuts, _by_cuts),
        Split(blocks_of, combine=np.add),
        Method("listed", _not_listed, _by_listing, takes_limits=True, is_fallback=False),
        Method("forest", _no_small_forest, _by_forest),
        Method("network", _no_network, _by_network, takes_limits=True),
        Method("solver", _no_program, _by_solver, takes_limits=True, takes_coefficients=True),
    ),
    nothing=_nothing,
    refusal=lambda convex_set, *_: no_outputs(convex_set),
    failure=_no_answer,
    restate=_name_conflict,
)
