"""The mean silhouette: how much nearer rows are to their own cluster than to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmsql import kernels
from dmsql.algorithms.kmeans.lloyd import Floats
from dmsql.algorithms.kmeans.samples import Sample

SILHOUETTE_SAMPLE = 5_000  # Up to this many rows it is exact. The work grows with their square.


def silhouettes(sample: Sample, labellings: Sequence[NDArray[Any]]) -> list[float | None]:
    """One for each labelling of the sample's rows, or None where it has fewer than two clusters."""
    if not len(sample):
        return [None] * len(labellings)
    codes = [np.unique(labels, return_inverse=True)[1] for labels in labellings]
    sizes = [np.bincount(labels, sample.weights).astype(np.float64) for labels in codes]
    starts = np.cumsum([0, *map(len, sizes)])
    clusters = (np.column_stack(codes) + starts[:-1]).astype(np.int32)

    def summed(tile: int) -> list[float]:
        sums = kernels.silhouette.distance_sums(
            sample.tiles[tile], sample.points, sample.weights, clusters, starts[-1]
        )
        rows = slice(tile * sums.shape[1], (tile + 1) * sums.shape[1])
        return [
            _summed_widths(own_sums, size, labels[rows], sample.weights[rows], sample.copies[rows])
            for own_sums, size, labels in zip(
                np.split(sums, starts[1:-1]), sizes, codes, strict=True
            )
        ]

    means = np.sum(sample.map(summed, range(len(sample.tiles))), axis=0) / sample.weights.sum()
    return [float(mean) if len(size) > 1 else None for mean, size in zip(means, sizes, strict=True)]


def _summed_widths(
    sums: Floats, sizes: Floats, labels: NDArray[np.intp], weights: Floats, copies: Floats
) -> float:
    """Of some rows, given their summed distances to each cluster. A row alone has width 0."""
    rows = np.arange(len(labels))
    mates = sizes[labels] - weights + (copies - 1)
    means = sums[:, rows] / sizes[:, None]
    means[labels, rows] = np.inf
    with np.errstate(invalid="ignore", divide="ignore"):
        own, other = sums[labels, rows] / mates, means.min(axis=0)
        return float(np.nansum(weights * (other - own) / np.maximum(own, other)))
