"""The exact nearest neighbour among clusters of Euclidean points, while they move and merge.

The cost of a pair is the squared distance of their centroids over the sum of their weights. Boxes
around the leaves of a k-d tree, and then float32 sketches, rule out nearly every cluster; the rest
are measured in float64.
"""

from typing import NamedTuple

import numpy as np

from dmsql.kernels import compiler, knn_tree, lanes
from dmsql.kernels.compiler import inlined
from dmsql.kernels.distances import Floats, Integers
from dmsql.kernels.knn_tree import Sketches
from dmsql.kernels.lanes import LANES, Lanes
from dmsql.kernels.merge_order import NOBODY, precedes

# After its features, a tile holds two more rows. A NaN weight marks an empty lane.
WEIGHT, TAG = -2, -1
_MIXED = -1  # The tag of a leaf whose clusters have different tags.


class Clusters(NamedTuple):
    """By first row. A centroid is kept as an offset from that row, so nothing cancels."""

    points: Floats
    offsets: Floats
    weights: Floats
    center: Floats  # Of the sketches, which are most precise near it.
    sketches: Sketches

    @staticmethod
    def of(points: Floats, weights: Floats) -> "Clusters":
        center = np.median(points[:: len(points) // 64 + 1], axis=0)
        sketches = (points - center).astype(np.float32)
        return Clusters(points, np.zeros(points.shape), weights, center, sketches)


class Index(NamedTuple):
    tiles: Sketches  # By leaf, row and lane.
    low: Sketches  # The leaves' boxes, as tiles. Their weight is the leaf's largest.
    high: Sketches
    clusters: Integers  # By slot, which is leaf * LANES + lane.
    slots: Integers  # By cluster.


def build(clusters: Clusters, live: Integers, tags: Integers) -> Index:
    tree = knn_tree.build(clusters.sketches[live])
    starts = np.unique(tree.nodes[:, knn_tree.START : knn_tree.STOP + 1])
    leaves, rows = len(starts) - 1, clusters.points.shape[1] + 2
    tiles, low, high = (lanes.empty(n, rows) for n in (leaves, *[-(-leaves // LANES)] * 2))
    tiles[:], low[:], high[:] = np.nan, np.inf, -np.inf
    low[:, WEIGHT] = np.nan
    index = Index(tiles, low, high, np.full(leaves * LANES, NOBODY), np.empty_like(tags))
    _fill(index, clusters, live[tree.order], starts)
    retag(index, tags)
    return index


@compiler.leaf
def _fill(index: Index, clusters: Clusters, ordered: Integers, starts: Integers) -> None:
    for leaf in range(len(starts) - 1):
        for lane in range(starts[leaf + 1] - starts[leaf]):
            place(index, clusters, ordered[starts[leaf] + lane], leaf * LANES + lane)


@inlined
def place(index: Index, clusters: Clusters, cluster: int, slot: int) -> None:
    """Put `cluster` in `slot`, and stretch the leaf's box around it."""
    leaf, lane = slot // LANES, slot % LANES
    group, box = leaf // LANES, leaf % LANES
    index.clusters[slot], index.slots[cluster] = cluster, slot
    for axis in range(clusters.sketches.shape[1]):
        value = index.tiles[leaf, axis, lane] = clusters.sketches[cluster, axis]
        index.low[group, axis, box] = min(index.low[group, axis, box], value)
        index.high[group, axis, box] = max(index.high[group, axis, box], value)
    weight = index.tiles[leaf, WEIGHT, lane] = clusters.weights[cluster]
    if not weight <= index.low[group, WEIGHT, box]:
        index.low[group, WEIGHT, box] = weight


@compiler.leaf
def retag(index: Index, tags: Integers) -> None:
    for leaf in range(len(index.tiles)):
        shared = tags[index.clusters[leaf * LANES]]
        for lane in range(LANES):
            cluster = index.clusters[leaf * LANES + lane]
            if cluster != NOBODY:
                index.tiles[leaf, TAG, lane] = tags[cluster]
                shared = shared if tags[cluster] == shared else _MIXED
        index.low[leaf // LANES, TAG, leaf % LANES] = shared


@compiler.leaf
def nearest(
    index: Index, clusters: Clusters, cluster: int, first_tag: float, last_tag: float, bound: float
) -> tuple[int, float]:
    """The cheapest partner whose tag is outside the range, or NOBODY if all are past `bound`."""
    tiles, low, high = index.tiles, index.low, index.high
    sketch, weight = clusters.sketches[cluster], clusters.weights[cluster]
    width, home = len(sketch), index.slots[cluster] // LANES
    rows = width + 2

    # Rounding moves a sketch by up to 2^-24 of its length, and (d + e)^2 <= 1.001 d^2 + 1001 e^2.
    stretch, slack = 1.002 + width * 2.0**-22, 1e-30
    for axis in range(width):
        slack += 2.0**-35 * sketch[axis] * sketch[axis]

    partner, cost, limit = NOBODY, bound, bound * stretch
    group = home // LANES
    for _ in range(len(low)):
        to_boxes = lanes.repeat(0)
        for axis in range(width):
            value, row = lanes.repeat(sketch[axis]), group * rows + axis
            inside = lanes.smaller(lanes.larger(value, lanes.load(low, row)), lanes.load(high, row))
            to_boxes = _add_square(to_boxes, lanes.subtract(value, inside))
        boxes = _within(to_boxes, low, group * rows + width, weight, limit, slack)
        boxes &= ~_tagged(low, group * rows + width + 1, first_tag, last_tag)
        while boxes:
            from_home = boxes & (-1 << home % LANES)  # The home leaf gives the best first bound.
            box = lanes.lowest(from_home if from_home else boxes)
            boxes &= ~(1 << box)
            leaf = group * LANES + box

            to_lanes = lanes.repeat(0)
            for axis in range(width):
                others = lanes.load(tiles, leaf * rows + axis)
                to_lanes = _add_square(to_lanes, lanes.subtract(lanes.repeat(sketch[axis]), others))
            candidates = _within(to_lanes, tiles, leaf * rows + width, weight, limit, slack)
            if not candidates:
                continue
            candidates &= ~_tagged(tiles, leaf * rows + width + 1, first_tag, last_tag)
            while candidates:
                other = index.clusters[leaf * LANES + lanes.lowest(candidates)]
                candidates &= candidates - 1
                exact = _cost(clusters.points, clusters.offsets, clusters.weights, cluster, other)
                if precedes(exact, other, cost, len(index.slots) if partner == NOBODY else partner):
                    partner, cost, limit = other, exact, exact * stretch
                    candidates &= _within(
                        to_lanes, tiles, leaf * rows + width, weight, limit, slack
                    )
            boxes &= _within(to_boxes, low, group * rows + width, weight, limit, slack)
        group = group + 1 if group + 1 < len(low) else 0
    return partner, cost


@inlined
def _add_square(total: Lanes, difference: Lanes) -> Lanes:
    return lanes.add(total, lanes.multiply(difference, difference))


@inlined
def _within(
    squared: Lanes, tiles: Sketches, weight_row: int, weight: float, cost: float, slack: float
) -> int:
    weights = lanes.add(lanes.load(tiles, weight_row), lanes.repeat(weight))
    reach = lanes.add(lanes.multiply(weights, lanes.repeat(cost)), lanes.repeat(slack))
    return lanes.at_most(squared, reach)  # type: ignore[no-any-return]


@inlined
def _tagged(tiles: Sketches, tag_row: int, first: float, last: float) -> int:
    tags = lanes.load(tiles, tag_row)
    return lanes.at_most(lanes.repeat(first), tags) & lanes.at_most(tags, lanes.repeat(last))  # type: ignore[no-any-return]


@inlined
def _cost(points: Floats, offsets: Floats, weights: Floats, a: int, b: int) -> float:
    squared = 0.0
    for axis in range(points.shape[1]):
        difference = (points[a, axis] - points[b, axis]) + (offsets[a, axis] - offsets[b, axis])
        squared += difference * difference
    return squared / (weights[a] + weights[b])  # type: ignore[no-any-return]
