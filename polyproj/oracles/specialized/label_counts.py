"""The argmax of `LabelCounts`."""

from fractions import Fraction

import numpy as np

from polyproj.core.arrays import EPSILON, Floats, Ints
from polyproj.core.chunks import run_chunks
from polyproj.sets.named.label_counts import LabelCounts
from polyproj.sets.registry import register_argmax


@register_argmax(LabelCounts)
def best_label_set(label_counts: LabelCounts, scores: Floats) -> Floats:
    """Take the s best labels of the column s in which they sum highest, or no label."""
    out = np.zeros(scores.shape)
    counts = np.array(label_counts.counts)
    taken = np.arange(label_counts.n_labels)[:, None] < counts
    first = int(counts[0] == 0)  # The count 0 has no column.

    def work(rows: slice) -> None:
        ranked = -np.sort(-scores[rows], axis=1)
        terms = np.where(taken, np.pad(ranked, ((0, 0), (0, 0), (first, 0))), 0.0)
        best, examples = _best_sums(terms), np.arange(len(terms))
        columns = np.maximum(best - first, 0)
        order = np.argsort(-scores[rows][examples, :, columns], axis=1, kind="stable")
        # Where every count needs a masked label, one is taken, and the caller sees that.
        out[rows][examples[:, None], order, columns[:, None]] = taken.T[best]

    run_chunks(work, len(scores), label_counts.size)
    return out


def _best_sums(terms: Floats) -> Ints:
    """Return the first column of each matrix with the largest sum, exactly where it is close."""
    n_terms = terms.shape[1]
    shares = terms / n_terms  # Their sums cannot overflow.
    means = shares.sum(axis=1)
    errors = n_terms * EPSILON * np.nan_to_num(np.abs(shares).sum(axis=1), posinf=0.0)
    close = (means / 2 + errors >= (means / 2 - errors).max(axis=1)[:, None]) & (means > -np.inf)
    best = np.asarray(close.argmax(axis=1), dtype=np.int64)
    for row in np.flatnonzero(close.sum(axis=1) > 1):
        rivals = np.flatnonzero(close[row])
        sums = [sum(map(Fraction, filter(None, terms[row, :, k].tolist()))) for k in rivals]
        best[row] = rivals[sums.index(max(sums))]
    return best
