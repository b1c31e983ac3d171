"""How tight and how well separated the clusters of any labelling are."""

import numpy as np
import polars as pl

from dmsql import syntax
from dmsql.algorithms.kmeans import samples
from dmsql.algorithms.kmeans.fitting import training_rows
from dmsql.algorithms.kmeans.lloyd import MAX_CLUSTERS, between
from dmsql.algorithms.kmeans.samples import Sample
from dmsql.algorithms.kmeans.silhouette import SILHOUETTE_SAMPLE, silhouettes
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
    sizes = clusters["size"].to_numpy().astype(np.float64)
    means, deviations = (
        clusters.select(pl.selectors.starts_with(measure)).fill_null(0).to_numpy()
        for measure in ("avg", "stddev_samp")
    )
    wss, bss = float((sizes - 1) @ np.square(deviations).sum(axis=1)), between(means, sizes)
    [width] = silhouettes(Sample.of(training, drawn), [drawn[_CLUSTER].rank("dense").to_numpy()])
    schema = dict.fromkeys(["wss", "bss", "tss", "silhouette"], pl.Float64)
    return pl.DataFrame([(wss, bss, wss + bss, width)], schema, orient="row")


def _summarize(training: Training) -> pl.DataFrame:
    """Each cluster's size, and the mean and deviation of each coordinate."""
    point = {f"z{j}": value for j, value in enumerate(training.encoding.encode())}
    measures = {
        f"{measure} {name}": fill(f"{measure}(:z)", z=column(name))
        for measure in ("avg", "stddev_samp")
        for name in point
    }
    rows = training.rows.select({**point, _CLUSTER: column(_CLUSTER)})
    return rows.aggregate({"size": fill("count(*)"), **measures}, [_CLUSTER], MAX_CLUSTERS + 1)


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
    rows = rows.query(queries.with_chances(_CLUSTER), __dm_chances=chances)
    return samples.draw(training, rows, names, column(CHANCE), seed=0)
