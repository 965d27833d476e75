"""Calling a host operation on JAX arrays."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from polyproj.core.arrays import as_numbers
from polyproj.core.errors import InputError, InputTypeError
from polyproj.core.frames import axis_labels
from polyproj.frameworks import Operation, WithValues, batch_shape, given_of, values_in
from polyproj.losses.targets import keeping_precision
from polyproj.sets.batch import SetFamily, SetList
from polyproj.sets.given import GivenSets


def as_array(values: Any, name: str) -> jax.Array:
    """Convert an array-like, or a table, whose nulls become NaN."""
    return jnp.asarray(as_numbers(values, name) if axis_labels(values) else values)


def widened(scores: ArrayLike) -> tuple[jax.Array, Any]:
    """Return the scores in float32 or float64, and the type that results should have."""
    array = as_array(scores, "scores")
    if jnp.iscomplexobj(array):
        raise InputTypeError(f"scores must hold real numbers, not {array.dtype}")
    dtype = array.dtype if jnp.issubdtype(array.dtype, jnp.floating) else jnp.result_type(float)
    return array.astype(dtype if dtype == jnp.float64 else jnp.float32), dtype


def traced(sets: Any) -> GivenSets | None:
    """Return what these sets were given, if JAX is tracing any of it."""
    if not any(isinstance(each, jax.core.Tracer) for each in values_in(sets)):
        return None
    if (given := given_of(sets)) is None:
        raise InputError("a list or a Product of sets cannot have traced values: call given last")
    return given


def flat_values(given: GivenSets, scores: jax.Array) -> tuple[WithValues, jax.Array]:
    """Return what stands for the sets on the host, and the flat values of each example."""
    dtype = jnp.result_type(float)
    shape = batch_shape(SetFamily(given) if given.shape else given.template, scores.shape)
    values = given.side_by_side(jnp, partial(jnp.asarray, dtype=dtype), shape)
    return WithValues.of(given, is_single=dtype != jnp.float64), values


def call(operation: Operation, *arrays: jax.Array) -> tuple[jax.Array, ...]:
    """Run an operation: directly where the values are known, so that errors keep their type."""
    scores = arrays[0]
    results = tuple(
        jax.ShapeDtypeStruct(shape, jnp.int32 if is_integer else scores.dtype)
        for shape, is_integer in operation.layout(scores.shape)
    )

    def on_host(*values: Any) -> tuple[Any, ...]:
        return operation(*(keeping_precision(np.asarray(each)) for each in values))

    if not any(isinstance(each, jax.core.Tracer) for each in arrays):
        device = scores.sharding if scores.committed and len(scores.devices()) == 1 else None
        return tuple(jax.device_put(each, device) for each in on_host(*arrays))
    # A list of sets is tied to the one batch axis, so vmap cannot add another.
    method = "sequential" if isinstance(operation.set, SetList) else "broadcast_all"
    found = jax.pure_callback(on_host, results, *arrays, vmap_method=method)
    return tuple(_varying_like(arrays, each) for each in found)


def _varying_like(arrays: tuple[jax.Array, ...], result: jax.Array) -> jax.Array:
    """Mark a result as differing between the shards of `shard_map` wherever an argument does.

    A callback's results are typed as the same on all shards. Zeros made like an array inherit its
    varying axes, in every version of JAX that tracks them.
    """
    return sum((jnp.zeros_like(each, result.dtype, shape=()) for each in arrays), start=result)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def never_differentiated(message: str, array: jax.Array) -> jax.Array:
    """Return the array; raise with this message if it is differentiated."""
    return array


@never_differentiated.defjvp
def _refuse(message: str, primals: Any, tangents: Any) -> Any:
    raise InputError(message)
