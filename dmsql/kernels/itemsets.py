"""Frequent, closed and maximal itemsets, depth first on bitsets (Eclat, with LCM's closure test).

Each itemset is found under its rarest item, the root. Only marked baskets count towards the
threshold, though all count towards the answer: that is how a rule's constraints prune the search.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmsql.kernels import threads
from dmsql.kernels.baskets import Flags, holders, recode
from dmsql.kernels.bitsets import BLOCK, intersect, set_bits, words_for
from dmsql.kernels.compiler import inlined, kernel, leaf
from dmsql.kernels.sets import Codes, Counts, Sets, concatenate, take

ALL, CLOSED, MAXIMAL = range(3)
FOUND, VISITED = range(2)  # The tally, a row a task.
AT, ITEM, COUNT = range(3)  # An entry: an item that extends a set, and where their bitset is.
BEGIN, NEXT, END, SIZE = range(4)  # A frame: one set's entries, the next to try, and its size.


class Goal(NamedTuple):
    kind: int
    min_count: int
    max_size: int
    max_found: int
    max_visited: int
    hopeless_size: int  # One set this large proves that there are more than max_found.


def mine(
    baskets: Sets, names: Codes, item_total: int, marked: Flags, goal: Goal
) -> tuple[Sets, Counts] | None:
    """The sets of the items in `names`, which has the rarest first, and their counts.

    None once the goal's limits are passed.
    """
    ranks = np.full(item_total, -1, np.int32)
    ranks[names] = np.arange(len(names))
    baskets, marked_total = recode(baskets, ranks), int(np.count_nonzero(marked))
    if marked_total < baskets.total:
        baskets = take(baskets, np.argsort(~marked, kind="stable"))

    # Dense baskets share one bitset an item. Sparse ones get short bitsets for each root, over its
    # own baskets alone. Choose by the cost of counting all pairs each way.
    dense = len(names) ** 2 * baskets.total / 1024 < np.square(baskets.sizes).sum()
    everything = Sets(np.array([0, baskets.total]), np.arange(baskets.total, dtype=np.int32))
    groups = everything if dense else holders(baskets, len(names))
    tally = np.zeros((threads.count(), 16), np.int64)  # Wide, so that tasks share no cache line.

    def run(task: int) -> Codes:
        return _mine_roots(*baskets, *groups, dense, marked_total, names, goal, tally, task)

    try:
        trails = threads.map_tasks(run, range(len(tally)))
        found, visited = tally.sum(axis=0)[:2]
    finally:
        tally[:, FOUND] = goal.max_found + 1  # After Ctrl-C, this stops the running tasks.
    if found > goal.max_found or visited > goal.max_visited:
        return None
    parts = threads.map_tasks(lambda trail: _read_trail(trail, item_total), trails)
    return concatenate([sets for sets, _ in parts]), np.concatenate([part[1] for part in parts])


def _read_trail(trail: Codes, item_total: int) -> tuple[Sets, Counts]:
    results = trail[COUNT::3] > 0
    starts = np.concatenate([[0], np.cumsum(trail[AT::3][results] + 1, dtype=np.int64)])
    itemsets = Sets(starts, np.empty(starts[-1], np.int32))
    places, current = np.empty((2, item_total + 1), np.int32)
    _spell_out(trail, places, current, itemsets.items)
    return itemsets, trail[COUNT::3][results].astype(np.int64)


@kernel
def _mine_roots(
    starts: Counts,
    items: Codes,
    group_starts: Counts,
    group_baskets: Codes,
    dense: bool,
    marked_total: int,
    names: Codes,
    goal: Goal,
    tally: Counts,
    task: int,
) -> Codes:
    """Make the bitsets for each of this task's roots, search under it, and return the trail."""
    total = len(names)
    seen, offsets = np.zeros(total + 1, np.int64), np.zeros(total, np.int64)
    frames, entries = np.zeros(4 * total + 8, np.int64), np.zeros(3 * total, np.int64)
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
            bits = _room(bits, _slot(end, words))
            _make_bitsets(starts, items, chosen, split, words, entries[:end], offsets, bits)
        frames[NEXT], frames[END] = _put_rarer_first(entries[:end], root), end
        if frames[NEXT] < end:
            layout = words, marked_words
            bits, entries, trail, used = _search(
                bits, entries, trail, used, frames, path, layout, names, goal, tally, task
            )
            if _past_limits(tally, goal):
                break
    return trail[:used]


@leaf
def _frequent(
    starts: Counts, items: Codes, chosen: Codes, least: int, lowest: int, seen: Counts, out: Counts
) -> int:
    """Make an entry for each item from `lowest` up that enough of the chosen baskets hold."""
    floor, end = seen[-1], 0  # Counts start from a floor that rises, and so need no clearing.
    for basket in chosen:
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
    starts: Counts,
    items: Codes,
    chosen: Codes,
    split: int,
    words: int,
    entries: Counts,
    offsets: Counts,
    bits: Counts,
) -> None:
    """Other items keep offsets into scrap words, which saves a branch that cannot be predicted."""
    for word in range(_slot(len(entries), words)):
        bits[np.uint64(word)] = 0
    for entry in range(0, len(entries), 3):
        entries[entry + AT] = offsets[entries[entry + ITEM]] = _slot(entry, words)
    if entries.size:
        set_bits(starts, items, chosen[:split], offsets, 0, bits)
        set_bits(starts, items, chosen[split:], offsets, words_for(split), bits)
    for entry in range(0, len(entries), 3):
        at, item = entries[entry + AT], entries[entry + ITEM]
        entries[entry + COUNT], offsets[item] = intersect(bits, at, at, 0, words), item % BLOCK


