"""From a user's table `a, b, distance` to the distances that the kernels merge."""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import features, kernels
from dmsql.engines.source import Source
from dmsql.errors import InvalidData
from dmsql.features import Feature


def read_pairs(source: Source) -> tuple[pl.Series, NDArray[np.float64]]:
    """The ids in order, and their distances in the order (1, 0), (2, 0), (2, 1), (3, 0), ..."""
    table = _read(source)
    ids, a, b = _numbered(table)
    count = len(ids) * (len(ids) - 1) // 2
    # With too few rows, one of the first pairs is missing, and the others need no room.
    pairs = np.full(min(count, table.height + 1), math.inf)
    row = kernels.pair_linkage.gather(a, b, table["distance"].to_numpy(), pairs)
    if row < table.height:
        first, second, distance = table.row(row)
        fault = "but the table also has another for that pair. Keep one."
        if distance is None or not 0 <= distance <= kernels.pair_linkage.LARGEST:
            fault = f"but it must be a number from 0 to {kernels.pair_linkage.LARGEST:g}."
        elif first == second:
            fault = "but it must be 0."
        raise InvalidData(f"The distance of {first!r} and {second!r} is {distance}, {fault}")
    if count and pairs[position := int(pairs.argmax())] == math.inf:
        later = (1 + math.isqrt(1 + 8 * position)) // 2
        raise InvalidData(
            f"The table has no distance for {ids[position - later * (later - 1) // 2]!r} and "
            f"{ids[later]!r}. linkage needs all {count:,} pairs of its {len(ids):,} ids."
        )
    return ids, pairs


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


def _numbered(table: pl.DataFrame) -> tuple[pl.Series, NDArray[np.int64], NDArray[np.int64]]:
    """The ids in order, and the place among them of each row's `a` and `b`."""
    sides = [table.lazy().select(id=side) for side in "ab"]
    both = pl.concat([side.unique() for side in sides], how="vertical_relaxed")
    ids = both.unique().sort("id").collect().to_series()
    if ids.dtype.is_integer() and ids[0] in (0, 1) and ids[-1] - ids[0] == len(ids) - 1:
        place = pl.col("a", "b") - ids[0]
    elif ids.dtype == pl.String:
        place = pl.col("a", "b").cast(pl.String).cast(pl.Enum(ids)).to_physical()
    else:
        place = pl.col("a", "b").cast(ids.dtype).replace_strict(ids, np.arange(len(ids)))
    a, b = table.select(place.cast(pl.Int64))
    return ids, a.to_numpy(), b.to_numpy()
