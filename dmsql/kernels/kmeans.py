"""The inner loop of k-means: moving rows to their nearest centroids.

`columns` has a row for each coordinate. Rows are measured a tile at a time in float32, which only
filters: where its error could hide the nearest centroid, the row is measured again in float64.
"""

import numpy as np
from numpy.typing import NDArray

from dmsql.arrays import Floats, Singles
from dmsql.kernels import lanes
from dmsql.kernels.compiler import inlined, kernel, leaf
from dmsql.kernels.lanes import LANES, Lanes

type Labels = NDArray[np.int32]
type Positions = NDArray[np.uint64]

_ROUNDING = 2.0**-23  # Twice float32's relative error.
_UNDERFLOW = 1e-18  # float32 loses distances below this, and squares above the next.
_OVERFLOW = 1e37


@kernel
def reassign(
    columns: Floats,
    start: int,
    stop: int,
    weights: Floats,
    labels: Labels,
    expiry: Floats,
    centroids: Floats,
    handicaps: Floats,
    drift: Floats,
    anchors: Floats,
) -> Floats:
    """Move a range of rows to their nearest centroids; return the change in the clusters' moments.

    A row cannot change cluster until the centroids have drifted by its lead, the distance to its
    second centroid less that to its first (Hamerly's bound). `expiry` is the drift at which that
    happens, and other rows are skipped. The label of a row that has no cluster yet is k.
    With no weights each row counts once, and with no anchors no moments are kept.
    """
    k, width = centroids.shape
    change = np.zeros((len(anchors), width + 2))
    origin, singles, reach = _as_singles(centroids)
    tile, found = np.zeros((width, LANES), np.float32), np.empty((3, LANES), np.float32)
    queue, leads = np.empty(2 * LANES, np.uint64), np.empty(LANES)
    # Picking rows out costs more than copying a run of them, so past this many, take the run.
    work = k * (width + 4) / 32 + 5
    crowd = LANES * (work + width / 6) / (work + 2 * width)
    row, waiting = start, 0
    while row < stop or waiting:
        earlier, first, row = waiting, row, min(row + LANES, stop)
        for each in range(np.uint64(first), np.uint64(row)):
            queue[np.uint64(waiting)] = each
            waiting += expiry[each] <= drift[np.uint32(labels[each])]
        if waiting - earlier > crowd:
            waiting, rows = earlier, row - first
            _copy_run(columns, first, rows, origin, tile, queue[waiting:])
        elif waiting >= LANES or row == stop:
            rows = min(waiting, LANES)
            waiting -= rows
            _pick(columns, queue[waiting:], rows, origin, tile)
        else:
            continue
        _two_nearest(tile, singles, found)
        _least_leads(found, width, reach, leads)
        for i in range(rows):
            at = queue[np.uint64(waiting + i)]
            old, new = np.uint32(labels[at]), np.uint32(found[0, i])
            if not leads[i] > 0:
                new = np.uint32(_nearest(columns, at, centroids, handicaps))
            labels[at], expiry[at] = new, drift[new] + leads[i]
            if new != old and len(anchors):
                weight = weights[at] if len(weights) else 1.0
                _add(change, anchors, new, columns, at, weight)
                if old < k:
                    _add(change, anchors, old, columns, at, -weight)
    return change


@leaf
def _copy_run(
    columns: Floats, first: int, rows: int, origin: Floats, tile: Singles, chosen: Positions
) -> None:
    for i in range(rows):
        chosen[i] = first + i
    for j in range(len(tile)):
        run, shift = columns[j][first:], origin[j]
        for ahead in range(LANES, 2 * LANES, 8):  # The processor follows only so many columns.
            lanes.prefetch(run, ahead)
        for i in range(rows):
            tile[j, i] = run[i] - shift


@leaf
def _pick(columns: Floats, chosen: Positions, rows: int, origin: Floats, tile: Singles) -> None:
    for j in range(len(tile)):
        shift = origin[j]
        for i in range(rows):
            tile[j, i] = columns[j, chosen[i]] - shift


@kernel
def _as_singles(centroids: Floats) -> tuple[Floats, Singles, float]:
    """The centroids' mean, their offsets from it padded to an even number, and the longest."""
    k, width = centroids.shape
    origin = np.zeros(width)
    for c in range(k):
        for j in range(width):
            origin[j] += centroids[c, j] / k
    singles = np.full((k + k % 2, width), np.inf, np.float32)
    longest = 0.0
    for c in range(k):
        square = 0.0
        for j in range(width):
            singles[c, j] = offset = centroids[c, j] - origin[j]
            square += offset * offset
        longest = max(longest, square)
    return origin, singles, np.sqrt(longest)


