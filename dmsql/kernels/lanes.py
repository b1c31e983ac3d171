"""Arithmetic on 64 numbers at once, for use inside kernels.

The compiler maps the lanes onto the vector registers of whatever processor it finds. It does not
keep a plain loop's running totals in registers, which is where measuring distances spends its time.
Lanes are float32 or float64, as the array that they were loaded from.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike, NDArray

LANES = 64
CACHE_LINE = 64  # In bytes.
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

type Lanes = Any  # Exists only inside kernels.


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(name=f"Lanes({dtype})")
        self.dtype = dtype


@register_model(_LanesType)  # type: ignore[untyped-decorator]
def _model(manager: Any, kind: _LanesType) -> Any:
    element = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, LANES))


_SINGLES, _DOUBLES = _LanesType(types.float32), _LanesType(types.float64)
_ALIKE = None  # In a signature: lanes of either precision, the same as the first argument.


def empty(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An array that starts on a cache line, so that a load of lanes straddles none."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + CACHE_LINE, np.uint8)
    skip = -buffer.ctypes.data % CACHE_LINE
    return buffer[skip : skip + size].view(dtype).reshape(shape)


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)`, which writes machine instructions, into a kernel function."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        def typed(first: Any) -> Any:
            return (result or first)(*(each or first for each in parameters)), generate

        typings = {
            1: lambda context, a: typed(a),
            2: lambda context, a, b: typed(a),
            4: lambda context, a, b, c, d: typed(a),
        }
        return intrinsic(typings[len(parameters)])

    return define


def _instruction(builder: Any, name: str, result: Any, a: Any) -> Any:
    suffix = f"v{LANES}{a.type.element.intrinsic_name}"
    signature = ir.FunctionType(result, [a.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, [a])


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    vector = context.get_value_type(_LanesType(array.dtype))
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [values[1]])


def _load(context: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _LanesType(array.dtype)(array, types.intp), generate


def _store(context: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _LanesType(array.dtype)), generate


def _store_start(context: Any, array: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = context.make_array(array)(context, builder, values[0])
        spare = cgutils.alloca_once(builder, values[1].type)
        builder.store(values[1], spare, align=4)
        cgutils.raw_memcpy(builder, target.data, spare, target.nitems, target.itemsize)

    return types.void(array, _LanesType(array.dtype)), generate


# These two cut a contiguous array into rows of LANES numbers, whatever its shape.
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
store_start: Any = intrinsic(_store_start)  # As many lanes as fill an array shorter than LANES.


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


repeat = _operation(_SINGLES, types.float32)(_repeat)
repeat_double = _operation(_DOUBLES, types.float64)(_repeat)


@_operation(_ALIKE, _ALIKE, _ALIKE)
def add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


@_operation(_ALIKE, _ALIKE, _ALIKE)
def subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b)


@_operation(_ALIKE, _ALIKE, _ALIKE)
def multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=["contract"])


@_operation(_ALIKE, _ALIKE, _ALIKE)
def add_square(builder: Any, total: Any, a: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, a, flags=["contract"]), flags=["contract"])


@_operation(_ALIKE, _ALIKE, _ALIKE)
def divide(builder: Any, a: Any, b: Any) -> Any:
    return builder.fdiv(a, b)


@_operation(_ALIKE, _ALIKE)
def is_known(builder: Any, a: Any) -> Any:
    """0 for NaN, otherwise 1."""
    return builder.uitofp(builder.fcmp_ordered("==", a, a), a.type)


@_operation(_ALIKE, _ALIKE)
def absolute(builder: Any, a: Any) -> Any:
    return _instruction(builder, "fabs", a.type, a)


@_operation(_ALIKE, _ALIKE)
def root(builder: Any, a: Any) -> Any:
    return _instruction(builder, "sqrt", a.type, a)


@_operation(_ALIKE, _ALIKE, _ALIKE)
def differs(builder: Any, a: Any, b: Any) -> Any:
    """0 where the two are equal, otherwise 1."""
    return builder.uitofp(builder.fcmp_unordered("!=", a, b), a.type)


@_operation(types.float32, _SINGLES, _SINGLES)
def next_above(builder: Any, a: Any, floor: Any) -> Any:
    """The smallest lane above `floor`, or infinity. No lane may be negative."""
    above = builder.select(builder.fcmp_ordered(">", a, floor), a, _VECTOR([np.inf] * LANES))
    bits = builder.bitcast(above, _INTEGERS)  # They sort as their numbers do, and faster.
    least = _instruction(builder, "vector.reduce.umin", _INTEGERS.element, bits)
    return builder.bitcast(least, _VECTOR.element)


@_operation(types.float32, _SINGLES)
def minimum(builder: Any, a: Any) -> Any:
    return _instruction(builder, "vector.reduce.fmin", _VECTOR.element, a)


@_operation(types.float32, _SINGLES)
def maximum(builder: Any, a: Any) -> Any:
    return _instruction(builder, "vector.reduce.fmax", _VECTOR.element, a)


@_operation(_SINGLES, _SINGLES, _SINGLES)
def shift(builder: Any, before: Any, a: Any) -> Any:
    """`a` moved up one lane, after the last lane of `before`."""
    return builder.shuffle_vector(before, a, _INTEGERS(list(range(LANES - 1, 2 * LANES - 1))))


@_operation(_ALIKE, _ALIKE, _ALIKE)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """The larger of each pair, or `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(_ALIKE, _ALIKE, _ALIKE)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair, or `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(_ALIKE, _ALIKE, _ALIKE, _ALIKE, _ALIKE)
def where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation(types.int64, _ALIKE, _ALIKE)
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """A mask with bit i set where lane i of `a` is no larger than that of `b`."""
    return builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))


@_operation(types.int64, types.int64)
def first_lanes(builder: Any, count: Any) -> Any:
    """A mask of the first `count` lanes, from 1 to all."""
    return builder.lshr(count.type(-1), builder.sub(count.type(LANES), count))


@_operation(types.int64, types.int64)
def lowest(builder: Any, mask: Any) -> Any:
    """The first lane of a mask that is not empty."""
    return builder.cttz(mask, ir.IntType(1)(1))


@_operation(types.int64, _SINGLES, types.int64)
def least_of(builder: Any, a: Any, mask: Any) -> Any:
    """The smallest lane among those of a mask that is not empty. None of them may be negative."""
    chosen = builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES))
    bits = builder.select(chosen, builder.bitcast(a, _INTEGERS), _INTEGERS([-1] * LANES))
    # The lane takes the place of the last digits, so lanes that differ only there count as equal.
    keys = builder.or_(builder.and_(bits, _INTEGERS([-LANES] * LANES)), _INTEGERS([*range(LANES)]))
    least = _instruction(builder, "vector.reduce.umin", _INTEGERS.element, keys)
    return builder.and_(builder.zext(least, mask.type), mask.type(LANES - 1))


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), generate


# Start loading an element of a flat array into the cache. An index out of range does no harm.
prefetch: Any = intrinsic(_prefetch)
