"""Arithmetic on 64 float32 numbers at once, for use inside kernels.

The compiler maps the lanes onto the vector registers of whatever processor it finds. It does not
keep a plain loop's running totals in registers, which is where a neighbour search spends its time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

LANES = 64
_CACHE_LINE = 64  # In bytes.
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

Lanes = Any  # Exists only inside kernels.


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def empty(*shape: int) -> NDArray[np.float32]:
    """An array of `shape` by `LANES` in which no load straddles a cache line."""
    size = int(np.prod(shape)) * LANES
    buffer = np.empty(size + _CACHE_LINE // 4, np.float32)
    skip = -buffer.ctypes.data % _CACHE_LINE // 4
    return buffer[skip : skip + size].reshape(*shape, LANES)


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)`, which writes machine instructions, into a kernel function."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        typings = {
            1: lambda context, a: (result(*parameters), generate),
            2: lambda context, a, b: (result(*parameters), generate),
            4: lambda context, a, b, c, d: (result(*parameters), generate),
        }
        return intrinsic(typings[len(parameters)])

    return define


def _instruction(builder: Any, name: str, result: Any, a: Any) -> Any:
    suffix = f"v{LANES}{a.type.element.intrinsic_name}"
    signature = ir.FunctionType(result, [a.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, [a])


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [values[1]])


def _load(context: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _LANES(array, types.intp), generate


def _store(context: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _LANES), generate


# Both take a contiguous array whose last axis is LANES long, and count rows over the other axes.
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)


@_operation(_LANES, types.float32)
def repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


@_operation(_LANES, _LANES, _LANES)
def add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


@_operation(_LANES, _LANES, _LANES)
def subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b)


@_operation(_LANES, _LANES, _LANES)
def multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=["contract"])


@_operation(_LANES, _LANES, _LANES)
def add_square(builder: Any, total: Any, a: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, a, flags=["contract"]), flags=["contract"])


@_operation(_LANES, _LANES, _LANES)
def divide(builder: Any, a: Any, b: Any) -> Any:
    return builder.fdiv(a, b)


@_operation(_LANES, _LANES)
def is_known(builder: Any, a: Any) -> Any:
    """0 for NaN, otherwise 1."""
    return builder.uitofp(builder.fcmp_ordered("==", a, a), _VECTOR)


@_operation(_LANES, _LANES)
def absolute(builder: Any, a: Any) -> Any:
    return _instruction(builder, "fabs", _VECTOR, a)


@_operation(types.float32, _LANES, _LANES)
def next_above(builder: Any, a: Any, floor: Any) -> Any:
    """The smallest lane above `floor`, or infinity. No lane may be negative."""
    above = builder.select(builder.fcmp_ordered(">", a, floor), a, _VECTOR([np.inf] * LANES))
    bits = builder.bitcast(above, _INTEGERS)  # They sort as their numbers do, and faster.
    least = _instruction(builder, "vector.reduce.umin", _INTEGERS.element, bits)
    return builder.bitcast(least, _VECTOR.element)


@_operation(types.float32, _LANES)
def minimum(builder: Any, a: Any) -> Any:
    return _instruction(builder, "vector.reduce.fmin", _VECTOR.element, a)


@_operation(types.float32, _LANES)
def maximum(builder: Any, a: Any) -> Any:
    return _instruction(builder, "vector.reduce.fmax", _VECTOR.element, a)


@_operation(_LANES, _LANES, _LANES)
def shift(builder: Any, before: Any, a: Any) -> Any:
    """`a` moved up one lane, after the last lane of `before`."""
    return builder.shuffle_vector(before, a, _INTEGERS(list(range(LANES - 1, 2 * LANES - 1))))


@_operation(_LANES, _LANES, _LANES)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """The larger of each pair, or `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(_LANES, _LANES, _LANES)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair, or `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(_LANES, _LANES, _LANES, _LANES, _LANES)
def where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation(types.int64, _LANES, _LANES)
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


@_operation(types.int64, _LANES, types.int64)
def least_of(builder: Any, a: Any, mask: Any) -> Any:
    """The smallest lane among those of a mask that is not empty. None of them may be negative."""
    chosen = builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES))
    bits = builder.select(chosen, builder.bitcast(a, _INTEGERS), _INTEGERS([-1] * LANES))
    # The lane takes the place of the last digits, so lanes that differ only there count as equal.
    keys = builder.or_(builder.and_(bits, _INTEGERS([-LANES] * LANES)), _INTEGERS([*range(LANES)]))
    least = _instruction(builder, "vector.reduce.umin", _INTEGERS.element, keys)
    return builder.and_(builder.zext(least, mask.type), mask.type(LANES - 1))
