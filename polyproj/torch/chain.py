"""The loss of a tagging network, with the transition weights that it learns."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polyproj.core.arrays import Floats, Ints, as_numbers
from polyproj.core.errors import InputError, InputTypeError, OutsideSetError
from polyproj.dsl.axes import AxisLike, read_axis
from polyproj.losses.tagging import Grammar, TaggingLoss
from polyproj.torch.calls import LastDerivative, widened
from polyproj.torch.losses import is_autocast

_IGNORED = -100
_REDUCTIONS = ("mean", "sum", "token_mean", "none")


class ChainLoss(nn.Module):
    """The loss of a linear chain on top of a network's emissions, for padded batches.

    The parameters `transitions` (``[previous, current]``), `start_transitions` and
    `end_transitions` start at 0. Pass them to the optimiser with the network's own.

    Parameters
    ----------
    tags : int or list of str
        The number of tags, or their names in the order of the emissions.
    surrogate : {"projection", "crf"}
        The Euclidean projection loss on `Chain`, or minus the log-likelihood of a CRF.
    scheme : {"BIO", "BILOU", "BIOES"}, optional
        The rules that the named tags follow. Every decoded sequence then follows them too.
    reduction : {"mean", "sum", "token_mean", "none"}
        "mean" is over the sentences that have a token, and "token_mean" over the tokens.

    Examples
    --------
    >>> import torch, polyproj.torch as ppt
    >>> chain = ppt.ChainLoss(["O", "B", "I"], scheme="BIO")
    >>> emissions = torch.tensor([[[0.0, 0.5, 1.0], [0.0, 0.0, 3.0], [9.0, 0.0, 0.0]]])
    >>> chain(emissions, torch.tensor([[1, 2, -100]])).item()
    0.0
    >>> chain.decode(emissions)
    [[1, 2, 0]]
    """

    def __init__(
        self,
        tags: AxisLike,
        *,
        surrogate: str = "projection",
        scheme: str | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        if reduction not in _REDUCTIONS:
            raise InputError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
        n_tags, names = read_axis(tags, "tags")
        self.tags, self.reduction = list(names or range(n_tags)), reduction
        self._loss = TaggingLoss(Grammar.of(self.tags, scheme), surrogate)
        self.transitions = nn.Parameter(torch.zeros(n_tags, n_tags))
        self.start_transitions = nn.Parameter(torch.zeros(n_tags))
        self.end_transitions = nn.Parameter(torch.zeros(n_tags))

    @torch.compiler.disable
    def forward(self, emissions: Tensor, tags: Any, mask: Any = None) -> Tensor:
        """Return the loss of emissions (batch, length, n_tags) and tag numbers (batch, length).

        A token is skipped, wherever it stands, if its mask is false or its tag is -100.
        """
        (wide, dtype), is_token = widened(emissions), self._read_mask(emissions, mask)
        numbers = _on_host(tags, is_token.shape, "tags")
        if numbers.dtype.kind not in "iu":
            raise InputTypeError(f"tags must be integers, not {numbers.dtype}: use .long()")
        is_token &= numbers != _IGNORED
        for row, t in np.argwhere(is_token & ((numbers < 0) | (numbers >= len(self.tags))))[:1]:
            raise InputError(
                f"token {t} has the tag {numbers[row, t]}: number the tags from 0 to "
                f"{len(self.tags) - 1}, and mark padding by {_IGNORED} or a mask",
                row=int(row),
            )
        labels, lengths = numbers[is_token].astype(np.int64), is_token.sum(axis=1)
        self._loss.grammar.require_valid(labels, lengths)
        scores = self._bordered(wide, is_token), self.transitions.to(wide)
        values = _Evaluate.apply(self._loss, is_token, labels, *scores)[0]
        if self.reduction != "none":
            counts = {"mean": int(np.count_nonzero(lengths)), "token_mean": len(labels), "sum": 1}
            values = values.sum() / max(counts[self.reduction], 1)
        return values if is_autocast(values.device.type) else values.to(dtype)

    @torch.compiler.disable
    def decode(self, emissions: Tensor, mask: Any = None) -> list[list[int]]:
        """Return the tag numbers of each sentence's best sequence, for its unmasked tokens."""
        wide, is_token = widened(emissions)[0], self._read_mask(emissions, mask)
        scores = _flat(self._bordered(wide, is_token), self.transitions, is_token)
        labels = self._loss.best(*scores)
        return [own.tolist() for own in np.split(labels, np.cumsum(scores[2]))[:-1]]

    def extra_repr(self) -> str:
        """Return the arguments, for printing."""
        surrogate, scheme = "crf" if self._loss.is_crf else "projection", self._loss.grammar.scheme
        return f"{len(self.tags)}, {surrogate=}, {scheme=}, reduction={self.reduction!r}"

    def _read_mask(self, emissions: Tensor, mask: Any) -> Any:
        if emissions.ndim != 3 or emissions.shape[2] != len(self.tags):
            raise InputError(
                f"emissions has shape {tuple(emissions.shape)}, not (batch, length, "
                f"{len(self.tags)}): put the batch first, with a score for each tag"
            )
        shape = tuple(emissions.shape[:2])
        given = np.ones(shape, dtype=bool) if mask is None else _on_host(mask, shape, "mask")
        if not ((given == 0) | (given == 1)).all():
            raise InputError("mask must hold 1 or True for tokens, and 0 or False for padding")
        return given != 0

    def _bordered(self, emissions: Tensor, is_token: Any) -> Tensor:
        """Add the scores of coming first and last."""
        so_far = np.cumsum(is_token, axis=1)
        marks = np.stack([so_far == 1, so_far == so_far[:, -1:]], axis=2) & is_token[:, :, None]
        borders = torch.stack([self.start_transitions, self.end_transitions]).to(emissions)
        is_marked = torch.from_numpy(marks).to(emissions.device)[..., None]
        return emissions + torch.where(is_marked, borders, 0.0).sum(dim=2)


