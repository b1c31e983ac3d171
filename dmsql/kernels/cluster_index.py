"""The exact nearest neighbour among clusters of Euclidean points, while they move and merge.

The cost of a pair is the squared distance of their centroids over the sum of their weights. Boxes
around the leaves of a k-d tree, and then float32 sketches, rule out nearly every cluster; the rest
are measured in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats, Ints, Singles
from dmsql.kernels import compiler, knn_tree, lanes
from dmsql.kernels.compiler import inlined
from dmsql.kernels.lanes import LANES, Lanes
from dmsql.kernels.merge_order import NOBODY, precedes

WEIGHT, TAG = -2, -1  # A NaN weight marks an empty lane.
_MIXED = -1  # The tag of a leaf whose clusters have different tags.


class Clusters(NamedTuple):
    """A centroid is kept as an offset from the cluster's first point, so that nothing cancels."""

    rows: Ints  # The first row of each, which decides ties.
    points: Floats
    offsets: Floats
    weights: Floats
    center: Floats  # Of the sketches, which are most precise near it.
    sketches: Singles

    @staticmethod
    def of(points: Floats, weights: Floats) -> Clusters:
        center = np.median(points[:: len(points) // 64 + 1], axis=0)
        sketches = (points - center).astype(np.float32)
        rows = np.arange(len(points))
        return Clusters(rows, points, np.zeros(points.shape), weights, center, sketches)


class Index(NamedTuple):
    """A tile has a row for each feature, then WEIGHT and TAG, and a lane for each of 64 things."""

    tiles: Singles  # Of clusters: one tile a leaf.
    low: Singles  # Of the boxes around leaves, one tile a group; then of the boxes around groups.
    high: Singles
    groups: int
    clusters: Ints  # By slot, which is leaf * LANES + lane.
    slots: Ints  # By cluster.


def arrange(clusters: Clusters, live: Ints) -> tuple[Ints, Ints]:
    """The live clusters, leaf after leaf, and where each leaf starts and the last one ends."""
    tree = knn_tree.build(clusters.sketches.take(live, axis=0))
    return live[tree.order], np.unique(tree.nodes[:, knn_tree.START : knn_tree.STOP + 1])


def build(clusters: Clusters, tags: Ints, ordered: Ints, starts: Ints) -> Index:
    leaves, rows = len(starts) - 1, clusters.points.shape[1] + 2
    groups = math.ceil(leaves / LANES)
    boxes = groups + math.ceil(groups / LANES)
    tiles, low, high = (lanes.empty(count, rows, LANES) for count in (leaves, boxes, boxes))
    tiles[:], low[:], high[:] = np.nan, np.inf, -np.inf
    low[:, WEIGHT] = np.nan
    index = Index(tiles, low, high, groups, np.full(leaves * LANES, NOBODY), np.empty_like(tags))
    _fill(index, clusters, ordered, starts)
    retag(index, tags)
    return index


@compiler.leaf
def _fill(index: Index, clusters: Clusters, ordered: Ints, starts: Ints) -> None:
    for leaf in range(len(starts) - 1):
        for lane in range(starts[leaf + 1] - starts[leaf]):
            place(index, clusters, ordered[starts[leaf] + lane], leaf * LANES + lane)


@compiler.leaf
def place(index: Index, clusters: Clusters, cluster: int, slot: int) -> None:
    """Put `cluster` in `slot`, and stretch the boxes around it. A box has its largest weight."""
    leaf, sketch, weight = slot // LANES, clusters.sketches[cluster], clusters.weights[cluster]
    index.clusters[slot], index.slots[cluster] = cluster, slot
    index.tiles[leaf, WEIGHT, slot % LANES] = weight
    for axis in range(len(sketch)):
        index.tiles[leaf, axis, slot % LANES] = sketch[axis]
    for box in (leaf, index.groups * LANES + leaf // LANES):
        low, high = (
            index.low[box // LANES, :, box % LANES],
            index.high[box // LANES, :, box % LANES],
        )
        for axis in range(len(sketch)):
            low[axis], high[axis] = min(low[axis], sketch[axis]), max(high[axis], sketch[axis])
        if not weight <= low[WEIGHT]:
            low[WEIGHT] = weight


@compiler.leaf
def retag(index: Index, tags: Ints) -> None:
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
    rows, points, offsets, weights, _, sketches = clusters
    tiles, low, sketch, weight = index.tiles, index.low, sketches[cluster], weights[cluster]

    # Rounding moves a sketch by up to 2^-24 of its length. The last term covers underflow.
    squared_length = 0.0
    for axis in range(len(sketch)):
        squared_length += np.float64(sketch[axis]) ** 2
    error = 2.0**-23 * math.sqrt(squared_length) + 2.0**-62
    reach = _reach(weight, bound, error, len(sketch))

    # Each level starts from the cluster's own place, which soon gives a tight bound.
    home, regions = index.slots[cluster] // LANES, len(low) - index.groups
    partner, partner_row, cost, region = NOBODY, len(rows), bound, home // LANES**2
    for _ in range(regions):
        to_groups = _to_boxes(sketch, low, index.high, index.groups + region)
        groups = _within(to_groups, low, index.groups + region, reach)
        while groups:
            lane = _first_from(groups, home // LANES % LANES)
            groups, group = groups & ~(1 << lane), region * LANES + lane
            to_leaves = _to_boxes(sketch, low, index.high, group)
            leaves = _within(to_leaves, low, group, reach)
            leaves &= ~_tagged(low, group, first_tag, last_tag)
            while leaves:
                lane = _first_from(leaves, home % LANES)
                leaves, leaf = leaves & ~(1 << lane), group * LANES + lane
                to_others = _to_lanes(sketch, tiles, leaf)
                others = _within(to_others, tiles, leaf, reach)
                if others:
                    others &= ~_tagged(tiles, leaf, first_tag, last_tag)
                while others:
                    lane = lanes.least_of(to_others, others)
                    others, other = others & ~(1 << lane), index.clusters[leaf * LANES + lane]
                    exact = _cost(points, offsets, weights, cluster, other)
                    if precedes(exact, rows[other], cost, partner_row):
                        partner, partner_row, cost = other, rows[other], exact
                        reach = _reach(weight, cost, error, len(sketch))
                        others &= _within(to_others, tiles, leaf, reach)
                        leaves &= _within(to_leaves, low, group, reach)
            groups &= _within(to_groups, low, index.groups + region, reach)
        region = region + 1 if region + 1 < regions else 0
    return partner, cost


@inlined
def _first_from(mask: int, lane: int) -> int:
    later = mask & (-1 << lane)
    return lanes.lowest(later if later else mask)  # type: ignore[no-any-return]


@inlined
def _to_boxes(sketch: Singles, low: Singles, high: Singles, tile: int) -> Lanes:
    squared = lanes.repeat(0)
    for axis in range(len(sketch)):
        value, row = lanes.repeat(sketch[axis]), tile * low.shape[1] + axis
        inside = lanes.smaller(lanes.larger(value, lanes.load(low, row)), lanes.load(high, row))
        squared = lanes.add_square(squared, lanes.subtract(value, inside))
    return squared


@inlined
def _to_lanes(sketch: Singles, tiles: Singles, tile: int) -> Lanes:
    squared = lanes.repeat(0)
    for axis in range(len(sketch)):
        others = lanes.load(tiles, tile * tiles.shape[1] + axis)
        squared = lanes.add_square(squared, lanes.subtract(lanes.repeat(sketch[axis]), others))
    return squared


@inlined
def _reach(weight: float, cost: float, error: float, width: int) -> tuple[float, float]:
    """A partner at this cost has a squared sketch distance of at most slope * its weight + base."""
    slope = cost * (1 + (width + 16) * 2.0**-22)  # For rounding in the sum, and for ties.
    # (d + error)^2 = d^2 + (2 d + error) error, and two weights add up to 1 at most.
    return slope, slope * weight + 1.01 * (2 * math.sqrt(slope) + error) * error


@inlined
def _within(squared: Lanes, tiles: Singles, tile: int, reach: tuple[float, float]) -> int:
    weights = lanes.load(tiles, (tile + 1) * tiles.shape[1] + WEIGHT)
    most = lanes.add(lanes.multiply(weights, lanes.repeat(reach[0])), lanes.repeat(reach[1]))
    return lanes.at_most(squared, most)  # type: ignore[no-any-return]


@inlined
def _tagged(tiles: Singles, tile: int, first: float, last: float) -> int:
    tags = lanes.load(tiles, (tile + 1) * tiles.shape[1] + TAG)
    return lanes.at_most(lanes.repeat(first), tags) & lanes.at_most(tags, lanes.repeat(last))  # type: ignore[no-any-return]


@inlined
def _cost(points: Floats, offsets: Floats, weights: Floats, a: int, b: int) -> float:
    squared = 0.0
    for axis in range(points.shape[1]):
        difference = (points[a, axis] - points[b, axis]) + (offsets[a, axis] - offsets[b, axis])
        squared += difference * difference
    return squared / (weights[a] + weights[b])  # type: ignore[no-any-return]
