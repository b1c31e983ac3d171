"""The depth-first search for itemsets on bitsets: Eclat, with LCM's test for closed sets."""

from typing import NamedTuple

from dmsql.arrays import Codes, Ints
from dmsql.kernels.bitsets import intersect, squeeze, words_for
from dmsql.kernels.compiler import inlined, leaf

ALL, CLOSED, MAXIMAL = range(3)
FOUND, VISITED, HALTED = range(3)  # The tally, which has a row for each task.
AT, ITEM, COUNT = range(3)  # An entry: an item that extends a set, and where their bitset is.
# A frame: one set's entries, the next to try, its size, and the words in use in their bitsets.
BEGIN, NEXT, END, SIZE, WORDS, FRAME = range(6)


class Goal(NamedTuple):
    kind: int
    min_count: int
    max_size: int
    max_found: int
    max_visited: int
    hopeless_size: int  # One set this large proves that there are more than max_found.


class Workspace(NamedTuple):
    bits: Ints
    words: int  # In each bitset.
    marked_words: int  # The first of them, for the baskets that count towards the threshold.
    entries: Ints
    frames: Ints
    path: Ints  # The items of the current set.
    # Three numbers a step: a place in the path, the item that now stands there, and the set's count
    # if it is a result. That takes far less room than the sets would.
    trail: Codes


@leaf
def search(
    work: Workspace,
    root: int,
    frame: int,
    used: int,
    names: Codes,
    goal: Goal,
    tally: Ints,
    task: int,
) -> tuple[int, int]:
    """Extend the first frame's entry `root` in every way that stays frequent.

    Returns the frame to go on from once there is more room, or -1, and the trail's length.
    """
    bits, words, marked_words, entries, frames, path, trail = work
    written = 0
    while frame or frames[NEXT] == root:
        entry, begin = frames[frame + NEXT], frames[frame + END]
        if entry == begin:
            frame -= FRAME
            continue
        most = 2 * begin - frames[frame + BEGIN]
        if (
            most > len(entries)
            or slot(most, words) > len(bits)
            or used + 3 * len(path) > len(trail)
        ):
            return frame, used
        frames[frame + NEXT] += 3
        tally[task, VISITED] += 1
        if tally[task, VISITED] % 256 == 0 and past_limits(tally, goal):
            break
        own, count, size = entries[entry + AT], entries[entry + COUNT], frames[frame + SIZE]
        span = frames[frame + WORDS]
        written, path[size] = min(written, size), entries[entry + ITEM]
        size += 1

        # Closed sets also look at the entries already tried: if one of them is in all of this set's
        # baskets, every closed set from here on was found under it.
        first = entry + 3 if goal.kind == ALL else frames[frame + BEGIN]
        last = first if goal.kind == ALL and size == goal.max_size else begin
        untried = end = begin
        for other in range(first, last, 3):
            at, out = entries[other + AT], slot(end, words)
            both = 0 if other == entry else intersect(bits, own, at, out, span)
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
                swap(entries, place - 3, place)
                place -= 3
            end += 3

        result = True
        if goal.kind == MAXIMAL and size <= goal.max_size:
            # If all the extensions are frequent together, nothing smaller can be maximal.
            other = untried
            while other < end and count >= goal.min_count:
                count, own = intersect(bits, own, entries[other + AT], 0, span), 0
                other += 3
            result = count >= goal.min_count
            if result:
                for other in range(untried, end, 3):
                    path[size] = entries[other + ITEM]
                    size += 1
                for other in range(begin, untried, 3):
                    result &= (
                        intersect(bits, own, entries[other + AT], words, span) < goal.min_count
                    )
                end = untried
        if size > goal.max_size:
            continue
        if result:
            for place in range(written, size):
                trail[used + AT], trail[used + ITEM] = place, names[path[place]]
                trail[used + COUNT] = count if place == size - 1 else 0
                used += 3
            written = size
            tally[task, FOUND] += 1 if size < goal.hopeless_size else goal.max_found + 1
        if untried < end:
            # Deep in a large table the bitsets are mostly zeros. Squeezing one costs a step for
            # each of this set's baskets, which enough extensions repay.
            count, own = entries[entry + COUNT], entries[entry + AT]
            if words == marked_words and span > 16 and count < span * min(16, (end - untried) // 6):
                for other in range(begin, end, 3):
                    squeeze(bits, entries[other + AT], own, span)
                span = words_for(count)
            frame += FRAME
            frames[frame + WORDS] = span
            frames[frame + BEGIN], frames[frame + NEXT] = begin, untried
            frames[frame + END], frames[frame + SIZE] = end, size
    return -1, used


@leaf
def past_limits(tally: Ints, goal: Goal) -> bool:
    found = visited = 0
    for task in range(len(tally)):
        found, visited = found + tally[task, FOUND], visited + tally[task, VISITED]
    return bool(tally[0, HALTED]) or found > goal.max_found or visited > goal.max_visited


@inlined
def slot(entry: int, words: int) -> int:
    """Where an entry's bitset goes. The first two places are scrap."""
    return (entry // 3 + 2) * words


@inlined
def swap(entries: Ints, a: int, b: int) -> None:
    for field in range(3):
        entries[a + field], entries[b + field] = entries[b + field], entries[a + field]
