"""The distance macros for an engine that lacks DuckDB's list functions."""

from typing import NamedTuple

X, Y, PLACE = "__dm_x", "__dm_y", "__dm_i"


class Arrays(NamedTuple):
    """How an engine handles arrays. {0} and {1} are the two arrays, and %s is what varies."""

    total: str  # The sum of a term in X, Y and PLACE (from 0) over their pairs of elements.
    largest: str  # The same for the maximum. Both give 0 for no pairs, and pass NaN on.
    length: str
    element: str  # Of an array, at a place from 1.
    fault: str  # Raises a message.


def spellings(arrays: Arrays) -> dict[str, str]:
    x, y = (f"coalesce(__dm_finite({value}), __dm_nan())" for value in (X, Y))
    has_x, has_y = (f"(abs(sign({value})) + 0 * {value})" for value in (x, y))
    differ = f"__dm_label({X}) <> __dm_label({Y})"
    mismatch = f"CASE WHEN {differ} THEN 1 WHEN NOT {differ} THEN 0 ELSE __dm_nan() END"
    size, other_size = arrays.length % "{0}", arrays.length % "{1}"
    norms = f"{arrays.total % f'{x} * {x}'} * {arrays.total % f'{y} * {y}'}"
    cosine = f"__dm_number(__dm_ratio({arrays.total % f'{x} * {y}'}, sqrt({norms})))"
    in_one = arrays.total % f"abs({has_x} - {has_y})"
    formulas = {
        "euclidean": f"sqrt({arrays.total % f'({x} - {y}) * ({x} - {y})'})",
        "manhattan": arrays.total % f"abs({x} - {y})",
        "chebyshev": arrays.largest % f"abs({x} - {y})",
        "cosine": f"1 - greatest(-1, least(1, {cosine})) + 0 * {cosine}",
        "matching": f"__dm_ratio({arrays.total % mismatch}, {size})",
        "jaccard": f"{in_one} / greatest({arrays.total % f'greatest({has_x}, {has_y})'}, 1)",
        "taxonomy": f"__dm_ratio({arrays.largest % f'{mismatch} * ({size} - {PLACE})'}, {size})",
        "haversine": _haversine(arrays, size),
    }
    unequal = arrays.fault % f"'A distance needs two lists of equal length, not ' || {size}"
    return {
        f"dm_{name}": f"CASE WHEN {size} <> {other_size} THEN {unequal} "
        f"WHEN {size} = {other_size} THEN __dm_number({formula}) END"
        for name, formula in formulas.items()
    }


def _haversine(arrays: Arrays, size: str) -> str:
    a, a_east, b, b_east = (
        f"radians(__dm_finite({arrays.element % (array, place)}))"
        for array in ("{0}", "{1}")
        for place in (1, 2)
    )
    north, east = f"pow(sin(({a} - {b}) / 2), 2)", f"pow(sin(({a_east} - {b_east}) / 2), 2)"
    message = f"'haversine needs a latitude from -90 to 90 and a longitude. Values: ' || {size}"
    return (
        f"CASE WHEN {size} <> 2 OR greatest(abs({a}), abs({b})) > radians(90) "
        f"THEN {arrays.fault % message} ELSE __dm_arc({north} + cos({a}) * cos({b}) * {east}) END"
    )
