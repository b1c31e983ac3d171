"""Weighted samples of a table, the same at any row order and on any engine."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from dmsql import kernels, syntax
from dmsql.algorithms.kmeans.held_rows import BLOCK, HeldRows, Members
from dmsql.algorithms.kmeans.lloyd import Tally, in_order
from dmsql.arrays import Floats
from dmsql.engines.inputs import source_of
from dmsql.engines.source import Source
from dmsql.features import Training
from dmsql.queries import samples as queries
from dmsql.queries.samples import CHANCE, COPIES, KEY
from dmsql.syntax import Node, column, fill

_WORTH_THREADS = 20_000  # Values.


@dataclass(frozen=True)
class Sample:
    """Distinct rows in sorted order, each with its number of copies and its chance to be drawn."""

    columns: Floats  # A row for each coordinate.
    copies: Floats
    chances: Floats

    @classmethod
    def of(cls, training: Training, drawn: pl.DataFrame) -> Sample:
        copies, chances = (np.array(drawn[name], np.float64) for name in (COPIES, CHANCE))
        return cls(training.encoding.matrix(drawn), copies, chances)

    def __len__(self) -> int:
        return len(self.copies)

    @cached_property
    def points(self) -> Floats:
        return np.ascontiguousarray(self.columns.T)

    @cached_property
    def weights(self) -> Floats:
        """How many rows of the table each stands for."""
        return self.copies / self.chances

    @cached_property
    def tiles(self) -> Floats:
        return kernels.seeding.as_tiles(self.columns)

    def map[T, R](self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        """Run tasks on this sample, on threads if it is large enough to pay for them."""
        if self.columns.size < _WORTH_THREADS:
            return list(map(function, tasks))
        return kernels.threads.map_tasks(function, tasks)

    def costs(self, centres: Floats) -> tuple[Floats, Floats]:
        """Each row's part of the WSS, and for each centre what losing it would add."""
        return kernels.seeding.costs_without(self.tiles, self.weights, centres)

    def margin(self, centroids: Floats, share: float) -> float:
        """The margin within which about this share of the rows lie of a boundary."""
        leads = Members.of(self.columns, centroids).expiry
        order = np.argsort(leads)
        below = leads[order][np.cumsum(self.weights[order]) <= share * self.weights.sum()]
        return float(below.max(initial=-np.inf))

    def foretells(self, tally: Tally) -> bool:
        """Whether all the rows were assigned as the sample would lead one to expect.

        They are not if it missed a few far rows, or if it caught one and took it for many.
        """
        if not len(self):
            return False
        centroids, (costs, _) = tally.anchors, self.costs(tally.anchors)
        mean = costs.sum() / self.weights.sum()
        error = np.sqrt((1 - self.chances) @ np.square(costs - mean * self.weights))
        flattery = 1 + 2 * len(centroids) / len(costs)  # The centroids were fitted to the sample.
        expected = HeldRows(self.columns, self.weights).assign(centroids, in_order(len(centroids)))
        return bool(
            tally.squares <= mean * tally.sizes.sum() * flattery + 3 * error
            and (expected.sizes <= 2 * tally.sizes).all()
        )

    def thinned(self, size: int, seed: int) -> Sample:
        """About `size` of these rows, favouring both those that stand for many and the others."""
        if len(self) <= size:
            return self
        chances = np.minimum(size / 2 * (self.weights / self.weights.sum() + 1 / len(self)), 1)
        kept = np.random.default_rng(seed).random(len(chances)) < chances
        return Sample(
            self.columns.compress(kept, axis=1), self.copies[kept], (self.chances * chances)[kept]
        )


def every_row(rows: Source, names: Sequence[str]) -> pl.DataFrame:
    """The distinct rows, with `COPIES` and `CHANCE`."""
    distinct = rows.aggregate({COPIES: fill("count(*)")}, names)
    return distinct.with_columns(pl.lit(1.0).alias(CHANCE)).sort(names)


def draw(
    training: Training,
    rows: Source,
    names: Sequence[str],
    chance: Node,
    seed: int,
    by_copies: bool = False,
) -> pl.DataFrame:
    """The distinct rows whose keys fall below their chances, with `COPIES` and `CHANCE`.

    Copies of a row share a key, so they are drawn together or not at all. Where that shows, the
    draw is repeated `by_copies`, which gives a common row its due but has to group the table.
    """
    if held := training.rows.held:  # Streamed, so that the keys' terms never fill whole columns.
        rows = source_of(rows.collect().lazy())
    keyed = rows.select({**syntax.columns(names), KEY: _key(training, seed), CHANCE: chance})
    if not by_copies:
        lucky = keyed.filter(fill(":key < :chance", key=column(KEY), chance=column(CHANCE)))
        measures = {COPIES: fill("count(*)"), CHANCE: fill("min(:p)", p=column(CHANCE))}
        drawn = _certain_at_most(lucky.aggregate(measures, names, BLOCK))
    if by_copies or _lumpy(drawn, training.count):
        if held:  # Grouping by the key alone rules out most rows far sooner.
            hopeful = pl.col(KEY) < pl.len().over(KEY) * pl.col(CHANCE)
            keyed = keyed.replaced_by(keyed.collect().filter(hopeful))
        drawn = _certain_at_most(keyed.query(queries.by_copies(names, BLOCK)).collect())
    # The limit is met only if the hash cannot tell the rows apart. Which ones came is then chance.
    return drawn.sort(names) if drawn.height < BLOCK else drawn.clear()


def _key(training: Training, seed: int) -> Node:
    encoding, values, magnitudes = training.encoding, [], []
    for name, feature in zip(encoding.columns, encoding, strict=True):
        found = training.profiles[name]
        values.append(feature.code(column(name)) if feature.is_category else column(name))
        magnitudes.append(len(found.categories) or max(-found.low, found.high))
    return queries.key(values, magnitudes, seed)


def _certain_at_most(drawn: pl.DataFrame) -> pl.DataFrame:
    return drawn.with_columns(pl.col(CHANCE).clip(upper_bound=1.0))


def _lumpy(drawn: pl.DataFrame, count: int) -> bool:
    """Whether the draw misses the table's count by more than chance, or is mostly copies."""
    copies, chances = drawn[COPIES].to_numpy(), drawn[CHANCE].to_numpy()
    variances = copies * (1 - chances) / chances**2
    missed = (copies / chances).sum() - count
    return bool(missed**2 > 16 * variances.sum() or copies @ variances > 4 * variances.sum())
