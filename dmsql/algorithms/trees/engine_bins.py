"""Histograms from an engine's queries.

They arrive as *cells*: a frame with a `node`, a `key`, limits `low` and `high` to the values, and
the `rows` of a class `y`, or else the rows and a regression's sums.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dmsql import kernels
from dmsql.algorithms.trees.layout import Layout
from dmsql.algorithms.trees.search import Search
from dmsql.arrays import Floats, Ints
from dmsql.engines.inputs import source_of
from dmsql.engines.source import Source
from dmsql.errors import InvalidData
from dmsql.queries import tree_histograms as queries

if TYPE_CHECKING:
    from dmsql.kernels.tree_bins import Bins

type Ranges = Mapping[int, Sequence[tuple[int, float, float]]]  # By node: a feature, low and high.

_MOST_RANGES = 256  # In one query's filter.
_LIKELY = 4  # A bin whose climb is this many times what chance gives seldom holds the split.


def count(
    rows: Source, nodes: int, layout: Layout, classes: int, *, with_extremes: bool
) -> pl.DataFrame:
    """The cells of rows routed to so many nodes, in one pass. The extremes make it slower."""
    binnings = layout.binnings(range(len(layout.categories)))
    measures = queries.measures(classes, with_extremes=with_extremes)
    groups = nodes * (classes or 1)
    slots, sums = groups * max(each.keys for each in binnings), groups * layout.size * len(measures)
    if layout.narrow and (arrays := rows.with_arrays(slots, sums)):
        counted = arrays.query(
            queries.histograms_apart(binnings, layout.size, classes, measures, groups)
        )
    else:
        query = queries.histograms(binnings, layout.size, classes, measures)
        counted = rows.query(query, bins=pl.DataFrame(binnings))
    found = counted.collect().drop_nulls("cell")
    group, key = np.divmod(found.drop_in_place("cell").to_numpy(), layout.size)
    node, y = np.divmod(group, classes or 1)
    cells = found.with_columns(node=node, key=key, y=y)
    if with_extremes:
        return cells.with_columns(pl.col("low", "high").fill_null(kernels.tree_bins.GAP))
    low, high = layout.bounds(key)
    return cells.with_columns(low=low, high=high)


def coarsened(cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Cells of classes, as the `coarser` layout would have counted them."""
    cells = cells.with_columns(key=layout.coarser_keys(cells["key"].to_numpy()))
    return cells.group_by("node", "key", "y").agg(pl.sum("rows"), pl.min("low"), pl.max("high"))


def subtract(
    parents: pl.DataFrame, counted: pl.DataFrame, families: pl.DataFrame, wanted: Ints
) -> pl.DataFrame:
    """The cells of the `wanted` children, from their parents' and each family's smaller child's."""
    counted = counted.select("key", "y", family="node", taken="rows")
    shared = parents.join(families.with_row_index("family"), on="node").join(
        counted, on=["family", "key", "y"], how="left"
    )
    taken = pl.col("taken").fill_null(0)
    children = pl.concat(
        shared.select("key", "y", "low", "high", child=child, rows=rows)
        for child, rows in [("smaller", taken), ("larger", pl.col("rows") - taken)]
    )
    numbers = pl.DataFrame({"child": wanted, "node": np.arange(len(wanted))})
    return children.filter(pl.col("rows") > 0).join(numbers, on="child").drop("child")


