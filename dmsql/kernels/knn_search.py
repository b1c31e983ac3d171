"""Exact nearest neighbours: a shortlist from float32 sketches, then the true distances."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats, Ints, Singles
from dmsql.kernels import distances, knn_shortlist, knn_tree, sets, threads
from dmsql.kernels.compiler import kernel
from dmsql.kernels.distances import measure
from dmsql.kernels.knn_shortlist import SQUARES, Ruler
from dmsql.kernels.knn_tree import SMALLEST_LEAF, START
from dmsql.kernels.lanes import LANES
from dmsql.kernels.ordering import sort_pairs

_ROUNDING = 2.0**-24  # The most by which float32 changes a number, relative to it.
_UNDERFLOW = 2.0**-56  # Covers differences whose squares float32 cannot hold.
_TOP_EXPONENT = 40  # Of the largest sketch: far from underflow, and its square is still finite.
_SLACK = 2.0**-8
_ROOM = 2**20  # Points that a block may list, before it is searched in halves.
_FEW = 256
_PAIRS = 3 * LANES  # Measured at a time.
_FORMS = {
    distances.MANHATTAN: knn_shortlist.SUM,
    distances.CHEBYSHEV: knn_shortlist.LARGEST,
    distances.MATCHING: knn_shortlist.SUM,
    distances.JACCARD: knn_shortlist.SUM_OF_PRESENT,
    distances.GOWER: knn_shortlist.SUM_OF_KNOWN,
    distances.TAXONOMY: knn_shortlist.LARGEST,
}


class Found(NamedTuple):
    """Query `rows[q]` has `points[ends[q] : ends[q + 1]]`, nearest first.

    They include its k nearest and all that tie with the k-th, and may include a few more.
    """

    rows: Ints
    ends: Ints
    points: Ints
    distances: Floats


class Index:
    """Embedded points, one a row, arranged for searching."""

    def __init__(self, points: Floats, metric: int, numbers: int) -> None:
        self._points, self._metric, self._numbers = points, metric, numbers
        width = points.shape[1]
        caps, self._scale = np.full(width, np.inf, np.float32), 1.0
        matches = metric in (distances.MATCHING, distances.TAXONOMY)
        self._levels = [np.unique(values) for values in points.T] if matches else []
        if metric == distances.TAXONOMY:
            caps[:], self._scale = np.arange(width, 0, -1), 2.0 ** width.bit_length()
        elif metric in (distances.MATCHING, distances.JACCARD, distances.GOWER):
            caps[numbers if metric == distances.GOWER else 0 :] = 1
        else:
            self._scale = distances.scale_to(points, _TOP_EXPONENT)
        # Rounding grows with the distance from zero, so numbers are centred on a typical value.
        sample = np.sort(points[:: len(points) // 64 + 1], axis=0)
        middle = sample[np.isfinite(sample).sum(axis=0) // 2, np.arange(width)]
        self._center = np.where(np.isinf(caps), np.nan_to_num(middle), 0.0)
        stretch = 1 + _SLACK + 16 * (width + 4) * _ROUNDING
        self._ruler = Ruler(_FORMS.get(metric, SQUARES), caps, stretch)
        self._tree = knn_tree.build(self._sketch(points)[0])

    def search[R](
        self, queries: Floats, k: int, use: Callable[[Found], R], cells: int = 1
    ) -> list[R]:
        """Call `use` on the neighbours of one block of queries after another, in no set order.

        `cells` is how many numbers `use` needs for each query.
        """
        tree, k = self._tree, min(k, len(self._points))
        sketches, margins = self._sketch(queries)
        homes = np.empty(len(queries), np.int64)
        threads.map_blocks(
            lambda a, b: knn_tree.find_homes(tree, sketches[a:b], 2 * k, homes[a:b]),
            len(queries),
            16_384,
        )
        # Queries that are near each other need the same leaves.
        places = (tree.nodes[:, START] // SMALLEST_LEAF).astype(np.int32).take(homes)
        rows = np.arange(len(queries), dtype=np.int32)
        place_total = len(self._points) // SMALLEST_LEAF + 1
        order = sets.group(places, rows, place_total).items.astype(np.int64)
        most_room = max(len(self._points) + LANES, _ROOM)  # One query always fits.

        def search_rows(rows: Ints, room: int) -> list[R]:
            ends, points = np.empty(len(rows) + 1, np.int64), np.empty(room, np.int64)
            block = sketches.take(rows, axis=0), margins[rows], homes[rows]
            if knn_shortlist.shortlist(tree, self._ruler, *block, k, ends, points):
                found = Found(rows, ends, points[: ends[-1]], np.empty(ends[-1]))
                _measure(
                    self._metric, self._numbers, self._points, queries.take(rows, axis=0), found
                )
                _sort(found)
                return [use(found)]
            parts = [rows] if room < most_room else np.array_split(rows, 2)
            return [result for part in parts for result in search_rows(part, most_room)]

        batches = min(
            2**27 // self._points.size,  # Short enough for Ctrl-C to get through.
            1024 // max(k, cells // 4, 8),  # Small enough to stay in the cache.
            len(queries) // (2 * threads.count() * LANES) + 1,  # Some for every thread.
        )
        size = LANES * max(batches, 1)
        room = min((2 * size + 24 * LANES) * (k + 2), most_room)  # Enough, but for many ties.
        blocks = threads.map_blocks(lambda a, b: search_rows(order[a:b], room), len(queries), size)
        return [*block for block in blocks]

    def _sketch(self, points: Floats) -> tuple[Singles, Singles]:
        if self._levels:  # Any two values that differ must differ by 1 or more.
            points = np.column_stack(list(map(_positions, self._levels, points.T, strict=True)))
        sketches, margins = np.empty(points.shape, np.float32), np.empty(len(points), np.float32)
        threads.map_blocks(
            lambda a, b: _round(
                self._ruler, self._center, self._scale, points[a:b], sketches[a:b], margins[a:b]
            ),
            len(points),
            65_536,
        )
        return sketches, margins


def _positions(levels: Floats, values: Floats) -> Floats:
    """Where each value is among the sorted levels, or -1."""
    places = np.searchsorted(levels, values)
    return np.where(levels.take(places, mode="clip") == values, places, -1.0)


@kernel
def _round(
    ruler: Ruler, center: Floats, scale: float, points: Floats, out: Singles, margins: Singles
) -> None:
    """Sketch each point, and bound the absolute error of the rough distances from it.

    Rounding moves q and p by at most u|q| and u|p|, and |p| <= |q| + d. So a rough distance is
    within 2u|q| of d, apart from a relative error. It counts twice: for the k-th, and for a rival.
    """
    for row in range(len(points)):
        length = 0.0
        for axis in range(len(center)):
            value = (points[row, axis] - center[axis]) * scale
            out[row, axis] = value
            length += abs(value) if value == value and ruler.caps[axis] == np.inf else 0.0
        margin = 6 * _ROUNDING * length + _UNDERFLOW
        if ruler.form == SQUARES:  # (d + m)² <= (1 + s)d² + (1 + 1/s)m² spares a square root.
            margin *= margin * (1 + 1 / _SLACK)
        elif ruler.form == knn_shortlist.SUM_OF_KNOWN:
            margin *= len(center)
        margins[row] = margin


@kernel
def _measure(metric: int, numbers: int, points: Floats, queries: Floats, found: Found) -> None:
    _, ends, listed, measured = found
    block = np.zeros((points.shape[1], _PAIRS + 8))  # The spare keeps its rows apart in the cache.
    # All metrics but Jaccard see only differences. So each query is moved to the origin along
    # with its points, and one call serves many queries.
    alone = metric == distances.JACCARD
    origin, moved, start = np.zeros(len(block)), 0.0 if alone else 1.0, 0
    for q in range(len(queries)):
        last = ends[q + 1 if alone else len(queries)]
        for place in range(ends[q], ends[q + 1]):
            point, pair = np.uint64(listed[place]), np.uint64(place - start)
            for axis in range(len(block)):
                block[axis, pair] = points[point, axis] - moved * queries[q, axis]
            if place + 1 == min(start + _PAIRS, last):
                query = queries[q] if alone else origin
                measure(metric, numbers, query, block, 0, measured[start : place + 1])
                start = place + 1


@kernel
def _sort(found: Found) -> None:
    """Order each query's points by distance."""
    _, ends, points, measured = found
    keys, values, taken = np.empty(_FEW), np.empty(_FEW, np.int64), np.empty(_FEW, np.int64)
    for q in range(len(ends) - 1):
        start, count = ends[q], ends[q + 1] - ends[q]
        if count > _FEW:
            sort_pairs(measured[start : start + count], points[start : start + count])
            continue
        # Counting the smaller keys has no branch to mispredict.
        for i in range(count):
            keys[i], values[i], taken[i] = measured[start + i], points[start + i], 0
        for i in range(count):
            rank = 0
            for j in range(count):
                rank += keys[j] < keys[i]
            place = start + rank + taken[rank]
            measured[place], points[place] = keys[i], values[i]
            taken[rank] += 1
