"""Baskets as sets of item codes."""

from typing import Any

import numpy as np

from dmsql.arrays import Codes, Flags, Ints
from dmsql.kernels.compiler import inlined, kernel
from dmsql.kernels.lanes import prefetch
from dmsql.kernels.sets import Sets, group

_AHEAD = 8


def gather(baskets: Codes, items: Codes, item_total: int) -> tuple[Sets, Ints]:
    """Each basket's distinct items, and each item's baskets counted. A negative item is none."""
    if not (baskets[1:] >= baskets[:-1]).all():
        grouped = group(baskets, items, int(baskets.max()) + 1)
        baskets, items = (
            np.repeat(np.arange(grouped.total, dtype=np.int32), grouped.sizes),
            grouped.items,
        )
    starts, kept = np.empty(len(items) + 1, np.int64), np.empty(len(items), np.int32)
    counts = np.zeros(item_total, np.int64)
    total = _distinct(baskets, items, np.full(item_total, -1, np.int32), starts, kept, counts)
    return Sets(starts[: total + 1], kept[: starts[total]]), counts


def recode(baskets: Sets, codes: Codes) -> Sets:
    """The baskets with each item replaced by its code, or dropped if that is negative."""
    starts, items = np.zeros_like(baskets.starts), np.empty(len(baskets.items) + 1, np.int32)
    _recode(*baskets, codes, starts, items)
    return Sets(starts, items[: starts[-1]])


def holding(baskets: Sets, wanted: Flags) -> Flags:
    """Which baskets hold any of the wanted items."""
    return recode(baskets, wanted.astype(np.int32) - 1).sizes > 0


def holders(baskets: Sets, item_total: int) -> Sets:
    """The baskets of each item."""
    owners = np.repeat(np.arange(baskets.total, dtype=np.int32), baskets.sizes)
    return group(baskets.items, owners, item_total)


@inlined
def next_basket(starts: Ints, items: Codes, chosen: Codes, place: int) -> Any:
    """The basket at `place`. It sends for later ones, as a large table is far from the cache."""
    if place + 2 * _AHEAD < len(chosen):
        prefetch(starts, chosen[np.uint64(place + 2 * _AHEAD)])
        first = starts[np.uint32(chosen[np.uint64(place + _AHEAD)])]
        prefetch(items, first)
        prefetch(items, first + 12)
    return chosen[place]


@kernel
def _distinct(
    baskets: Codes, items: Codes, last_seen: Codes, starts: Ints, kept: Codes, counts: Ints
) -> int:
    total, size, current = 0, 0, -1
    for row in range(len(items)):
        starts[np.uint64(total)] = size
        total += baskets[row] != current
        current = baskets[row]
        item = np.uint32(items[row])
        if items[row] >= 0 and last_seen[item] != current:
            last_seen[item] = current
            counts[item] += 1
            kept[np.uint64(size)] = item
            size += 1
    starts[total] = size
    return total


@kernel
def _recode(starts: Ints, items: Codes, codes: Codes, new_starts: Ints, out: Codes) -> None:
    size = 0
    for basket in range(len(starts) - 1):
        for at in range(starts[basket], starts[basket + 1]):
            code = codes[np.uint32(items[np.uint64(at)])]
            out[np.uint64(size)] = code
            size += code >= 0
        new_starts[basket + 1] = size
