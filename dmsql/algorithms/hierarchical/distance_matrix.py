"""The distances between all pairs of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from dmsql import arguments, kernels
from dmsql.algorithms.hierarchical.pair_memory import room_for
from dmsql.algorithms.hierarchical.pair_points import Points, points_by_id
from dmsql.arrays import Ints
from dmsql.engines.inputs import Data
from dmsql.engines.source import Names
from dmsql.errors import InvalidArgument

MAX_ROWS = 90_000  # A Polars frame holds fewer than 2^32 pairs.
_ADVICE = "Filter or sample the rows. To cluster them, hierarchical needs no distance matrix."


def distance_matrix(
    data: Data,
    features: Names,
    *,
    id: str | None = None,
    metric: str = "euclidean",
    scale: str | None = None,
    square: bool = False,
    missing: str = "error",
    categorical: Names | None = None,
) -> pl.DataFrame:
    """A row for each pair of rows: `a`, `b` and `distance`, sorted, with `a < b`.

    With `square=True`, the id column and then a column for each id. An undefined distance is NULL.
    """
    form = _square if arguments.flag("square", square) else _long
    options = {"metric": metric, "scale": scale, "missing": missing}
    return _shaped(form, data, features, id, categorical, **options)


def distances_by_row(**options: Any) -> pl.DataFrame:
    """`distance_matrix` in short: each id `a`, and a list of its `distances` to the later ones."""
    return _shaped(_by_row, **options)


def _shaped(
    form: Callable[[Points], pl.DataFrame],
    data: Data,
    features: Names,
    id: str | None,
    categorical: Names | None,
    **options: Any,
) -> pl.DataFrame:
    rows = points_by_id(data, features, id, categorical, MAX_ROWS, "distance_matrix", **options)
    id_bytes = 16 if rows.ids.dtype in (pl.String, pl.Int128, pl.Decimal) else 8
    size = 16 if form is _square else 16 + 2 * id_bytes
    with room_for(len(rows.ids), size, "distance_matrix", _ADVICE):
        return form(rows)


def _by_row(rows: Points) -> pl.DataFrame:
    count = len(rows.ids)
    ends = np.append(0, np.cumsum(np.arange(count)[::-1]))
    distances = _measure(rows, np.arange(1, count + 1)).to_arrow()
    return pl.DataFrame(
        {"a": rows.ids, "distances": pl.Series(pa.LargeListArray.from_arrays(ends, distances))}
    )


def _long(rows: Points) -> pl.DataFrame:
    ids, count = rows.ids, len(rows.ids)
    if ids.dtype == pl.Int64:  # Written directly, which is several times faster than a gather.
        a, b = map(pl.Series, kernels.distances.pairs_of(ids.to_numpy(writable=True)))
    else:
        a, b = map(ids.gather, kernels.distances.pairs_of(np.arange(count, dtype=np.uint32)))
    return pl.DataFrame({"a": a, "b": b, "distance": _measure(rows, np.arange(1, count + 1))})


def _square(rows: Points) -> pl.DataFrame:
    ids, count = rows.ids, len(rows.ids)
    names = ids.cast(pl.String).to_list()
    if ids.name in names:
        raise InvalidArgument(
            f"The square form would have two columns {ids.name!r}: the id column, and the row with "
            "that id. Rename the column, or pass square=False."
        )
    distances = _measure(rows, np.zeros(count, np.int64))
    columns = [distances.slice(i * count, count).alias(name) for i, name in enumerate(names)]
    return pl.DataFrame([ids, *columns])


def _measure(rows: Points, starts: Ints) -> pl.Series:
    """From each row to the rows from its start on."""
    space, stops = rows.space, np.full(len(starts), len(starts))
    distances = kernels.distances.measure_spans(
        space.code, space.numbers, rows.points, starts, stops
    )
    return pl.Series(distances, nan_to_null=bool(np.isnan(rows.points).any()))
