"""Rules from itemsets that are in dictionary order and include all of their own subsets.

Both sides of a rule are then itemsets too, so a rule is three row numbers.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dmsql.arrays import Codes, Flags, Ints
from dmsql.kernels.compiler import inlined, leaf
from dmsql.kernels.sets import Sets

ANTECEDENT, CONSEQUENT = range(2)  # The rows of `sides`: the items that may stand on each.
BATCH = 1 << 20


class Wanted(NamedTuple):
    baskets: int
    min_confidence: float
    min_lift: float
    max_consequent: int
    redundant: bool


class Lattice(NamedTuple):
    """Itemsets with links to their neighbours. The empty set is the row after the last."""

    starts: Ints
    items: Codes
    counts: Ints
    without: Codes  # Beside each item of a set: the set that is left without it.
    keys: Ints  # Each set's prefix and last item, as one number.
    slots: Codes  # A hash table of the sets by their keys, with -1 where it is empty.


def derive(
    itemsets: Sets, counts: Ints, sides: Flags, wanted: Wanted
) -> Iterator[tuple[Codes, int]]:
    """Batches of rules, a column each: antecedent, consequent, both. And the work each took."""
    total, longest = itemsets.total, int(itemsets.sizes.max(initial=0))
    slots = np.full(1 << (3 * total).bit_length(), -1, np.int32)
    lattice = Lattice(
        *itemsets, counts, np.empty_like(itemsets.items), np.empty_like(counts), slots
    )
    _link(lattice, np.full(longest + 1, total))
    stacks = np.zeros((2, longest + 1, 3), np.int64)
    done = 0
    while done < total:
        rules = np.empty((3, BATCH + 2**longest), np.int32)
        done, found, work = _derive(lattice, sides, wanted, done, stacks[0], stacks[1], rules)
        yield rules[:, :found], work


@leaf
def _link(lattice: Lattice, latest: Ints) -> None:
    starts, items, counts, without, keys, slots = lattice
    for row in range(len(counts)):
        # In dictionary order, a set's prefix is the latest set that is one item shorter.
        size, last = starts[row + 1] - starts[row], starts[row + 1] - 1
        without[last], latest[size] = latest[size - 1], row
        keys[row] = latest[size - 1] << 32 | items[last]
        slots[_slot(keys, slots, keys[row])] = row
    for row in range(len(counts)):
        first, last = starts[row], starts[row + 1] - 1
        for place in range(last - first):
            shorter = without[np.uint64(starts[without[last]] + place)]
            without[first + place] = slots[
                _slot(keys, slots, np.int64(shorter) << 32 | items[last])
            ]


@inlined
def _slot(keys: Ints, slots: Codes, key: Any) -> Any:
    mask = np.uint64(len(slots) - 1)
    at = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while slots[at] >= 0 and keys[np.uint32(slots[at])] != key:
        at = (at + np.uint64(1)) & mask
    return at


@leaf
def _derive(
    lattice: Lattice,
    sides: Flags,
    wanted: Wanted,
    row: int,
    stack: Ints,
    spare: Ints,
    rules: Codes,
) -> tuple[int, int, int]:
    """Move items from the antecedent to the consequent for as long as the rule stays confident."""
    starts, items, counts, without, keys, slots = lattice
    found = work = 0
    while row < len(counts) and found < BATCH and work < 8 * BATCH:
        first, size, count = starts[row], starts[row + 1] - starts[row], counts[row]
        last_forced = -1  # The last item that may not stay in the antecedent.
        for place in range(size):
            if not sides[ANTECEDENT, items[first + place]]:
                last_forced = place
        moved = 0
        stack[0, 0], stack[0, 1], stack[0, 2] = row, len(counts), 0
        while moved >= 0:
            place = stack[moved, 2]
            if place == size or moved == min(size - 1, wanted.max_consequent):
                moved -= 1
                continue
            item = items[first + place]
            stack[moved, 2] = place + 1 if sides[ANTECEDENT, item] else size
            antecedent = without[starts[stack[moved, 0]] + place - moved]
            if not sides[CONSEQUENT, item] or count / counts[antecedent] < wanted.min_confidence:
                continue
            consequent = slots[_slot(keys, slots, stack[moved, 1] << 32 | item)]
            moved += 1
            stack[moved, 0], stack[moved, 1], stack[moved, 2] = antecedent, consequent, place + 1
            work += 1
            lift = count * wanted.baskets / (counts[antecedent] * counts[consequent])
            if place < last_forced or lift < wanted.min_lift:
                continue
            if not wanted.redundant:
                beaten, steps = _has_simpler(starts, items, counts, without, antecedent, row, spare)
                work += steps
                if beaten:
                    continue
            rules[0, found], rules[1, found], rules[2, found] = antecedent, consequent, row
            found += 1
        row += 1
    return row, found, work


@inlined
def _has_simpler(
    starts: Ints,
    items: Codes,
    counts: Ints,
    without: Codes,
    antecedent: int,
    both: int,
    stack: Ints,
) -> tuple[bool, int]:
    """Whether a non-empty part of the antecedent is at least as confident, and the steps taken."""
    size = starts[antecedent + 1] - starts[antecedent]
    dropped = steps = 0
    stack[0, 0], stack[0, 1], stack[0, 2] = antecedent, both, 0
    while dropped >= 0:
        place = stack[dropped, 2]
        if place == size or dropped == size - 1:
            dropped -= 1
            continue
        stack[dropped, 2] += 1
        at = starts[stack[dropped, 1]] + place - dropped
        while items[at] != items[starts[antecedent] + place]:
            at += 1
        part, rule = without[starts[stack[dropped, 0]] + place - dropped], without[at]
        steps += 1
        if counts[rule] * counts[antecedent] >= counts[both] * counts[part]:
            return True, steps
        dropped += 1
        stack[dropped, 0], stack[dropped, 1], stack[dropped, 2] = part, rule, place + 1
    return False, steps
