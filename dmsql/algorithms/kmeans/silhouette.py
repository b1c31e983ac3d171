"""The mean silhouette: how much nearer rows are to their own cluster than to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmsql import kernels
from dmsql.algorithms.kmeans.samples import Sample
from dmsql.arrays import Floats

SILHOUETTE_SAMPLE = 5_000  # Up to this many rows it is exact. The work grows with their square.


def silhouettes(sample: Sample, labellings: Sequence[NDArray[Any]]) -> list[float | None]:
    """One for each labelling of the sample's rows, or None where it has fewer than two clusters."""
    if not len(sample):
        return [None] * len(labellings)
    codes = [np.unique(labels, return_inverse=True)[1] for labels in labellings]
    sizes = [np.bincount(labels, sample.weights).astype(np.float64) for labels in codes]
    starts = np.cumsum([0, *map(len, sizes)])
    clusters = np.column_stack(codes) + starts[:-1]
    of = kernels.silhouette.Labellings(clusters, starts, np.concatenate(sizes))
    tiles, weights = sample.tiles, sample.weights
    rows = sample.points, weights, sample.copies

    def summed(tile: int) -> Floats:
        return kernels.silhouette.summed_widths(tiles[tile], tile * tiles.shape[2], *rows, of)

    means = np.sum(kernels.threads.map_tasks(summed, range(len(tiles))), axis=0) / weights.sum()
    return [float(mean) if len(size) > 1 else None for mean, size in zip(means, sizes, strict=True)]
