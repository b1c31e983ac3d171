"""The float32 pass of the neighbour search: which points could be among the k nearest.

Up to 64 queries walk the tree together. Where boxes prune, this is a k-d tree search. Where they
do not, it is a blocked scan in which every leaf that is read serves all 64.
"""

from typing import NamedTuple

import numpy as np

from dmsql.arrays import Ints, Singles
from dmsql.kernels import lanes
from dmsql.kernels.compiler import inlined, kernel
from dmsql.kernels.knn_tree import AXIS, LEFT, START, STOP, TILE, Tree
from dmsql.kernels.lanes import LANES, Lanes

# How differences along the axes make a rough distance, which rises with the metric's own.
# The last two are sums, stretched by the share of the axes that the pair leaves out.
SQUARES, LARGEST, SUM, SUM_OF_KNOWN, SUM_OF_PRESENT = range(5)


class Ruler(NamedTuple):
    """How sketches are compared."""

    form: int
    caps: Singles  # By axis: the most that it adds. Finite for categories.
    stretch: float  # The relative part of the bound on rounding errors.


@kernel
def shortlist(
    tree: Tree,
    ruler: Ruler,
    queries: Singles,
    margins: Singles,
    homes: Ints,
    k: int,
    ends: Ints,
    points: Ints,
) -> bool:
    """List in `points[ends[q] : ends[q + 1]]` all that may be as near to query q as its k-th.

    Such a point is no farther than `stretch` times the k-th rough distance, plus the query's
    margin. Returns false if `points` is too short for the work.
    """
    order, nodes, cuts, low, high, tiles = tree
    form, caps, stretch = ruler
    batch = np.empty((queries.shape[1], LANES), np.float32)
    rough = np.empty((LANES, LANES), np.float32)
    limits = np.empty(LANES, np.float32)
    depth = (k - 1) // LANES + 1
    best = np.empty((LANES, depth * LANES), np.float32)  # By query: its rough distances, sorted.
    active = np.empty(LANES, np.int64)
    pending = np.empty((len(tiles) + LANES + 1, 2), np.int64)  # A node, and who may need it.
    # Each query's sightings form a chain, from its latest back to -1.
    latest = np.empty(LANES, np.int64)
    seen = np.empty((len(points), 2), np.int64)
    seen_at = np.empty(len(points), np.float32)

    ends[0] = 0
    for first in range(0, len(queries), LANES):
        size = min(LANES, len(queries) - first)
        pending[0, 0], pending[0, 1] = 0, lanes.first_lanes(size)
        waiting, sightings = 1, 0
        for lane in range(LANES):
            query = first + min(lane, size - 1)
            for axis in range(len(batch)):
                batch[axis, lane] = queries[query, axis]
            limits[lane], latest[lane] = np.inf, -1
        # Every query searches its home before the root is opened, to start with a tight limit.
        for lane in range(size):
            for row in range(lane * depth, (lane + 1) * depth):
                lanes.store(best, row, lanes.repeat(np.inf))
            if lane == 0 or homes[first + lane] != homes[first + lane - 1]:
                pending[waiting, 0], pending[waiting, 1] = homes[first + lane], 0
                waiting += 1
            pending[waiting - 1, 1] |= 1 << lane

        at_home = True
        while waiting:
            waiting -= 1
            at_home &= waiting > 0
            node, mask = pending[waiting, 0], pending[waiting, 1]
            to_box = _to_box(form, caps, batch, low, high, node)
            mask &= lanes.at_most(to_box, lanes.load(limits, 0))
            if not mask:
                continue
            left = nodes[node, LEFT]
            if left:
                right_first = batch[nodes[node, AXIS], lanes.lowest(mask)] >= cuts[node]
                pending[waiting, 0], pending[waiting, 1] = left + 1 - right_first, mask
                pending[waiting + 1, 0], pending[waiting + 1, 1] = left + right_first, mask
                waiting += 2
                continue

            start, count = nodes[node, START], 0
            while mask:
                lane = lanes.lowest(mask)
                mask &= mask - 1
                home = homes[first + lane]
                active[count] = lane
                count += at_home | (start < nodes[home, START]) | (start >= nodes[home, STOP])
            _to_leaf(form, caps, batch, active, count, tiles, nodes[node, TILE], rough)

            filled = lanes.first_lanes(nodes[node, STOP] - start)
            for row in range(count):
                lane, row_lanes = active[row], lanes.load(rough, row)
                limit, margin = limits[lane], margins[first + lane]
                if limit == np.inf and k < LANES:
                    limit = np.float32(_kth_distinct(row_lanes, k) * stretch + margin)
                near = filled & lanes.at_most(row_lanes, lanes.repeat(limit))
                if not near:
                    continue
                if sightings + LANES > len(seen):
                    return False
                while near:
                    place = lanes.lowest(near)
                    near &= near - 1
                    seen[sightings, 0], seen[sightings, 1] = start + place, latest[lane]
                    seen_at[sightings], latest[lane] = rough[row, place], sightings
                    sightings += 1
                    _insert(best, lane * depth, depth, rough[row, place])
                limits[lane] = best[lane, k - 1] * stretch + margin

        end = ends[first]
        if end + sightings > len(points):
            return False
        for lane in range(size):
            sighting = latest[lane]
            while sighting >= 0:
                points[end] = seen[sighting, 0]
                end += seen_at[sighting] <= limits[lane]
                sighting = seen[sighting, 1]
            ends[first + lane + 1] = end
    for place in range(ends[len(queries)]):
        points[place] = order[points[place]]
    return True


