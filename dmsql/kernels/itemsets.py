"""Frequent, closed and maximal itemsets of baskets in memory: the bitsets, and a search on them.

Each itemset is found under its rarest item, the root. Only marked baskets count towards the
threshold, though all count towards the answer: that is how a rule's constraints prune the search.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmsql.arrays import Codes, Flags, Ints
from dmsql.interrupts import cancellable
from dmsql.kernels import threads
from dmsql.kernels.baskets import holders, next_basket, recode
from dmsql.kernels.bitsets import BLOCK, intersect, set_bits, words_for
from dmsql.kernels.compiler import kernel, leaf
from dmsql.kernels.eclat import (
    ALL,
    AT,
    BEGIN,
    COUNT,
    END,
    FRAME,
    HALTED,
    ITEM,
    NEXT,
    WORDS,
    Goal,
    Workspace,
    past_limits,
    search,
    slot,
    swap,
)
from dmsql.kernels.sets import Sets, concatenate, take

_DENSE = 0.08  # The share of the baskets that the average item is in.


def mine(
    baskets: Sets, ranks: Codes, names: Codes, marked: Flags, goal: Goal
) -> tuple[Sets, Ints] | None:
    """The itemsets and their counts, or None once the goal's limits are passed.

    `ranks` numbers the baskets' items from the rarest, with -1 for those to leave out. The sets are
    of `names`, which has one for each rank.
    """
    baskets, marked_total = recode(baskets, ranks), int(np.count_nonzero(marked))
    if marked_total < baskets.total:
        baskets = take(baskets, np.argsort(~marked, kind="stable"))

    # Dense baskets share one bitset an item. Sparse ones get short bitsets for each root, over its
    # own baskets alone.
    dense = len(baskets.items) > _DENSE * len(names) * baskets.total
    everything = Sets(np.array([0, baskets.total]), np.arange(baskets.total, dtype=np.int32))
    groups = everything if dense else holders(baskets, len(names))
    tally = np.zeros((threads.count(), 16), np.int64)  # Wide, so that tasks share no cache line.

    def run(task: int) -> tuple[Sets, Ints]:
        trail = _mine_roots(*baskets, *groups, dense, marked_total, names, goal, tally, task)
        return _read_trail(trail[:0] if past_limits(tally, goal) else trail)

    def halt() -> None:
        tally[0, HALTED] = 1

    found = cancellable(lambda: threads.map_tasks(run, range(len(tally))), halt)  # A task is long.
    parts, counts = zip(*found, strict=True)
    return None if past_limits(tally, goal) else (concatenate(parts), np.concatenate(counts))


def _read_trail(trail: Codes) -> tuple[Sets, Ints]:
    results, longest = trail[COUNT::3] > 0, trail[AT::3].max(initial=0) + 1
    starts = np.concatenate([[0], np.cumsum(trail[AT::3][results] + 1, dtype=np.int64)])
    items = np.empty(starts[-1] + longest, np.int32)
    _spell_out(trail, np.empty(longest * (longest + 1) // 2, np.int32), items)
    return Sets(starts, items[: starts[-1]]), trail[COUNT::3][results].astype(np.int64)


@kernel
def _mine_roots(
    starts: Ints,
    items: Codes,
    group_starts: Ints,
    group_baskets: Codes,
    dense: bool,
    marked_total: int,
    names: Codes,
    goal: Goal,
    tally: Ints,
    task: int,
) -> Codes:
    """Make the bitsets for each of this task's roots, search under it, and return the trail."""
    total = len(names)
    seen, offsets = np.zeros(total + 1, np.int64), np.zeros(total, np.int64)
    frames, entries = np.zeros(FRAME * (total + 2), np.int64), np.zeros(3 * total, np.int64)
    bits, path, trail = np.zeros(0, np.int64), np.zeros(total, np.int64), np.zeros(0, np.int32)
    used = words = marked_words = end = len(trail)
    for item in range(total):
        offsets[item] = item % BLOCK
    for root in range(task, total, len(tally)):
        if not dense or root == task:
            group = 0 if dense else root
            chosen = group_baskets[group_starts[group] : group_starts[group + 1]]
            split = len(chosen)
            while split and chosen[split - 1] >= marked_total:
                split -= 1
            lowest = 0 if dense or goal.kind != ALL else root
            end = _frequent(starts, items, chosen[:split], goal.min_count, lowest, seen, entries)
            marked_words = words_for(split)
            words = marked_words + words_for(len(chosen) - split)
            bits = _room(bits, slot(end, words))
            if dense or end > 3:
                _make_bitsets(starts, items, chosen, split, words, entries[:end], offsets, bits)
            else:  # Nothing goes with this root.
                entries[COUNT] = len(chosen)
        first = _put_rarer_first(entries[:end], root)
        frames[NEXT], frames[END], frames[WORDS], frame = first, end, marked_words, frames[BEGIN]
        while first < end and frame >= 0:
            most = 2 * frames[frame + END] - frames[frame + BEGIN]
            entries, bits = _room(entries, most), _room(bits, slot(most, words))
            trail = _room(trail, used + 3 * total)
            work = Workspace(bits, words, marked_words, entries, frames, path, trail)
            frame, used = search(work, first, frame, used, names, goal, tally, task)
        if past_limits(tally, goal):
            break
    return trail[:used]


