"""k-means: choose a start on a sample, then run Lloyd's loop on all the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from dmsql import arguments, progress
from dmsql.algorithms.kmeans import samples
from dmsql.algorithms.kmeans.engine_rows import EngineRows, measured
from dmsql.algorithms.kmeans.held_rows import HeldRows, Members, row_bytes
from dmsql.algorithms.kmeans.lloyd import MAX_CLUSTERS, Rows, Tally, in_order, lloyd
from dmsql.algorithms.kmeans.model import KMeans
from dmsql.algorithms.kmeans.samples import Sample
from dmsql.algorithms.kmeans.segments import read_centroids
from dmsql.algorithms.kmeans.starts import best_start
from dmsql.arrays import Floats
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names, Source
from dmsql.features import MISSING, Training, learn
from dmsql.features.profiles import refuse_unsquarable
from dmsql.queries.kmeans import LABEL, NEAREST, lookup
from dmsql.syntax import column, fill, literal

INITS = ("k-means++", "random")
START_SAMPLE = 20_000  # Rows, or five a cluster if that is more.
MAX_RESTARTS = 10_000


def kmeans(
    data: Data,
    features: Names,
    *,
    k: int,
    scale: str | None = "zscore",
    init: str | Data = "k-means++",
    restarts: int = 10,
    max_iter: int = 300,
    tol: float = 0,
    missing: str = "error",
    categorical: Names | None = None,
    seed: int = 0,
) -> KMeans:
    """Group the rows into `k` clusters, each around its mean.

    `init` is "k-means++", "random", or a table of `k` centroids in original units. The loop runs
    until no row changes cluster, or until a step lowers WSS by less than the share `tol`.
    """
    k = arguments.whole_number("k", k, high=MAX_CLUSTERS)
    max_iter = arguments.whole_number("max_iter", max_iter)
    tol = arguments.number("tol", tol, high=1)
    seeded = isinstance(init, str)
    options = Starts.of(init if seeded else INITS[0], restarts, seed, k)
    with training_rows(
        data, features, caller="kmeans", scale=scale, missing=missing, categorical=categorical
    ) as training:
        search = Search(training, options)
        if seeded:
            rows, centroids = search.start(k)
        else:
            rows, centroids = search.rows(), read_centroids(init, training.encoding, k)
        with progress.bar("k-means iterations") as bar:
            solution = lloyd(rows, centroids, max_iter, tol, by_size=seeded, on_step=bar.update)
    order = solution.tally.largest_first if seeded else np.arange(k)
    return KMeans.of(training.encoding, solution, order)


@contextmanager
def training_rows(
    data: Data, features: Names, *, missing: str, **options: Any
) -> Iterator[Training]:
    """`features.learn`, for whatever sums squares."""
    arguments.one_of("missing", missing, MISSING)
    with learn(source_of(data), features, missing=missing, **options) as training:
        training.encoding.width()  # Refuses too many one-hot columns before any are built.
        for name, found in zip(training.encoding.names, training.profiles.values(), strict=True):
            refuse_unsquarable(name, found)
        yield training


@dataclass(frozen=True)
class Starts:
    """How starts are chosen."""

    init: str
    restarts: int
    seed: int
    sample_size: int

    @classmethod
    def of(cls, init: str, restarts: int, seed: int, largest_k: int) -> Starts:
        return cls(
            arguments.one_of("init", init, INITS),
            arguments.whole_number("restarts", restarts, high=MAX_RESTARTS),
            arguments.whole_number("seed", seed, low=0),
            max(START_SAMPLE, 5 * largest_k),
        )


class Search:
    """The training rows, in memory if they fit, and the sample that starts are chosen on."""

    def __init__(self, training: Training, starts: Starts) -> None:
        self._training, self._starts = training, starts
        rows, encoding = training.rows, training.encoding
        fits = rows.held and training.count * row_bytes(encoding.width()) <= rows.memory
        self._columns = encoding.matrix(rows.collect()) if fits else None
        self.sampled = training.count > starts.sample_size

    def rows(self) -> Rows:
        if self._columns is None:
            return EngineRows(self._training, lambda: self.sample)
        return HeldRows(self._columns)

    @cached_property
    def sample(self) -> Sample:
        training, names = self._training, self._training.encoding.columns
        if not self.sampled:
            return Sample.of(training, samples.every_row(training.rows, names))
        chance = literal(self._starts.sample_size / training.count)
        drawn = samples.draw(training, training.rows, names, chance, self._starts.seed)
        return Sample.of(training, drawn)

    def start(self, k: int) -> tuple[Rows, Floats]:
        """The best centroids on the sample, and the rows, which remember any pass made with them.

        Lloyd's first pass also tests the sample. One that fails is drawn again, by cost.
        """
        rows, centroids = self.rows(), self._best_start(k)
        for by_copies in (False, True) if self.sampled else ():
            tally = rows.assign(centroids, in_order(k))
            if self.sample.foretells(tally):
                break
            self.sample = self._draw_by_cost(tally, by_copies)
            rows, centroids = self.rows(), self._best_start(k)
        return rows, centroids

    def _best_start(self, k: int) -> Floats:
        starts = self._starts
        return best_start(self.sample, k, starts.init, starts.restarts, starts.seed)

    def _draw_by_cost(self, tally: Tally, by_copies: bool) -> Sample:
        """Half the chances go to rows by their part of the WSS, and half evenly to the clusters."""
        training, half = self._training, self._starts.sample_size / 2
        chance = fill(
            ":nearest * :rate + :even",
            nearest=column(NEAREST),
            rate=half / (tally.squares or 1.0),
            even=lookup(column(LABEL), half / len(tally.sizes) / np.maximum(tally.sizes, 1)),
        )
        rows, names = self._measured(tally.anchors), training.encoding.columns
        drawn = samples.draw(training, rows, names, chance, self._starts.seed, by_copies)
        return Sample.of(training, drawn)

    def _measured(self, centroids: Floats) -> Source:
        rows = self._training.rows
        if self._columns is None:
            return measured(rows, self._training.encoding, centroids, in_order(len(centroids)))
        members = Members.of(self._columns, centroids)
        found = pl.DataFrame({NEAREST: members.squared_distances(), LABEL: members.labels})
        return rows.replaced_by(rows.collect().hstack(found))
