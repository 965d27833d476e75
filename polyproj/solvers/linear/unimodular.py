"""Sufficient conditions for a matrix of 0, 1 and −1 to be totally unimodular.

Under such a matrix and whole limits, every vertex is whole. The property survives transposing, and
negating rows or columns, so each classical structure is looked for in the matrix and its transpose.
A matrix that has none of them may still be totally unimodular.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from polyproj.core.arrays import Bools, Ints

_PEELING_ROUNDS = 10  # Each is a pass over the matrix. Stopping early can only miss a structure.
_MOST_OVERLAPS = 5_000_000  # Pairs of rows that share a column: each pair takes memory.


def unimodular_structure(matrix: sparse.csr_array) -> str | None:
    """Name a structure that makes the matrix totally unimodular, or return None."""
    core = _peeled(matrix)
    for rows in (core, sparse.csr_array(core.T)):
        rows.sort_indices()
        if network_signs(rows) is not None:
            return "a network, or a bipartite graph"
        if not _has_one_sign_a_row(rows):
            continue
        if _has_consecutive_ones(rows):
            return "intervals"
        if _is_two_laminar_families(abs(rows)):
            return "at most two families of nested or disjoint groups"
    return None


def _peeled(matrix: sparse.csr_array) -> sparse.csr_array:
    """Drop the rows and columns with under two entries: they change no minor's size."""
    for _ in range(_PEELING_ROUNDS):
        rows = np.diff(matrix.indptr) > 1
        columns = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 1
        if rows.all() and columns.all():
            break
        matrix = matrix[rows][:, columns]
    return matrix[np.diff(matrix.indptr) > 1]


def network_signs(rows: sparse.csr_array) -> Ints | None:
    """Return signs for the columns that leave at most one 1 and one −1 in each row, or None."""
    lengths = np.diff(rows.indptr)
    if np.any(lengths > 2):
        return None
    first = rows.indptr[:-1][lengths == 2]
    apart = rows.data[first] == rows.data[first + 1]
    return _sides(rows.shape[1], rows.indices[first], rows.indices[first + 1], apart)


def _has_one_sign_a_row(rows: sparse.csr_array) -> bool:
    return bool(np.all(np.abs(rows.sum(axis=1)) == np.diff(rows.indptr)))


def _has_consecutive_ones(rows: sparse.csr_array) -> bool:
    filled = np.diff(rows.indptr) > 0
    starts = rows.indptr[:-1][filled]
    ends = rows.indptr[1:][filled]
    return bool(np.all(rows.indices[ends - 1] - rows.indices[starts] == ends - 1 - starts))


def _is_two_laminar_families(rows: sparse.csr_array) -> bool:
    """Return whether the rows fall in two families, in each of which no two rows cross."""
    counts = np.bincount(rows.indices).astype(np.float64)
    if counts @ counts > _MOST_OVERLAPS:
        return False
    lengths = np.diff(rows.indptr)
    overlaps = (rows @ rows.T).tocoo()
    cross = overlaps.data < np.minimum(lengths[overlaps.row], lengths[overlaps.col])
    first = overlaps.row[cross]
    second = overlaps.col[cross]
    return _sides(len(lengths), first, second, apart=np.ones(len(first), dtype=bool)) is not None


def _sides(n_nodes: int, first: Ints, second: Ints, apart: Bools) -> Ints | None:
    """Return a sign for each node so that exactly the pairs marked `apart` differ, or None."""
    # Node i + n_nodes stands for "i is on the other side"; it must not be tied to i itself.
    opposite = second + n_nodes
    heads = np.concatenate([first, first + n_nodes])
    tails = np.concatenate([np.where(apart, opposite, second), np.where(apart, second, opposite)])
    ties = sparse.coo_array((np.ones(len(heads)), (heads, tails)), shape=(2 * n_nodes, 2 * n_nodes))
    _, groups = connected_components(ties, directed=False)
    sides: Ints = np.sign(groups[:n_nodes] - groups[n_nodes:])
    if sides.all():
        return sides
    return None
