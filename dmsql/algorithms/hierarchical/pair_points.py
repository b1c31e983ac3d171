"""All of a table's rows as points, in the order of their ids."""

from typing import Any, NamedTuple

import polars as pl

from dmsql import features, syntax
from dmsql.algorithms import metric_space
from dmsql.algorithms.metric_space import MetricSpace
from dmsql.arrays import Floats
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names
from dmsql.errors import InvalidData, TooLarge
from dmsql.features import profiles

_ID = "__dm_id"


class Points(NamedTuple):
    ids: pl.Series  # Ascending, and named as the user's column.
    points: Floats
    space: MetricSpace


def points_by_id(
    data: Data,
    names: Names,
    id: str | None,
    categorical: Names | None,
    most: int,
    caller: str,
    **options: Any,
) -> Points:
    """Sorting comes before scaling, so that no row order or engine changes even a last digit."""
    source = source_of(data)
    chosen, coded = features.choose(source, names, categorical, "features")
    kept = syntax.columns(chosen.names)
    if id is None:
        id, source = "id", source.select(kept).numbered(_ID)
    else:
        id = source.column(id, "id")
        source = source.select({**kept, _ID: features.label(source, id)})
    if (count := source.count()) > most:
        raise TooLarge(f"{caller} takes up to {most:,} rows, not {count:,}. Filter or sample them.")
    rows = source.collect()
    _require_unique(rows[_ID], id)
    with metric_space.learn(
        source_of(rows if rows[_ID].is_sorted() else rows.sort(_ID)),
        chosen.names,
        caller=caller,
        categorical=coded,
        carry=syntax.columns([_ID]),
        hold="always",
        **options,
    ) as (space, training):
        values = training.rows.collect()
    if space.metric in ("euclidean", "manhattan", "chebyshev"):
        for column, name in zip(space.encoding.columns, space.encoding.names, strict=True):
            profiles.refuse_unsquarable(name, training.profiles[column])
    return Points(values[_ID].alias(id), space.points(values), space)


def _require_unique(ids: pl.Series, name: str) -> None:
    if gaps := ids.null_count():
        raise InvalidData(
            f"The id {name!r} is missing in {gaps:,} of {len(ids):,} rows. Fill it in, or leave "
            "out id to number the rows."
        )
    if ids.n_unique() < len(ids):
        raise InvalidData(
            f"The id {name!r} has the value {ids.filter(ids.is_duplicated()).min()!r} more than "
            "once. Choose a column that tells the rows apart, or leave out id to number them."
        )
