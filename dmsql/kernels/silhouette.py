"""Silhouette widths: how much nearer a row is to its own cluster than to the next."""

from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels import lanes
from dmsql.kernels.compiler import kernel, leaf
from dmsql.kernels.distances import squared
from dmsql.kernels.lanes import LANES


class Labellings(NamedTuple):
    """Several clusterings of the same points, with their clusters numbered one after another."""

    clusters: Ints  # By point and labelling.
    starts: Ints  # By labelling: its first cluster. One more ends the last.
    sizes: Floats  # By cluster: the weight of its points.


@kernel
def summed_widths(
    tile: Floats, first: int, points: Floats, weights: Floats, copies: Floats, of: Labellings
) -> Floats:
    """For each labelling, the weighted sum of the widths of the points in a tile, from `first` on.

    A row alone in its cluster has width 0.
    """
    clusters, starts, sizes = of
    sums, widths = np.zeros((len(sizes), LANES)), np.zeros(clusters.shape[1])
    _sum_distances(tile, points, weights, clusters, sums)
    for point in range(first, min(first + LANES, len(points))):
        for labelling in range(len(widths)):
            home, other = clusters[point, labelling], np.inf
            for cluster in range(starts[labelling], starts[labelling + 1]):
                if cluster != home:
                    other = min(other, sums[cluster, point - first] / sizes[cluster])
            mates = sizes[home] - weights[point] + (copies[point] - 1)
            own = sums[home, point - first] / mates
            width = (other - own) / max(own, other)
            widths[labelling] += 0.0 if np.isnan(width) else weights[point] * width
    return widths


@leaf
def _sum_distances(
    tile: Floats, points: Floats, weights: Floats, clusters: Ints, sums: Floats
) -> None:
    for point in range(len(points)):
        distances = lanes.root(squared(points[point], tile, 0))
        distances = lanes.multiply(distances, lanes.repeat_double(weights[point]))
        for cluster in clusters[point]:
            lanes.store(sums, cluster, lanes.add(lanes.load(sums, cluster), distances))
