"""A fitted k-means model: its table, its summary, and scoring."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import kernels, syntax
from dmsql.algorithms.kmeans import segments
from dmsql.algorithms.kmeans.held_rows import Members
from dmsql.algorithms.kmeans.lloyd import Solution, in_order
from dmsql.algorithms.metric_space import CACHED_ROWS
from dmsql.algorithms.model import HEADER, Exportable, Model, Parts, require
from dmsql.arrays import Floats, Ints
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Rows, Source
from dmsql.engines.sql_source import SqlSource
from dmsql.engines.translation import to_polars
from dmsql.features import Encoding
from dmsql.queries import kmeans as queries
from dmsql.syntax import Node, column, fill

_SHORT_QUERY = 128  # Clusters times coordinates. Past this, DuckDB is better off with the kernel.


@dataclass(frozen=True, repr=False, eq=False)
class KMeans(Model, Exportable):
    """Clusters, numbered from 1. The sums of squares are in scaled units."""

    encoding: Encoding
    _means: Floats  # A row a cluster, in original units. A category's coordinate is its share.
    _sizes: Ints
    _within: Floats
    bss: float
    iterations: int
    converged: bool

    kind: ClassVar = "kmeans"
    layout: ClassVar = {
        HEADER: {"bss": pl.Float64, "iterations": pl.Int64, "converged": pl.Boolean},
        "cluster": {"cluster": pl.Int64, "size": pl.Int64, "wss": pl.Float64},
        "centroid": {
            "cluster": pl.Int64,
            "feature": pl.String,
            "category": pl.String,
            "mean": pl.Float64,
        },
        "feature": Encoding.LAYOUT,
    }

    @classmethod
    def of(cls, encoding: Encoding, solution: Solution, order: NDArray[np.intp]) -> Self:
        tally, (centers, scales) = solution.tally, segments.units(encoding)
        return cls(
            encoding,
            tally.means[order] * scales + centers,
            tally.sizes[order].astype(np.int64),
            tally.within[order],
            tally.bss,
            solution.iterations,
            solution.converged,
        )

    @property
    def k(self) -> int:
        return len(self._sizes)

    @property
    def wss(self) -> float:
        """The summed squared distances from the rows to their centroids."""
        return float(self._within.sum())

    @property
    def tss(self) -> float:
        """The summed squared distances from the rows to their overall mean: WSS + BSS."""
        return self.wss + self.bss

    @property
    def centroids(self) -> pl.DataFrame:
        """A row a cluster: `cluster`, `size`, `wss`, and the features in original units.

        A category feature has its commonest value, and then each value's share as `name=value`.
        """
        return self._clusters().hstack(segments.profiles(self.encoding, self._means))

    def predict(self, data: Data, *, name: str = "cluster") -> Rows:
        """The rows plus the number of the nearest centroid, which is NULL if a feature is."""
        source = source_of(data)
        source.require_new([name], "Pass name= to give the new one another name.")
        return self.encoding.checked(source).mapped(lambda rows: self._scored(rows, name)).result()

    def to_expr(self) -> pl.Expr:
        distances = pl.concat_list(map(to_polars, self._distances()))
        return (distances.list.arg_min().cast(pl.Int64) + 1).alias("cluster")

    def __repr__(self) -> str:
        clusters = f"{self.k:,} cluster{'s' * (self.k > 1)}"
        ending = "converged in" if self.converged else "not converged after"
        explained = f", {self.bss / self.tss:.1%} of the variance explained" if self.tss else ""
        return (
            f"KMeans: {clusters} of {self._sizes.sum():,} rows{explained}\n"
            f"WSS {self.wss:,.6g}, BSS {self.bss:,.6g}, TSS {self.tss:,.6g}; "
            f"{ending} {self.iterations:,} iteration{'s' * (self.iterations > 1)}\n\n"
            + segments.describe(self.encoding, self._means, self._sizes)
        )

    def _scaled(self) -> Floats:
        return segments.scaled(self.encoding, self._means)

    def _scored(self, source: Source, name: str) -> Source:
        if isinstance(source, SqlSource) and self._means.size <= _SHORT_QUERY:
            return self._scored_in_sql(source, name)
        return source.computed(
            self.encoding.read(source),
            lambda values: self._nearest(values).to_frame(name),
            {name: pl.Int64()},
            lambda: self._scored_in_sql(source, name),
        )

    def _nearest(self, values: pl.DataFrame) -> pl.Series:
        centroids, numbers = self._scaled(), np.empty(values.height, np.int64)

        def score(start: int, stop: int) -> None:
            members = Members.of(self.encoding.matrix(values[start:stop]), centroids)
            np.add(members.labels, 1, out=numbers[start:stop])

        kernels.threads.map_blocks(score, values.height, CACHED_ROWS)
        clusters = pl.Series(numbers)
        if not any(each.has_nulls() for each in values):
            return clusters
        return clusters.set(values.select(pl.any_horizontal(pl.all().is_null())).to_series(), None)

    def _scored_in_sql(self, source: Source, name: str) -> Source:
        number = fill("CAST(:label + 1 AS BIGINT)", label=column(queries.LABEL))
        kept = {**syntax.columns(source.schema), name: number}
        point = self.encoding.encode(self.encoding.read(source))
        return source.query(queries.labelled(kept, point, self._scaled(), in_order(self.k)))

    def _distances(self) -> list[Node]:
        point = self.encoding.encode(self.encoding.read())
        return queries.squared_distances(point, self._scaled(), in_order(self.k))

    def _export(self) -> tuple[str, Node]:
        return "cluster", queries.cluster_number(self._distances())

    def _clusters(self) -> pl.DataFrame:
        numbers = np.arange(1, self.k + 1)
        return pl.DataFrame({"cluster": numbers, "size": self._sizes, "wss": self._within})

    def _parts(self) -> Parts:
        header: dict[str, Any] = {name: [getattr(self, name)] for name in self.layout[HEADER]}
        return {
            HEADER: pl.DataFrame(header),
            "cluster": self._clusters(),
            "centroid": _places(self.encoding, self.k).with_columns(mean=self._means.ravel()),
            "feature": self.encoding.to_frame(),
        }

    @classmethod
    def _from_parts(cls, parts: Parts) -> Self:
        encoding, clusters = Encoding.from_frame(parts["feature"]), parts["cluster"]
        header, k = parts[HEADER].row(0, named=True), clusters.height
        places, means = parts["centroid"].drop("mean"), parts["centroid"]["mean"].to_numpy()
        require(k and places.equals(_places(encoding, k)), "its centroids do not fit its features")
        require(np.isfinite(means).all(), "a centroid is incomplete")
        require(clusters.drop_nulls().height == k, "a cluster has no size or WSS")
        require(None not in header.values(), "its first row is incomplete")
        sizes, within = clusters["size"].to_numpy(), clusters["wss"].to_numpy()
        return cls(encoding, means.reshape(k, -1), sizes, within, **header)


def _places(encoding: Encoding, k: int) -> pl.DataFrame:
    """A row for each coordinate of each centroid."""
    names = [(f.name, category) for f in encoding for category in f.categories or [None]]
    coordinates = pl.DataFrame(names, {"feature": pl.String, "category": pl.String}, orient="row")
    clusters = pl.DataFrame({"cluster": np.arange(1, k + 1)})
    return clusters.join(coordinates, how="cross", maintain_order="left_right")
