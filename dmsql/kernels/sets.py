"""Many small sets in two arrays: set `s` is `items[starts[s] : starts[s + 1]]`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmsql.arrays import Codes, Ints
from dmsql.kernels.compiler import kernel

_RUN = 12  # Copying a fixed length is quicker than guessing where each short set ends.


class Sets(NamedTuple):
    starts: Ints
    items: Codes

    @property
    def total(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Ints:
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


@kernel
def _measure(starts: Ints, chosen: Codes, new_starts: Ints) -> None:
    for s in range(len(chosen)):
        new_starts[s + 1] = new_starts[s] + starts[chosen[s] + 1] - starts[chosen[s]]


@kernel
def _copy(starts: Ints, items: Codes, chosen: Codes, new_starts: Ints, out: Codes) -> None:
    for s in range(len(chosen)):
        source, target, size = starts[chosen[s]], new_starts[s], new_starts[s + 1] - new_starts[s]
        if size <= _RUN and source + _RUN <= len(items):  # The next set overwrites the excess.
            for at in range(_RUN):
                out[np.uint64(target + at)] = items[np.uint64(source + at)]
        else:
            for at in range(size):
                out[target + at] = items[source + at]


@kernel
def _counting_sort(owners: Codes, items: Codes, starts: Ints, out: Codes) -> None:
    for owner in owners:
        starts[np.uint64(owner + 2)] += 1
    for s in range(2, len(starts)):
        starts[s] += starts[s - 1]
    for row in range(len(owners)):
        slot = np.uint64(owners[row] + 1)
        out[np.uint64(starts[slot])] = items[row]
        starts[slot] += 1
