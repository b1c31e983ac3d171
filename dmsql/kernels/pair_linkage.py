"""Linkage over stored distances, which the Lance-Williams formulas update in place.

`pairs` lists the distances (1, 0), (2, 0), (2, 1), (3, 0), ... once each, so a cluster's distances
to the earlier ones lie together. Those to the later ones are scattered and slow to reach, which is
why as many merges as possible are made in rounds that stream through all the pairs. A round leaves
each surviving row where it is and only shortens it, so that rows can be rewritten at the same time.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels import lanes, threads
from dmsql.kernels.compiler import inlined, kernel, leaf
from dmsql.kernels.merge_order import (
    NOBODY,
    NOISE_BITS,
    TIED,
    Advance,
    Joins,
    Queue,
    bid,
    in_order,
    open_bidding,
    precedes,
    rank,
)

COMPLETE, AVERAGE, CENTROID, WARD = range(4)
CODES = {"complete": COMPLETE, "average": AVERAGE, "centroid": CENTROID, "ward": WARD}

# A key is a rank with a cluster in its spare bits, so the smallest key names the nearest cluster.
MAX_CLUSTERS = 1 << NOISE_BITS
LARGEST = 1e300  # A distance much past this would rank as infinite.
_NO_KEY = np.iinfo(np.int64).max
_BATCH = 128  # Merges between two looks at Ctrl-C.
_AHEAD = 48  # Rows between asking for a scattered pair and using it.
_TASK = 2**23  # The most pairs that a thread takes at a time.
_WORTH_A_ROUND = 1 / 60  # The share of clusters that must merge, for a round to be the faster way.


class _Plan(NamedTuple):
    """A round: new cluster `i` is old `kept[i]`, and `grown[j]` takes in old `joining[j]`."""

    starts: Ints  # Where in `pairs` the row of each old cluster is.
    kept: Ints
    grown: Ints
    joining: Ints
    shares: Floats  # Of the rows of `grown[j]`, those that join.
    costs: Floats  # Of merge `j`.
    old_sizes: Floats
    sizes: Floats


@inlined
def position(a: int, b: int) -> int:
    later = max(a, b)
    return (later * (later - 1) >> 1) + min(a, b)


@inlined
def _place(starts: Ints, a: int, b: int) -> np.uint64:
    """`position`, once rounds have left gaps between the rows."""
    return np.uint64(starts[np.uint64(max(a, b))] + min(a, b))


@leaf
def gather(a: Ints, b: Ints, distances: Floats, low: int, count: int, pairs: Floats) -> int:
    """Copy distances into `pairs`, which starts infinite, up to the first faulty row. Returns that.

    `a` and `b` number `count` clusters from `low`. A pair may come twice, with distances that
    differ by rounding. Pairs past the end are skipped.
    """
    for row in range(len(distances)):
        ahead = min(row + _AHEAD, len(distances) - 1)
        lanes.prefetch(pairs, position(a[ahead] - low, b[ahead] - low))
        first, second = a[row] - low, b[row] - low
        distance, at = abs(distances[row]), position(first, second)  # Ranks cannot take -0.0.
        if not (0 <= first < count and 0 <= second < count and 0 <= distances[row] <= LARGEST):
            return row
        if first == second:
            if distance:
                return row
        elif at < len(pairs):
            known = pairs[np.uint64(at)]
            if known < np.inf and abs(known - distance) > 1e-9 * distance:
                return row
            pairs[np.uint64(at)] = min(known, distance)
    return len(distances)


def link(pairs: Floats, sizes: Floats, linkage: int, advance: Advance) -> Joins:
    """The merges in order. Overwrites `pairs`, which are squared for centroid and Ward."""
    rows, done = np.arange(len(sizes)), []
    starts = rows * (rows - 1) // 2
    if linkage == CENTROID:
        return _one_by_one(pairs, starts, sizes, linkage, advance)

    # No other merge brings a cluster nearer, so two that are each other's nearest will merge.
    nearest = _nearest(partial(_keys, pairs), len(rows))
    while len(rows) > 1:
        clusters = np.arange(len(rows))
        mutual = nearest[nearest] == clusters
        kept = np.flatnonzero(~mutual | (nearest > clusters))
        grown = np.flatnonzero(mutual[kept])
        if len(grown) < _WORTH_A_ROUND * len(rows):
            break
        joining, merged = nearest[kept[grown]], sizes[kept]
        costs = pairs[starts[joining] + kept[grown]]
        done.append(Joins(kept[grown], joining, costs).of_rows(rows))

        merged[grown] += sizes[joining]
        shares = sizes[joining] / merged[grown]
        plan = _Plan(starts, kept, grown, joining, shares, costs, sizes, merged)
        nearest = _nearest(partial(_rewrite, pairs, linkage, plan), len(kept))
        rows, starts, sizes = rows[kept], starts[kept], merged
        advance(len(grown))
    done.append(_one_by_one(pairs, starts, sizes, linkage, advance).of_rows(rows))
    return in_order(Joins.concatenate(done))


def _nearest(keys_of_rows: Callable[[int, int], Ints], count: int) -> Ints:
    """Each cluster's nearest, from the smallest keys that each range of rows holds for it."""
    pairs = count * count // 2
    tasks = max(pairs // _TASK + 1, min(pairs >> 16, 3 * threads.count()))
    edges = [math.isqrt(count * count * task // tasks) for task in range(tasks + 1)]
    *others, least = threads.map_tasks(lambda rows: keys_of_rows(*rows), pairwise(edges))
    for keys in others:
        np.minimum(least[: len(keys)], keys, out=least[: len(keys)])
    return least & (MAX_CLUSTERS - 1)


@kernel
def _keys(pairs: Floats, start: int, stop: int) -> Ints:
    keys = np.full(stop, _NO_KEY)
    for row in range(start, stop):
        _note(pairs[position(row, 0) :], row, keys)
    return keys


@leaf
def _note(distances: Floats, row: int, keys: Ints) -> None:
    least = _NO_KEY
    for other in range(row):
        key = rank(distances[other]) << NOISE_BITS
        keys[other], least = min(keys[other], key | row), min(least, key | other)
    keys[row] = least


@kernel
def _rewrite(pairs: Floats, linkage: int, plan: _Plan, start: int, stop: int) -> Ints:
    keys, spare, scattered = np.full(stop, _NO_KEY), np.empty(stop), np.empty(stop)
    grown = 0
    for row in range(start, stop):
        while grown < len(plan.grown) and plan.grown[grown] < row:
            grown += 1
        out = pairs[plan.starts[plan.kept[row]] :][:row]
        _to_merged(pairs, linkage, plan, plan.kept[row], scattered[:grown], out)
        if grown < len(plan.grown) and plan.grown[grown] == row:
            _to_merged(pairs, linkage, plan, plan.joining[grown], scattered[:grown], spare[:row])
            union = plan.sizes[row], plan.shares[grown], plan.costs[grown]
            for other in range(row):
                out[other] = _to_union(linkage, out[other], spare[other], plan.sizes[other], union)
        _note(out, row, keys)
    return keys


@leaf
def _to_merged(
    pairs: Floats, linkage: int, plan: _Plan, old: int, scattered: Floats, out: Floats
) -> None:
    """From an old cluster to the first new ones. `out` may be the old cluster's own row."""
    for i in range(len(scattered)):  # A loop of their own lets these cache misses overlap.
        scattered[i] = pairs[_place(plan.starts, old, plan.joining[i])]
    before, size = pairs[plan.starts[old] :], plan.old_sizes[old]
    for other in range(len(out)):
        out[other] = before[np.uint64(plan.kept[other])]
    for i in range(len(scattered)):
        grown = np.uint64(plan.grown[i])
        union = plan.sizes[grown], plan.shares[i], plan.costs[i]
        out[grown] = _to_union(linkage, out[grown], scattered[i], size, union)


@inlined
def _to_union(
    linkage: int, to_a: float, to_b: float, size: float, union: tuple[float, float, float]
) -> float:
    """From a cluster of that size to the union of two others, by Lance and Williams's formulas.

    `union` is its size, the share of that which is `b`, and the cost between `a` and `b`.
    """
    if linkage == COMPLETE:
        return max(to_a, to_b)
    total, share, between = union
    mean = to_a + share * (to_b - to_a)
    if linkage == AVERAGE:
        return mean
    if linkage == CENTROID:
        return mean - share * (1 - share) * between
    return (total * mean + size * (to_a + to_b - between)) / (total + size)


def _one_by_one(
    pairs: Floats, starts: Ints, sizes: Floats, linkage: int, advance: Advance
) -> Joins:
    """Always merge the best pair. A cluster bids only for earlier ones."""
    count = len(sizes)
    queue, joins, live = Queue.empty(count), Joins.empty(count - 1), np.arange(count)
    queue.costs[:], queue.partners[:] = 0, 0  # Stale from the start, so each is renewed in turn.
    open_bidding(queue, sizes)
    queue.partner_sizes[:] = NOBODY
    for start in range(0, count - 1, _BATCH):
        stop = min(start + _BATCH, count - 1)
        _merge(pairs, starts, sizes, linkage, live, queue, joins, start, stop)
        advance(stop - start)
    return joins


@kernel
def _merge(
    pairs: Floats,
    starts: Ints,
    sizes: Floats,
    linkage: int,
    live: Ints,
    queue: Queue,
    joins: Joins,
    step: int,
    stop: int,
) -> None:
    read = np.empty((2, len(live)))
    while step < stop:
        cluster = queue.winners[1]
        if sizes[queue.partners[cluster]] == queue.partner_sizes[cluster]:
            a, b, between = queue.partners[cluster], cluster, queue.costs[cluster]
            joins.first[step], joins.second[step], joins.costs[step] = a, b, between
            _update(pairs, starts, sizes, linkage, live[: len(live) - step], queue, read, a, b)
            cluster, step = a, step + 1

        partner, cost, distances = NOBODY, np.inf, pairs[starts[cluster] :]
        for other in live:
            if other >= cluster:
                break
            if distances[other] < cost and precedes(distances[other], other, cost, partner):
                partner, cost = other, distances[other]
        bid(queue, sizes, cluster, partner, cost)


@leaf
def _update(
    pairs: Floats,
    starts: Ints,
    sizes: Floats,
    linkage: int,
    live: Ints,
    queue: Queue,
    read: Floats,
    a: int,
    b: int,
) -> None:
    """Merge `b` into `a`, and drop it from `live`."""
    total = sizes[a] + sizes[b]
    union = total, sizes[b] / total, queue.costs[b]
    sizes[a], sizes[b], left = total, 0, 0
    bid(queue, sizes, b, NOBODY, np.inf)
    for other in live:
        live[left] = other
        left += other != b
    for i in range(left):  # A loop of their own lets these cache misses overlap.
        if live[i] != a:
            read[0, i] = pairs[_place(starts, live[i], a)]
            read[1, i] = pairs[_place(starts, live[i], b)]
    for i in range(left):
        other, to_a, to_b = live[i], read[0, i], read[1, i]
        if other == a:
            continue
        cost = _to_union(linkage, to_a, to_b, sizes[other], union)
        pairs[_place(starts, other, a)] = cost
        near = other > a and cost <= queue.costs[other] * TIED
        if near and precedes(cost, a, queue.costs[other], queue.partners[other]):
            bid(queue, sizes, other, a, cost)
