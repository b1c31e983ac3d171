"""How tight and how well separated the clusters of any labelling are."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import kernels, syntax
from dmsql.algorithms.kmeans import samples
from dmsql.algorithms.kmeans.fitting import training_rows
from dmsql.algorithms.kmeans.lloyd import MAX_CLUSTERS, Tally, between
from dmsql.algorithms.kmeans.samples import Sample
from dmsql.algorithms.kmeans.silhouette import SILHOUETTE_SAMPLE, silhouettes
from dmsql.algorithms.metric_space import CACHED_ROWS
from dmsql.arrays import Floats
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names
from dmsql.errors import MissingValues, TooLarge
from dmsql.features import Training, label
from dmsql.queries import samples as queries
from dmsql.queries.samples import CHANCE
from dmsql.syntax import column, fill

_CLUSTER = "cluster"
_FEWEST_DRAWN = 30  # Of each cluster, so that a small one is not left out of the silhouette.


def cluster_quality(
    data: Data,
    features: Names,
    cluster: str,
    *,
    scale: str | None = "zscore",
    missing: str = "error",
    categorical: Names | None = None,
) -> pl.DataFrame:
    """One row: `wss`, `bss`, `tss` and the mean `silhouette` of the labels in `cluster`.

    The silhouette is exact up to 5,000 rows and sampled above, and NULL for a single cluster.
    """
    source = source_of(data)
    name = source.column(cluster, "cluster")
    labels = label(source, name)
    if missing == "drop":
        source = source.filter(fill(":label IS NOT NULL", label=labels))
    with training_rows(
        source,
        features,
        caller="cluster_quality",
        scale=scale,
        missing=missing,
        categorical=categorical,
        carry={_CLUSTER: labels},
    ) as training:
        clusters = _summarize(training)
        _check(clusters, name, training.count)
        drawn = _draw(training, clusters)
        wss, bss = _squares_held(training, clusters) if training.rows.held else _squares(clusters)
    [width] = silhouettes(Sample.of(training, drawn), [drawn[_CLUSTER].rank("dense").to_numpy()])
    schema = dict.fromkeys(["wss", "bss", "tss", "silhouette"], pl.Float64)
    return pl.DataFrame([(wss, bss, wss + bss, width)], schema, orient="row")


def _summarize(training: Training) -> pl.DataFrame:
    """Each cluster's size. For rows in the engine, also each coordinate's mean and deviation."""
    coordinates = [] if training.rows.held else training.encoding.encode()
    point = {f"z{j}": value for j, value in enumerate(coordinates)}
    measures = {
        f"{measure} {name}": fill(f"{measure}(:z)", z=column(name))
        for measure in ("avg", "stddev_samp")
        for name in point
    }
    rows = training.rows.select({**point, _CLUSTER: column(_CLUSTER)})
    return rows.aggregate({"size": fill("count(*)"), **measures}, [_CLUSTER], MAX_CLUSTERS + 1)


def _squares(clusters: pl.DataFrame) -> tuple[float, float]:
    """WSS and BSS, from the engine's summary."""
    sizes = clusters["size"].to_numpy().astype(np.float64)
    means, deviations = (
        clusters.select(pl.selectors.starts_with(measure)).fill_null(0).to_numpy()
        for measure in ("avg", "stddev_samp")
    )
    return float((sizes - 1) @ np.square(deviations).sum(axis=1)), between(means, sizes)


def _squares_held(training: Training, clusters: pl.DataFrame) -> tuple[float, float]:
    """WSS and BSS, from the rows."""
    rows, matrix = training.rows.collect(), training.encoding.matrix
    labels = _by_cluster(rows, clusters, np.arange(clusters.height, dtype=np.int32)).to_numpy()

    def about(anchors: Floats) -> Tally:
        def of_block(start: int, stop: int) -> Floats:
            moments = np.zeros((len(anchors), anchors.shape[1] + 2))
            columns = matrix(rows[start:stop])
            kernels.kmeans.add_moments(columns, labels[start:stop], anchors, moments)
            return moments

        first, *rest = kernels.threads.map_blocks(of_block, rows.height, CACHED_ROWS)
        return Tally(anchors, sum(rest, first))

    members = np.empty(clusters.height, np.int64)
    members[labels] = np.arange(len(labels))  # Any one row of each cluster.
    tally = about(np.ascontiguousarray(matrix(rows[members]).T))
    tally = about(tally.means) if tally.blurred else tally
    return tally.wss, tally.bss


def _by_cluster(rows: pl.DataFrame, clusters: pl.DataFrame, values: NDArray[Any]) -> pl.Series:
    """For each row, the value of its cluster."""
    return rows[_CLUSTER].replace_strict(clusters[_CLUSTER], pl.Series(values))


def _check(clusters: pl.DataFrame, name: str, count: int) -> None:
    if clusters.height > MAX_CLUSTERS:
        raise TooLarge(
            f"The column {name!r} has more than {MAX_CLUSTERS:,} different values, which is the "
            "limit on clusters. Pass the column of cluster labels."
        )
    if unlabelled := clusters.filter(pl.col(_CLUSTER).is_null())["size"].sum():
        raise MissingValues(
            f"cluster_quality cannot use {unlabelled:,} of {count:,} rows: they have no {name}.\n"
            'Pass missing="drop" to leave those rows out.'
        )


def _draw(training: Training, clusters: pl.DataFrame) -> pl.DataFrame:
    rows, names = training.rows, [*training.encoding.columns, _CLUSTER]
    if training.count <= SILHOUETTE_SAMPLE:
        return samples.every_row(rows, names)
    even = SILHOUETTE_SAMPLE / training.count
    fewest = min(_FEWEST_DRAWN, SILHOUETTE_SAMPLE / clusters.height)
    chances = clusters.select(_CLUSTER, (fewest / pl.col("size")).clip(even).alias(CHANCE))
    if (chances[CHANCE] == even).all():
        return samples.draw(training, rows, names, syntax.literal(even), seed=0)
    if rows.held:
        found = _by_cluster(rows.collect(), clusters, chances[CHANCE].to_numpy())
        rows = rows.replaced_by(rows.collect().with_columns(found.alias(CHANCE)))
    else:
        rows = rows.query(queries.with_chances(_CLUSTER), __dm_chances=chances)
    return samples.draw(training, rows, names, column(CHANCE), seed=0)