@inlined
def _kth_distinct(values: Lanes, k: int) -> np.float32:
    kth = np.float32(-1)
    for _ in range(k):
        kth = lanes.next_above(values, lanes.repeat(kth))
    return kth


@inlined
def _insert(best: Singles, first: int, rows: int, value: np.float32) -> None:
    """Put `value` in its place among sorted rows of lanes, with no branch to mispredict."""
    before, new = lanes.repeat(0), lanes.repeat(value)
    for row in range(first, first + rows):
        old = lanes.load(best, row)
        lanes.store(best, row, lanes.smaller(old, lanes.larger(lanes.shift(before, old), new)))
        before = old


@inlined
def _add_axis(form: int, total: Lanes, difference: Lanes, cap: np.float32) -> Lanes:
    if form == SQUARES:
        return lanes.add_square(total, difference)
    term = lanes.smaller(lanes.repeat(cap), lanes.absolute(difference))
    return lanes.larger(term if form == LARGEST else lanes.add(total, term), total)  # Skips NaN.


@inlined
def _to_box(
    form: int, caps: Singles, batch: Singles, low: Singles, high: Singles, node: int
) -> Lanes:
    """For each query, a lower bound on the rough distance of any point in the node."""
    total = zero = lanes.repeat(0)
    for axis in range(len(batch)):
        values = lanes.load(batch, axis)
        below = lanes.subtract(lanes.repeat(low[node, axis]), values)
        above = lanes.subtract(values, lanes.repeat(high[node, axis]))
        total = _add_axis(form, total, lanes.larger(lanes.larger(below, above), zero), caps[axis])
    return total


@inlined
def _to_leaf(
    form: int,
    caps: Singles,
    batch: Singles,
    active: Ints,
    count: int,
    tiles: Singles,
    tile: int,
    rough: Singles,
) -> None:
    """Set `rough[i]` to the rough distances from query `active[i]` to the points of a tile."""
    width, zero = len(batch), lanes.repeat(0)
    # Four queries at a time share each load, which keeps the arithmetic units busy.
    in_fours = count // 4 * 4 if form == SQUARES else 0
    for row in range(0, in_fours, 4):
        i, j, m, n = active[row], active[row + 1], active[row + 2], active[row + 3]
        a = b = c = d = zero
        for axis in range(width):
            values = lanes.load(tiles, tile * width + axis)
            a = lanes.add_square(a, lanes.subtract(values, lanes.repeat(batch[axis, i])))
            b = lanes.add_square(b, lanes.subtract(values, lanes.repeat(batch[axis, j])))
            c = lanes.add_square(c, lanes.subtract(values, lanes.repeat(batch[axis, m])))
            d = lanes.add_square(d, lanes.subtract(values, lanes.repeat(batch[axis, n])))
        lanes.store(rough, row, a)
        lanes.store(rough, row + 1, b)
        lanes.store(rough, row + 2, c)
        lanes.store(rough, row + 3, d)

    for row in range(in_fours, count):
        total = compared = zero
        for axis in range(width):
            values = lanes.load(tiles, tile * width + axis)
            value = lanes.repeat(batch[axis, active[row]])
            difference = lanes.subtract(values, value)
            total = _add_axis(form, total, difference, caps[axis])
            if form == SUM_OF_KNOWN:
                compared = lanes.add(compared, lanes.is_known(difference))
            elif form == SUM_OF_PRESENT:
                compared = lanes.add(compared, lanes.larger(values, value))
        if form == SUM_OF_PRESENT:
            compared = lanes.larger(compared, lanes.repeat(1))
        if form > SUM:
            total = lanes.divide(lanes.multiply(total, lanes.repeat(width)), compared)
        lanes.store(rough, row, total)