@kernel
def _two_nearest(tile: Singles, centroids: Singles, found: Singles) -> None:
    """Fill `found` with each row's nearest centroid and its two least squared distances."""
    zero = lanes.repeat(np.float32(0))
    label, best = zero, lanes.repeat(np.float32(np.inf))
    second = best
    for c in range(0, len(centroids), 2):  # Two at a time, to keep the multipliers busy.
        to_this = to_next = zero
        for j in range(len(tile)):
            column = lanes.load(tile, j)
            to_this = _plus_square(to_this, column, centroids[np.uint64(c), j])
            to_next = _plus_square(to_next, column, centroids[np.uint64(c + 1), j])
        label, best, second = ranked(label, best, second, lanes.repeat(c), to_this)
        label, best, second = ranked(label, best, second, lanes.repeat(c + 1), to_next)
    lanes.store(found, 0, label)
    lanes.store(found, 1, best)
    lanes.store(found, 2, second)


@inlined
def _plus_square(total: Lanes, column: Lanes, value: np.float32) -> Lanes:
    return lanes.add_square(total, lanes.subtract(column, lanes.repeat(value)))


@inlined
def ranked(
    label: Lanes, best: Lanes, second: Lanes, number: Lanes, distance: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The nearest centroid and the two least distances, after seeing one more centroid."""
    return (
        lanes.where_less(distance, best, number, label),
        lanes.smaller(distance, best),
        lanes.smaller(lanes.larger(distance, best), second),
    )


@kernel
def _least_leads(found: Singles, width: int, reach: float, leads: Floats) -> None:
    """The least that each row's lead can be, given float32's error and any handicap.

    Rounding a row and a centroid shifts their distance by a share of their lengths, and a row is
    no longer than the centroid plus that distance. Summing adds a share of the distance.
    """
    share, shift = (width + 6) * _ROUNDING, 4 * _ROUNDING * reach + _UNDERFLOW * width
    for i in range(LANES):
        second = np.sqrt(min(found[2, i], np.float32(_OVERFLOW)))
        leads[i] = second * (1 - share) - np.sqrt(found[1, i]) * (1 + share) - shift


@leaf
def _nearest(columns: Floats, row: np.uint64, centroids: Floats, handicaps: Floats) -> int:
    label, best = 0, np.inf
    for c in range(len(centroids)):
        distance = squared_distance(columns, row, centroids[c]) * handicaps[c]
        if distance < best:
            label, best = c, distance
    return label


@leaf
def squared_distance(columns: Floats, row: np.uint64, centre: Floats) -> float:
    total = 0.0
    for j in range(len(centre)):
        total += (columns[j, row] - centre[j]) * (columns[j, row] - centre[j])
    return total


@leaf
def measure(columns: Floats, labels: Labels, centroids: Floats, out: Floats) -> None:
    """Each row's squared distance to its own centroid."""
    for i in range(len(labels)):
        out[i] = squared_distance(columns, np.uint64(i), centroids[labels[i]])


@leaf
def add_moments(columns: Floats, labels: Labels, anchors: Floats, moments: Floats) -> None:
    """Add rows whose clusters are given."""
    for row in range(np.uint64(len(labels))):
        _add(moments, anchors, np.uint32(labels[row]), columns, row, 1.0)  # type: ignore[arg-type]


@inlined
def _add(
    moments: Floats,
    anchors: Floats,
    cluster: np.uint32,
    columns: Floats,
    row: np.uint64,
    weight: float,
) -> None:
    width = len(columns)
    square = 0.0
    for j in range(width):
        offset = columns[j, row] - anchors[cluster, j]
        moments[cluster, j] += weight * offset
        square += offset * offset
    moments[cluster, width] += weight * square
    moments[cluster, width + 1] += weight


@kernel
def add_drift(drift: Floats, before: Floats, after: Floats) -> float:
    """Add the most that a step can take from the lead of each cluster's rows; return the largest.

    That is the move of the cluster's own centroid plus the largest move of any other.
    """
    k, width = before.shape
    moves = np.zeros(k)
    largest = second = 0.0
    for c in range(k):
        for j in range(width):
            moves[c] += (after[c, j] - before[c, j]) * (after[c, j] - before[c, j])
        moves[c] = np.sqrt(moves[c])
        second = max(second, min(moves[c], largest))
        largest = max(largest, moves[c])
    for c in range(k):
        drift[c] += moves[c] + (second if moves[c] == largest else largest)
    return largest + second


@leaf
def finish(anchors: Floats, moments: Floats, means: Floats, within: Floats) -> tuple[float, float]:
    """Fill in each cluster's mean and WSS. Return the total WSS, and that about the anchors."""
    k, width = anchors.shape
    wss = squares = 0.0
    for c in range(k):
        within[c] = moments[c, width]
        for j in range(width):
            shift = moments[c, j] / max(moments[c, width + 1], 1.0)
            means[c, j] = anchors[c, j] + shift
            within[c] -= shift * moments[c, j]
        within[c] = max(within[c], 0.0)
        wss += within[c]
        squares += moments[c, width]
    return wss, squares
