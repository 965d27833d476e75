"""Numbers in SIMD lanes: one value for each of several examples, computed on together.

In a kernel, `Lanes` take the operators of a float, and a comparison gives a truth value for each
lane. So a routine that chooses with `where`, and branches only on `any_lane`, compiles both for one
example and for a group of them. The vectors are LLVM's generic ones, which suit any processor.

The public functions are plain Python on one number. The rest of the file teaches Numba two vector
types, and ends with the LLVM code of each operation on them.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from polyproj.core.arrays import Floats

WIDTH = 16
Lanes = Any  # In annotations: a float, or a float in each lane.

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)
_CACHE_LINE = 64  # Bytes.
_FRACTION_BITS = 52  # Of a float64. Its exponent field lies above them.
_BITS_OF_2_TO_52 = (1023 + _FRACTION_BITS) << _FRACTION_BITS


class _Vector(types.Type):  # type: ignore[misc]
    """A value in each lane. A plain value converts to it by standing in every lane."""

    def __init__(self, name: str, in_llvm: Any, plain: type) -> None:
        super().__init__(name)
        self.in_llvm = in_llvm
        self.plain = plain

    def can_convert_from(self, _context: Any, other: Any) -> Any:
        if isinstance(other, self.plain):
            return Conversion.safe
        return None

    def unify(self, _context: Any, other: Any) -> Any:
        if isinstance(other, self.plain):
            return self
        return None


_numbers = _Vector("lanes", _VECTOR, types.Number)
_flags = _Vector("flags", _FLAGS, types.Boolean)
_array = types.Array(_numbers, 1, "C", aligned=False)
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.in_llvm))


def where(condition: Any, if_true: Lanes, if_false: Lanes) -> Lanes:
    """Choose a number, lane by lane."""
    if condition:
        return if_true
    return if_false


def larger(left: Lanes, right: Lanes) -> Lanes:
    """Return the larger of two numbers, neither NaN. Unlike `max`, it vectorises in reductions."""
    return np.float64(max(left, right))


def any_lane(condition: Any) -> bool:
    """Tell whether a condition holds in some lane."""
    return bool(condition)


def power_of_two(biased: Lanes) -> Lanes:
    """Return the number whose exponent field is the lowest 11 bits of `biased`."""
    return (np.float64(biased).view(np.uint64) << np.uint64(_FRACTION_BITS)).view(np.float64)


def exponent_field(number: Lanes) -> Lanes:
    """Return 2⁵² plus the exponent field of a positive number."""
    field = np.float64(number).view(np.uint64) >> np.uint64(_FRACTION_BITS)
    return (field | np.uint64(_BITS_OF_2_TO_52)).view(np.float64)


def as_one_lane(array: Floats) -> Floats:
    """View a contiguous array of shape (n, 1) as a vector, known in a kernel to be contiguous."""
    return array[:, 0]


def as_lanes(array: Floats) -> Floats:
    """View a contiguous array as a vector of `Lanes`: n of them, if its shape is (n, WIDTH)."""
    return array.reshape(-1, WIDTH)


def lane_arrays(count: int, length: int) -> Floats:
    """Return zeros of shape (count, length, WIDTH), placed so that loads begin on cache lines."""
    arrays = empty_lanes(count * length, WIDTH)
    arrays.fill(0.0)
    return arrays.reshape(count, length, WIDTH)


def empty_lanes(length: int, n_lanes: int) -> Floats:
    """Return a new array with a column for each lane: one, or WIDTH on cache lines."""
    if n_lanes == 1:
        return np.empty((length, 1))
    memory = np.empty(length * WIDTH + _CACHE_LINE // 8)
    start = -memory.ctypes.data % _CACHE_LINE // 8
    return memory[start : start + length * WIDTH].reshape(length, WIDTH)


def padded_rows(n_rows: int, length: int) -> Floats:
    """Return rows of zeros, each padded to whole `Lanes`."""
    n_blocks = (length + WIDTH - 1) // WIDTH
    rows = empty_lanes(n_rows * n_blocks, WIDTH)
    rows.fill(0.0)
    return rows.reshape(n_rows, n_blocks * WIDTH)


def _define(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Compile calls that fit a signature as ``emit(builder, *values)``."""
    wants_vectors = any(isinstance(kind, _Vector) for kind in signature.args)

    def infer(context: Any) -> Any:
        def fitted(*kinds: Any) -> Any:
            fits = len(kinds) == len(signature.args) and all(
                context.can_convert(*pair) for pair in zip(kinds, signature.args, strict=True)
            )
            has_vectors = any(isinstance(kind, _Vector) for kind in kinds)
            # Plain numbers convert to vectors, but a call on them alone must stay plain.
            if fits and has_vectors == wants_vectors:
                return signature
            return None

        # Numba binds the arguments by name, so it needs a function with the right number of them.
        by_count = {
            1: lambda a: fitted(a),
            2: lambda a, b: fitted(a, b),
            3: lambda a, b, c: fitted(a, b, c),
        }
        return by_count[len(signature.args)]

    type_callable(function)(infer)
    lower_builtin(function, *signature.args)(lambda _, builder, __, values: emit(builder, *values))


