"""Apriori: the engine counts level by level until the baskets that still matter fit the budget."""

from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from dmsql import kernels
from dmsql.algorithms.basket_counting import EngineBaskets, HeldBaskets, row_bytes
from dmsql.algorithms.basket_rows import BasketRows
from dmsql.algorithms.levels import Level
from dmsql.algorithms.search import KINDS, Search

if TYPE_CHECKING:
    from dmsql.kernels.baskets import Flags
    from dmsql.kernels.sets import Counts, Sets


class Itemsets(NamedTuple):
    sets: "Sets"  # Of places in `names`. Each set is sorted, but the sets are in no order.
    counts: "Counts"
    names: pl.Series
    sides: "Flags"  # For each side of a rule, the names that may stand on it.
    baskets: int


def apriori(rows: BasketRows, search: Search) -> Itemsets:
    """The frequent itemsets. Under constraints: at least those that an allowed rule needs."""
    deepest = search.max_size + (search.kind != "all")  # Closed sets are judged by larger ones.
    with rows.source.hold(row_bytes(rows)) as source:
        table = (
            HeldBaskets(rows, source.collect())
            if source.held
            else EngineBaskets(rows, source, search)
        )
        needed, sides = search.needed(table.total), search.sides(table.names, table.counts)
        frequent = np.flatnonzero((table.counts >= needed) & sides.any(axis=0))
        levels = [Level(frequent.astype(np.int32)[:, None], table.counts[frequent])]
        baskets = None
        while len(levels[-1].counts) and levels[-1].size < deepest:
            if (baskets := table.fetch(levels[-1])) is not None:
                break
            assert isinstance(table, EngineBaskets)
            levels += table.count_after(levels[-1], deepest, search.room)
            if sum(len(level.counts) for level in levels) > search.room:
                raise search.too_many(search.room, "itemsets")

    parts = [
        level.results(larger, search.kind) for level, larger in zip_longest(levels, levels[1:])
    ]
    if baskets is not None:
        parts[-1] = _finish(baskets, levels[-1], table.counts, sides, needed, search)
    parts = parts[: search.max_size]
    sets = kernels.sets.concatenate([sets for sets, _ in parts])
    if sets.total > search.max_itemsets:
        raise search.too_many(search.max_itemsets, "itemsets")
    return Itemsets(
        sets, np.concatenate([part[1] for part in parts]), table.names, sides, table.total
    )


def _finish(
    baskets: "Sets", level: Level, counts: "Counts", sides: "Flags", needed: int, search: Search
) -> tuple["Sets", "Counts"]:
    """The results of this level's size and larger, from the kernel."""
    items = level.items[np.argsort(counts[level.items], kind="stable")]
    marked = np.ones(baskets.total, bool)  # The baskets that could support an allowed rule.
    for allowed in sides:
        if not allowed[items].all():
            marked &= kernels.baskets.holding(baskets, allowed)
    most = search.max_itemsets if level.size == 1 else search.room
    goal = kernels.itemsets.Goal(
        KINDS.index(search.kind),
        needed,
        search.max_size,
        most,
        4 * search.room,
        search.hopeless_size(most),
    )
    found = kernels.itemsets.mine(baskets, items, len(counts), marked, goal)
    if found is None:
        raise search.too_many(
            most,
            "itemsets"
            if search.kind == "all"
            else f"{search.kind} itemsets, or takes too long to find them",
        )
    if level.size == 1:
        return found
    larger = np.flatnonzero(found[0].sizes >= level.size)
    return kernels.sets.take(found[0], larger), found[1][larger]
