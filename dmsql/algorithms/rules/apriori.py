"""Apriori: the engine counts level by level until the baskets that still matter fit the budget."""

from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from dmsql import kernels, progress
from dmsql.algorithms.rules.counting import HeldBaskets, count_items, row_bytes
from dmsql.algorithms.rules.levels import Level
from dmsql.algorithms.rules.rows import BasketRows
from dmsql.algorithms.rules.search import KINDS, Search
from dmsql.arrays import Codes, Flags, Ints

if TYPE_CHECKING:
    from dmsql.kernels.sets import Sets


class Itemsets(NamedTuple):
    sets: Sets  # Of places in `names`. Each set is sorted, but the sets are in no order.
    counts: Ints
    names: pl.Series
    sides: Flags  # For each side of a rule, the names that may stand on it.
    baskets: int


def apriori(rows: BasketRows, search: Search) -> Itemsets:
    """The frequent itemsets. Under constraints: at least those that an allowed rule needs."""
    with rows.source.hold(row_bytes(rows)) as source, progress.bar("Itemsets, by size") as bar:
        table = count_items(rows, source, search)
        needed, sides = search.needed(table.total), search.sides(table.names, table.counts)
        frequent = np.flatnonzero((table.counts >= needed) & sides.any(axis=0))
        levels, baskets = [Level(frequent.astype(np.int32)[:, None], table.counts[frequent])], None
        while len(levels[-1].counts) and levels[-1].size < search.deepest:
            if isinstance(table, HeldBaskets) or table.fit(levels[-1]):
                baskets = table.fetch(levels[-1])
                break
            counted = table.count_after(levels[-1])
            levels[counted[0].size - 1 :] = counted
            bar.update(len(counted))
            if sum(len(level.counts) for level in levels) > search.room:
                raise search.too_many(search.room, "itemsets")

    kept = frequent[table.names.gather(frequent).arg_sort().to_numpy()]
    places = np.zeros(len(table.names), np.int32)  # Of the frequent items, in their own order.
    places[kept] = np.arange(len(kept))
    results = (
        level.of_kind(search.kind, larger) for level, larger in zip_longest(levels, levels[1:])
    )
    parts = [(kernels.sets.from_rows(np.sort(places[codes])), counts) for codes, counts in results]
    if baskets is not None:
        parts[-1] = _finish(baskets, levels[-1], table.counts, places, sides, needed, search)
    sets, counts = zip(*parts[: search.max_size], strict=True)
    found = kernels.sets.concatenate(sets)
    if found.total > search.max_itemsets:
        raise search.too_many(search.max_itemsets, "itemsets")
    return Itemsets(
        found,
        np.concatenate(counts),
        table.names.gather(kept),
        sides.take(kept, axis=1),
        table.total,
    )


def _finish(
    baskets: Sets,
    level: Level,
    counts: Ints,
    places: Codes,
    sides: Flags,
    needed: int,
    search: Search,
) -> tuple[Sets, Ints]:
    """The results of this level's size and larger, from the kernel."""
    items = level.items[np.argsort(counts[level.items], kind="stable")]
    ranks = np.full(len(counts), -1, np.int32)
    ranks[items] = np.arange(len(items))
    marked = np.ones(baskets.total, bool)  # The baskets that could support an allowed rule.
    for allowed in sides:
        if not allowed[items].all():
            marked &= kernels.baskets.holding(baskets, allowed)
    most = search.max_itemsets if level.size == 1 else search.room
    limits = most, search.most_candidates, search.hopeless_size(most)
    goal = kernels.eclat.Goal(KINDS.index(search.kind), needed, search.max_size, *limits)
    found = kernels.itemsets.mine(baskets, ranks, places[items], marked, goal)
    if found is None:
        either = f"{search.kind} itemsets, or more than {search.most_candidates:,} candidates"
        raise search.too_many(most, "itemsets" if search.kind == "all" else either)
    if level.size == 1:
        return found
    larger = np.flatnonzero(found[0].sizes >= level.size)
    return kernels.sets.take(found[0], larger), found[1][larger]
