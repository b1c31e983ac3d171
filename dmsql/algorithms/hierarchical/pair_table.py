"""From a user's table `a, b, distance` to the distances that the kernels merge."""

import math
from contextlib import suppress

import numpy as np
import polars as pl

from dmsql import features, kernels
from dmsql.arrays import Floats
from dmsql.engines.source import Source
from dmsql.errors import InvalidData
from dmsql.features import Feature

_BLOCK = 2**18  # Rows.


def read_pairs(source: Source) -> tuple[pl.Series, Floats]:
    """The ids in order, and their distances in the order (1, 0), (2, 0), (2, 1), (3, 0), ..."""
    table = _read(source)
    ids = _partners(table.head(math.isqrt(2 * table.height)))
    if math.comb(len(ids), 2) == table.height:  # A sorted table starts with all its ids.
        with suppress(InvalidData):
            return ids, _pairs(table, ids)
    ids = _partners(table)
    return ids, _pairs(table, ids)


def _pairs(table: pl.DataFrame, ids: pl.Series) -> Floats:
    count, (places, low) = math.comb(len(ids), 2), _places(ids)
    # With too few rows, one of the first pairs is missing, and the others need no room.
    pairs = np.empty(min(count, table.height + 1))
    kernels.threads.map_blocks(lambda a, b: pairs[a:b].fill(math.inf), len(pairs), 8 * _BLOCK)

    def gather(start: int, stop: int) -> None:
        rows = table[start:stop]
        a, b, distances = (each.to_numpy() for each in rows.select(places, "distance"))
        row = kernels.pair_linkage.gather(a, b, distances, low, len(ids), pairs)
        if row < rows.height:
            first, second, distance = rows.row(row)
            for name, place in ((first, a[row]), (second, b[row])):
                if not low <= place < low + len(ids):
                    raise _absent(table["a"][0], name)
            raise _faulty(first, second, distance)

    # Threads would race on a pair that comes twice. With a row a pair, another is then missing.
    if table.height == count:
        kernels.threads.map_blocks(gather, table.height, _BLOCK)
    else:
        for start in range(0, table.height, _BLOCK):
            gather(start, start + _BLOCK)
    if count and pairs[position := int(pairs.argmax())] == math.inf:
        later = (1 + math.isqrt(1 + 8 * position)) // 2
        raise _absent(ids[position - later * (later - 1) // 2], ids[later])
    return pairs


def _read(source: Source) -> pl.DataFrame:
    a, b, distance = source.columns(["a", "b", "distance"], "distances")
    measure = Feature.of(source, distance)
    if measure.type not in ("number", "integer"):
        raise InvalidData(f"The column {distance!r} is {measure.type}. Cast it to a number.")
    types = source.schema[a], source.schema[b]
    if types[0] != types[1] and not all(dtype.is_numeric() for dtype in types):
        if {Feature.of(source, a).type, Feature.of(source, b).type} != {"text"}:
            raise InvalidData(f"{a!r} is {types[0]}, but {b!r} is {types[1]}. Cast them alike.")
        source = source.with_columns({n: Feature.of(source, n).read(source) for n in (a, b)})
    columns = {"a": features.label(source, a), "b": features.label(source, b)}
    table = source.select({**columns, "distance": measure.read(source)}).collect()
    if table.is_empty():
        raise InvalidData("linkage cannot use this table: it is empty.")
    if table["a"].has_nulls() or table["b"].has_nulls():
        raise InvalidData(f"The column {a!r} or {b!r} has a gap. Each row must name two ids.")
    return table


def _partners(table: pl.DataFrame) -> pl.Series:
    """The first id and those that it is paired with, which in a complete table are all."""
    rows = table.select("a", "b").filter(pl.any_horizontal(pl.all() == pl.col("a").first()))
    sides = [rows.select(id=side) for side in "ab"]
    return pl.concat(sides, how="vertical_relaxed").to_series().unique().sort()


def _places(ids: pl.Series) -> tuple[pl.Expr, int]:
    """`a` and `b` as their places among the ids, or else out of range; and the first place."""
    places, low = pl.col("a", "b"), 0
    if ids.dtype.is_integer() and ids[0] in (0, 1) and ids[-1] - ids[0] == len(ids) - 1:
        low = ids[0]
    elif ids.dtype == pl.String:
        places = places.cast(pl.Enum(ids), strict=False).to_physical()
    else:
        places = places.cast(ids.dtype).replace_strict(ids, np.arange(len(ids)), default=None)
    return places.cast(pl.Int64, strict=False).fill_null(-1), low


def _absent(first: object, second: object) -> InvalidData:
    return InvalidData(
        f"The table has no distance for {first!r} and {second!r}. "
        "linkage needs every pair of its ids."
    )


def _faulty(first: object, second: object, distance: float | None) -> InvalidData:
    fault = "but the table also has another for that pair. Keep one."
    if distance is None or not 0 <= distance <= kernels.pair_linkage.LARGEST:
        fault = f"but it must be a number from 0 to {kernels.pair_linkage.LARGEST:g}."
    elif first == second:
        fault = "but it must be 0."
    return InvalidData(f"The distance of {first!r} and {second!r} is {distance}, {fault}")
