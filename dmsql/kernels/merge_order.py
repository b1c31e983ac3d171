"""Which pair of clusters merges next: the cheapest, and among ties the one with the first rows.

A cluster is known by its first row. Costs are compared by `rank`, so that rounding noise does not
decide a tie, and the order is total, so that every way of searching finds the same merges.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels.compiler import inlined, kernel, leaf

type Advance = Callable[[int], object]  # Told how many more merges are done.

NOBODY = cast(int, np.int64(-1))  # A plain constant would compile its own copy of each callee.
NOISE_BITS = 19  # Of a float's 52. The rest are about ten digits.
TIED = 1 + 2.0 ** (NOISE_BITS - 51)  # No cost ties with one that is this many times larger.


class Joins(NamedTuple):
    """Merges, each given by one row of either cluster."""

    first: Ints
    second: Ints
    costs: Floats

    @staticmethod
    def empty(count: int) -> Joins:
        return Joins(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))

    @staticmethod
    def concatenate(parts: list[Joins]) -> Joins:
        return Joins(*map(np.concatenate, zip(*parts, strict=True)))

    def of_rows(self, rows: Ints) -> Joins:
        """The same merges, where cluster `i` stood for `rows[i]`."""
        return Joins(rows[self.first], rows[self.second], self.costs)


class Queue(NamedTuple):
    """Each cluster's bid for its nearest partner, in a tournament that the best bid wins.

    A bid whose partner has since merged is stale. It stays in as a lower bound, and is renewed only
    if it comes to win.
    """

    partners: Ints
    costs: Floats
    partner_sizes: Floats  # At the time of the bid.
    winners: Ints  # Match m is between m * 2 and m * 2 + 1. The second half is the clusters.

    @staticmethod
    def empty(count: int) -> Queue:
        winners = np.tile(np.arange(count), 2)
        return Queue(np.full(count, NOBODY), np.full(count, np.inf), np.zeros(count), winners)


def searches_at_a_time(points: Floats, most: int) -> int:
    """Few enough for Ctrl-C to get through, even if each search reads every point."""
    return max(min(most, 2**30 // max(points.size, len(points))), 1)


@inlined
def rank(cost: float) -> int:
    """`cost` rounded to about ten digits, as an integer that sorts the same way."""
    bits = np.float64(cost).view(np.int64)
    return (bits + (1 << NOISE_BITS - 1)) >> NOISE_BITS  # type: ignore[return-value]


@inlined
def pair(a: int, b: int) -> int:
    return min(a, b) << 32 | max(a, b)


@inlined
def precedes(cost: float, rows: int, other_cost: float, other_rows: int) -> bool:
    """Whether one merge comes before another. Their rows are given by `pair`."""
    mine, theirs = rank(cost), rank(other_cost)
    return (mine < theirs) | ((mine == theirs) & (rows < other_rows))


@leaf
def bid(queue: Queue, sizes: Floats, cluster: int, partner: int, cost: float) -> None:
    partners, costs, partner_sizes, winners = queue
    partners[cluster], costs[cluster], partner_sizes[cluster] = partner, cost, sizes[partner]
    match, winner = len(costs) + cluster, cluster
    while match > 1:
        rival = winners[match ^ 1]
        rows, rival_rows = pair(winner, partners[winner]), pair(rival, partners[rival])
        if precedes(costs[rival], rival_rows, costs[winner], rows):
            winner = rival
        match >>= 1
        winners[match] = winner


@leaf
def open_bidding(queue: Queue, sizes: Floats) -> None:
    """Play the tournament, once `partners` and `costs` are filled in."""
    for cluster in range(len(sizes)):
        bid(queue, sizes, cluster, queue.partners[cluster], queue.costs[cluster])


@kernel
def ranks(costs: Floats) -> Ints:
    out = np.empty(len(costs), np.int64)
    for i in range(len(costs)):
        out[i] = rank(costs[i])
    return out


def in_order(joins: Joins) -> Joins:
    first, second = np.minimum(joins.first, joins.second), np.maximum(joins.first, joins.second)
    keys = ranks(joins.costs)
    order = np.argsort(keys)
    repeated = np.diff(keys[order], prepend=-1, append=-1) == 0
    tied = repeated[:-1] | repeated[1:]  # Only these need the far slower sort on several keys.
    some = order[tied]
    order[tied] = some[np.lexsort((first[some] << 32 | second[some], keys[some]))]
    return Joins(first[order], second[order], joins.costs[order])


@inlined
def find(parents: Ints, row: int) -> int:
    """The root of `row` in a union-find forest."""
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row
