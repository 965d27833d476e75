"""Calling a host operation on JAX arrays."""

import os
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax.typing import ArrayLike

from polyproj.core.arrays import as_numbers, refuse_gradient
from polyproj.core.errors import InputError, InputTypeError
from polyproj.frameworks.operations import Operation
from polyproj.frameworks.values import values_in
from polyproj.losses.targets import keeping_precision
from polyproj.sets.batch import SetBatch

# JAX copies a callback's large arguments on a pool with a thread for each core. With one core, the
# computation that waits for the callback would hold the only thread for ever.
if joblib.cpu_count() == 1:
    os.environ.setdefault("PJRT_NPROC", "2")


def as_array(values: Any, name: str) -> jax.Array:
    """Return an array-like as a JAX array. JAX's own, even in lists, stay in their trace."""
    if isinstance(values, jax.Array):
        return values
    if isinstance(values, list | tuple) and _holds_array(values):
        return jnp.asarray([as_array(item, name) for item in values])
    if isinstance(values, np.ndarray) and values.dtype == jnp.bfloat16:
        return jnp.array(values)  # The reader would widen it.
    # A copy, since a gradient may be computed long after the caller has changed its array.
    return jnp.array(as_numbers(values, name))


def _holds_array(values: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values))


def widened(scores: ArrayLike) -> tuple[jax.Array, Any]:
    """Return the scores in float32 or float64, and the type that results should have."""
    array = as_array(scores, "scores")
    if jnp.iscomplexobj(array):
        raise InputTypeError(f"scores must hold real numbers, not {array.dtype}")
    dtype = array.dtype if jnp.issubdtype(array.dtype, jnp.floating) else jnp.result_type(float)
    return array.astype(dtype if dtype == jnp.float64 else jnp.float32), dtype


def is_traced(sets: SetBatch) -> bool:
    """Tell whether JAX is tracing any value that these sets were given."""
    values = values_in(sets)
    refuse_gradient(values, "the value of a parameter")
    if not any(isinstance(value, jax.core.Tracer) for value in values):
        return False
    if sets.parameter_values is None:
        raise InputError("a list or a Product of sets cannot have traced values: call given last")
    return True


def flat_values(sets: SetBatch, scores: jax.Array) -> tuple[SetBatch, jax.Array]:
    """Return what stands for traced sets on the host, and the flat values of each example."""
    values = sets.parameter_values
    assert values is not None
    dtype = jnp.result_type(float)
    convert = partial(jnp.asarray, dtype=dtype)
    flat = values.side_by_side(jnp, convert, sets.batch_shape(scores.shape))
    return sets.with_flat_values(values.no_rows, is_single=dtype != jnp.float64), flat


def call(operation: Operation, *arrays: jax.Array) -> tuple[jax.Array, ...]:
    """Run an operation: directly where the values are known, so that errors keep their type."""
    scores = arrays[0]
    results = tuple(
        jax.ShapeDtypeStruct(shape, scores.dtype if dtype is None else dtype)
        for shape, dtype in operation.layout(scores.shape)
    )

    def on_host(*values: Any) -> tuple[Any, ...]:
        return operation(*(keeping_precision(np.asarray(array)) for array in values))

    if not any(isinstance(array, jax.core.Tracer) for array in arrays):
        device = scores.sharding if scores.committed and len(scores.devices()) == 1 else None
        return tuple(jax.device_put(array, device) for array in on_host(*arrays))
    method = "broadcast_all" if operation.takes_more_axes else "sequential"
    outputs = jax.pure_callback(on_host, results, *arrays, vmap_method=method)
    return tuple(_varying_like(arrays, output) for output in outputs)


def times_symmetric(multiplier: Operation, *fixed: jax.Array, vectors: jax.Array) -> jax.Array:
    """Run an operation that is linear and symmetric in its last array, and so serves both modes."""

    def multiply(_matvec: Any, right_side: jax.Array) -> jax.Array:
        return call(multiplier, *fixed, right_side)[0]

    # This is how JAX is told so of a callback.
    return jax.lax.custom_linear_solve(lambda x: x, vectors, multiply, symmetric=True)


def _varying_like(arrays: tuple[jax.Array, ...], result: jax.Array) -> jax.Array:
    """Mark a result as differing between the shards of `shard_map` wherever an argument does.

    A callback's results are typed as the same on all shards. Zeros made like an array inherit its
    varying axes.
    """
    return sum((jnp.zeros_like(array, result.dtype, shape=()) for array in arrays), start=result)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def never_differentiated(message: str, array: jax.Array) -> jax.Array:
    """Return the array; raise with this message if it is differentiated."""
    return array


@never_differentiated.defjvp
def _refuse(message: str, primals: Any, tangents: Any) -> Any:
    raise InputError(message)
