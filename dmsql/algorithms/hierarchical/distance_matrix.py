"""The distances between all pairs of rows."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import arguments, kernels
from dmsql.algorithms.hierarchical.pair_memory import room_for
from dmsql.algorithms.hierarchical.pair_points import Points, points_by_id
from dmsql.engines.inputs import Data, source_of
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
    square = arguments.flag("square", square)
    options = {"metric": metric, "scale": scale, "missing": missing, "caller": "distance_matrix"}
    rows = points_by_id(source_of(data), features, id, categorical, MAX_ROWS, **options)
    id_bytes = 16 if rows.ids.dtype in (pl.String, pl.Int128, pl.Decimal) else 8
    with room_for(len(rows.ids), 16 if square else 16 + 2 * id_bytes, "distance_matrix", _ADVICE):
        return _square(rows) if square else _long(rows)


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


def _measure(rows: Points, starts: NDArray[np.int64]) -> pl.Series:
    """From each row to the rows from its start on."""
    space, stops = rows.space, np.full(len(starts), len(starts))
    distances = kernels.distances.measure_spans(
        space.code, space.numbers, rows.points, starts, stops
    )
    return pl.Series(distances, nan_to_null=bool(np.isnan(rows.points).any()))
