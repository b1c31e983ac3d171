"""A k-d tree over float32 sketches of the points, with leaves laid out for vector scans."""

from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats, Ints, Singles
from dmsql.kernels import lanes, threads
from dmsql.kernels.compiler import inlined, kernel
from dmsql.kernels.lanes import LANES

# The columns of the node table. The right child follows the left; a leaf's LEFT is 0.
START, STOP, LEFT, AXIS, TILE = range(5)

SMALLEST_LEAF = LANES // 2  # So a cut's position gives its children their slots.
_PACKED = 16 * LANES  # Nodes up to this size are cut where their leaves come out full.
_SAMPLE = 32
_GAP_KEY = np.float32(-2)  # Sorts gaps apart from Gower's values, which lie within 1 of 0.


class Tree(NamedTuple):
    order: Ints  # The points, leaf after leaf.
    nodes: Ints
    cuts: Singles  # By node: a smaller value on its axis goes left.
    low: Singles  # By node and axis: the box around its points.
    high: Singles
    tiles: Singles  # By leaf, axis and lane.


def build(sketches: Singles) -> Tree:
    count, width = sketches.shape
    order = np.arange(count)
    nodes = np.zeros((2 * (count // SMALLEST_LEAF) + 2, 5), np.int64)
    cuts = np.zeros(len(nodes), np.float32)
    nodes[0, STOP] = count

    per_thread = max(count * 4 // (3 * threads.count()), 8 * _PACKED)
    branches = _grow(sketches, order, nodes, cuts, 0, per_thread)
    grown = threads.map_tasks(
        lambda branch: _grow(sketches, order, nodes, cuts, branch, LANES), branches
    )
    leaves = np.concatenate(grown)
    leaves = leaves[np.argsort(nodes[leaves, START])]
    nodes[leaves, TILE] = np.arange(len(leaves))

    low, high = np.empty((2, len(nodes), width), np.float32)
    tree = Tree(order, nodes, cuts, low, high, lanes.empty(len(leaves), width, LANES))
    threads.map_blocks(lambda a, b: _fill(tree, sketches, leaves[a:b]), len(leaves), 512)
    inner = np.flatnonzero(nodes[:, LEFT])
    _enclose(tree, inner[np.argsort(nodes[inner, STOP] - nodes[inner, START])])
    return tree


@kernel
def find_homes(tree: Tree, sketches: Singles, least: int, homes: Ints) -> None:
    """For each sketch, the smallest node around it that holds `least` points, or else the root."""
    nodes, cuts = tree.nodes, tree.cuts
    for first in range(0, len(sketches), 16):  # Several descend in step, so their loads overlap.
        stop, moving = min(first + 16, len(sketches)), True
        for row in range(first, stop):
            homes[row] = 0
        while moving:
            moving = False
            for row in range(np.uint64(first), np.uint64(stop)):
                node = np.uint64(homes[row])
                left, axis = nodes[node, LEFT], np.uint64(nodes[node, AXIS])
                child = np.uint64(left + (_key(sketches[row, axis]) >= cuts[node]))
                descends = (left > 0) & (nodes[child, STOP] - nodes[child, START] >= least)
                homes[row] = child if descends else node
                moving |= descends


@inlined
def _key(value: np.float32) -> np.float32:
    return value if value == value else _GAP_KEY


@kernel
def _grow(
    sketches: Singles, order: Ints, nodes: Ints, cuts: Singles, root: int, largest: int
) -> Ints:
    """Split `root` until no part holds more than `largest` points, and return the parts."""
    keys = np.empty(nodes[root, STOP] - nodes[root, START], np.float32)
    pending = np.empty(len(keys) // SMALLEST_LEAF + 1, np.int64)
    parts = np.empty(len(pending), np.int64)
    sums = np.empty((2, sketches.shape[1]))
    pending[0], waiting, finished = root, 1, 0
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start, stop = nodes[node, START], nodes[node, STOP]
        size = stop - start
        if size <= largest:
            parts[finished] = node
            finished += 1
            continue

        members = order[start:stop]
        axis, cut = _widest_axis(sketches, members, sums)
        for place in range(size):
            keys[place] = _key(sketches[members[place], axis])
        # Cutting at the mean takes one pass, and keeps equal values (a category) together.
        middle = _partition(keys, members, 0, size, cut)
        if size <= _PACKED or min(middle, size - middle) < max(LANES, size // 256):
            wanted = size // 2 if size < 2 * LANES else (size + LANES - 1) // (2 * LANES) * LANES
            if wanted < middle:
                cut = _select(keys, members, 0, middle, wanted)
            else:
                cut = _select(keys, members, middle, size, wanted)
            middle = wanted

        left = 2 * ((start + middle) // SMALLEST_LEAF) - 1
        nodes[node, LEFT], nodes[node, AXIS], cuts[node] = left, axis, cut
        nodes[left, START], nodes[left, STOP] = start, start + middle
        nodes[left + 1, START], nodes[left + 1, STOP] = start + middle, stop
        pending[waiting], pending[waiting + 1] = left + 1, left
        waiting += 2
    return parts[:finished]


@inlined
def _widest_axis(sketches: Singles, members: Ints, sums: Floats) -> tuple[int, np.float32]:
    """The axis with the most variance in a sample of the members, and its mean there."""
    width, sample = sketches.shape[1], _SAMPLE + len(members) // 256
    step = len(members) // sample
    for axis in range(width):
        sums[0, axis] = sums[1, axis] = 0.0
    for drawn in range(sample):
        member = members[drawn * step]
        for axis in range(width):
            value = np.float64(_key(sketches[member, axis]))
            sums[0, axis] += value
            sums[1, axis] += value * value
    widest, most = 0, -1.0
    for axis in range(width):
        spread = sums[1, axis] - sums[0, axis] * sums[0, axis] / sample
        if spread > most:
            widest, most = axis, spread
    return widest, np.float32(sums[0, widest] / sample)


@kernel
def _partition(keys: Singles, members: Ints, start: int, stop: int, pivot: np.float32) -> int:
    """Move the keys below `pivot` to the front, with no branch to mispredict. Returns their end."""
    front = np.uint64(start)
    for place in range(np.uint64(start), np.uint64(stop)):
        key, member = keys[place], members[place]
        keys[place], members[place] = keys[front], members[front]
        keys[front], members[front] = key, member
        front += np.uint64(key < pivot)
    return np.int64(front)  # type: ignore[return-value]


@kernel
def _select(keys: Singles, members: Ints, start: int, stop: int, rank: int) -> np.float32:
    """Quickselect: put the keys smaller than the one at `rank` before it, and return that key."""
    draw = 1
    while True:
        draw = draw * 48271 & 0x7FFFFFFF
        pivot: np.float32 = keys[start + ((stop - start) * draw >> 31)]
        below = _partition(keys, members, start, stop, pivot)
        if below == start:  # The pivot is the smallest: step over all its equals.
            below = _partition(keys, members, start, stop, np.nextafter(pivot, np.float32(np.inf)))
            if rank < below:
                return pivot
        elif below == rank:
            return pivot
        if rank < below:
            stop = below
        else:
            start = below


@kernel
def _fill(tree: Tree, sketches: Singles, leaves: Ints) -> None:
    """Copy each leaf's points into its tile, and find its box. A gap leaves that axis open."""
    for leaf in leaves:
        start, stop, tile = tree.nodes[leaf, START], tree.nodes[leaf, STOP], tree.nodes[leaf, TILE]
        for axis in range(sketches.shape[1]):
            for lane in range(LANES):
                point = np.uint64(tree.order[np.uint64(min(start + lane, stop - 1))])
                tree.tiles[tile, axis, lane] = sketches[point, axis]
        for axis in range(sketches.shape[1]):
            values = lanes.load(tree.tiles, tile * sketches.shape[1] + axis)
            has_gap = lanes.at_most(values, values) != lanes.first_lanes(LANES)
            tree.low[leaf, axis] = -np.inf if has_gap else lanes.minimum(values)
            tree.high[leaf, axis] = np.inf if has_gap else lanes.maximum(values)


@kernel
def _enclose(tree: Tree, smallest_first: Ints) -> None:
    for node in smallest_first:
        left = tree.nodes[node, LEFT]
        for axis in range(tree.low.shape[1]):
            tree.low[node, axis] = min(tree.low[left, axis], tree.low[left + 1, axis])
            tree.high[node, axis] = max(tree.high[left, axis], tree.high[left + 1, axis])
