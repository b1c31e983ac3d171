"""`dm_kmeans`, `dm_elbow` and `dm_cluster_quality`."""

from functools import wraps
from typing import Any

import polars as pl

from dmsql.algorithms.kmeans.elbow import elbow
from dmsql.algorithms.kmeans.fitting import kmeans
from dmsql.algorithms.kmeans.model import KMeans
from dmsql.algorithms.kmeans.quality import cluster_quality
from dmsql.udf.entry import Entry, model_table

_SUMS = dict.fromkeys(["wss", "bss", "tss", "silhouette"], pl.Float64)


@wraps(kmeans)
def _kmeans(*, init: Any, **options: Any) -> KMeans:
    """In SQL, starting centroids are a list of structs."""
    structs = isinstance(init, list) and all(isinstance(each, dict) for each in init)
    return kmeans(init=pl.DataFrame(init, infer_schema_length=None) if structs else init, **options)


ENTRIES = [
    Entry(
        "dm_kmeans",
        _kmeans,
        {"source": ["features"]},
        model_table(KMeans),
        "Fit k-means, for dm_kmeans_predict. "
        "Example: CREATE TABLE segments AS FROM dm_kmeans('customers', ['age', 'income'], k := 4)",
    ),
    Entry(
        "dm_elbow",
        elbow,
        {"source": ["features"]},
        {"k": pl.Int64, **_SUMS, "chosen": pl.Boolean},
        "The sums of squares and the silhouette of k-means at each k, and the k at the elbow. "
        "Example: FROM dm_elbow('customers', ['age', 'income'], k := range(1, 9))",
    ),
    Entry(
        "dm_cluster_quality",
        cluster_quality,
        {"source": ["features", "cluster"]},
        _SUMS,
        "The sums of squares and the mean silhouette of any labelling. "
        "Example: FROM dm_cluster_quality('scored', ['age', 'income'], 'cluster')",
    ),
]
