"""Single linkage, whose merges are the edges of the minimum spanning tree, shortest first."""

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels import cluster_index, threads
from dmsql.kernels.cluster_index import Clusters, Index, nearest
from dmsql.kernels.compiler import kernel, leaf
from dmsql.kernels.distances import as_block, measure
from dmsql.kernels.merge_order import (
    NOBODY,
    TIED,
    Advance,
    Joins,
    find,
    in_order,
    pair,
    precedes,
    searches_at_a_time,
)
from dmsql.kernels.pair_linkage import position

_WORTH_A_THREAD = 2**24  # Values that a batch of searches may have to read.


def boruvka(points: Floats, advance: Advance) -> Joins:
    """For Euclidean points: each round joins every tree to its nearest. Costs are squared."""
    count = len(points)
    clusters, trees = Clusters.of(points, np.full(count, 0.5)), np.arange(count)
    # Rows are renumbered leaf after leaf, so that neighbours lie together in every array.
    rows, starts = cluster_index.arrange(clusters, trees)
    sketches = clusters.sketches.take(rows, axis=0)
    clusters = clusters._replace(rows=rows, points=points.take(rows, axis=0), sketches=sketches)
    index = cluster_index.build(clusters, trees, trees, starts)
    # A row's nearest in another tree. Where that is not known, its cost is a lower bound.
    edges = Joins(np.arange(count), np.full(count, NOBODY), np.zeros(count))
    joins, bounds, done = Joins.empty(count - 1), np.full(count, np.inf), 0

    batch = searches_at_a_time(points, max(count // 8, _WORTH_A_THREAD // points.size))

    def search(start: int, stop: int) -> None:
        _search(index, clusters, trees, edges, bounds, start, stop)

    while done < count - 1:
        # The others' edges are enough to go on with, and the largest tree is the dearest to search.
        bounds[np.bincount(trees).argmax()] = -1
        threads.map_blocks(search, count, batch)
        joined = _join(rows, trees, edges, bounds, joins, done)
        cluster_index.retag(index, trees)
        advance(joined - done)
        done = joined
    return in_order(joins.of_rows(rows))


@leaf
def _search(
    index: Index,
    clusters: Clusters,
    trees: Ints,
    edges: Joins,
    bounds: Floats,
    start: int,
    stop: int,
) -> None:
    """Threads race on `bounds`, harmlessly: every value there is the cost of a real edge."""
    for row in range(start, stop):
        tree = trees[row]
        if edges.second[row] == NOBODY and edges.costs[row] <= bounds[tree] * TIED:
            other, cost = nearest(index, clusters, row, float(tree), float(tree), bounds[tree])
            edges.second[row], edges.costs[row] = other, cost
            if cost < bounds[tree]:
                bounds[tree] = cost


@kernel
def _join(rows: Ints, trees: Ints, edges: Joins, bounds: Floats, joins: Joins, done: int) -> int:
    """Add each tree's best edge, and make ready for the next round. Returns the joins so far."""
    _, others, costs = edges
    best = np.full(len(trees), NOBODY)
    for row in range(len(trees)):
        rival = best[trees[row]]
        if others[row] == NOBODY or bounds[trees[row]] < 0:
            continue
        mine, theirs = pair(rows[row], rows[others[row]]), pair(rows[rival], rows[others[rival]])
        if rival == NOBODY or precedes(costs[row], mine, costs[rival], theirs):
            best[trees[row]] = row
    for row in best:
        if row != NOBODY:
            a, b = find(trees, row), find(trees, others[row])
            if a != b:
                trees[max(a, b)] = min(a, b)
                joins.first[done], joins.second[done] = row, others[row]
                joins.costs[done] = costs[row]
                done += 1

    for row in range(len(trees)):
        trees[row], bounds[row] = trees[trees[row]], np.inf  # Parents come before their children.
    for row in range(len(trees)):
        if others[row] == NOBODY or trees[others[row]] == trees[row]:
            others[row] = NOBODY
        else:
            for tree in (trees[row], trees[others[row]]):
                bounds[tree] = min(bounds[tree], costs[row])
    return done


def of_pairs(pairs: Floats, count: int, advance: Advance) -> Joins:
    """From distances laid out as `pair_linkage` describes."""
    return _prim(0, 0, np.empty((count, 0)), pairs, advance)


def of_points(metric: int, numbers: int, points: Floats, advance: Advance) -> Joins:
    """For any metric, measuring as it goes."""
    return _prim(metric, numbers, points, np.empty(0), advance)


def _prim(metric: int, numbers: int, points: Floats, pairs: Floats, advance: Advance) -> Joins:
    """Grow one tree by its nearest row. Points with no features use `pairs`."""
    count, batch = len(points), searches_at_a_time(points, 512)
    # The tree starts from the last row. Rows outside it stay at the front, with their best edge.
    outside = as_block(points[:-1])
    edges = Joins(np.arange(count - 1), np.full(count - 1, count - 1), np.full(count - 1, np.inf))
    for start in range(count - 1, 0, -batch):
        stop = max(start - batch, 0)
        _grow(metric, numbers, points, pairs, outside, edges, start, stop)
        advance(start - stop)
    return in_order(edges)


@kernel
def _grow(
    metric: int,
    numbers: int,
    points: Floats,
    pairs: Floats,
    outside: Floats,
    edges: Joins,
    start: int,
    stop: int,
) -> None:
    rows, others, costs = edges
    distances = np.empty(start)
    for remaining in range(start, stop, -1):
        newest = rows[remaining] if remaining < len(rows) else len(rows)
        if points.shape[1]:
            measure(metric, numbers, points[newest], outside, 0, distances[:remaining])
        else:
            for i in range(remaining):
                distances[i] = pairs[position(rows[i], newest)]

        best, limit = 0, np.inf
        for i in range(remaining):
            if distances[i] <= costs[i] * TIED and precedes(
                distances[i], newest, costs[i], others[i]
            ):
                others[i], costs[i] = newest, distances[i]
            if costs[i] <= limit and not precedes(
                costs[best], pair(rows[best], others[best]), costs[i], pair(rows[i], others[i])
            ):
                best, limit = i, costs[i] * TIED

        last = remaining - 1
        rows[best], rows[last] = rows[last], rows[best]
        others[best], others[last] = others[last], others[best]
        costs[best], costs[last] = costs[last], costs[best]
        for feature in range(len(outside)):
            outside[feature, best] = outside[feature, last]
