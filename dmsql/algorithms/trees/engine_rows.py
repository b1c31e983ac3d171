"""The rows of a growing tree, left in the engine. Each histogram is one pass over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dmsql import kernels, syntax
from dmsql.algorithms.trees.held_rows import HeldRows
from dmsql.algorithms.trees.nodes import Floats, Groups, Ints, Splits
from dmsql.algorithms.trees.search import Search, batches, join
from dmsql.engines.source import Source
from dmsql.errors import InvalidData
from dmsql.queries import trees as queries

if TYPE_CHECKING:
    from dmsql.kernels.tree_bins import Bins

BIN_BYTES, SUM_BYTES = 40, 40  # In a query's result, where each class has a row of its own.
LEAST_MEMORY = 8 * 10**6  # Aggregates come back even when the budget is 0.
FEWEST_BINS, MOST_BINS = 32, 4096
KEYS = 1 << 17  # Each histogram has this many for its bins. The first is for gaps.
SAMPLE_ROWS = 500
DECILES = np.array([0.1, 0.5, 0.9])


class EngineRows:
    """Each query sends the rows down the tree so far, so nothing is written to the engine."""

    def __init__(self, search: Search, source: Source, count: int) -> None:
        """`source` has `count` rows, laid out as `queries.trees` asks."""
        self._search, self._source = search, source
        self._splits = Splits.none(1)  # Of the whole tree so far.
        self._open = np.zeros(1, np.int64)
        # For each open node and feature, about where the DECILES of its values lie.
        self._deciles = _sample_deciles(source, count)[None, : len(search.categories)]
        self._bins = max(source.memory, LEAST_MEMORY) // (BIN_BYTES + SUM_BYTES * search.width)

    def keep(self, nodes: Ints) -> None:
        self._open, self._deciles = self._open[nodes], self._deciles[nodes]

    def fitting(self, groups: Groups, depth: float) -> list[tuple[slice, Callable[[], HeldRows]]]:
        """Fetching the rows is worth it once that takes no more passes than histograms could."""
        loads = groups.count * 8 * (len(self._search.categories) + 2) / max(self._source.memory, 1)
        levels = min(depth, np.log2(groups.count.max()))
        if loads.max() > 1 or len(runs := batches(loads)) > 3 * levels:
            return []
        return [(run, partial(self._fetch, run, groups.count[run])) for run in runs]

    def _fetch(self, nodes: slice, counts: Ints) -> HeldRows:
        rows = self._routed(self._open[nodes]).collect()
        node = rows["node"].to_numpy()
        _require_same_rows(counts, np.bincount(node, minlength=len(counts)))
        order = np.argsort(node, kind="stable")
        values = np.empty((len(self._search.categories), len(node)))
        for position, column in enumerate(values):
            column[:] = rows.drop_in_place(queries.feature(position)).to_numpy()[order]
        return HeldRows(self._search, values, rows["y"].to_numpy()[order], counts)

    def divide(self, groups: Groups, last: bool) -> tuple[Splits, Floats]:
        search, results, deciles = self._search, [], []
        bins = np.clip(4 * np.sqrt(groups.count), FEWEST_BINS, MOST_BINS)
        share = min(self._bins / search.room(groups.count, bins).sum(), 1)
        bins = np.maximum(bins * share - 2, FEWEST_BINS).astype(np.int64)
        for nodes in batches(search.room(groups.count, bins) / self._bins):
            settings = self._settings(nodes, groups.value[nodes, 0], bins[nodes])
            rows = self._routed(self._open[nodes])
            batch = _Batch(search, rows, groups.count[nodes], settings, self._bins)
            results.append(search.best_splits(batch, groups[nodes]))
            deciles.append(_child_deciles(batch.coarse(), results[-1][0], self._deciles[nodes]))
        splits, sides = join(results)
        size, children = len(self._splits), len(sides)
        self._splits = self._splits.with_rows(self._open, splits, more=children)
        self._open, self._deciles = size + np.arange(children), np.concatenate(deciles)
        return splits, sides

    def describe(self, nodes: Ints, centers: Floats) -> Floats:
        settings = pl.DataFrame({"node": np.arange(len(nodes)), "center": centers})
        rows = self._routed(self._open[nodes]).query(queries.described(), nodes=settings).collect()
        described = np.zeros((len(nodes), 4))
        described[rows["node"].to_numpy()] = rows.drop("node").to_numpy()
        return described

    def _routed(self, nodes: Ints) -> Source:
        """The rows of these nodes, which are numbered from 0."""
        values = [syntax.column(queries.feature(j)) for j in range(len(self._search.categories))]
        numbers = {node: number for number, node in enumerate(nodes.tolist())}
        return self._source.query(queries.routed(self._splits.route(values, numbers)))

    def _settings(self, nodes: slice, centers: Floats, bins: Ints) -> pl.DataFrame:
        """The bins of each node and feature, as `queries.histograms` takes them."""
        low, middle, high = self._deciles[nodes].reshape(-1, 3).T
        histogram = np.arange(len(middle))
        node, feature = np.divmod(histogram, len(self._search.categories))
        spread = np.where(high / 2 > low / 2, high / 2 - low / 2, 1.0)
        return pl.DataFrame(
            {
                "histogram": histogram,
                "first_key": histogram * KEYS,
                "center": centers[node],
                "half": (bins[node] - 1) // 2,
                "middle": middle,
                "spread": spread * self._search.numeric[feature],
            }
        )


@dataclass
class _Batch:
    """Some nodes that share their passes."""

    search: Search
    rows: Source
    counts: Ints
    settings: pl.DataFrame
    most_bins: int
    _coarse: Bins | None = None

    def coarse(self) -> Bins:
        if self._coarse is None:
            query = queries.histograms(len(self.search.categories), not self.search.classes)
            cells = self.rows.query(query, histograms=self.settings).collect()
            key, low, high, sums = self._read(cells, ["part"])
            histograms = np.arange(len(self.settings) + 1)
            counted = np.bincount(key // KEYS, sums[:, 0], len(self.settings))
            _require_same_rows(np.repeat(self.counts, len(self.search.categories)), counted)
            starts = np.searchsorted(key, histograms * KEYS)
            self._coarse = kernels.tree_bins.Bins(starts, key, low, high, sums)
        return self._coarse

    def finer(self, bins: Bins, scores: Floats) -> Bins:
        spanning = bins.low < bins.high
        parts, whole = np.flatnonzero(spanning), np.flatnonzero(~spanning)
        key, width = bins.key[parts], len(self.search.categories)
        nodes, features = np.divmod(key // KEYS, width)
        pieces = _pieces(nodes, bins.sums[parts, 0], scores, self.most_bins)
        ranges = {"low": bins.low[parts], "high": bins.high[parts], "pieces": pieces}
        query = queries.refined(width, np.unique(features).tolist(), not self.search.classes)
        wanted = pl.DataFrame({"part": parts, "bin": key, **ranges})
        cells = self.rows.query(query, histograms=self.settings, parts=wanted).collect()
        part, *divided = self._read(cells, ["part", "piece"])
        counted = np.bincount(part, divided[-1][:, 0], len(bins.key))
        _require_same_rows(bins.sums[parts, 0], counted[parts])
        part = np.concatenate([whole, part])
        order = np.argsort(part, kind="stable")
        columns = [
            np.concatenate([old[whole], new])[order]
            for old, new in zip(bins[2:], divided, strict=True)
        ]
        part = part[order]
        return type(bins)(np.searchsorted(part, bins.starts), bins.key[part], *columns)

    def _read(self, cells: pl.DataFrame, keys: list[str]) -> tuple[Ints, Floats, Floats, Floats]:
        """Each bin's part, extremes and sums, in order. With classes, a bin is several cells."""
        cells = cells.sort(keys)
        is_first = cells.select(pl.struct(keys).is_first_distinct()).to_series().to_numpy()
        firsts, rows = np.flatnonzero(is_first), cells["rows"].to_numpy()
        sums = np.zeros((len(firsts), self.search.width))
        sums[:, 0] = np.add.reduceat(rows, firsts)
        if self.search.classes:
            sums[np.cumsum(is_first) - 1, 1 + cells["y"].to_numpy().astype(np.int64)] = rows
        else:
            sums[:, 1:] = cells.select("residuals", "sizes", "squares").to_numpy()
        low, high = cells.select("low", "high").fill_null(kernels.tree_bins.GAP).to_numpy().T
        extremes = np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)
        return cells["part"].to_numpy()[firsts], *extremes, sums


