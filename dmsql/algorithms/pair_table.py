"""From a user's table `a, b, distance` to the distances that the kernels merge."""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import features
from dmsql.engines.source import Source
from dmsql.errors import InvalidData
from dmsql.features import Feature

_SAME = 1 + 1e-9  # A pair may be listed twice, with distances that differ by this much rounding.


def read_pairs(source: Source) -> tuple[pl.Series, NDArray[np.float64]]:
    """The ids in order, and their distances in the order (1, 0), (2, 0), (2, 1), (3, 0), ..."""
    table = _read(source)
    both = pl.concat([table.select(id=side) for side in "ab"], how="vertical_relaxed")["id"]
    if both.has_nulls():
        raise InvalidData("The columns a and b have a gap. Each row must name two ids.")
    ids = both.unique().sort()
    a, b = np.split(both.replace_strict(ids, np.arange(len(ids))).to_numpy(), 2)
    distances = table["distance"].to_numpy()

    def pair(first: int, second: int) -> str:
        return f"{ids[int(first)]!r} and {ids[int(second)]!r}"

    usable = np.where(a == b, distances == 0, (distances >= 0) & (distances < math.inf))
    for row in np.flatnonzero(~usable)[:1]:
        raise InvalidData(
            f"The distance of {pair(a[row], b[row])} is {table['distance'][int(row)]}. It must be "
            + ("0, as they are the same." if a[row] == b[row] else "a finite number of 0 or more.")
        )
    if (a == b).any():
        a, b, distances = (column[a != b] for column in (a, b, distances))

    starts = np.cumsum(np.arange(len(ids) + 1)) - np.arange(len(ids) + 1)
    positions, count = starts[np.maximum(a, b)] + np.minimum(a, b), starts[-1]
    # With too few rows, a pair is missing among the first of them, and the rest need no room.
    pairs = np.full(min(count, len(positions) + 2), math.inf)
    np.minimum.at(
        pairs, positions if len(pairs) == count else positions.clip(max=len(pairs) - 1), distances
    )
    for position in np.flatnonzero(pairs == math.inf)[:1]:
        later = int(np.searchsorted(starts, position, side="right")) - 1
        raise InvalidData(
            f"The table has no distance for {pair(position - starts[later], later)}. "
            f"linkage needs all {count:,} pairs of its {len(ids):,} ids."
        )
    if len(positions) > count:
        for row in np.flatnonzero(distances > pairs[positions] * _SAME)[:1]:
            raise InvalidData(
                f"The table has two distances for {pair(a[row], b[row])}: "
                f"{pairs[positions[row]]} and {distances[row]}. Keep one."
            )
    return ids, np.abs(pairs, out=pairs)  # The kernels compare bits, so -0.0 must be 0.0.


def _read(source: Source) -> pl.DataFrame:
    a, b, distance = source.columns(["a", "b", "distance"], "distances")
    measure = Feature.of(source, distance)
    if measure.type not in ("number", "integer"):
        raise InvalidData(f"The column {distance!r} is {measure.type}. Cast it to a number.")
    columns = {"a": features.label(source, a), "b": features.label(source, b)}
    table = source.select({**columns, "distance": measure.read(source)}).collect()
    if table.is_empty():
        raise InvalidData("linkage cannot use this table: it is empty.")
    return table
