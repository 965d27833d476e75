"""Host operations as differentiable functions of tensors."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from polyproj import frameworks
from polyproj.core.errors import InputError, InputTypeError
from polyproj.frameworks import Evaluator, Multiplier, Operation, Projector
from polyproj.sets.batch import SetList
from polyproj.torch.running import OPERATIONS, key_of, run


def widened(scores: Tensor) -> tuple[Tensor, torch.dtype]:
    """Return the scores in float32 or float64, and the type that results should have."""
    if not isinstance(scores, Tensor):
        raise InputTypeError(
            f"scores must be a tensor, not {type(scores).__name__}: convert it with "
            "torch.as_tensor, or use the NumPy functions of polyproj"
        )
    if scores.is_complex():
        raise InputTypeError(f"scores must hold real numbers, not {scores.dtype}")
    dtype = scores.dtype if scores.is_floating_point() else torch.get_default_dtype()
    return scores.to(torch.float64 if dtype == torch.float64 else torch.float32), dtype


def call(kind: Callable[..., Operation], fields: tuple[Any, ...], *tensors: Tensor) -> Tensor:
    """Return the first result of the operation ``kind(*fields)``."""
    if not torch.compiler.is_compiling():
        return _call(kind(*fields), *tensors)
    # Taking the id makes the compiler check that a later call is about the same set.
    return _call_in_graph(key_of(kind, id(fields[0]), *fields), *tensors)


if torch.__version__ < "2.12":  # Its compiler cannot pass a set to `key_of`: break the graph.
    call = torch.compiler.disable(call)


def _call(operation: Operation, *tensors: Tensor) -> Tensor:
    frameworks.batch_shape(operation.set, tuple(tensors[0].shape))  # Before vmap adds its own axis.
    return _Call.apply(operation, *tensors)[0]


@torch.compiler.allow_in_graph
def _call_in_graph(key: str, *tensors: Tensor) -> Tensor:
    return _call(OPERATIONS[key], *tensors)


class _Call(torch.autograd.Function):
    """An operation with its rules. It saves the scores, then the exact points or the gradients."""

    @staticmethod
    def forward(operation: Operation, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(run(operation, *tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.operation, *tensors = inputs
        saved = tensors[:-1] if isinstance(ctx.operation, Multiplier) else (tensors[0], *output[1:])
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        operation, (scores, *saved), needed = ctx.operation, ctx.saved_tensors, ctx.needs_input_grad
        if cotangent is None:
            return (None,) * len(needed)
        if isinstance(operation, Projector):
            return None, _multiply(operation, scores, *saved, cotangent)
        if isinstance(operation, Multiplier):
            _require_constant_jacobian(operation, scores_vary=needed[1])
            return None, None, None, None, _multiply(operation, scores, *saved, cotangent)
        if needed[2]:
            raise InputError(frameworks.NO_TARGET_GRADIENT)
        weights = cotangent[(..., *[None] * (scores.ndim - cotangent.ndim))]
        if not (torch.is_grad_enabled() or is_transformed(scores)):  # Nothing differentiates this.
            return None, weights * saved[0], None
        return None, weights * LastDerivative.apply(*saved, scores), None

    @staticmethod
    def jvp(ctx: Any, _: None, of_scores: Any, *of_others: Any) -> tuple[Tensor | None, ...]:
        operation, (scores, *saved) = ctx.operation, ctx.saved_tensors
        if isinstance(operation, Evaluator):
            if of_others[0] is not None:
                raise InputError(frameworks.NO_TARGET_GRADIENT)
            terms = of_scores * LastDerivative.apply(*saved, scores)
            n_batch_axes = len(frameworks.batch_shape(operation.set, tuple(scores.shape)))
            return terms.unsqueeze(-1).flatten(n_batch_axes).sum(-1), None
        if isinstance(operation, Projector):  # The Jacobian is symmetric.
            return _multiply(operation, scores, *saved, of_scores), None, None
        _require_constant_jacobian(operation, scores_vary=of_scores is not None)
        vectors = torch.zeros_like(scores) if of_others[-1] is None else of_others[-1]
        return (_multiply(operation, scores, *saved, vectors),)

    @staticmethod
    def vmap(info: Any, in_dims: Any, operation: Operation, *tensors: Tensor) -> tuple[Any, int]:
        batched = [
            each.expand(info.batch_size, *each.shape) if axis is None else each.movedim(axis, 0)
            for each, axis in zip(tensors, in_dims[1:], strict=True)
        ]
        if not isinstance(operation.set, SetList):
            return _Call.apply(operation, *batched), 0
        # A list of sets is tied to the one batch axis, so vmap cannot add another.
        results = [_Call.apply(operation, *slices) for slices in zip(*batched, strict=True)]
        return tuple(torch.stack(each) for each in zip(*results, strict=True)), 0


# `apply` would work out this signature at every call, which costs as much as a small projection.
vars(_Call.forward)["__signature__"] = inspect.signature(_Call.forward)


def is_transformed(tensor: Tensor) -> bool:
    """Tell whether `torch.func` or forward-mode differentiation follows a tensor."""
    return torch.func.debug_unwrap(tensor) is not tensor or unpack_dual(tensor).tangent is not None


def follows_values(convex_set: Any) -> bool:
    """Tell whether PyTorch follows a value that was given to the parameters of these sets."""
    tensors = (each for each in frameworks.values_in(convex_set) if isinstance(each, Tensor))
    return any((x.requires_grad and torch.is_grad_enabled()) or is_transformed(x) for x in tensors)


def _multiply(operation: Projector | Multiplier, *tensors: Tensor) -> Tensor:
    """Multiply by the Jacobian; bypass autograd where nothing differentiates the product."""
    watched = torch.is_grad_enabled() or any(map(is_transformed, (tensors[0], tensors[-1])))
    multiplier = Multiplier(operation.set, operation.geometry)
    return (_Call.apply if watched else run)(multiplier, *tensors)[0]


def _require_constant_jacobian(operation: Multiplier, *, scores_vary: bool) -> None:
    """Allow only the Euclidean projection, which is piecewise affine."""
    if scores_vary and operation.geometry != "euclidean":
        raise InputError(frameworks.NO_CURVATURE)


class LastDerivative(torch.autograd.Function):
    """A loss's gradients, tied to the scores so that differentiating them raises."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gradients: Tensor, scores: Tensor) -> Tensor:
        """Return the gradients."""
        return gradients.view_as(gradients)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Keep nothing."""

    @staticmethod
    def backward(ctx: Any, *derivatives: Any) -> Any:
        """Refuse."""
        raise InputError(frameworks.NO_LOSS_HESSIAN)

    jvp = backward