def _require_same_rows(before: Ints | Floats, now: Ints | Floats) -> None:
    if not np.array_equal(before, now):
        raise InvalidData(
            "The rows changed between two passes. Run again when nothing is writing to the table, "
            "or on a copy."
        )


def _pieces(nodes: Ints, rows: Floats, scores: Floats, most_bins: int) -> Ints:
    """How many pieces to cut each bin into, or 0 for one a value.

    If they do not all fit that way, each node's best bins do, since the split is most likely there
    and a few pieces then rule out the others. Those share the rest of the room by their rows,
    which also cuts finely round a value that many rows have.
    """
    pieces = np.zeros(len(rows), np.int64)
    if rows.sum() <= most_bins:
        return pieces
    order, totals = np.lexsort([-scores, nodes]), np.bincount(nodes, rows)
    share_of_node = (np.cumsum(rows[order]) - np.cumsum(totals)[nodes]) / totals[nodes]
    order = order[np.argsort(share_of_node)]
    small = order[rows[order] <= most_bins / 8]
    cut = np.ones(len(rows), bool)
    cut[small[np.cumsum(rows[small]) <= most_bins * 0.75]] = False
    pieces[cut] = np.maximum(rows[cut] * most_bins / (4 * rows[cut].sum()), 8)
    return pieces


def _sample_deciles(source: Source, count: int) -> Floats:
    sample = source.query(queries.sample(SAMPLE_ROWS / count)).collect()
    return np.array([[column.quantile(q) or 0.0 for q in DECILES] for column in sample])


def _child_deciles(bins: Bins, splits: Splits, deciles: Floats) -> Floats:
    """Where the children's values will lie, judged by their parents' histograms.

    A poor guess makes uneven bins, which can cost a pass but never changes a split.
    """
    children = np.repeat(deciles, 2, axis=0)
    for node in np.flatnonzero(splits.feature >= 0).tolist():
        for feature in range(deciles.shape[1]):
            first, stop = bins.starts[node * deciles.shape[1] + feature :][:2]
            own = slice(first + (bins.low[first] == kernels.tree_bins.GAP), stop)
            low, high = bins.low[own], bins.high[own]
            cut = splits.threshold[node] if splits.feature[node] == feature else np.nan
            for side, beyond in enumerate([low >= cut, high < cut]):
                below = np.cumsum(bins.sums[own, 0] * ~beyond)
                if below.any():
                    a, b, c = np.searchsorted(below, below[-1] * DECILES)
                    children[2 * node + side, feature] = low[a], low[b] / 2 + high[b] / 2, high[c]
    return children[np.repeat(splits.feature >= 0, 2)]
