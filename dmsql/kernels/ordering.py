"""Sorting: rows by several fields of unsigned numbers, and short runs inside a kernel."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmsql.arrays import Codes, Floats, Ints
from dmsql.kernels.compiler import kernel, leaf
from dmsql.kernels.sets import Sets, group

type Field = NDArray[np.uint64]

_PART = 2**15  # Rows whose fields sort within the cache.
_MOST_PARTS = 64


def parts(field: Field) -> list[Codes]:
    """The rows in groups that sort apart: each group's values are all below the next one's."""
    total = min(len(field) // _PART + 1, _MOST_PARTS)
    sample = np.sort(field[:: _PART // 32])
    bounds = sample[np.arange(1, total) * len(sample) // total]
    owners = np.empty(len(field), np.int32)
    _count_reached(field, bounds, owners)
    starts, rows = group(owners, np.arange(len(field), dtype=np.int32), total)
    return np.split(rows, starts[1:-1])


@kernel
def _count_reached(field: Field, bounds: Field, reached: Codes) -> None:
    for row in range(len(field)):
        count = 0
        for bound in range(len(bounds)):
            count += field[row] >= bounds[bound]
        reached[row] = count


def order(fields: Sequence[Field]) -> Ints:
    """The stable order by several fields, the strongest first.

    Some bits of the fields and the row's place share one word, as words sort several times faster
    than indices do. Each sort takes the next stronger bits.
    """
    total = len(fields[0])
    shift, places = total.bit_length(), np.arange(total, dtype=np.uint64)
    rows = None
    for key in _packed(fields, 64 - shift):
        words = key if rows is None else key.take(rows)
        words <<= shift
        words |= places
        words.sort()
        words &= (1 << shift) - 1
        rows = words.view(np.int64) if rows is None else rows.take(words.view(np.int64))
    return places.view(np.int64) if rows is None else rows


def _packed(fields: Sequence[Field], width: int) -> Iterator[Field]:
    """The fields as one long number, cut up from its low end. Bits past `width` mean nothing."""
    key, used = np.zeros(len(fields[0]), np.uint64), 0
    for field in reversed(fields):
        done, length = 0, int(field.max(initial=0)).bit_length()
        while done < length:
            _add_bits(key, used, field, done)
            taken = min(length - done, width - used)
            done, used = done + taken, used + taken
            if used == width:
                yield key
                key, used = np.zeros(len(key), np.uint64), 0
    if used:
        yield key


@kernel
def _add_bits(key: Field, used: int, field: Field, done: int) -> None:
    for row in range(len(key)):
        key[row] |= field[row] >> np.uint64(done) << np.uint64(used)


def descending(values: NDArray[Any]) -> Field:
    """A field that puts the largest first and NaN last, and is as narrow as it can cheaply be."""
    if values.dtype.kind == "f":
        bits = (np.fmax(values, -np.inf) + 0.0).view(np.int64)
        values = bits ^ ((bits >> 63) & (2**63 - 1))  # Now ordered as integers, negatives too.
    return np.asarray(values.max(initial=-(2**63)) - values).view(np.uint64)


def dictionary_fields(sets: Sets, item_total: int) -> list[Field]:
    """Fields that put sorted sets in dictionary order."""
    if item_total < 63:
        places = np.empty(sets.total, np.int64)
        _place_among_all_sets(*sets, item_total, places)
        return [places.view(np.uint64)]
    bits, longest, fields = item_total.bit_length(), int(sets.sizes.max(initial=1)), []
    for first in range(0, longest, 63 // bits):
        fields.append(np.empty(sets.total, np.uint64))
        _pack(*sets, first, min(63 // bits, longest - first), bits, fields[-1].view(np.int64))
    return fields


@kernel
def _place_among_all_sets(starts: Ints, items: Codes, item_total: int, places: Ints) -> None:
    """A set comes after its prefixes, and after all sets that take an item which it skips."""
    for s in range(len(places)):
        place, following = 0, 1 << item_total
        for at in range(starts[s], starts[s + 1]):
            own = 1 << (item_total - items[np.uint64(at)])
            place, following = place + 1 + following - own, own >> 1
        places[s] = place


@kernel
def _pack(starts: Ints, items: Codes, first: int, step: int, bits: int, key: Ints) -> None:
    for s in range(len(key)):
        begin = starts[s] + first
        word, shift = 0, step * bits
        for at in range(begin, min(begin + step, starts[s + 1])):
            shift -= bits
            word |= (items[np.uint64(at)] + 1) << shift
        key[s] = word


@leaf
def sort_pairs(keys: Floats, values: NDArray[Any]) -> None:
    """Shell sort by key. The runs are short, and NumPy's sort takes seconds to compile."""
    step = 1
    while step * 6 < len(keys):
        step = step * 9 // 4 + 2
    while step > 0:
        for start in range(step, len(keys)):
            key, value, at = keys[start], values[start], start
            while at >= step and keys[at - step] > key:
                keys[at], values[at] = keys[at - step], values[at - step]
                at -= step
            keys[at], values[at] = key, value
        step = 0 if step == 1 else (step * 4 - 5) // 9
