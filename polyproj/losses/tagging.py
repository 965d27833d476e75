"""Losses and predictions for sentences that are scored by emissions and shared transitions.

The score of tag c after tag p at token t is ``emissions[t, c] + transitions[p, c]``. These are the
losses of `Chain`, whose length × tags² scores are formed for a few sentences at a time.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from polyproj import kernels
from polyproj.core.arrays import Bools, Floats, Ints, read_only
from polyproj.core.chunks import run_iterative, small_chunks
from polyproj.core.errors import InputError, OutsideSetError, reporting_examples
from polyproj.core.examples import by_label, put
from polyproj.oracles.argmax_methods import argmax_flat
from polyproj.oracles.marginals import infer
from polyproj.oracles.projection import project_flat
from polyproj.sets.base import ConvexSet
from polyproj.sets.named.chain import Chain
from polyproj.solvers.problem import DEFAULT_TOL

UNLABELLED = -1
# For each scheme: its prefixes, those that continue a chunk, and those that leave one unfinished.
_SCHEMES = {"BIO": ("BI", "I", ""), "BILOU": ("BILU", "IL", "BI"), "BIOES": ("BIES", "IE", "BI")}


class Grammar(NamedTuple):
    """Which tags may come first, which may follow which (``[previous, current]``), and last."""

    tags: Sequence[Any]
    scheme: str | None
    first: Bools
    pairs: Bools
    last: Bools

    @classmethod
    def of(cls, tags: Sequence[Any], scheme: str | None) -> "Grammar":
        """Read the rules of a scheme off tags such as "O", "B-NP" and "I-NP"."""
        if scheme is None:
            free = np.ones((len(tags), len(tags)), dtype=bool)
            return cls(tags, scheme, free[0], free, free[0])
        if not (isinstance(scheme, str) and scheme.upper() in _SCHEMES):
            raise InputError(f"scheme must be None or one of {', '.join(_SCHEMES)}, not {scheme!r}")
        prefixes, continuing, unfinished = _SCHEMES[scheme.upper()]
        for tag in tags:
            if tag != "O" and not (isinstance(tag, str) and _has_prefix(tag, prefixes)):
                raise InputError(
                    f"scheme={scheme!r} needs tags such as 'O' and 'B-NP', whose prefixes are "
                    f"{', '.join(prefixes)}, not {tag!r}: rename it, or pass another scheme or None"
                )
        prefix, kind = np.array([tag[0] for tag in tags]), np.array([tag[2:] for tag in tags])
        continues, must_go_on = np.isin(prefix, list(continuing)), np.isin(prefix, list(unfinished))
        same_chunk = np.isin(prefix, ["B", "I"])[:, None] & (kind[:, None] == kind)
        pairs = np.where(continues, same_chunk, ~must_go_on[:, None])
        return cls(tags, scheme, ~continues, pairs, ~must_go_on)

    def require_valid(self, labels: Ints, lengths: Ints) -> None:
        """Raise for the first sentence whose known labels break the scheme."""
        ends, known = np.cumsum(lengths), labels >= 0
        is_first, is_last = np.zeros((2, len(labels)), dtype=bool)
        is_first[(ends - lengths)[lengths > 0]] = is_last[ends[lengths > 0] - 1] = True
        before = np.roll(labels, 1)
        fits = np.where(is_first, self.first[labels], self.pairs[before, labels] | (before < 0))
        for at in np.flatnonzero(known & ~(fits & (self.last[labels] | ~is_last)))[:1]:
            sentence = int(np.searchsorted(ends, at, side="right"))
            place = "come first" if is_first[at] else f"follow {self.tags[before[at]]!r}"
            raise OutsideSetError(
                f"in the {self.scheme} scheme, {self.tags[labels[at]]!r} (token "
                f"{at - ends[sentence] + lengths[sentence]}) cannot "
                f"{'come last' if fits[at] else place}: correct the tags, or pass scheme=None",
                row=sentence,
            )


def _has_prefix(tag: str, prefixes: str) -> bool:
    return tag[:1] in list(prefixes) and tag[1:2] in ("", "-", "_")


class Counts(NamedTuple):
    """A number for each sentence, with its gradients in the emissions and in the transitions."""

    values: Floats
    of_tokens: Floats
    of_pairs: Floats


class TaggingLoss:
    """The Euclidean projection loss or the CRF loss, on sentences laid end to end.

    Emissions have shape (n_tokens, n_tags). The loss is F(θ) − F(θ restricted to the known labels),
    where F is the maximum of ⟨θ, u⟩ − ½‖u‖² over the `Chain`, or the log-partition function.
    """

    def __init__(self, grammar: Grammar, surrogate: str) -> None:
        if not (isinstance(surrogate, str) and surrogate in ("projection", "crf")):
            raise InputError(f"surrogate must be 'projection' or 'crf', not {surrogate!r}")
        self.grammar, self.is_crf, self.n_tags = grammar, surrogate == "crf", len(grammar.tags)

    def evaluate(
        self, emissions: Floats, transitions: Floats, lengths: Ints, labels: Ints
    ) -> Counts:
        """Return each sentence's loss and gradients, for labels that the grammar accepts."""
        shape = (len(lengths), self.n_tags, self.n_tags)
        result = Counts(np.zeros(len(lengths)), np.zeros(emissions.shape), np.zeros(shape))
        for sentences, tokens in self._chunks(lengths):
            own, known = self._bordered(emissions[tokens]), labels[tokens]
            partial = np.flatnonzero((known < 0).any(axis=1))
            with reporting_examples(sentences):
                free, bound = self._maximize(own, transitions), self._count(own, transitions, known)
            if len(partial):
                some = known[partial, :, None]
                agrees = (some == np.arange(self.n_tags)) | (some < 0)
                with reporting_examples(sentences[partial]):
                    completed = self._maximize(np.where(agrees, own[partial], -np.inf), transitions)
                put(bound, partial, completed)
            result.values[sentences] = np.maximum(free.values - bound.values, 0.0)
            result.of_tokens[tokens] = free.of_tokens - bound.of_tokens
            result.of_pairs[sentences] = free.of_pairs - bound.of_pairs
        return result

    def marginals(self, emissions: Floats, transitions: Floats, lengths: Ints) -> Floats:
        """Return the probability of each tag at each token."""
        result = np.empty(emissions.shape)
        for sentences, tokens in self._chunks(lengths):
            with reporting_examples(sentences):
                found = self._maximize(self._bordered(emissions[tokens]), transitions)
            result[tokens] = np.minimum(found.of_tokens, 1.0)
        return result

    def best(self, emissions: Floats, transitions: Floats, lengths: Ints) -> Ints:
        """Return the labels of each sentence's best sequence."""
        result = np.empty(len(emissions), dtype=np.int64)
        for sentences, tokens in self._chunks(lengths):
            chain, scores = self._scores(self._bordered(emissions[tokens]), transitions)
            with reporting_examples(sentences):
                paths = argmax_flat(chain, scores.reshape(len(scores), -1))
            result[tokens] = paths.reshape(*tokens.shape, -1).argmax(axis=2) % self.n_tags
        return result

    def _chunks(self, lengths: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield a few sentences of one length at a time, and a row of tokens for each."""
        starts = np.cumsum(lengths) - lengths
        for alike in by_label(lengths) if len(lengths) else ():
            length = int(lengths[alike[0]])
            for chunk in small_chunks(len(alike) * bool(length), length * self.n_tags**2):
                yield alike[chunk], starts[alike[chunk], None] + np.arange(length)

    def _bordered(self, emissions: Floats) -> Floats:
        """Mask, in place, the tags that cannot come first or last."""
        emissions[:, 0, ~self.grammar.first] = emissions[:, -1, ~self.grammar.last] = -np.inf
        return emissions

    def _scores(self, emissions: Floats, transitions: Floats) -> tuple[ConvexSet, Floats]:
        scores = np.empty((*emissions.shape, self.n_tags))
        transitions = np.where(self.grammar.pairs, transitions, -np.inf)
        kernels.chain.tagging.spread(emissions, read_only(transitions), scores)
        return _chain(*emissions.shape[1:]), read_only(scores)

    def _maximize(self, emissions: Floats, transitions: Floats) -> Counts:
        """Return F and its gradients, for emissions of shape (n, length, n_tags)."""
        n, (chain, scores) = len(emissions), self._scores(emissions, transitions)
        if self.is_crf:
            gibbs = infer(chain, scores.reshape(n, -1))
            mode = _gathered(gibbs.mode.reshape(scores.shape))[0]
            counts = _gathered(gibbs.marginals.reshape(scores.shape))[0]
            return Counts(_score(mode, emissions, transitions) + gibbs.surprisal, *counts)
        # The kernel alone, as `project` would take longer to check its answer than it takes.
        nodes = emissions.shape[1] + 1, self.n_tags
        points, residuals, _ = run_iterative(
            kernels.chain.project, scores, nodes, None, DEFAULT_TOL, False
        )
        if not (residuals <= DEFAULT_TOL).all():
            points = project_flat(chain, scores.reshape(n, -1), "euclidean").points
        counts, squares = _gathered(points.reshape(scores.shape))
        return Counts(_score(counts, emissions, transitions) - squares / 2, *counts)

    def _count(self, emissions: Floats, transitions: Floats, labels: Ints) -> Counts:
        """Return what `_maximize` would if these labels were the only sequence."""
        of_tokens = (labels[:, :, None] == np.arange(self.n_tags)).astype(np.float64)
        counts = of_tokens, of_tokens[:, :-1].transpose(0, 2, 1) @ of_tokens[:, 1:]
        squares = 0.0 if self.is_crf else labels.shape[1]
        return Counts(_score(counts, emissions, transitions) - squares / 2, *counts)


_chain = lru_cache(maxsize=256)(Chain)  # A set keeps its plan.


def _gathered(points: Floats) -> tuple[tuple[Floats, Floats], Floats]:
    """Return flows summed by token and by pair of tags, and their squared norms."""
    n, length, n_tags = points.shape[:3]
    counts, squares = (np.zeros((n, length, n_tags)), np.zeros((n, n_tags, n_tags))), np.zeros(n)
    kernels.chain.tagging.gather(points, *counts, squares)
    return counts, squares


def _score(counts: tuple[Floats, Floats], emissions: Floats, transitions: Floats) -> Floats:
    """Return ⟨θ, u⟩, in which a masked entry without flow counts as 0."""
    of_tokens, of_pairs = counts
    terms = (of_tokens, emissions), (of_pairs, transitions)
    return np.asarray(sum((u * np.where(u > 0, theta, 0.0)).sum(axis=(1, 2)) for u, theta in terms))