@leaf
def _put_rarer_first(entries: Counts, root: int) -> int:
    """Put the root after the rarer items and return its place, or the end if it is absent."""
    place, present = 0, False
    for entry in range(0, len(entries), 3):
        if entries[entry + ITEM] < root:
            _swap(entries, entry, place)
            place += 3
    for entry in range(place, len(entries), 3):
        if entries[entry + ITEM] == root:
            _swap(entries, entry, place)
            present = True
    return place if present else len(entries)


@inlined
def _slot(entry: int, words: int) -> int:
    """Where an entry's bitset goes. The first two places are scrap."""
    return (entry // 3 + 2) * words


@kernel
def _search(
    bits: Counts,
    entries: Counts,
    trail: Codes,
    used: int,
    frames: Counts,
    path: Counts,
    layout: tuple[int, int],
    names: Codes,
    goal: Goal,
    tally: Counts,
    task: int,
) -> tuple[Counts, Counts, Codes, int]:
    """Extend the root, which is next in the first frame, in every way that stays frequent.

    The trail gets three numbers a step: a place in the current set, the item that now stands there,
    and the set's count if it is a result. That takes far less room than the sets would.
    """
    words, marked_words = layout
    frame = written = visited = 0
    while frame or not visited:
        entry, begin = frames[frame + NEXT], frames[frame + END]
        if entry == begin:
            frame -= 4
            continue
        frames[frame + NEXT] += 3
        visited += 1
        tally[task, VISITED] += 1
        if visited % 1024 == 0 and _past_limits(tally, goal):
            break
        own, count, size = entries[entry + AT], entries[entry + COUNT], frames[frame + SIZE]
        written, path[size] = min(written, size), entries[entry + ITEM]
        size += 1

        # Closed sets also look at the entries already tried: if one of them is in all of this set's
        # baskets, every closed set from here on was found under it.
        first = entry + 3 if goal.kind == ALL else frames[frame + BEGIN]
        last = first if goal.kind == ALL and size == goal.max_size else begin
        if 2 * begin - first > len(entries) or _slot(2 * begin - first, words) > len(bits):
            entries = _room(entries, 2 * begin - first)
            bits = _room(bits, _slot(2 * begin - first, words))
        untried = end = begin
        for other in range(first, last, 3):
            at, out = entries[other + AT], _slot(end, words)
            both = 0 if other == entry else intersect(bits, own, at, out, marked_words)
            if both < goal.min_count:
                continue
            skip = marked_words
            both += intersect(bits, own + skip, at + skip, out + skip, words - skip)
            if both == count and goal.kind != ALL:
                if other < entry:
                    size = goal.max_size + 1
                    break
                path[size] = entries[other + ITEM]
                size += 1
                continue
            entries[end + AT], entries[end + ITEM] = out, entries[other + ITEM]
            entries[end + COUNT] = both
            untried += 3 * (other < entry)
            place = end  # The rarest extension goes first, as it fails soonest.
            while place > untried and entries[place - 3 + COUNT] > both:
                _swap(entries, place - 3, place)
                place -= 3
            end += 3

        result = True
        if goal.kind == MAXIMAL and size <= goal.max_size:
            # If all the extensions are frequent together, nothing smaller can be maximal.
            other = untried
            while other < end and count >= goal.min_count:
                count, own = intersect(bits, own, entries[other + AT], 0, words), 0
                other += 3
            result = count >= goal.min_count
            if result:
                for other in range(untried, end, 3):
                    path[size] = entries[other + ITEM]
                    size += 1
                for other in range(begin, untried, 3):
                    result &= (
                        intersect(bits, own, entries[other + AT], words, words) < goal.min_count
                    )
                end = untried
        if size > goal.max_size:
            continue
        if result:
            if used + 3 * size > len(trail):
                trail = _room(trail, used + 3 * size)
            for place in range(written, size):
                trail[used + AT], trail[used + ITEM] = place, names[path[place]]
                trail[used + COUNT] = count if place == size - 1 else 0
                used += 3
            written = size
            tally[task, FOUND] += 1 if size < goal.hopeless_size else goal.max_found + 1
        if untried < end:
            frame += 4
            frames[frame + BEGIN], frames[frame + NEXT] = begin, untried
            frames[frame + END], frames[frame + SIZE] = end, size
    return bits, entries, trail, used


@kernel
def _spell_out(trail: Codes, places: Codes, current: Codes, out: Codes) -> None:
    """Replay a trail with the current set kept sorted, and write out each result."""
    size = used = 0
    for step in range(0, len(trail), 3):
        place, item = trail[step + AT], trail[step + ITEM]
        kept = 0
        for at in range(size):
            current[np.uint64(kept)] = current[at]
            kept += places[np.uint32(current[at])] < place
        places[item], size = place, place + 1
        for at in range(place):
            current[at], item = min(current[at], item), max(current[at], item)
        current[place] = item
        if trail[step + COUNT]:
            for at in range(size):
                out[np.uint64(used + at)] = current[at]
            used += size


@kernel
def _past_limits(tally: Counts, goal: Goal) -> bool:
    found = visited = 0
    for task in range(len(tally)):
        found, visited = found + tally[task, FOUND], visited + tally[task, VISITED]
    return found > goal.max_found or visited > goal.max_visited


@kernel
def _room(array: NDArray[Any], size: int) -> NDArray[Any]:
    if size <= len(array):
        return array
    larger = np.empty(size + size // 2, array.dtype)
    for at in range(len(array)):
        larger[at] = array[at]
    return larger


@inlined
def _swap(entries: Counts, a: int, b: int) -> None:
    for field in range(3):
        entries[a + field], entries[b + field] = entries[b + field], entries[a + field]
