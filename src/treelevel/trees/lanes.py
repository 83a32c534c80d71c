"""A cache line of numbers as one SIMD value inside kernels: 8 float64 or 16 float32.

Numba vectorises only long loops. Leaves and histogram bins need short ones, so these intrinsics
say it outright. LLVM maps the type onto whatever registers the CPU has. Arrays are C-contiguous.
An index is a tuple, or counts elements as if the array were flat; it is not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

_LINE_BYTES = 64
WIDTH = 8
"""Lanes of float64, in which models predict."""
LANES = 16
"""Lanes of float32, in which boosting sums."""

_INDEX = ir.IntType(32)


def padded_zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros whose last axis is lengthened to whole cache lines, and aligned with them."""
    itemsize = np.dtype(dtype).itemsize
    lanes = _LINE_BYTES // itemsize
    shape = (*shape[:-1], -(-shape[-1] // lanes) * lanes)
    size = math.prod(shape)
    memory = np.zeros(size + lanes, dtype)
    start = -memory.ctypes.data % _LINE_BYTES // itemsize
    return memory[start : start + size].reshape(shape)


def padded(values: NDArray[Any]) -> NDArray[Any]:
    """A copy laid out like `padded_zeros`."""
    copy = padded_zeros(*values.shape, dtype=values.dtype)
    copy[..., : values.shape[-1]] = values
    return copy


class _Lanes(types.Type):
    def __init__(self, single: bool) -> None:
        self.number = types.float32 if single else types.float64
        self.count = LANES if single else WIDTH
        super().__init__(name=f"Lanes({self.number})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.count == LANES else ir.DoubleType(), self.count)


_SINGLES, _DOUBLES = _Lanes(True), _Lanes(False)
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _holding(number: Any) -> _Lanes:
    return _DOUBLES if number == types.float64 else _SINGLES


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
        indices = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
        start = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    else:
        start = builder.gep(array.data, [context.cast(builder, args[1], index_type, types.intp)])
    line = ir.VectorType(context.get_data_type(array_type.dtype), _holding(array_type.dtype).count)
    return builder.bitcast(start, line.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The numbers from `index` on. Integers become float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args), align=1)
        whole = isinstance(array.dtype, types.Integer)
        return builder.sitofp(value, _SINGLES.llvm) if whole else value

    return _holding(array.dtype)(array, index), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return types.void(array, index, _holding(array.dtype)), emit


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start to bring the numbers at `index` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level, as data.
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, index), emit


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    """One number in every lane. An integer becomes float32."""
    kind = _holding(value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(kind.llvm(ir.Undefined), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, kind.count)(None))

    return kind(kind.number), emit


@intrinsic
def clip(_typing: Any, value: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x, floor, ceiling = args
        x = builder.select(builder.fcmp_ordered("<", x, floor), floor, x)
        return builder.select(builder.fcmp_ordered(">", x, ceiling), ceiling, x)

    return value(value, value, value), emit


@intrinsic
def mark_above(_typing: Any, marks: Any, bits: Any, x: Any, limit: Any) -> Any:
    """marks | bits in the lanes where x > limit. Each lane of `marks` is read as 64 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), WIDTH)
        marks, bits = (builder.bitcast(value, words) for value in args[:2])
        above = builder.fcmp_ordered(">", args[2], args[3])
        chosen = builder.select(above, builder.or_(marks, bits), marks)
        return builder.bitcast(chosen, _DOUBLES.llvm)

    return _DOUBLES(_DOUBLES, _DOUBLES, _DOUBLES, _DOUBLES), emit


@intrinsic
def lane(_typing: Any, value: Any, index: Any) -> Any:
    """The number in one lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return value.number(value, types.intp), emit


@intrinsic
def lane_sum(_typing: Any, value: Any) -> Any:
    """The sum over lanes, added pairwise."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, step = args[0], value.count
        while step := step // 2:
            order = ir.VectorType(_INDEX, value.count)([i ^ step for i in range(value.count)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, order))
        return builder.extract_element(total, _INDEX(0))

    return value.number(value), emit


def _define(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: a if a == b and isinstance(a, _Lanes) else None)

    @lower_builtin(function, _Lanes, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Training may fuse a product and a sum. Prediction must round as exported C does.
        flags = ("contract",) if signature.return_type == _SINGLES else ()
        return getattr(builder, instruction)(*args, flags=flags)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