@dataclass
class EngineBins:
    """Some nodes that share their passes."""

    search: Search
    layout: Layout
    cells: pl.DataFrame
    counts: Ints
    rows: Callable[[Sequence[int], Ranges | None], Source]  # These features, routed.
    room: int  # For so many bins.
    _refined: bool = False

    def coarse(self) -> Bins:
        size = self.layout.size
        cells = self.cells.with_columns(part=pl.col("node") * size + pl.col("key"))
        key, low, high, sums = self._read(cells, ["part"])
        firsts = np.arange(len(self.counts))[:, None] * size + self.layout.starts[:-1]
        starts = np.append(np.searchsorted(key, firsts.ravel()), len(key))
        counted = np.diff(np.append(0, np.cumsum(sums[:, 0]))[starts])
        require_same_rows(np.repeat(self.counts, firsts.shape[1]), counted)
        return kernels.tree_bins.Bins(starts, key, low, high, sums)

    def finer(self, bins: Bins, climbs: Floats) -> Bins:
        spanning = bins.low < bins.high
        parts, whole = np.flatnonzero(spanning), np.flatnonzero(~spanning)
        part, *divided = self._read(self._divided(bins, parts, climbs), ["part", "piece"])
        self._refined = True
        counted = np.bincount(part, divided[-1][:, 0], len(bins.key))
        require_same_rows(bins.sums[parts, 0], counted[parts])
        part = np.concatenate([whole, part])
        order = np.argsort(part, kind="stable")
        columns = [
            np.concatenate([old[whole], new])[order]
            for old, new in zip(bins[2:], divided, strict=True)
        ]
        part = part[order]
        return type(bins)(np.searchsorted(part, bins.starts), bins.key[part], *columns)

    def _divided(self, bins: Bins, parts: Ints, climbs: Floats) -> pl.DataFrame:
        """One pass, which reads only the features and the rows that the `parts` could be in."""
        layout, key = self.layout, bins.key[parts]
        nodes, features = key // layout.size, layout.features(key % layout.size)
        low, high = bins.low[parts], bins.high[parts]
        pieces = _pieces(bins.sums[parts, 0], climbs, self.room, first=not self._refined)
        wanted = pl.DataFrame({"part": parts, "cell": key, "low": low, "high": high}).with_columns(
            pieces=pieces, spans_scales=high / 2 - low / 2 >= np.maximum(-low, high) / 4
        )
        used = np.unique(features).tolist()
        ranges, most_rows = _ranges(bins, parts, nodes, features)
        rows = self.rows(used, ranges)
        if ranges and not rows.local and most_rows * 8 * (len(used) + 2) <= rows.memory:
            rows = source_of(rows.collect())  # A warehouse sends them sooner than it groups them.
        binnings = layout.binnings(used)
        query = queries.refined(binnings, layout.size, self.search.classes)
        return rows.query(query, bins=pl.DataFrame(binnings), parts=wanted).collect()

    def _read(self, cells: pl.DataFrame, keys: list[str]) -> tuple[Ints, Floats, Floats, Floats]:
        """Each bin's part, extremes and sums, in order. With classes, a bin is several cells."""
        cells = cells.sort(keys)
        changes = pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift()))
        is_first = cells.select(changes).to_series().to_numpy()
        firsts, rows = np.flatnonzero(is_first), cells["rows"].to_numpy()
        sums = np.zeros((len(firsts), self.search.width))
        sums[:, 0] = np.add.reduceat(rows, firsts)
        if self.search.classes:
            sums[np.cumsum(is_first) - 1, 1 + cells["y"].to_numpy().astype(np.int64)] = rows
        else:
            sums[:, 1:] = cells.select("residuals", "sizes", "squares").to_numpy()
        low = np.minimum.reduceat(cells["low"].to_numpy(), firsts)
        high = np.maximum.reduceat(cells["high"].to_numpy(), firsts)
        return cells["part"].to_numpy()[firsts], low, high, sums


def require_same_rows(before: Ints | Floats, now: Ints | Floats) -> None:
    if not np.array_equal(before, now):
        raise InvalidData(
            "The rows changed between two passes. Run again when nothing is writing to the table, "
            "or on a copy."
        )


def _ranges(bins: Bins, parts: Ints, nodes: Ints, features: Ints) -> tuple[Ranges | None, float]:
    """The span of each histogram's parts, unless they are many, and the rows in those spans."""
    breaks = np.flatnonzero(np.diff(nodes) | np.diff(features))
    firsts, lasts = np.append(0, breaks + 1), np.append(breaks, len(parts) - 1)
    if len(firsts) > _MOST_RANGES:
        return None, np.inf
    ranges: dict[int, list[tuple[int, float, float]]] = {}
    rows = 0.0
    for first, last in zip(firsts, lasts, strict=True):
        span = features[first], bins.low[parts[first]], bins.high[parts[last]]
        ranges.setdefault(int(nodes[first]), []).append(span)
        rows += bins.sums[parts[first] : parts[last] + 1, 0].sum()
    return ranges, rows


def _pieces(rows: Floats, climbs: Floats, room: int, *, first: bool) -> Ints:
    """How many pieces to cut each bin into, or 0 for one a value.

    Inside a bin, a bound allows the score to rise with the rows, but chance moves it only with
    their root. So the split is likely to be in a bin whose ends come that close to the best, and
    a few pieces rule out the others. Likely bins that do not fit share the room that is left.
    Once that has failed, every value is fetched if there is room.
    """
    if rows.sum() <= room / (8 if first else 1):
        return np.zeros(len(rows), np.int64)
    luck = climbs * np.sqrt(rows)
    likely, order = luck < _LIKELY, np.argsort(luck)
    small = order[(likely & (rows <= room / 8))[order]]
    cut = np.ones(len(rows), bool)
    cut[small[np.cumsum(rows[small]) <= room * 0.75]] = False
    affordable = rows * room / (4 * max(rows[cut].sum(), 1))
    pieces = np.where(
        likely, affordable, np.minimum(affordable, np.maximum(np.sqrt(rows), rows / 50))
    )
    return (cut * np.maximum(pieces, 8)).astype(np.int64)
