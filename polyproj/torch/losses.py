"""The surrogate losses as modules."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

import polyproj as pp
from polyproj.core.arrays import as_numbers
from polyproj.core.errors import InputError
from polyproj.frameworks import NO_VALUE_GRADIENT, Evaluator, FrameworkLoss
from polyproj.losses.base import SurrogateLoss
from polyproj.losses.classes import by_name
from polyproj.sets.batch import SetList, Sets
from polyproj.torch.calls import call, follows_values, widened

Reduction = Literal["mean", "sum", "none"]


class _Loss(FrameworkLoss, nn.Module):
    """A NumPy loss on tensors, with a reduction."""

    def __init__(
        self, convex_set: Sets, *arguments: Any, reduction: Reduction = "mean", **options: Any
    ) -> None:
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
        super().__init__(convex_set, *arguments, **options)
        if follows_values(self.loss.set):
            raise InputError(NO_VALUE_GRADIENT)
        self.reduction = reduction

    def forward(self, scores: Tensor | list[Tensor], Y: Any) -> Tensor:
        """Return the loss of scores and encoded targets, both of shape (..., *set.shape).

        On `Simplex`, integers of shape (...) are class indices. `Y` may also be a single target
        for every example. With a set per example, both may be lists.
        """
        Y = Y if isinstance(Y, Tensor) else by_name(self.loss._sets, Y)
        evaluate = self._on_list if isinstance(self.loss.set, SetList) else self._on_tensor
        values, kept, dtype = evaluate(scores, Y)
        if self.reduction == "mean" and kept is not None:
            # With nothing kept it is NaN, and its gradient is 0.
            values = torch.where(kept, values, 0.0).sum() / kept.sum()
        elif self.reduction != "none":
            values = values.mean() if self.reduction == "mean" else values.sum()
        return values if is_autocast(values.device.type) else values.to(dtype)

    def extra_repr(self) -> str:
        return f"{self.loss.set!r}, reduction={self.reduction!r}"

    def _on_tensor(self, scores: Any, Y: Any) -> tuple[Tensor, Tensor | None, torch.dtype]:
        """Return the losses, still wide, which count (None for all), and the type to round to."""
        return *self._values(self.loss, scores, Y), widened(scores)[1]

    @torch.compiler.disable  # New sets for each batch would each need a graph.
    def _on_list(self, scores: Any, Y: Any) -> tuple[Tensor, Tensor | None, torch.dtype]:
        if not isinstance(scores, list | tuple):
            return self._on_tensor(scores, Y)
        if not scores:
            return torch.empty(0), None, torch.get_default_dtype()

        def pairs(*arguments: Any) -> Any:
            values, kept = self._values(*arguments)
            kept = torch.ones_like(values, dtype=torch.bool) if kept is None else kept
            return zip(values, kept, strict=True)

        Y = self.loss._sets.aligned(list(Y), "Y")
        found = self._of_lists(pairs, torch.stack, scores, [_as_tensor(target) for target in Y])
        values, kept = map(torch.stack, zip(*found, strict=True))
        return values, kept, widened(scores[0])[1]

    def _values(self, loss: SurrogateLoss, scores: Any, Y: Any) -> tuple[Tensor, Tensor | None]:
        (wide, _), targets = widened(scores), _as_tensor(Y)
        integer = not (targets.is_floating_point() or targets.dtype == torch.bool)
        indexed = self._are_indices(loss._sets, tuple(wide.shape), tuple(targets.shape), integer)
        if not (indexed or isinstance(Y, Tensor)):
            targets = _as_tensor(loss._sets.aligned(Y, "Y"))
        targets = targets.long() if indexed else targets.expand(wide.shape)
        values = call(Evaluator, (loss, self.ignore_index), wide, targets)
        return values, (targets != self.ignore_index).to(values.device) if indexed else None


def is_autocast(device: str) -> bool:
    """Return whether mixed precision is on, under which losses stay in float32."""
    return device != "meta" and torch.is_autocast_enabled(device)


def _as_tensor(Y: Any) -> Tensor:
    return Y if isinstance(Y, Tensor) else torch.from_numpy(as_numbers(Y, "Y").copy())


class ProjectionLoss(_Loss):
    """`polyproj.ProjectionLoss`: its gradient is the projection minus the target."""

    _numpy_loss = pp.ProjectionLoss


class CompositionalLoss(_Loss):
    """`polyproj.CompositionalLoss`: ½‖u − y‖², with u the Euclidean projection of the scores."""

    _numpy_loss = pp.CompositionalLoss


class PerceptronLoss(_Loss):
    """`polyproj.PerceptronLoss`: the maximum over outputs ŷ of ⟨θ, ŷ − y⟩."""

    _numpy_loss = pp.PerceptronLoss


class HingeLoss(_Loss):
    """`polyproj.HingeLoss`: the maximum over outputs ŷ of L(ŷ, y) + ⟨θ, ŷ − y⟩."""

    _numpy_loss = pp.HingeLoss


class CRFLoss(_Loss):
    """`polyproj.CRFLoss`: log Σ exp⟨θ, ŷ⟩ − ⟨θ, y⟩, where ŷ runs over the set's outputs."""

    _numpy_loss = pp.CRFLoss


class SPOPlusLoss(_Loss):
    """A convex bound on the regret of deciding on predicted scores.

    It takes the parameters of `polyproj.SPOPlusLoss`, and `reduction` ("mean", "sum" or "none").
    Call it on the scores and the true scores.

    Examples
    --------
    >>> import torch, polyproj as pp, polyproj.torch as ppt
    >>> loss = ppt.SPOPlusLoss(pp.Simplex(3))
    >>> loss(torch.tensor([[1.0, 2.0, 0.0]]), torch.tensor([[3.0, 1.0, 0.0]])).item()
    4.0
    """

    _numpy_loss = pp.SPOPlusLoss
