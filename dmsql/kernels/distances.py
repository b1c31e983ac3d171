"""Every distance, from one point to a block of points.

A block has a row for each feature and a column for each point, and LANES spare columns, since
that many points are measured at once. Categories are whole-number codes. Only Gower takes NaN, and
NaN in a result means undefined.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmsql.arrays import Floats, Ints
from dmsql.kernels import lanes, threads
from dmsql.kernels.compiler import inlined, kernel, leaf
from dmsql.kernels.lanes import LANES, Lanes

EUCLIDEAN, MANHATTAN, CHEBYSHEV, COSINE, MATCHING, JACCARD, GOWER, TAXONOMY, HAVERSINE = range(9)
CODES = {
    "euclidean": EUCLIDEAN,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "cosine": COSINE,
    "matching": MATCHING,
    "jaccard": JACCARD,
    "gower": GOWER,
    "taxonomy": TAXONOMY,
    "haversine": HAVERSINE,
}
# On embedded points, these rise with the Euclidean distance: see `from_squared`.
STRAIGHT_LINE = (EUCLIDEAN, COSINE, HAVERSINE)
EARTH_RADIUS_KM = 6371.0088
_CACHED_VALUES = 4096  # Of a block: as many as stay in the nearest cache.


def embed(metric: int, rows: Floats) -> Floats:
    """The points that `measure` expects, one a row.

    They are unit vectors for cosine and haversine, and hold only 0 and 1 for Jaccard.
    """
    if metric == COSINE:
        with np.errstate(invalid="ignore"):  # A row of zeros has no direction, and becomes NaN.
            # Dividing by the largest value first gives proportional rows the very same point.
            rows = rows / np.abs(rows).max(axis=1, keepdims=True)
        rows = _by_rows(rows)
        rows /= np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    elif metric == JACCARD:
        rows = np.abs(np.sign(rows))
    elif metric == HAVERSINE:
        latitude, longitude = np.radians(rows.T)
        ring = np.cos(latitude)
        rows = np.column_stack(
            [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        )
    return _by_rows(rows)


def _by_rows(rows: Floats) -> Floats:
    """NumPy is slow to copy a transposed array of few columns."""
    if rows.flags.c_contiguous:
        return rows
    out = np.empty(rows.shape)
    _transpose(rows.T, out)
    return out


@leaf
def _transpose(columns: Floats, out: Floats) -> None:
    for row in range(len(out)):
        for feature in range(len(columns)):
            out[row, feature] = columns[feature, row]


def scale_to(values: Floats, exponent: int) -> float:
    """The factor that takes values to just below 2^exponent: a power of two changes no digit."""
    largest = max(values.max(initial=0), -values.min(initial=0))
    return math.ldexp(1, min(exponent - math.frexp(largest)[1], 1000))


@inlined
def from_squared(metric: int, square: float) -> float:
    """A `STRAIGHT_LINE` distance, from the squared Euclidean distance of embedded points."""
    if metric == COSINE:
        return square / 2  # Equal to 1 - cos, without its cancellation.
    if metric == HAVERSINE:
        half_chord = math.sqrt(square) / 2
        return 2 * EARTH_RADIUS_KM * math.asin(1.0 if half_chord > 1 else half_chord)
    return math.sqrt(square)


def as_block(points: Floats) -> Floats:
    count, width = points.shape
    # Rows of an odd number of cache lines do not evict each other.
    line = lanes.CACHE_LINE // points.itemsize
    block = lanes.empty(width, ((count + LANES) // line + 1 | 1) * line, dtype=np.float64)
    block[:, :count], block[:, count:] = points.T, 0
    return block


@leaf
def measure(
    metric: int, numbers: int, point: Floats, block: Floats, start: int, out: Floats
) -> None:
    """Set `out[i]` to the distance from `point` to `block[:, start + i]`, for all of `out`.

    `numbers` is for Gower: that many leading features are numbers, already divided by their
    range, and the rest are categories.
    """
    for offset in range(0, len(out), LANES):
        first = start + offset
        if metric == MANHATTAN:
            found = _manhattan(point, block, first)
        elif metric == CHEBYSHEV:
            found = _chebyshev(point, block, first)
        elif metric == MATCHING:
            found = _matching(point, block, first)
        elif metric == JACCARD:
            found = _jaccard(point, block, first)
        elif metric == GOWER:
            found = _gower(numbers, point, block, first)
        elif metric == TAXONOMY:
            found = _taxonomy(point, block, first)
        else:
            found = squared(point, block, first)
            found = lanes.root(found) if metric == EUCLIDEAN else found
        if offset + LANES <= len(out):
            lanes.store(out[offset:], 0, found)
        else:
            lanes.store_start(out[offset:], found)
    if metric in (COSINE, HAVERSINE):
        for i in range(len(out)):
            out[i] = from_squared(metric, out[i])


def measure_spans(metric: int, numbers: int, points: Floats, starts: Ints, stops: Ints) -> Floats:
    """From each point `i` to the points `starts[i]:stops[i]`, one span after another."""
    block, ends = as_block(points), np.cumsum(stops - starts)
    out = np.empty(ends[-1] if len(ends) else 0)

    def measure_rows(first: int, last: int) -> None:
        rows = slice(first, last)
        _spans(metric, numbers, points[rows], block, starts[rows], stops[rows], ends[rows], out)

    threads.map_blocks(measure_rows, len(points), 128)
    return out


@leaf
def _spans(
    metric: int,
    numbers: int,
    points: Floats,
    block: Floats,
    starts: Ints,
    stops: Ints,
    ends: Ints,
    out: Floats,
) -> None:
    stretch = max(_CACHED_VALUES // len(block) // LANES, 1) * LANES
    for left in range(0, block.shape[1], stretch):
        for row in range(len(points)):
            start, stop = max(left, starts[row]), min(left + stretch, stops[row])
            if start < stop:
                origin = ends[row] - stops[row]
                span = out[origin + start : origin + stop]
                measure(metric, numbers, points[row], block, start, span)


def pairs_of(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each value paired with each later one: all the firsts, and all the seconds."""
    a, b = (np.empty(len(values) * (len(values) - 1) // 2, values.dtype) for _ in range(2))
    threads.map_blocks(lambda start, stop: _pair_up(values, start, stop, a, b), len(values), 256)
    return a, b


@kernel
def _pair_up(values: NDArray[Any], start: int, stop: int, a: NDArray[Any], b: NDArray[Any]) -> None:
    for row in range(start, stop):
        origin = row * (2 * len(values) - row - 1) // 2
        value, later, firsts, seconds = values[row], values[row + 1 :], a[origin:], b[origin:]
        for i in range(len(later)):
            firsts[i], seconds[i] = value, later[i]


@inlined
def _sides(point: Floats, block: Floats, feature: int, first: int) -> tuple[Lanes, Lanes]:
    """A feature of the point, and of LANES points of the block."""
    return lanes.repeat_double(point[feature]), lanes.load(block[feature, first:], 0)


@inlined
def _difference(point: Floats, block: Floats, feature: int, first: int) -> Lanes:
    value, others = _sides(point, block, feature, first)
    return lanes.subtract(value, others)


@inlined
def squared(point: Floats, block: Floats, first: int) -> Lanes:
    """Squared Euclidean distances, by differences: dot products would cancel."""
    total = lanes.repeat_double(0)
    for feature in range(len(point)):
        total = lanes.add_square(total, _difference(point, block, feature, first))
    return total


@inlined
def _manhattan(point: Floats, block: Floats, first: int) -> Lanes:
    total = lanes.repeat_double(0)
    for feature in range(len(point)):
        total = lanes.add(total, lanes.absolute(_difference(point, block, feature, first)))
    return total


@inlined
def _chebyshev(point: Floats, block: Floats, first: int) -> Lanes:
    most = lanes.repeat_double(0)
    for feature in range(len(point)):
        most = lanes.larger(lanes.absolute(_difference(point, block, feature, first)), most)
    return most


@inlined
def _matching(point: Floats, block: Floats, first: int) -> Lanes:
    mismatches = lanes.repeat_double(0)
    for feature in range(len(point)):
        value, others = _sides(point, block, feature, first)
        mismatches = lanes.add(mismatches, lanes.differs(value, others))
    return lanes.divide(mismatches, lanes.repeat_double(len(point)))


@inlined
def _jaccard(point: Floats, block: Floats, first: int) -> Lanes:
    in_one = in_either = lanes.repeat_double(0)
    for feature in range(len(point)):
        value, others = _sides(point, block, feature, first)
        in_one = lanes.add(in_one, lanes.differs(value, others))
        in_either = lanes.add(in_either, lanes.larger(value, others))
    return lanes.divide(in_one, lanes.larger(in_either, lanes.repeat_double(1)))


@inlined
def _gower(numbers: int, point: Floats, block: Floats, first: int) -> Lanes:
    total = compared = lanes.repeat_double(0)
    for feature in range(len(point)):
        # Unequal codes differ by 1 or more.
        most = lanes.repeat_double(math.inf if feature < numbers else 1.0)
        term = lanes.smaller(most, lanes.absolute(_difference(point, block, feature, first)))
        total = lanes.larger(lanes.add(total, term), total)  # Skips NaN.
        compared = lanes.add(compared, lanes.is_known(term))
    return lanes.divide(total, compared)


@inlined
def _taxonomy(point: Floats, block: Floats, first: int) -> Lanes:
    most = lanes.repeat_double(0)
    for level in range(len(point)):
        value, others = _sides(point, block, level, first)
        from_here_down = lanes.repeat_double((len(point) - level) / len(point))
        most = lanes.larger(lanes.multiply(lanes.differs(value, others), from_here_down), most)
    return most
