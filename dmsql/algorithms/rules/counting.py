"""Baskets to mine: held in Python, or left in the engine and counted there."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dmsql import kernels, syntax
from dmsql.algorithms.rules import levels
from dmsql.algorithms.rules.levels import Level
from dmsql.algorithms.rules.rows import BasketRows, as_sets, encode, plain, prefix_tree
from dmsql.algorithms.rules.search import Search
from dmsql.arrays import Codes, Ints
from dmsql.engines.source import Source
from dmsql.errors import InvalidData
from dmsql.queries import rules as queries

if TYPE_CHECKING:
    from dmsql.kernels.sets import Sets

_ROW_BYTES = 64  # A basket id, an item, and the kernel's copies of them.
_CODE_BYTES = 32  # The same, once the engine has coded and grouped them.
_CANDIDATES = 100_000  # How many itemsets one query may carry to the engine as guesses.
_LEVELS = 3  # And of how many sizes. Each slows the walk of those that are smaller.
_NO_ROWS = "The table has no rows, so there are no baskets to mine."


def row_bytes(rows: BasketRows) -> int:
    if not rows.is_list:
        return _ROW_BYTES
    count, items = rows.source.aggregate(queries.list_sizes()).row(0)
    return int(_ROW_BYTES * (1 + items // max(count, 1)))


def count_items(rows: BasketRows, source: Source, search: Search) -> HeldBaskets | EngineBaskets:
    return (
        HeldBaskets(rows, source.collect()) if source.held else EngineBaskets(rows, source, search)
    )


class HeldBaskets:
    """The items' `names` and `counts`, and the `total` of baskets. A code is a place in `names`."""

    def __init__(self, rows: BasketRows, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            raise InvalidData(_NO_ROWS)
        items = frame["item"]
        if rows.basket is None:
            ids = np.arange(frame.height, dtype=np.int32)
        elif plain(frame["basket"]).has_nulls():
            raise InvalidData(rows.gap_message)
        else:
            ids, _ = encode(frame["basket"])
        if rows.is_list:  # An empty list leaves one NULL, so that its basket still counts.
            items = items.arr.to_list() if items.dtype == pl.Array else items
            ids = np.repeat(ids, items.list.len().fill_null(0).clip(1).to_numpy())
            items = items.explode(empty_as_null=True, keep_nulls=True)
        codes, names = encode(items)
        self._baskets, self.counts = kernels.baskets.gather(ids, codes, len(names))
        self.names, self.total = names.cast(rows.dtype), self._baskets.total

    def fetch(self, level: Level) -> Sets:
        return self._baskets


class EngineBaskets:
    """The same, but with only the items that may be frequent, or are listed.

    `counts` are of rows, which spares the engine a shuffle. The next step, whether it counts pairs
    or fetches the baskets, learns how many baskets those are.
    """

    def __init__(self, rows: BasketRows, source: Source, search: Search) -> None:
        totals = queries.totals(rows.basket is not None, rows.float_ids)
        self.total, gaps = source.aggregate(totals).row(0)
        if gaps or not self.total:
            raise InvalidData(rows.gap_message if gaps else _NO_ROWS)
        self._long, self._search = rows.long(source), search
        self._needed = search.needed(self.total)
        listed = [*side for side in search.listed.values()]
        query = queries.item_counts(self._needed, listed, exact=search.deepest == 1)
        items = self._long.query(query).collect()
        items = items.with_columns(plain(items["item"]).cast(rows.dtype)).drop_nulls()
        items = items.sort("total", "item")  # Rare items first keep the walks down a tree few.
        self.names: pl.Series = items["item"]
        self.counts: Ints = items["total"].to_numpy()

    def fit(self, level: Level) -> bool:
        return bool(self.counts[level.items].sum() * _CODE_BYTES <= self._long.memory)

    def fetch(self, level: Level) -> Sets:
        """The baskets that could hold a set of this level, cut down to its items."""
        coded = self._coded(level.items, level.size).select(syntax.columns(["items"]))
        return as_sets(coded.collect().to_series())

    def count_after(self, level: Level) -> list[Level]:
        """One pass, for the next level. Where candidates are few, it counts several levels."""
        if level.size == 1:
            codes, counts = self._count_extensions(self._coded(level.items, 1), level.codes)
            alone = codes[:, 0] == codes[:, 1]
            return [Level(codes[alone, :1], counts[alone]), Level(codes[~alone], counts[~alone])]
        if levels.joins(level.codes) > (most := self._search.most_candidates):
            raise self._search.too_many(most, "candidates to count in the engine")
        baskets = self._coded(level.items, level.size + 1)
        if guesses := _guesses(level.codes, min(self._search.deepest, level.size + _LEVELS)):
            return self._count_guesses(baskets, guesses)
        return [self._count_extensions(baskets, level.codes)]

    def _coded(self, items: Codes, at_least: int) -> Source:
        codes = pl.DataFrame({"item": self.names.gather(items), "code": items})
        return self._long.query(queries.coded(at_least), codes=codes)

    def _count_guesses(self, baskets: Source, guesses: list[Codes]) -> list[Level]:
        sets = kernels.sets.concatenate([kernels.sets.from_rows(guess) for guess in guesses])
        tree = prefix_tree(sets, len(self.names), stop_from=guesses[0].shape[1])
        counts = np.zeros(tree.nodes.max(initial=0) + 1, np.int64)
        if sets.total:
            counted = baskets.query(queries.count_nodes(tree, self._needed), **tree.edges).collect()
            counts[counted["node"].to_numpy()] = counted["baskets"].to_numpy()
        by_level = np.split(counts[tree.nodes], np.cumsum([len(guess) for guess in guesses]))
        return [
            Level(guess[counts > 0], counts[counts > 0])
            for guess, counts in zip(guesses, by_level, strict=False)
        ]

    def _count_extensions(self, baskets: Source, codes: Codes) -> Level:
        tree = prefix_tree(kernels.sets.from_rows(codes), len(self.names), stop_from=codes.shape[1])
        query = queries.count_extensions(tree, self._needed, self._search.room + 1)
        counted = baskets.query(query, **tree.edges).collect()
        parents = np.argsort(tree.nodes)[counted["node"].to_numpy() - tree.nodes.min()]
        larger = np.column_stack([codes[parents], counted["code"].to_numpy()])
        return Level(larger, counted["baskets"].to_numpy())


def _guesses(codes: Codes, deepest: int) -> list[Codes]:
    """Candidates, then candidates from those as if all were frequent, while they are few."""
    guesses: list[Codes] = []
    spare = _CANDIDATES
    while len(codes) and codes.shape[1] < deepest and levels.joins(codes) <= 20 * _CANDIDATES:
        codes = levels.candidates(codes)
        spare -= len(codes)
        if spare < 0:
            break
        guesses.append(codes)
    return guesses
