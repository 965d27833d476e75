"""Declarations side by side, as one."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from polyproj.dsl.declaration import Declaration, Placement
from polyproj.dsl.labels import DeclaredLabels, Span
from polyproj.dsl.sizes import require_few_entries, require_few_terms
from polyproj.dsl.system import LinearSystem
from polyproj.dsl.terms import offsets
from polyproj.dsl.variables import Variable


def side_by_side(
    factors: Sequence[Declaration], key: int, names: tuple[str, ...] | None
) -> Declaration:
    """Return the product of declarations, on a new flat variable that has this key and names.

    The factors' own columns come first, then all their auxiliary ones.
    """
    systems = [factor.system for factor in factors]
    require_few_entries(sum(each.n_columns for each in systems), "the product's variables")
    require_few_entries(sum(each.n_rows for each in systems), "the product's rows")
    require_few_terms(sum(each.matrix.nnz for each in systems))
    is_auxiliary = np.concatenate([np.arange(each.n_columns) >= each.size for each in systems])
    order = np.argsort(is_auxiliary, kind="stable")
    places = np.split(np.argsort(order), offsets([each.n_columns for each in systems])[1:-1])
    size = sum(each.size for each in systems)

    matrix = sparse.csr_array(sparse.block_diag([each.matrix for each in systems]))[:, order]
    matrix.sort_indices()
    row_lower = np.concatenate([each.row_lower for each in systems])
    row_upper = np.concatenate([each.row_upper for each in systems])
    lower = np.concatenate([each.lower for each in systems])[order]
    upper = np.concatenate([each.upper for each in systems])[order]
    integer = np.concatenate([each.integer for each in systems])[order]
    variable = Variable(
        list(names) if names else size, lower[:size], upper[:size], integer[:size], key
    )

    placements = {key: Placement(variable, 0)}
    auxiliary: list[Span] = []
    for factor, place in zip(factors, places, strict=True):
        for each, start in factor.placements.values():
            is_unique = start is not None and each.key not in placements
            placements[each.key] = Placement(each, int(place[start]) if is_unique else None)
        for span in factor.labels.columns[1:]:
            name = f"z{len(auxiliary) + 1}"
            auxiliary.append(span._replace(start=int(place[span.start]), name=name))
    columns = (Span(0, "y", "", (size,), variable.axis_names), *auxiliary)
    labels = DeclaredLabels(_row_spans(factors), columns, matrix, row_lower, row_upper)
    system = LinearSystem(matrix, row_lower, row_upper, lower, upper, integer, size, labels)
    return Declaration(variable, placements, system, labels)


def _row_spans(factors: Sequence[Declaration]) -> tuple[Span, ...]:
    starts = offsets([factor.system.n_rows for factor in factors]).tolist()
    return tuple(
        span._replace(
            start=starts[number] + span.start, name=span.name and f"factor {number}: {span.name}"
        )
        for number, factor in enumerate(factors)
        for span in factor.labels.rows
    )