def _in_every_lane(context: Any, builder: Any, plain: Any, wanted: Any, value: Any) -> Any:
    """Convert a plain value: put it in the first lane, and copy that lane to all."""
    if wanted == _numbers:
        value = context.cast(builder, value, plain, types.float64)
    first = builder.insert_element(wanted.in_llvm(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _view_as_vector(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit `as_lanes` or `as_one_lane`: the same memory, with each row as one item."""
    source = context.make_array(signature.args[0])(context, builder, values[0])
    view = context.make_array(signature.return_type)(context, builder)
    width = WIDTH if signature.return_type == _array else 1
    size = cgutils.intp_t(8 * width)
    data = builder.bitcast(source.data, view.data.type)
    shape = [builder.udiv(source.nitems, cgutils.intp_t(width))]
    populate_array(view, data, shape, strides=[size], itemsize=size, meminfo=None)
    return view._getvalue()


def _calling(intrinsic: str) -> Callable[..., Any]:
    signature = ir.FunctionType(_VECTOR, [_VECTOR])
    name = f"llvm.{intrinsic}.v{WIDTH}f64"
    return lambda builder, value: builder.call(
        cgutils.get_or_insert_function(builder.module, signature, name), [value]
    )


def _words_like(value: Any, word: int) -> Any:
    """Return an integer constant with as many lanes as a value."""
    if value.type == _VECTOR:
        return ir.VectorType(ir.IntType(64), WIDTH)([word] * WIDTH)
    return ir.IntType(64)(word)


def _emit_power_of_two(builder: Any, value: Any) -> Any:
    shift = _words_like(value, _FRACTION_BITS)
    return builder.bitcast(builder.shl(builder.bitcast(value, shift.type), shift), value.type)


def _emit_exponent_field(builder: Any, value: Any) -> Any:
    shift = _words_like(value, _FRACTION_BITS)
    field = builder.lshr(builder.bitcast(value, shift.type), shift)
    return builder.bitcast(builder.or_(field, _words_like(value, _BITS_OF_2_TO_52)), value.type)


def _emit_larger(builder: Any, left: Any, right: Any) -> Any:
    double = ir.DoubleType()
    signature = ir.FunctionType(double, [double, double])
    maximum = builder.module.declare_intrinsic("llvm.maxnum", [double], signature)
    return builder.call(maximum, [left, right], fastmath=("nnan", "nsz"))


def _emit_any(builder: Any, flags: Any) -> Any:
    bits = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(flags, bits), bits(0))


def _comparing(symbol: str) -> Callable[..., Any]:
    """Emit a comparison in which, as in Python, NaN satisfies only `!=`."""
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, left, right: compare(builder, symbol, left, right)


def _choosing(symbol: str) -> Callable[..., Any]:
    """Emit `min` or `max`. As in Python, the first argument wins if either is NaN."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, b, a), b, a)


# Arithmetic.
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _define(_function, _numbers(_numbers, _numbers), getattr(ir.IRBuilder, _instruction))
_define(operator.neg, _numbers(_numbers), ir.IRBuilder.fneg)
_define(abs, _numbers(_numbers), _calling("fabs"))
_define(math.sqrt, _numbers(_numbers), _calling("sqrt"))
_define(min, _numbers(_numbers, _numbers), _choosing("<"))
_define(max, _numbers(_numbers, _numbers), _choosing(">"))

# Comparisons, and logic on the flags that they give.
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _symbol in _COMPARISONS.items():
    _define(getattr(operator, _name), _flags(_numbers, _numbers), _comparing(_symbol))
for _function in (operator.and_, operator.iand):
    _define(_function, _flags(_flags, _flags), ir.IRBuilder.and_)
_define(operator.or_, _flags(_flags, _flags), ir.IRBuilder.or_)

# The public functions, on vectors and on plain values.
_define(larger, _numbers(_numbers, _numbers), _choosing(">"))
_define(larger, types.float64(types.float64, types.float64), _emit_larger)
_define(any_lane, types.boolean(_flags), _emit_any)
_define(any_lane, types.boolean(types.boolean), lambda _, flag: flag)
for _number, _flag in ((_numbers, _flags), (types.float64, types.boolean)):
    _define(where, _number(_flag, _number, _number), ir.IRBuilder.select)
    _define(power_of_two, _number(_number), _emit_power_of_two)
    _define(exponent_field, _number(_number), _emit_exponent_field)

# Conversions.
for _plain in (types.Number, types.Boolean):
    lower_cast(_plain, _Vector)(_in_every_lane)
type_callable(as_lanes)(lambda _context: lambda array: _array)
type_callable(as_one_lane)(lambda _context: lambda array: types.float64[::1])
for _function in (as_lanes, as_one_lane):
    lower_builtin(_function, types.Array)(_view_as_vector)