def _on_host(values: Any, shape: tuple[int, ...], name: str) -> Any:
    array = as_numbers(values, name)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but the emissions need {shape}")
    return array


def _flat(emissions: Tensor, transitions: Tensor, is_token: Any) -> tuple[Floats, Floats, Ints]:
    """Return the tokens' emissions end to end, the transitions, and the sentences' lengths."""
    padded, moves = (as_numbers(each, "scores") for each in (emissions, transitions))
    if not (moves < np.inf).all():
        raise InputError("the transitions hold NaN or +inf: training has diverged")
    for row in np.flatnonzero((is_token & ~(padded < np.inf).all(axis=2)).any(axis=1))[:1]:
        raise InputError("emissions must be finite, or -inf to forbid a tag", row=int(row))
    return padded[is_token].astype(np.float64), moves.astype(np.float64), is_token.sum(axis=1)


class _Evaluate(torch.autograd.Function):
    """Each sentence's loss, with its gradients in the emissions and in the transitions."""

    @staticmethod
    def forward(
        loss: TaggingLoss, is_token: Any, labels: Ints, emissions: Tensor, transitions: Tensor
    ) -> tuple[Tensor, ...]:
        values, of_tokens, of_pairs = loss.evaluate(
            *_flat(emissions, transitions, is_token), labels
        )
        for row in np.flatnonzero(np.isinf(values))[:1]:
            message = "a score of -inf forbids one of the true tags, so the loss is infinite"
            raise OutsideSetError(f"{message}: unmask it or correct the tag", row=int(row))
        padded = np.zeros(emissions.shape)
        padded[is_token] = of_tokens
        return tuple(torch.from_numpy(each).to(emissions) for each in (values, padded, of_pairs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.save_for_backward(*output[1:], *inputs[-2:])
        ctx.mark_non_differentiable(*output[1:])

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        gradients, scores = ctx.saved_tensors[:2], ctx.saved_tensors[2:]
        of_tokens, of_pairs = (
            cotangent[:, None, None] * LastDerivative.apply(*pair)
            for pair in zip(gradients, scores, strict=True)
        )
        return None, None, None, of_tokens, of_pairs.sum(dim=0)
