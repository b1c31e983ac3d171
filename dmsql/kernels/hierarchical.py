"""Agglomerative clustering: picks the method for a linkage and metric, and numbers its merges."""

import math
from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels import centroid_linkage, distances, duplicates, pair_linkage, single_linkage
from dmsql.kernels.compiler import leaf
from dmsql.kernels.distances import from_squared
from dmsql.kernels.merge_order import Advance, Joins, find

_TOP_EXPONENT = 56  # Points are scaled to this size, where float32 just holds their distances.


class Merges(NamedTuple):
    """As in SciPy: rows are numbered from 0, and merge `i` makes cluster `rows + i`."""

    left: Ints
    right: Ints
    heights: Floats
    sizes: Ints


class Distinct(NamedTuple):
    """The points less their repeats, which merge first and need no search."""

    points: Floats
    firsts: Ints  # The first row of each point.
    groups: Ints  # The point of each row.


def distinct(points: Floats) -> Distinct:
    rows = np.arange(len(points))
    # With gaps, different rows can be at distance 0 too, so identical ones may not merge first.
    labels = rows if np.isnan(points).any() else np.zeros_like(rows)
    firsts, groups = duplicates.collapse(points + 0.0, labels)  # Adding turns -0.0 into 0.0.
    return Distinct(points if len(firsts) == len(rows) else points[firsts], firsts, groups)


def of_points(rows: Distinct, metric: int, numbers: int, linkage: str, advance: Advance) -> Merges:
    points, firsts, groups = rows
    count, sizes = len(points), np.bincount(groups).astype(np.float64)
    repeats = np.flatnonzero(firsts[groups] != np.arange(len(groups)))
    repeats = repeats[np.argsort(groups[repeats], kind="stable")]
    advance(len(repeats))

    if linkage in ("average", "complete") or (linkage == "ward" and _suits_pairs(points, sizes)):
        earlier = np.zeros(count, np.int64), np.arange(count)
        pairs = distances.measure_spans(metric, numbers, points, *earlier)
        joins = _from_pairs(pairs, sizes, linkage, advance)
    elif metric in distances.STRAIGHT_LINE:
        joins = _straight_line(points, sizes, metric, linkage, advance)
    else:
        joins = single_linkage.of_points(metric, numbers, points, advance)
    identical = Joins(firsts[groups[repeats]], repeats, np.zeros(len(repeats)))
    return _numbered(Joins.concatenate([identical, joins.of_rows(firsts)]), linkage)


def of_pairs(pairs: Floats, count: int, linkage: str, advance: Advance) -> Merges:
    """From distances laid out as `pair_linkage` describes, which it overwrites."""
    if linkage == "single":
        return _numbered(single_linkage.of_pairs(pairs, count, advance), linkage)
    return _numbered(_from_pairs(pairs, np.ones(count), linkage, advance), linkage)


def _suits_pairs(points: Floats, sizes: Floats) -> bool:
    """Whether Ward's pairs are few, and its features too many for a search to rule out much."""
    count, width = points.shape
    return bool(width >= 16 and count <= 64 * min(width, 64) and sizes.max() == 1)


def _from_pairs(pairs: Floats, sizes: Floats, linkage: str, advance: Advance) -> Joins:
    code = pair_linkage.CODES[linkage]
    if linkage in ("average", "complete"):
        return pair_linkage.link(pairs, sizes, code, advance)
    scale = distances.scale_to(pairs, _TOP_EXPONENT)  # So that no square overflows.
    pairs *= scale
    joins = pair_linkage.link(np.square(pairs, out=pairs), sizes, code, advance)
    return joins._replace(costs=np.sqrt(joins.costs) / scale)


def _straight_line(
    points: Floats, sizes: Floats, metric: int, linkage: str, advance: Advance
) -> Joins:
    scale = distances.scale_to(points, _TOP_EXPONENT)
    if linkage == "single":
        joins = single_linkage.boruvka(points * scale, advance)
    else:
        joins = centroid_linkage.link(points * scale, sizes, linkage == "ward", advance)
    _to_heights(metric, scale, joins.costs)
    return joins


@leaf
def _to_heights(metric: int, scale: float, squared: Floats) -> None:
    for i in range(len(squared)):
        if metric == distances.EUCLIDEAN:
            squared[i] = math.sqrt(squared[i]) / scale
        else:
            squared[i] = from_squared(metric, squared[i] / scale**2)


def _numbered(joins: Joins, linkage: str) -> Merges:
    # Tied merges may differ in their last digits, which must not look like an inversion.
    heights = joins.costs if linkage == "centroid" else np.maximum.accumulate(joins.costs)
    count = len(heights) + 1
    left, right, sizes = joins.first, joins.second, np.ones(2 * count - 1, np.int64)
    _number(left, right, sizes, np.arange(len(sizes)))
    return Merges(left, right, heights, sizes[count:])


@leaf
def _number(left: Ints, right: Ints, sizes: Ints, parents: Ints) -> None:
    for step in range(len(left)):
        a, b, merged = find(parents, left[step]), find(parents, right[step]), len(left) + 1 + step
        left[step], right[step], sizes[merged] = min(a, b), max(a, b), sizes[a] + sizes[b]
        parents[a] = parents[b] = merged
