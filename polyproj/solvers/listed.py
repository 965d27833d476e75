"""Maximising by scoring every output, for one set or for a family of sets with one matrix."""

import numpy as np
from scipy import sparse

from polyproj.core.arrays import Floats, Ints, read_only
from polyproj.core.chunks import run_chunks
from polyproj.core.errors import InfeasibleError
from polyproj.core.memo import per_set
from polyproj.oracles.routes import few_outputs
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import Siblings
from polyproj.sets.grouping import Family
from polyproj.solvers.linear.checks import Checker


def best_of_list(convex_set: ConvexSet, scores: Floats) -> Floats:
    """Return the first best of the set's `few_outputs`; for `Siblings`, of their envelope's."""
    from polyproj.kernels.best_listed import NONE_LEFT, best_listed

    if isinstance(convex_set, Siblings):
        outputs, compressed = _listed(convex_set.family.envelope)
        loads, by_member = _loads_and_capacities(convex_set.family)
        capacities = by_member[convex_set.members]
    else:
        outputs, compressed = _listed(convex_set)
        loads, capacities = np.empty((len(outputs), 0)), np.empty((len(scores), 0))
    best = np.empty(len(scores), dtype=np.int64)
    scores = read_only(np.ascontiguousarray(scores))

    def work(rows: slice) -> None:
        best_listed(compressed, loads, capacities[rows], scores[rows], best[rows])

    run_chunks(work, len(scores), len(compressed[1]) + scores.shape[1])
    if best.min() == NONE_LEFT:
        raise InfeasibleError("no output is left", row=int(best.argmin()))
    return outputs[best]


@per_set
def _listed(convex_set: ConvexSet) -> tuple[Floats, tuple[Ints, Ints, Floats]]:
    outputs = few_outputs(convex_set)
    assert outputs is not None
    matrix = sparse.csr_array(outputs)
    return outputs, (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


@per_set
def _loads_and_capacities(family: Family) -> tuple[Floats, Floats]:
    """Write each limit that differs among the members as ``load[output] <= capacity[member]``."""
    system, (outputs, _) = family.envelope._linear_system(), _listed(family.envelope)
    lower, upper, row_lower, row_upper = family.limits
    activity, slack = (system.matrix @ outputs.T).T, Checker(system).slack(outputs)
    loads = np.hstack([-outputs, outputs, -activity - slack, activity - slack])
    capacities = np.hstack([-lower, upper, -row_lower, row_upper])
    varying = np.flatnonzero((capacities != capacities[0]).any(axis=0))
    return loads.take(varying, axis=1), capacities.take(varying, axis=1)