@leaf
def _frequent(
    starts: Ints, items: Codes, chosen: Codes, least: int, lowest: int, seen: Ints, out: Ints
) -> int:
    """Make an entry for each item from `lowest` up that enough of the chosen baskets hold."""
    floor, end = seen[-1], 0  # Counts start from a floor that rises, and so need no clearing.
    for place in range(len(chosen)):
        basket = next_basket(starts, items, chosen, place)
        for at in range(starts[basket], starts[basket + 1]):
            item = np.uint32(items[np.uint64(at)])
            seen[item] = max(seen[item], floor) + 1
            if seen[item] == floor + least and item >= lowest:
                out[end + ITEM] = item
                end += 3
    seen[-1] += len(chosen)
    return end


@leaf
def _make_bitsets(
    starts: Ints,
    items: Codes,
    chosen: Codes,
    split: int,
    words: int,
    entries: Ints,
    offsets: Ints,
    bits: Ints,
) -> None:
    """Other items keep offsets into scrap words, which saves a branch that cannot be predicted."""
    for word in range(slot(len(entries), words)):
        bits[np.uint64(word)] = 0
    for entry in range(0, len(entries), 3):
        entries[entry + AT] = offsets[entries[entry + ITEM]] = slot(entry, words)
    set_bits(starts, items, chosen[:split], offsets, 0, bits)
    set_bits(starts, items, chosen[split:], offsets, words_for(split), bits)
    for entry in range(0, len(entries), 3):
        at, item = entries[entry + AT], entries[entry + ITEM]
        entries[entry + COUNT], offsets[item] = intersect(bits, at, at, 0, words), item % BLOCK


@leaf
def _put_rarer_first(entries: Ints, root: int) -> int:
    """Put the root after the rarer items and return its place, or the end if it is absent."""
    place, present = 0, False
    for entry in range(0, len(entries), 3):
        if entries[entry + ITEM] < root:
            swap(entries, entry, place)
            place += 3
    for entry in range(place, len(entries), 3):
        if entries[entry + ITEM] == root:
            swap(entries, entry, place)
            present = True
    return place if present else len(entries)


@kernel
def _spell_out(trail: Codes, sets: Codes, out: Codes) -> None:
    """Replay a trail. Row n of the triangle `sets` has the current set's first n items, sorted."""
    used = 0
    for step in range(0, len(trail), 3):
        place, item = trail[step + AT], trail[step + ITEM]
        row = place * (place + 1) // 2
        for at in range(place):
            other = sets[np.uint64(row - place + at)]
            out[np.uint64(used + at)] = sets[np.uint64(row + at)] = min(other, item)
            item = max(other, item)
        out[used + place] = sets[row + place] = item
        used += place + 1 if trail[step + COUNT] else 0


@kernel
def _room(array: NDArray[Any], size: int) -> NDArray[Any]:
    if size <= len(array):
        return array
    larger = np.empty(size + size // 2, array.dtype)
    for at in range(len(array)):
        larger[at] = array[at]
    return larger
