"""What it would cost to add a centre, to take one away, or to move one row.

Points are held in tiles, which are blocks (see `distances`) of LANES points each.
"""

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels import lanes
from dmsql.kernels.compiler import kernel, leaf
from dmsql.kernels.distances import squared
from dmsql.kernels.kmeans import Labels, ranked, squared_distance
from dmsql.kernels.lanes import LANES

_SWEEPS = 100  # A few are usual. Rounding must not make them endless.


def as_tiles(columns: Floats) -> Floats:
    """As tiles x columns x lanes, padded with zeros."""
    width, rows = columns.shape
    padded = np.zeros((width, -(-rows // LANES), LANES))
    padded.reshape(width, -1)[:, :rows] = columns
    tiles = lanes.empty(padded.shape[1], width, LANES, dtype=np.float64)
    tiles[:] = padded.transpose(1, 0, 2)
    return tiles


@leaf
def _measure(tiles: Floats, tile: int, centres: Floats, centre: int, out: Floats) -> None:
    lanes.store(out, 0, squared(centres[centre], tiles[tile], 0))


@kernel
def costs_with(
    tiles: Floats, weights: Floats, costs: Floats, candidates: Floats
) -> tuple[Floats, Floats]:
    """For each candidate, what each row would cost if that were a centre too, and the total.

    A row costs its weight times its squared distance to the nearest centre.
    """
    after = np.empty((len(candidates), len(costs)))
    totals, distances = np.zeros((len(candidates), LANES)), np.empty(LANES)
    for t in range(len(tiles)):
        for c in range(len(candidates)):
            _measure(tiles, t, candidates, c, distances)
            for i in range(min(LANES, len(costs) - t * LANES)):
                row = np.uint64(t * LANES + i)
                after[c, row] = cost = min(costs[row], weights[row] * distances[i])
                totals[c, i] += cost
    return after, totals.sum(axis=1)


@kernel
def costs_without(tiles: Floats, weights: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """What each row costs, and for each centre how much the total would rise without it."""
    costs, losses = np.empty(len(weights)), np.zeros(len(centres))
    distances, found = np.empty(LANES), np.empty((3, LANES))
    for t in range(len(tiles)):
        label, best = lanes.repeat_double(0), lanes.repeat_double(np.inf)
        second = best
        for c in range(len(centres)):
            _measure(tiles, t, centres, c, distances)
            number, distance = lanes.repeat_double(c), lanes.load(distances, 0)
            label, best, second = ranked(label, best, second, number, distance)
        lanes.store(found, 0, label)
        lanes.store(found, 1, best)
        lanes.store(found, 2, second)
        for i in range(min(LANES, len(weights) - t * LANES)):
            row = np.uint64(t * LANES + i)
            costs[row] = weights[row] * found[1, i]
            losses[np.uint32(found[0, i])] += weights[row] * (found[2, i] - found[1, i])
    return costs, losses


@kernel
def pick(odds: Floats, draws: Floats) -> Ints:
    """A row for each draw from 0 to 1, each row as likely as its share of the odds."""
    ends, rows = np.zeros((len(odds) - 1) // LANES + 2), np.empty(len(draws), np.int64)
    for i in range(LANES):  # Across the tiles, so that no sum waits for the one before.
        for t in range((len(odds) - 1 - i) // LANES + 1):
            ends[t + 1] += odds[np.uint64(t * LANES + i)]
    for t in range(1, len(ends)):
        ends[t] += ends[t - 1]
    for d in range(len(draws)):
        target, t = draws[d] * ends[-1], 0
        while ends[t + 1] < target:
            t += 1
        row, reached = t * LANES, ends[t] + odds[t * LANES]
        while reached < target and row + 1 < len(odds):
            row += 1
            reached += odds[row]
        rows[d] = row
    return rows


@kernel
def hartigan(
    columns: Floats, weights: Floats, labels: Labels, means: Floats, sizes: Floats
) -> None:
    """Move single rows, updating the means in place, for as long as a move lowers WSS.

    A row pulls its own mean towards itself, so in a small cluster Lloyd's step misses such moves.
    """
    k, width = means.shape
    changes = np.empty(k)
    for _ in range(_SWEEPS):
        moved = False
        for i in range(len(labels)):
            old, weight = labels[i], weights[i]
            if sizes[old] < weight + 0.5:
                continue
            for c in range(k):
                distance = squared_distance(columns, np.uint64(i), means[c])
                changes[c] = distance * sizes[c] / (sizes[c] + (-weight if c == old else weight))
            new = old
            for c in range(k):
                if changes[c] < changes[new] * (1 - 1e-6):
                    new = c
            if new != old:
                sizes[old] -= weight
                sizes[new] += weight
                for j in range(width):
                    means[old, j] -= (columns[j, i] - means[old, j]) * weight / sizes[old]
                    means[new, j] += (columns[j, i] - means[new, j]) * weight / sizes[new]
                labels[i], moved = new, True
        if not moved:
            return
