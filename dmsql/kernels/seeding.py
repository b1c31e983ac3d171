"""What it would cost to add a centre, to take one away, or to move one row.

Points are held in tiles of a few rows, column by column, so that the loop over rows vectorizes.
"""

import numpy as np

from dmsql.kernels.compiler import kernel
from dmsql.kernels.kmeans import Floats, Labels, squared_distance

TILE = 128
_SWEEPS = 100  # A few are usual. Rounding must not make them endless.


def as_tiles(columns: Floats) -> Floats:
    """As tiles x columns x rows, padded with zeros."""
    width, rows = columns.shape
    padded = np.zeros((width, -(-rows // TILE) * TILE))
    padded[:, :rows] = columns
    return np.ascontiguousarray(padded.reshape(width, -1, TILE).transpose(1, 0, 2))


@kernel
def squared_distances(tile: Floats, centre: Floats, out: Floats) -> None:
    """From each row of the tile to the centre, by differences: dot products would cancel."""
    width, rows = tile.shape
    for i in range(rows):
        out[i] = 0.0
    whole = width - width % 4
    for j in range(0, whole, 4):
        c0, c1, c2, c3 = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        for i in range(rows):
            a, b = tile[j, i] - c0, tile[j + 1, i] - c1
            c, d = tile[j + 2, i] - c2, tile[j + 3, i] - c3
            out[i] += (a * a + b * b) + (c * c + d * d)
    for j in range(whole, width):
        c0 = centre[j]
        for i in range(rows):
            out[i] += (tile[j, i] - c0) * (tile[j, i] - c0)


@kernel
def costs_with(tiles: Floats, weights: Floats, costs: Floats, candidates: Floats) -> Floats:
    """For each candidate, what each row would cost if that were a centre too.

    A row costs its weight times its squared distance to the nearest centre.
    """
    after = np.empty((len(candidates), len(costs)))
    distances = np.empty(TILE)
    for t in range(len(tiles)):
        weight, cost = weights[t * TILE :], costs[t * TILE :]
        for c in range(len(candidates)):
            squared_distances(tiles[t], candidates[c], distances)
            out = after[c, t * TILE :]
            for i in range(min(TILE, len(cost))):
                out[i] = min(cost[i], weight[i] * distances[i])
    return after


@kernel
def costs_without(tiles: Floats, weights: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """What each row costs, and for each centre how much the total would rise without it."""
    costs, losses = np.empty(len(weights)), np.zeros(len(centres))
    distances, best, second = np.empty(TILE), np.empty(TILE), np.empty(TILE)
    labels = np.zeros(TILE, np.int64)
    for t in range(len(tiles)):
        for i in range(TILE):
            best[i] = second[i] = np.inf
        for c in range(len(centres)):
            squared_distances(tiles[t], centres[c], distances)
            for i in range(TILE):
                labels[i] = c if distances[i] < best[i] else labels[i]
                second[i] = min(second[i], max(distances[i], best[i]))
                best[i] = min(distances[i], best[i])
        for i in range(min(TILE, len(weights) - t * TILE)):
            costs[t * TILE + i] = weights[t * TILE + i] * best[i]
            losses[labels[i]] += weights[t * TILE + i] * (second[i] - best[i])
    return costs, losses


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
