"""The sums of distances that silhouettes are made of."""

import numpy as np

from dmsql.kernels.compiler import kernel
from dmsql.kernels.kmeans import Floats, Labels
from dmsql.kernels.seeding import squared_distances


@kernel
def distance_sums(
    tile: Floats, points: Floats, weights: Floats, labels: Labels, clusters: int
) -> Floats:
    """For each cluster and each row of the tile, the summed distance to that cluster's points.

    `labels` has a column for each labelling, and no two share a cluster. All use one distance.
    """
    rows = tile.shape[1]
    sums, distances = np.zeros((clusters, rows)), np.empty(rows)
    for p in range(len(points)):
        squared_distances(tile, points[p], distances)
        weight = weights[p]
        for i in range(rows):
            distances[i] = weight * np.sqrt(distances[i])
        for labelling in range(labels.shape[1]):
            cluster = np.uint32(labels[p, labelling])
            for i in range(rows):
                sums[cluster, i] += distances[i]
    return sums
