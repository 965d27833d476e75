"""Encodings of label sets, given as 0/1 rows in which NaN is a label that was not observed."""

import numpy as np
from scipy import sparse

from polyproj.core.arrays import Floats
from polyproj.sets.named.label_counts import LabelCounts
from polyproj.sets.polytope import Polytope


def usual_count(labels: Floats, weights: Floats) -> int:
    """Return the mean number of labels plus its standard deviation, rounded.

    An unobserved label counts as a coin that comes up as often as that label does elsewhere.
    """
    unobserved, on = np.isnan(labels), labels == 1
    rates = (weights @ on) / np.maximum(weights @ ~unobserved, np.finfo(np.float64).tiny)
    counts = on.sum(axis=1) + unobserved @ rates
    mean = np.average(counts, weights=weights)
    squares = (counts - mean) ** 2 + unobserved @ (rates * (1 - rates))
    return round(float(mean + np.sqrt(np.average(squares, weights=weights))))


def nearest_completions(labels: Floats, lower: int, upper: int) -> Floats:
    """Fill in the rows that break the limits however they are completed, to break them least."""
    unobserved = np.isnan(labels)
    too_many = (labels == 1).sum(axis=1, keepdims=True) > upper
    too_few = (labels != 0).sum(axis=1, keepdims=True) < lower
    return np.where(unobserved & (too_many | too_few), too_few, labels)


def with_plain_labels(label_counts: LabelCounts, labels: Floats) -> tuple[Polytope, Floats]:
    """Return the set with the 0/1 labels appended to its entries, and partial rows encoded in it.

    That a label is on, with the count unknown, fixes no entry of `LabelCounts`, only a sum.
    """
    system, n_labels = label_counts._linear_system(), label_counts.n_labels
    identity, zeros = sparse.eye_array(n_labels), np.zeros(n_labels)
    sums = sparse.kron(identity, np.ones((1, label_counts.shape[1])))
    extended = Polytope.from_matrices(
        sparse.block_array([[system.matrix, None], [sums, -identity]], format="csr"),
        np.concatenate([system.row_lower, zeros]),
        np.concatenate([system.row_upper, zeros]),
    )
    counts = label_counts._column_counts
    fewest, most = ((rows.sum(axis=1)[:, None, None]) for rows in (labels == 1, labels != 0))
    possible = (labels != 0)[:, :, None] & (fewest <= counts) & (counts <= most)
    by_count = np.where(possible & (fewest < most), np.nan, possible)
    return extended, np.hstack([by_count.reshape(len(labels), -1), labels])


def f1_losses(labels: Floats, predicted: Floats) -> Floats:
    """Return 1 − F1 for each row, whatever its count; two empty sets agree."""
    total = (labels + predicted).sum(axis=1)
    return np.asarray(np.abs(labels - predicted).sum(axis=1) / np.maximum(total, 1))
