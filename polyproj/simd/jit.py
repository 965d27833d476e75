"""The one way in which kernels are compiled."""

import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted, lower_builtin, type_callable

from polyproj.simd.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise. Full fastmath would also assume that no score is -inf.
_REORDERING = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: it releases the GIL and is cached on disk.

    It returns a number or nothing, and writes other results in arrays that it is given. To hand
    back an array, Numba runs Python code, and turns a Ctrl-C in that code into a SystemError.
    """
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, error_model="numpy")
    if not is_jitted(compiled):  # NUMBA_DISABLE_JIT=1. Kernels rely on inf and NaN arising quietly.
        return np.errstate(all="ignore")(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def allocator(function: Function) -> Function:
    """Compile a function that only kernels call, and that returns arrays to them."""
    return _compile_routine(function, _nrt=True)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call, and that works in the arrays it is given.

    It cannot allocate or return an array. In exchange it counts no references, which would
    otherwise cost two atomic operations per array and call.
    """
    return _compile_routine(function, fastmath=False)


def vector_routine(function: Function) -> Function:
    """Compile a `routine` whose arithmetic may be reordered, so that its sums vectorise."""
    return _compile_routine(function, fastmath=_REORDERING)


def inlined(function: Function) -> Function:
    """Compile a small `routine` into its callers, so that their loops over it vectorise."""
    return _compile_routine(function, fastmath={"contract"}, forceinline=True)


def spliced(function: Function) -> Function:
    """Paste a function into its caller before compiling, where it only directs large routines.

    Numba optimises a function together with all that it calls, so each level of calls above
    a large routine would compile that routine once more.
    """
    return _compile_routine(function, inline="always")


def compiled_as(signature: Any, generate: Callable[..., Any]) -> Callable[[Function], Function]:
    """Give a plain function the LLVM code that ``generate(builder, *arguments)`` emits.

    Unlike Numba's ``intrinsic``, it still runs when compilation is switched off.
    """

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result = generate(builder, *arguments)
        if result is None:
            return context.get_dummy_value()
        return result

    def register(function: Function) -> Function:
        def infer(*_arguments: Any) -> Any:
            return signature

        infer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda _context: infer)
        lower_builtin(function, *signature.args)(lower)
        return function

    return register


def _emit_barrier(builder: Any) -> None:
    """Emit an empty piece of assembly, which the compiler may neither remove nor look into."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@compiled_as(numba.void(), _emit_barrier)
def short_loop() -> None:
    """Keep the enclosing loop from being unrolled, which only slows a loop of a few turns."""


def _compile_routine(function: Function, **options: Any) -> Function:
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True} | options
    return cast(Function, numba.njit(function, error_model="numpy", **options))


if hasattr(os, "register_at_fork"):  # A child would wait for ever on another thread's compilation.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
