"""The rows of a growing tree, left in the engine."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from dmsql import syntax
from dmsql.algorithms.trees import engine_bins
from dmsql.algorithms.trees.engine_bins import EngineBins, Ranges, require_same_rows
from dmsql.algorithms.trees.held_rows import HeldRows
from dmsql.algorithms.trees.layout import FEWEST_BINS, Layout
from dmsql.algorithms.trees.nodes import Groups, Splits
from dmsql.algorithms.trees.search import Search, batches, join
from dmsql.arrays import Floats, Ints
from dmsql.engines.source import Source
from dmsql.queries import tree_histograms as queries

BIN_BYTES, SUM_BYTES = 40, 40  # In a query's result, where each class has a row of its own.
LEAST_MEMORY = 8 * 10**6  # Aggregates come back even when the budget is 0.


class EngineRows:
    """Each query sends the rows down the tree so far, so nothing is written to the engine."""

    def __init__(self, search: Search, source: Source, layout: Layout) -> None:
        """`source` has the columns that `queries.tree_histograms` asks for."""
        self._search, self._source, self._layout = search, source, layout
        self._features = range(len(search.categories))
        self._room = max(source.memory, LEAST_MEMORY) // (BIN_BYTES + SUM_BYTES * search.width)
        self._splits = Splits.none(1)  # Of the whole tree so far.
        self._open = np.zeros(1, np.int64)
        # The last level's cells, and the smaller and larger child of each of its nodes.
        self._parents: tuple[pl.DataFrame, pl.DataFrame] | None = None

    def keep(self, nodes: Ints) -> None:
        self._open = self._open[nodes]

    def fitting(self, groups: Groups, depth: float) -> list[tuple[Ints, Callable[[], HeldRows]]]:
        """Fetching the rows is worth it once that takes no more passes than histograms could."""
        sizes = groups.count * 8 * (len(self._features) + 2) / max(self._source.memory, 1)
        most = 3 * min(depth, np.log2(groups.count.max()))
        if sizes.max() > 1 or sizes.sum() > most or len(loads := _packed(sizes)) > most:
            return []
        self._parents = None
        return [(nodes, partial(self._fetch, nodes, groups.count[nodes])) for nodes in loads]

    def divide(self, groups: Groups, last: bool) -> tuple[Splits, Floats]:
        search, results = self._search, []
        self._coarsen(groups.count)
        runs = batches(self._bins(groups.count) / self._room)
        for run in runs:
            nodes, centers = self._open[run], groups.value[run, 0]
            cells = self._cells(nodes, centers, inherit=len(runs) == 1)
            rows = partial(self._targeted, nodes, centers)
            bins = EngineBins(search, self._layout, cells, groups.count[run], rows, self._room)
            results.append(search.best_splits(bins, groups[run]))
        splits, sides = join(results)
        children = len(self._splits) + np.arange(len(sides))
        # Counts subtract exactly. A regression's sums would lose digits.
        inherit = len(runs) == 1 and search.classes
        self._parents = (cells, _families(splits, children, sides[:, 0])) if inherit else None
        self._splits = self._splits.with_rows(self._open, splits, more=len(children))
        self._open = children
        return splits, sides

    def describe(self, nodes: Ints, centers: Floats) -> Floats:
        rows = self._routed(self._open[nodes], [0])
        found = rows.query(queries.described(), nodes=_numbered(centers)).collect()
        described = np.zeros((len(nodes), 4))
        described[found["node"].to_numpy()] = found.drop("node").to_numpy()
        return described

    def _fetch(self, nodes: Ints, counts: Ints) -> HeldRows:
        rows = self._routed(self._open[nodes], self._features).collect()
        node = rows["node"].to_numpy()
        require_same_rows(counts, np.bincount(node, minlength=len(counts)))
        order = np.argsort(node, kind="stable") if len(nodes) > 1 else slice(None)
        values = np.empty((len(self._features), len(node)))
        for position, column in enumerate(values):
            column[:] = rows.drop_in_place(queries.feature(position)).to_numpy()[order]
        return HeldRows(self._search, values, rows["y"].to_numpy()[order], counts)

    def _bins(self, counts: Ints) -> Ints:
        """The most bins that nodes of so many rows can have."""
        return self._search.room(counts, np.full(len(counts), self._layout.bins))

    def _coarsen(self, counts: Ints) -> None:
        """Halve the bins until the nodes' histograms fit the budget together."""
        while self._layout.bins > 2 * FEWEST_BINS and self._bins(counts).sum() > self._room:
            if self._parents:
                cells, families = self._parents
                self._parents = engine_bins.coarsened(cells, self._layout), families
            self._layout = self._layout.coarser()

    def _cells(self, nodes: Ints, centers: Floats, inherit: bool) -> pl.DataFrame:
        """The histograms of these nodes. Of two children, counting the smaller gives both."""
        layout, classes = self._layout, self._search.classes
        if not (inherit and self._parents):
            rows = self._targeted(nodes, centers, self._features)
            return engine_bins.count(
                rows, len(nodes), layout, classes, with_extremes=layout.repeats
            )
        cells, families = self._parents
        families = families.filter(pl.any_horizontal(pl.col("smaller", "larger").is_in(nodes)))
        rows = self._routed(families["smaller"].to_numpy(), self._features)
        counted = engine_bins.count(rows, len(families), layout, classes, with_extremes=False)
        return engine_bins.subtract(cells, counted, families, nodes)

    def _targeted(
        self, nodes: Ints, centers: Floats, features: Sequence[int], ranges: Ranges | None = None
    ) -> Source:
        """`_routed`, with a regression's target measured from each node's center."""
        rows = self._routed(nodes, features, ranges)
        if self._search.classes:
            return rows
        return rows.query(queries.centered(features), nodes=_numbered(centers))

    def _routed(self, nodes: Ints, features: Sequence[int], ranges: Ranges | None = None) -> Source:
        """The rows of these nodes, numbered from 0. With `ranges`, only those that lie in one."""
        results: Mapping[int, object] = {
            node: number if ranges is None else queries.if_within(ranges[number], number)
            for number, node in enumerate(nodes.tolist())
            if ranges is None or number in ranges
        }
        values = [syntax.column(queries.feature(position)) for position in self._features]
        node = self._splits.route(
            values, results, gapless=self._layout.gapless, otherwise=queries.NOWHERE
        )
        return self._source.query(queries.routed(node, features))


def _numbered(centers: Floats) -> pl.DataFrame:
    return pl.DataFrame({"node": np.arange(len(centers)), "center": centers})


def _families(splits: Splits, children: Ints, counts: Floats) -> pl.DataFrame:
    left, swap = children[::2], counts[::2] > counts[1::2]
    parents = np.flatnonzero(splits.feature >= 0)
    return pl.DataFrame({"node": parents, "smaller": left + swap, "larger": left + 1 - swap})


def _packed(sizes: Floats) -> list[Ints]:
    """Few sets of nodes whose sizes add up to at most 1: first fit, from the largest down."""
    free: list[float] = []
    places = np.empty(len(sizes), np.int64)
    for node in np.argsort(-sizes).tolist():
        place = next((k for k, room in enumerate(free) if room >= sizes[node]), len(free))
        free += [1.0] * (place == len(free))
        free[place] -= sizes[node]
        places[node] = place
    return [np.flatnonzero(places == place) for place in range(len(free))]
