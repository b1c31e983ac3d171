"""The rows of a growing tree, held in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dmsql import kernels
from dmsql.algorithms.trees.nodes import Groups, Splits
from dmsql.algorithms.trees.search import Search, batches, join
from dmsql.arrays import Floats, Ints

if TYPE_CHECKING:
    from dmsql.kernels.tree_bins import Bins
    from dmsql.kernels.tree_rows import Coded, Positions, Spans

type Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]

BATCH_SUMS = 1 << 18  # The histograms of one task stay in the processor's cache.
MOST_SUMS = 1 << 23  # One node's stay under this, whatever the features and classes.
THREADED_VALUES = 1 << 18  # Less work than this is not worth sharing out.


def _in_turn[T](function: Callable[[Any], T], tasks: Iterable[Any]) -> list[T]:
    return [function(task) for task in tasks]


class HeldRows:
    """The rows of the open nodes, each node's together."""

    def __init__(self, search: Search, values: Floats, target: Floats | Ints, counts: Ints) -> None:
        """`values` is features by rows. The first `counts[0]` rows are one node's, and so on."""
        self._search = search
        self._stops = np.cumsum(counts)
        self._starts = self._stops - counts
        self._order = np.empty(len(target), np.uint32)
        self._held = _encode(search, values, target)

    def keep(self, nodes: Ints) -> None:
        self._starts, self._stops = self._starts[nodes], self._stops[nodes]

    def fitting(self, groups: Groups, depth: float) -> tuple[()]:
        return ()

    def divide(self, groups: Groups, last: bool) -> tuple[Splits, Floats]:
        search, features = self._search, len(self._search.categories)
        spans = self._spans(groups.value[:, 0])
        rows = groups.count.sum()
        threads = kernels.threads.count() if rows * features > THREADED_VALUES else 1
        share = rows / (2 * threads) if threads > 1 else np.inf  # The most rows in one task.
        large = (groups.count > share) & (groups.count * features > THREADED_VALUES)
        room = search.room(groups.count, spans.bins) * search.width
        tasks = batches(np.maximum(room / BATCH_SUMS, np.where(large, 1, groups.count / share)))

        def run(nodes: slice) -> tuple[Splits, Floats]:
            # A large node shares its features among the threads; small ones share out the nodes.
            mapper = kernels.threads.map_tasks if large[nodes.start] else _in_turn
            parts = np.array_split(np.arange(features), threads if large[nodes.start] else 1)
            batch = _Batch(search, self._held, _pick(spans, nodes), parts, mapper)
            splits, sides = search.best_splits(batch, groups[nodes])
            if not (last and search.classes):  # Only a regression's leaves are read again.
                batch.partition(splits, self._order, codes=not last)
            return splits, sides

        small = [task for task in tasks if not large[task.start]]
        mapper = kernels.threads.map_tasks if threads > 1 else _in_turn
        done = dict(zip([task.start for task in small], mapper(run, small), strict=True))
        splits, sides = join([done.get(task.start) or run(task) for task in tasks])
        self.keep(np.flatnonzero(splits.feature >= 0))
        middles = self._starts + sides[::2, 0].astype(np.int64)
        self._starts = np.column_stack([self._starts, middles]).ravel()
        self._stops = np.column_stack([middles, self._stops]).ravel()
        return splits, sides

    def describe(self, nodes: Ints, centers: Floats) -> Floats:
        described = np.empty((len(nodes), 4))
        spans = kernels.tree_rows.Spans(self._starts[nodes], self._stops[nodes], centers, nodes)
        kernels.tree_rows.describe(self._held.target, spans, described)
        return described

    def _spans(self, centers: Floats) -> Spans:
        # On noise, the share of bins that must be refined depends on bins / sqrt(rows).
        most = max(MOST_SUMS // (len(self._search.categories) * self._search.width), 16)
        bins = np.minimum(4 * np.sqrt(self._stops - self._starts), most).astype(np.int64) + 1
        return kernels.tree_rows.Spans(self._starts, self._stops, centers.copy(), bins)


@dataclass(frozen=True)
class _Batch:
    """Some nodes that are searched together. There is one node if the features are in parts."""

    search: Search
    held: Coded
    spans: Spans
    parts: list[Ints]
    map: Mapper

    def coarse(self) -> Bins:
        def count(features: Ints) -> Bins:
            room = self.search.room(self.spans.stops - self.spans.starts, self.spans.bins, features)
            bins = self._empty(features, int(room.sum()))
            tallies = np.zeros((self._keys, self.search.width))
            kernels.tree_rows.histograms(self.held, self.spans, features, bins, tallies)
            return bins.trimmed()

        return _concat(self.map(count, self.parts))

    def finer(self, bins: Bins, climbs: Floats) -> Bins:
        divided = bins.low < bins.high
        if bins.sums[divided, 0].sum() * self.search.width > MOST_SUMS:
            # The likeliest go first, and what they hold may rule out the rest.
            ranked = np.flatnonzero(divided)[np.argsort(climbs)]
            sums_before = np.cumsum(bins.sums[ranked[:-1], 0]) * self.search.width
            divided[ranked[1:]] = sums_before < MOST_SUMS
        sizes = np.where(divided, bins.sums[:, 0], 1).astype(np.int64)
        ends = np.concatenate([[0], np.cumsum(sizes)])[bins.starts]

        def refine(features: Ints) -> Bins:
            first = int(features[0]) if len(features) else 0
            own = slice(first, first + len(features) * len(self.spans.starts) + 1)
            rows = np.diff(ends[own])
            finer = self._empty(features, int(rows.sum()))
            scratch = (
                np.full(self._keys, -1),
                np.empty((4, rows.max(initial=0))),
                np.empty(rows.max(initial=0) + 1, np.int64),
            )
            part = bins._replace(starts=bins.starts[own])
            kernels.tree_rows.refine(
                self.held, self.spans, features, part, divided, finer, *scratch
            )
            return finer.trimmed()

        return _concat(self.map(refine, self.parts))

    def partition(self, splits: Splits, order: Positions, *, codes: bool) -> None:
        """Put each node's left rows before its right ones."""
        made, held = splits.feature >= 0, self.held
        spans = _pick(self.spans, made)
        kernels.tree_walk.partition(held, spans, splits[made].routes(), order)
        longest = int((spans.stops - spans.starts).max(initial=0))

        def move(columns: Any) -> None:
            kernels.tree_rows.move(columns, spans, order, np.empty(longest, columns.dtype))

        columns: list[Any] = [held.target[None]]
        if codes:
            columns += [held.rows[None], *np.array_split(held.codes, len(self.parts))]
        self.map(move, columns)

    @property
    def _keys(self) -> int:
        return int(max(self.spans.bins.max(), self.search.categories.max())) + 1

    def _empty(self, features: Ints, room: int) -> Bins:
        histograms = len(self.spans.starts) * len(features)
        return kernels.tree_bins.Bins.empty(histograms, room, self.search.width)


def _encode(search: Search, values: Floats, target: Floats | Ints) -> Coded:
    features, rows = values.shape
    ranks = 1 << min(max(rows.bit_length() // 2 + 3, 8), 15)
    width = max(ranks, int(search.categories.max())) + 1
    lows, highs = np.full((features, width), np.inf), np.full((features, width), -np.inf)
    codes = np.empty(values.shape, np.uint16)

    def encode(feature: int) -> None:
        column, low, high = values[feature], lows[feature], highs[feature]
        if search.categories[feature]:
            codes[feature] = np.fmax(column + 1, 0)
            low[:] = high[:] = np.arange(-1, width - 1)
        else:
            edges, found = _edges(column, ranks), np.empty(512, np.uint32)
            kernels.tree_rows.encode(column, edges, codes[feature], low, high, found)
            low[:], high[:] = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
        low[0] = high[0] = kernels.tree_bins.GAP

    mapper = kernels.threads.map_tasks if values.size > THREADED_VALUES else _in_turn
    mapper(encode, range(features))
    numbers = np.arange(rows, dtype=np.uint32)
    return kernels.tree_rows.Coded(
        values,
        search.numeric,
        lows,
        highs,
        codes,
        numbers,
        np.require(target, np.float64, ["C", "W"]),
        not search.classes,
    )


def _edges(column: Floats, ranks: int) -> Floats:
    """Quantiles of a sample. They decide the speed, and never the split."""
    spread = np.arange(4 * ranks) * ((5**0.5 - 1) / 2) % 1  # No period in the rows matches it.
    sample = np.sort(column[(spread * len(column)).astype(np.int64)])
    known = max(int(np.searchsorted(sample, np.inf)), 1)
    edges = sample[np.arange(1, ranks) * known // ranks]
    # The copies of a common value are split round it, so that its bin holds nothing else.
    place = np.arange(ranks - 1)
    first, stop = np.searchsorted(edges, edges), np.searchsorted(edges, edges, "right")
    with np.errstate(over="ignore"):
        return np.where(2 * place >= first + stop, np.nextafter(edges, np.inf), edges)


def _pick(spans: Spans, nodes: Any) -> Spans:
    return type(spans)(*(column[nodes] for column in spans))


def _concat(parts: list[Bins]) -> Bins:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
    return type(parts[0])(starts, *map(np.concatenate, list(zip(*parts, strict=True))[1:]))
