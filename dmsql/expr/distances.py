"""Distances between two lists. A gap in either list gives null."""

from collections.abc import Callable, Sequence

import polars as pl

from dmsql.errors import InvalidData
from dmsql.expr.operands import (
    Operand,
    checked,
    equal,
    label,
    nan,
    number,
    operand,
    ratio,
    refuse_infinite,
)

# A list column, or the columns and constants that make up the list.
type Vector = str | pl.Expr | Sequence[Operand]

EARTH_RADIUS_KM = 6371.0088


def euclidean(a: Vector, b: Vector) -> pl.Expr:
    """Straight-line distance between two lists of numbers."""
    differences = _combine(a, b, lambda x, y: x - y)
    return number((differences * differences).list.sum().sqrt())


def manhattan(a: Vector, b: Vector) -> pl.Expr:
    """Sum of the absolute differences between two lists of numbers."""
    return number(_absolute(_combine(a, b, lambda x, y: x - y)).list.sum())


def chebyshev(a: Vector, b: Vector) -> pl.Expr:
    """Largest absolute difference between two lists of numbers."""
    differences = _absolute(_combine(a, b, lambda x, y: x - y))
    complete = differences.list.sum().is_not_nan()
    return pl.when(complete).then(differences.list.max().fill_null(0.0))


def cosine(a: Vector, b: Vector) -> pl.Expr:
    """One minus the cosine of the angle between two lists. Null if either is all zeros."""

    def dot(u: Vector, v: Vector) -> pl.Expr:
        return _combine(u, v, lambda x, y: x * y).list.sum()

    similarity = number(ratio(dot(a, b), (dot(a, a) * dot(b, b)).sqrt()))
    return -similarity.clip(-1, 1) + 1


def matching(a: Vector, b: Vector) -> pl.Expr:
    """Share of the positions at which two lists differ."""
    return number(_mismatches(a, b).list.mean())


def jaccard(a: Vector, b: Vector) -> pl.Expr:
    """Among the positions that are non-zero in either list, the share that is zero in the other."""
    holders = _combine(a, b, lambda x, y: _presence(x) + _presence(y))
    in_one, in_both = holders.list.count_matches(1.0), holders.list.count_matches(2.0)
    complete = holders.list.sum().is_not_nan()
    return pl.when(complete).then(ratio(in_one, in_one + in_both).fill_null(0.0))


def taxonomy(a: Vector, b: Vector) -> pl.Expr:
    """Share of the levels below the deepest common ancestor of two paths, broad to narrow."""
    mismatches = _mismatches(a, b)
    levels, differing = mismatches.list.len(), number(mismatches.list.sum())
    below = (levels - mismatches.list.arg_max()) * differing.sign()
    return ratio(below, levels)


def haversine(a: Vector, b: Vector) -> pl.Expr:
    """Great-circle distance in km between two [latitude, longitude] lists, in degrees."""
    (latitude_a, longitude_a), (latitude_b, longitude_b) = _place(a), _place(b)
    north = ((latitude_a - latitude_b) / 2).sin() ** 2
    east = ((longitude_a - longitude_b) / 2).sin() ** 2
    half_chord = (north + latitude_a.cos() * latitude_b.cos() * east).clip(0, 1).sqrt()
    return number(half_chord.arcsin() * 2 * EARTH_RADIUS_KM)


def _list(a: Vector) -> pl.Expr:
    if not isinstance(a, str | pl.Expr):
        return pl.concat_list([operand(element) for element in a])
    return operand(a).pipe_with_dtype(
        lambda values, dtype: values.arr.to_list() if isinstance(dtype, pl.Array) else values
    )


def _vector(a: Vector) -> pl.Expr:
    """Gaps travel as NaN, because the list functions skip a null."""
    numbers = _list(a).cast(pl.List(pl.Float64)).list.eval(pl.element().fill_null(nan()))
    return checked(numbers, lambda lists: refuse_infinite(lists.explode()))


def _as_long_as(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    """`a`, once it is known to pair up with `b`."""

    def refuse_unequal(lengths: pl.Series) -> None:
        for left, right in lengths.struct.unnest().filter(pl.nth(0) != pl.nth(1)).head(1).rows():
            raise InvalidData(
                f"A distance needs two lists of equal length, not {left} and {right}."
            )

    lengths = checked(pl.struct(a=a.list.len(), b=b.list.len()), refuse_unequal)
    return pl.when(lengths.struct.field("b").is_not_null()).then(a)


def _combine(a: Vector, b: Vector, operation: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> pl.Expr:
    return operation(_as_long_as(_vector(a), _list(b)), _vector(b))


def _absolute(numbers: pl.Expr) -> pl.Expr:
    return numbers.list.eval(pl.element().abs())


def _presence(numbers: pl.Expr) -> pl.Expr:
    return numbers.list.eval(pl.element().sign().abs())


def _mismatches(a: Vector, b: Vector) -> pl.Expr:
    """1 where the lists differ, 0 where they agree, NaN at a gap."""
    # Lists cannot be compared element by element, but the two halves of one list can.
    joined = pl.concat_list(_as_long_as(_list(a), _list(b)), _list(b))
    values, half = label(pl.element()), pl.element().len() // 2
    differ = ~equal(values.head(half), values.tail(half))
    return joined.list.eval(differ.cast(pl.Float64).fill_null(nan()))


def _place(a: Vector) -> tuple[pl.Expr, pl.Expr]:
    """Latitude and longitude in radians."""

    def refuse_off_the_globe(places: pl.Series) -> None:
        latitudes = places.list.first().fill_nan(None)
        for place in places.filter((places.list.len() != 2) | (latitudes.abs() > 90)).head(1):
            raise InvalidData(
                "haversine needs [latitude, longitude], with a latitude from -90 to 90, "
                f"not {list(place)}."
            )

    place = checked(_vector(a), refuse_off_the_globe)
    return place.list.first().radians(), place.list.last().radians()
