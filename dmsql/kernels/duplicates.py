"""Finding identical rows."""

import math

import numpy as np
from numpy.typing import NDArray

from dmsql.arrays import Floats, Ints
from dmsql.kernels.compiler import kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)


def are_common(rows: Floats) -> bool:
    """Whether a sample holds a row twice, as it nearly always does if most rows have a twin."""
    size = min(len(rows), 4 * math.isqrt(len(rows)))
    sample = rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]
    return len(collapse(sample, np.zeros(size, np.int64))[0]) < size


def collapse(rows: Floats, labels: Ints) -> tuple[Ints, Ints]:
    """The first row of each group with the same bits and label, and the group of each row."""
    return _collapse(rows.view(np.uint64), labels, (2 * len(rows) + 1).bit_length())


@kernel
def _collapse(rows: NDArray[np.uint64], labels: Ints, bits: int) -> tuple[Ints, Ints]:
    slots = np.zeros(1 << bits, np.uint32)  # A hash table of group numbers, from 1.
    firsts, groups = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    count = 0
    for row in range(len(rows)):
        mixed = np.uint64(labels[row])
        for axis in range(rows.shape[1]):
            mixed ^= rows[row, axis]
            mixed = (mixed ^ mixed >> np.uint64(32)) * _MIX
        slot = np.int64(mixed >> np.uint64(64 - bits))
        while slots[slot]:
            other = firsts[slots[slot] - 1]
            same = labels[other] == labels[row]
            for axis in range(rows.shape[1]):
                same &= rows[other, axis] == rows[row, axis]
            if same:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        groups[row] = slots[slot] - 1
    return firsts[:count], groups
