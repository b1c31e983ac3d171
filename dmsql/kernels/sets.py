"""Many small sets in two arrays: set `s` is `items[starts[s] : starts[s + 1]]`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmsql.kernels.compiler import kernel

Codes = NDArray[np.int32]
Counts = NDArray[np.int64]

_RUN = 12  # Copying a fixed length is quicker than guessing where each short set ends.

# Once glibc has freed a block this large, it reuses smaller ones rather than mapping fresh pages
# for each, which would be a quarter of a dense search's time. The block itself is never touched.
np.empty(30 * 2**20, np.uint8)


class Sets(NamedTuple):
    starts: Counts
    items: Codes

    @property
    def total(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Counts:
        return np.diff(self.starts)


def from_rows(matrix: Codes) -> Sets:
    return Sets(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())


def concatenate(parts: Sequence[Sets]) -> Sets:
    if len(parts) == 1:
        return parts[0]
    sizes = np.concatenate([[0], *(part.sizes for part in parts)])
    return Sets(np.cumsum(sizes), np.concatenate([part.items for part in parts]))


def take(sets: Sets, chosen: NDArray[Any]) -> Sets:
    chosen = np.ascontiguousarray(chosen, np.int32)
    starts = np.zeros(len(chosen) + 1, np.int64)
    _measure(sets.starts, chosen, starts)
    items = np.empty(starts[-1] + _RUN, np.int32)
    _copy(*sets, chosen, starts, items)
    return Sets(starts, items[: starts[-1]])


def group(owners: Codes, items: Codes, total: int) -> Sets:
    """The items of each owner from 0 to `total`, in the order that they came in."""
    grouped = Sets(np.zeros(total + 2, np.int64), np.empty(len(items), np.int32))
    _counting_sort(owners, items, *grouped)
    return Sets(grouped.starts[:-1], grouped.items)


def order(fields: Sequence[NDArray[np.uint64]]) -> Counts:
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


def _packed(fields: Sequence[NDArray[np.uint64]], width: int) -> Iterator[NDArray[np.uint64]]:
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
def _add_bits(key: NDArray[np.uint64], used: int, field: NDArray[np.uint64], done: int) -> None:
    for row in range(len(key)):
        key[row] |= field[row] >> np.uint64(done) << np.uint64(used)


def descending(values: NDArray[Any]) -> NDArray[np.uint64]:
    """A field that puts the largest first and NaN last, and is as narrow as it can cheaply be."""
    if values.dtype.kind == "f":
        bits = (np.fmax(values, -np.inf) + 0.0).view(np.int64)
        values = bits ^ ((bits >> 63) & (2**63 - 1))  # Now ordered as integers, negatives too.
    return np.asarray(values.max(initial=-(2**63)) - values).view(np.uint64)


def dictionary_fields(sets: Sets, item_total: int) -> list[NDArray[np.uint64]]:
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
def _place_among_all_sets(starts: Counts, items: Codes, item_total: int, places: Counts) -> None:
    """A set comes after its prefixes, and after all sets that take an item which it skips."""
    for s in range(len(places)):
        place, following = 0, 1 << item_total
        for at in range(starts[s], starts[s + 1]):
            own = 1 << (item_total - items[np.uint64(at)])
            place, following = place + 1 + following - own, own >> 1
        places[s] = place


@kernel
def _pack(starts: Counts, items: Codes, first: int, step: int, bits: int, key: Counts) -> None:
    for s in range(len(key)):
        begin = starts[s] + first
        word, shift = 0, step * bits
        for at in range(begin, min(begin + step, starts[s + 1])):
            shift -= bits
            word |= (items[np.uint64(at)] + 1) << shift
        key[s] = word


@kernel
def _measure(starts: Counts, chosen: Codes, new_starts: Counts) -> None:
    for s in range(len(chosen)):
        new_starts[s + 1] = new_starts[s] + starts[chosen[s] + 1] - starts[chosen[s]]


@kernel
def _copy(starts: Counts, items: Codes, chosen: Codes, new_starts: Counts, out: Codes) -> None:
    for s in range(len(chosen)):
        source, target, size = starts[chosen[s]], new_starts[s], new_starts[s + 1] - new_starts[s]
        if size <= _RUN and source + _RUN <= len(items):  # The next set overwrites the excess.
            for at in range(_RUN):
                out[np.uint64(target + at)] = items[np.uint64(source + at)]
        else:
            for at in range(size):
                out[target + at] = items[source + at]


@kernel
def _counting_sort(owners: Codes, items: Codes, starts: Counts, out: Codes) -> None:
    for owner in owners:
        starts[np.uint64(owner + 2)] += 1
    for s in range(2, len(starts)):
        starts[s] += starts[s - 1]
    for row in range(len(owners)):
        slot = np.uint64(owners[row] + 1)
        out[np.uint64(starts[slot])] = items[row]
        starts[slot] += 1
