"""Ward and centroid linkage, from the clusters' centroids, in memory that grows with the rows.

A cluster bids only for older ones. That covers each pair once, and spares the search that every
cluster would repeat when a popular partner merges.
"""

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels import cluster_index, threads
from dmsql.kernels.cluster_index import TAG, WEIGHT, Clusters, Index, nearest, place
from dmsql.kernels.compiler import leaf
from dmsql.kernels.lanes import LANES
from dmsql.kernels.merge_order import (
    NOBODY,
    Advance,
    Joins,
    Queue,
    bid,
    open_bidding,
    searches_at_a_time,
)


def link(points: Floats, sizes: Floats, ward: bool, advance: Advance) -> Joins:
    """The merges in order, with squared heights as their costs."""
    count, batch = len(points), searches_at_a_time(points, 512)
    # Ward's cost is 2 a b / (a + b) times the squared distance, for sizes a and b.
    clusters = Clusters.of(points, 0.5 / sizes if ward else np.full(count, 0.5))
    births = np.arange(count)[::-1].copy()
    queue, joins = Queue.empty(count), Joins.empty(count - 1)

    live = np.arange(count)
    index = cluster_index.build(clusters, births, *cluster_index.arrange(clusters, live))
    threads.map_blocks(
        lambda start, stop: _first_bids(index, clusters, births, queue, start, stop),
        len(index.clusters),
        batch,
    )
    open_bidding(queue, sizes)
    for start in range(0, count - 1, batch):
        if count - start < 0.6 * len(live):  # Empty lanes and stretched boxes slow the search.
            live = np.flatnonzero(sizes)
            index = cluster_index.build(clusters, births, *cluster_index.arrange(clusters, live))
        stop = min(start + batch, count - 1)
        _merge(index, clusters, births, sizes, queue, ward, joins, start, stop)
        advance(stop - start)
    return joins


@leaf
def _first_bids(
    index: Index, clusters: Clusters, births: Ints, queue: Queue, start: int, stop: int
) -> None:
    for cluster in index.clusters[start:stop]:
        if cluster != NOBODY:
            found = nearest(index, clusters, cluster, float(births[cluster]), np.inf, np.inf)
            queue.partners[cluster], queue.costs[cluster] = found


@leaf
def _merge(
    index: Index,
    clusters: Clusters,
    births: Ints,
    sizes: Floats,
    queue: Queue,
    ward: bool,
    joins: Joins,
    step: int,
    stop: int,
) -> None:
    _, points, offsets, weights, center, sketches = clusters
    while step < stop:
        cluster = queue.winners[1]
        partner = queue.partners[cluster]
        if sizes[partner] == queue.partner_sizes[cluster]:
            a, b = min(cluster, partner), max(cluster, partner)
            joins.first[step], joins.second[step], joins.costs[step] = a, b, queue.costs[cluster]
            share = sizes[b] / (sizes[a] + sizes[b])
            for axis in range(points.shape[1]):
                gap = (points[b, axis] - points[a, axis]) + (offsets[b, axis] - offsets[a, axis])
                offsets[a, axis] += share * gap
                sketches[a, axis] = points[a, axis] - center[axis] + offsets[a, axis]
            sizes[a], sizes[b], births[a] = sizes[a] + sizes[b], 0, len(sizes) + step
            if ward:
                weights[a] = 0.5 / sizes[a]

            # The new centroid is nearer to the larger cluster, whose box therefore stretches less.
            kept, freed = index.slots[a], index.slots[b]
            if share > 0.5:
                kept, freed = freed, kept
            place(index, clusters, a, kept)
            index.tiles[kept // LANES, TAG, kept % LANES] = births[a]
            index.tiles[freed // LANES, WEIGHT, freed % LANES] = np.nan
            bid(queue, sizes, b, NOBODY, np.inf)
            cluster, step = a, step + 1
        partner, cost = nearest(index, clusters, cluster, float(births[cluster]), np.inf, np.inf)
        bid(queue, sizes, cluster, partner, cost)
