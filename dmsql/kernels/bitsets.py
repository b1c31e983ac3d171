"""Sets of baskets as bits, in whole blocks of eight words: one vector instruction a block."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dmsql.arrays import Codes, Ints
from dmsql.kernels.baskets import next_basket
from dmsql.kernels.compiler import inlined

BLOCK = 8


@inlined
def words_for(baskets: int) -> int:
    return -(-baskets // (64 * BLOCK)) * BLOCK


@inlined
def set_bits(
    starts: Ints, items: Codes, chosen: Codes, offsets: Ints, first: int, bits: Ints
) -> None:
    """Give the chosen baskets one bit each, from word `first` past each item's offset."""
    for place in range(len(chosen)):
        basket = next_basket(starts, items, chosen, place)
        word, bit = first + (place >> 6), 1 << (place & 63)
        for at in range(starts[basket], starts[basket + 1]):
            bits[np.uint64(offsets[np.uint32(items[np.uint64(at)])] + word)] |= bit


@inlined
def squeeze(bits: Ints, at: int, mask: int, words: int) -> None:
    """Keep only the bits that the bitset at `mask` has, moved up close to each other."""
    kept = word = 0
    for place in range(words):
        left, source = bits[mask + place], bits[at + place]
        while left:
            word |= (source & left & -left != 0) << (kept & 63)
            left &= left - 1
            kept += 1
            if not kept & 63:
                bits[at + (kept >> 6) - 1], word = word, 0
    for place in range(kept >> 6, words_for(kept)):
        bits[at + place], word = word, 0


@intrinsic  # type: ignore[untyped-decorator]
def intersect(_typing: Any, bits: Any, a: Any, b: Any, out: Any, words: Any) -> Any:
    """Write the AND of the words at `a` and `b` to `out`, and count its bits.

    Most bitsets are a block or two long. Left to itself, LLVM vectorizes only much longer loops.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        word = ir.IntType(64)
        block = ir.VectorType(word, BLOCK)

        def call(name: str, result: Any, value: Any) -> Any:
            shape, name = ir.FunctionType(result, [block]), f"llvm.{name}.v{BLOCK}i64"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, shape, name), [value]
            )

        total = cgutils.alloca_once_value(builder, block(None))
        with cgutils.for_range_slice(builder, word(0), arguments[4], word(BLOCK)) as (at, _):
            left, right, target = (
                builder.bitcast(builder.gep(data, [builder.add(start, at)]), block.as_pointer())
                for start in arguments[1:4]
            )
            both = builder.and_(builder.load(left, align=8), builder.load(right, align=8))
            builder.store(both, target, align=8)
            builder.store(builder.add(builder.load(total), call("ctpop", block, both)), total)
        return call("vector.reduce.add", word, builder.load(total))

    return types.int64(bits, *[types.int64] * 4), generate
