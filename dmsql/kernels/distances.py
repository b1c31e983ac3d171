"""Every distance, from one point to a block of points.

A block has a row for each feature and a column for each point, so the inner loops vectorize.
Categories are whole-number codes. Only Gower takes NaN, and NaN in a result means undefined.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmsql.kernels import threads
from dmsql.kernels.compiler import inlined, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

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
STRIP = 1024  # Points measured at a time, so that their running totals stay in the nearest cache.
_CACHED_VALUES = 1 << 15  # As many as `measure_spans` keeps in the next one.


def embed(metric: int, rows: Floats) -> Floats:
    """The points that `measure` expects, one a row: unit vectors for cosine and haversine."""
    if metric == COSINE:
        with np.errstate(invalid="ignore"):  # A row of zeros has no direction, and becomes NaN.
            # Dividing by the largest value first gives proportional rows the very same point.
            rows = rows / np.abs(rows).max(axis=1, keepdims=True)
        rows = np.ascontiguousarray(rows)
        rows /= np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    elif metric == JACCARD:
        rows = np.abs(np.sign(rows))
    elif metric == HAVERSINE:
        latitude, longitude = np.radians(rows.T)
        ring = np.cos(latitude)
        rows = np.column_stack(
            [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        )
    return np.ascontiguousarray(rows)


@inlined
def from_squared(metric: int, squared: float) -> float:
    """A `STRAIGHT_LINE` distance, from the squared Euclidean distance of embedded points."""
    if metric == COSINE:
        return squared / 2  # Equal to 1 - cos, without its cancellation.
    if metric == HAVERSINE:
        half_chord = math.sqrt(squared) / 2
        return 2 * EARTH_RADIUS_KM * math.asin(1.0 if half_chord > 1 else half_chord)
    return math.sqrt(squared)


@kernel
def measure(
    metric: int, numbers: int, point: Floats, block: Floats, start: int, out: Floats
) -> None:
    """Set `out[i]` to the distance from `point` to `block[:, start + i]`, for all of `out`.

    `numbers` is for Gower: that many leading features are numbers, already divided by their
    range, and the rest are categories.
    """
    for offset in range(0, len(out), STRIP):
        strip, first = out[offset : offset + STRIP], start + offset
        for i in range(len(strip)):
            strip[i] = 0.0
        if metric == MANHATTAN:
            _manhattan(point, block, first, strip)
        elif metric == CHEBYSHEV:
            _chebyshev(point, block, first, strip)
        elif metric == MATCHING:
            _matching(point, block, first, strip)
        elif metric == JACCARD:
            _jaccard(point, block, first, strip)
        elif metric == GOWER:
            _gower(numbers, point, block, first, strip)
        elif metric == TAXONOMY:
            _taxonomy(point, block, first, strip)
        else:
            _straight_line(metric, point, block, first, strip)


def measure_spans(
    metric: int, numbers: int, points: Floats, starts: Integers, stops: Integers
) -> Floats:
    """From each point `i` to the points `starts[i]:stops[i]`, one span after another."""
    block, ends = np.ascontiguousarray(points.T), np.cumsum(stops - starts)
    out = np.empty(ends[-1] if len(ends) else 0)

    def measure_rows(first: int, last: int) -> None:
        rows = slice(first, last)
        _spans(metric, numbers, points[rows], block, starts[rows], stops[rows], ends[rows], out)

    threads.map_blocks(measure_rows, len(points), 128)
    return out


@kernel
def _spans(
    metric: int,
    numbers: int,
    points: Floats,
    block: Floats,
    starts: Integers,
    stops: Integers,
    ends: Integers,
    out: Floats,
) -> None:
    stretch = max(_CACHED_VALUES // len(block), 128)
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
def _straight_line(metric: int, point: Floats, block: Floats, start: int, out: Floats) -> None:
    for feature in range(len(point)):
        value, others = point[feature], block[feature, start:]
        for i in range(len(out)):
            difference = value - others[i]
            out[i] += difference * difference
    if metric == EUCLIDEAN:  # A loop of its own, because the arcsine would stop it vectorizing.
        for i in range(len(out)):
            out[i] = from_squared(EUCLIDEAN, out[i])
    else:
        for i in range(len(out)):
            out[i] = from_squared(metric, out[i])


@inlined
def _manhattan(point: Floats, block: Floats, start: int, out: Floats) -> None:
    for feature in range(len(point)):
        value, others = point[feature], block[feature, start:]
        for i in range(len(out)):
            out[i] += abs(value - others[i])


@inlined
def _chebyshev(point: Floats, block: Floats, start: int, out: Floats) -> None:
    for feature in range(len(point)):
        value, others = point[feature], block[feature, start:]
        for i in range(len(out)):
            out[i] = max(out[i], abs(value - others[i]))


@inlined
def _matching(point: Floats, block: Floats, start: int, out: Floats) -> None:
    for feature in range(len(point)):
        value, others = point[feature], block[feature, start:]
        for i in range(len(out)):
            out[i] += 1.0 if value != others[i] else 0.0
    for i in range(len(out)):
        out[i] /= len(point)


@inlined
def _jaccard(point: Floats, block: Floats, start: int, out: Floats) -> None:
    in_either = np.zeros(len(out))
    for feature in range(len(point)):
        present, others = point[feature] != 0, block[feature, start:]
        for i in range(len(out)):
            out[i] += 1.0 if present != (others[i] != 0) else 0.0
            in_either[i] += 1.0 if present | (others[i] != 0) else 0.0
    for i in range(len(out)):
        out[i] /= max(in_either[i], 1.0)


@inlined
def _gower(numbers: int, point: Floats, block: Floats, start: int, out: Floats) -> None:
    compared = np.zeros(len(out))
    for feature in range(len(point)):
        value, others = point[feature], block[feature, start:]
        most = math.inf if feature < numbers else 1.0  # Unequal codes differ by 1 or more.
        for i in range(len(out)):
            difference = abs(value - others[i])
            known = not math.isnan(difference)
            out[i] += min(difference, most) if known else 0.0
            compared[i] += 1.0 if known else 0.0
    for i in range(len(out)):
        out[i] /= compared[i]


@inlined
def _taxonomy(point: Floats, block: Floats, start: int, out: Floats) -> None:
    for level in range(len(point)):
        value, others = point[level], block[level, start:]
        from_here_down = (len(point) - level) / len(point)
        for i in range(len(out)):
            out[i] = max(out[i], from_here_down if value != others[i] else 0.0)
