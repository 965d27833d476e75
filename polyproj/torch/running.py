"""Running a host operation on tensors: directly, or as an operator that compilers can trace."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from polyproj.frameworks import Array, Operation
from polyproj.losses.targets import keeping_precision

# A graph holds no Python object, so it names its operations by these keys.
OPERATIONS: dict[str, Operation] = {}


def run(operation: Operation, *tensors: Tensor) -> Sequence[Tensor]:
    """Return the operation's results, which autograd does not follow."""
    if type(tensors[0]).__torch_dispatch__ is not Tensor.__torch_dispatch__:  # It is being traced.
        return tuple(_operator(_remember(operation), list(tensors)))
    if tensors[0].is_meta:
        return _empty_results(operation, tensors[0])
    return _on_host(operation, tensors)


@torch.compiler.assume_constant_result
def key_of(kind: Callable[..., Operation], _identity: int, *fields: Any) -> str:
    """Return the key of ``kind(*fields)``, once for each compiled graph."""
    return _remember(kind(*fields))


def _remember(operation: Operation) -> str:
    key = uuid.uuid4().hex  # Not a count, which a graph from another process could match.
    OPERATIONS[key] = operation
    return key


@torch.library.custom_op("polyproj::run", mutates_args=())
def _operator(key: str, tensors: list[Tensor]) -> list[Tensor]:
    return _on_host(OPERATIONS[key], tensors)


@_operator.register_fake
def _traced_results(key: str, tensors: list[Tensor]) -> list[Tensor]:
    return _empty_results(OPERATIONS[key], tensors[0])


def _on_host(operation: Operation, tensors: Sequence[Tensor]) -> list[Tensor]:
    results = map(torch.from_numpy, operation(*map(_as_numpy, tensors)))
    # Integer results are only ever read on the host.
    return [each.to(tensors[0].device) if each.is_floating_point() else each for each in results]


def _as_numpy(tensor: Tensor) -> Array:
    is_foreign = tensor.dtype == torch.bfloat16
    array: Array = keeping_precision(tensor) if is_foreign else tensor.numpy(force=True)
    return array


def _empty_results(operation: Operation, scores: Tensor) -> list[Tensor]:
    return [
        scores.new_empty(shape, dtype=torch.int32, device="cpu")
        if is_integer
        else scores.new_empty(shape)
        for shape, is_integer in operation.layout(tuple(scores.shape))
    ]
