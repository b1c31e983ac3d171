"""The passes of `split` over rows in Python. Each hashes anew, which is quicker than storing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dmsql.arrays import Codes, Flags, Ints
from dmsql.kernels import threads
from dmsql.kernels.compiler import inlined, kernel

_LOW, _WORD = 2**31 - 1, 2**32 - 1
_BLOCK = 2**18


class Keys(NamedTuple):
    numbers: Ints
    strata: Codes
    seed: int


def histogram(keys: Keys, strata: int, bits: int) -> Ints:
    """The rows in each bucket, which is a stratum and so many leading bits of a draw."""
    buckets = strata << bits
    heights = np.zeros(buckets, np.int64)
    share = max(-(-len(keys.numbers) // threads.count()), _BLOCK)  # A histogram can be large.
    tallies = _blocks(lambda block, _: _tally(*block, bits, buckets), keys, share)
    return sum(tallies, heights)


def within(keys: Keys, bits: int, is_wanted: Flags) -> Ints:
    """A row of bucket and draw for each key in a wanted bucket."""
    found = _blocks(lambda block, _: _gather(*block, bits, is_wanted), keys)
    return np.concatenate(found)


def parts(keys: Keys, limits: Ints) -> Codes:
    """For each key, how many limits its draw is past. `limits` has a column a stratum."""
    passed = np.empty(len(keys.numbers), np.int32)
    _blocks(lambda block, start: _pass(*block, limits, passed[start:]), keys)
    return passed


def _blocks(function: Callable[[Keys, int], Any], keys: Keys, size: int = _BLOCK) -> list[Any]:
    def call(start: int, stop: int) -> Any:
        block = Keys(keys.numbers[start:stop], keys.strata[start:stop], keys.seed)
        block.numbers.flags.writeable = block.strata.flags.writeable = False  # One compilation.
        return function(block, start)

    return threads.map_blocks(call, len(keys.numbers), size)


@inlined
def _draw(number: int, seed: int) -> int:
    """The twin of the macro `__dm_draw`, which explains it."""
    low, high = number & _LOW, (number >> 31) & _LOW
    mixed = low ^ ((high * 739982445 + seed * 695872825 + 1759714724) & _WORD)
    mixed = ((mixed ^ (mixed >> 16)) * 569420461) & _WORD
    mixed = ((mixed ^ (mixed >> 15)) * 1935289751) & _WORD
    return (mixed << 31) + low


@inlined
def _bucket(stratum: int, draw: int, bits: int) -> int:
    return (stratum << bits) + (draw >> 63 - bits)


@kernel
def _tally(numbers: Ints, strata: Codes, seed: int, bits: int, buckets: int) -> Ints:
    heights = np.zeros(buckets, np.int64)
    for row in range(len(numbers)):
        heights[_bucket(strata[row], _draw(numbers[row], seed), bits)] += 1
    return heights


@kernel
def _gather(numbers: Ints, strata: Codes, seed: int, bits: int, is_wanted: Flags) -> Ints:
    found, count = np.empty((len(numbers), 2), np.int64), 0
    for row in range(len(numbers)):
        draw = _draw(numbers[row], seed)
        bucket = _bucket(strata[row], draw, bits)
        if is_wanted[bucket]:
            found[count, 0], found[count, 1] = bucket, draw
            count += 1
    return found[:count].copy()


@kernel
def _pass(numbers: Ints, strata: Codes, seed: int, limits: Ints, passed: Codes) -> None:
    passed[: len(numbers)] = 0
    for lasts in limits:
        for row in range(len(numbers)):
            passed[row] += _draw(numbers[row], seed) > lasts[strata[row]]
