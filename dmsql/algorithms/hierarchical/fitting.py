"""Agglomerative clustering, of rows or of a table of distances."""

from contextlib import nullcontext

import numpy as np

from dmsql import arguments, kernels, progress
from dmsql.algorithms.hierarchical.dendrogram import LINKAGES, Dendrogram
from dmsql.algorithms.hierarchical.pair_memory import room_for
from dmsql.algorithms.hierarchical.pair_points import Points, points_by_id
from dmsql.algorithms.hierarchical.pair_table import read_pairs
from dmsql.algorithms.metric_space import METRICS
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names
from dmsql.errors import InvalidArgument, InvalidData

MAX_ROWS = 8_000_000  # The index numbers rows and merges in float32, which counts to 2^24.


def hierarchical(
    data: Data,
    features: Names,
    *,
    id: str | None = None,
    linkage: str | None = None,
    metric: str = "euclidean",
    scale: str | None = "zscore",
    missing: str = "error",
    categorical: Names | None = None,
) -> Dendrogram:
    """Merge the nearest two clusters until one is left.

    `linkage` is "single", "complete", "average", "centroid" or "ward". It defaults to "ward", or to
    "average" if the metric is not Euclidean.
    """
    linkage = _linkage_for(metric, linkage)
    options = {"metric": metric, "scale": scale, "missing": missing}
    rows = points_by_id(data, features, id, categorical, MAX_ROWS, "hierarchical", **options)
    _require_distances(rows)

    distinct, space = kernels.hierarchical.distinct(rows.points), rows.space
    frugal = '"single", "centroid" or "ward"' if metric == "euclidean" else '"single"'
    advice = f"Pass linkage={frugal}, which stores no pairs, or cluster a sample."
    room = room_for(len(distinct.points), 8, f"{linkage} linkage", advice)
    with (
        room if linkage in ("average", "complete") else nullcontext(),
        progress.bar("hierarchical", len(rows.ids) - 1) as bar,
    ):
        merges = kernels.hierarchical.of_points(
            distinct, space.code, space.numbers, linkage, bar.update
        )
    return Dendrogram.of(rows.ids, merges, linkage, space)


def linkage(distances: Data, *, linkage: str = "average") -> Dendrogram:
    """Cluster the ids of a table `a, b, distance` that has every pair, either way round.

    Ward and centroid linkage take the distances to be Euclidean.
    """
    arguments.one_of("linkage", linkage, LINKAGES)
    ids, pairs = read_pairs(source_of(distances))
    with progress.bar("linkage", len(ids) - 1) as bar:
        merges = kernels.hierarchical.of_pairs(pairs, len(ids), linkage, bar.update)
    return Dendrogram.of(ids, merges, linkage, None)


def _linkage_for(metric: str, linkage: str | None) -> str:
    arguments.one_of("metric", metric, METRICS)
    if linkage is None:
        return "ward" if metric == "euclidean" else "average"
    arguments.one_of("linkage", linkage, LINKAGES)
    if linkage in ("centroid", "ward") and metric != "euclidean":
        raise InvalidArgument(
            f'linkage="{linkage}" measures between centroids, so it needs metric="euclidean", not '
            f'"{metric}". With that metric, pass linkage="average", "complete" or "single".'
        )
    return linkage


def _require_distances(rows: Points) -> None:
    """Refuse a row with no cosine, or two rows that Gower cannot compare."""
    known = ~np.isnan(rows.points)
    if known.all(axis=0).any():
        return
    if rows.space.metric == "cosine":
        raise InvalidData(
            f"The row with {rows.ids.name} {rows.ids[int(known[:, 0].argmin())]!r} is zero in "
            "every feature, after any scaling, so it has no cosine distance. Leave it out, or "
            "choose another scale or metric."
        )
    patterns, firsts = np.unique(known, axis=0, return_index=True)
    patterns = patterns.astype(np.float32)
    for start in range(0, len(patterns), 256):
        for a, b in np.argwhere(patterns[start : start + 256] @ patterns.T == 0)[:1]:
            one, other = rows.ids.gather(np.sort(firsts[[start + a, b]]))
            cause = f"rows with {rows.ids.name} {one!r} and {other!r} have no feature in common"
            if not patterns[start + a].any():
                cause = f"row with {rows.ids.name} {rows.ids[int(firsts[start + a])]!r} is all gaps"
            raise InvalidData(
                f"The {cause}, so a Gower distance is undefined. "
                'Pass missing="impute" or missing="drop".'
            )
