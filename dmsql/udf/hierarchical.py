"""`dm_hierarchical`, `dm_linkage`, and `dm_distance_matrix` with every option."""

from functools import wraps
from typing import Any

import polars as pl

from dmsql.algorithms.hierarchical.dendrogram import Dendrogram
from dmsql.algorithms.hierarchical.distance_matrix import distance_matrix, distances_by_row
from dmsql.algorithms.hierarchical.fitting import hierarchical, linkage
from dmsql.errors import InvalidArgument
from dmsql.udf.entry import Entry, Like, model_table

_ID = Like.column("id")
_ID_FIELD = Like(
    """(WITH __dm_numbers AS (SELECT CAST(NULL AS BIGINT) AS "id")
    SELECT struct_pack(UNPACK(COLUMNS([coalesce("id", 'id')])))
    FROM query_table(CASE WHEN "id" IS NULL THEN '__dm_numbers' ELSE '__dm_source_rows' END)
    LIMIT 0)"""
)
_EACH_PAIR = f""",
    __dm_typed AS (
        SELECT __dm_answer, cast_to_type(
            list_transform(__dm_answer, lambda __dm_each: __dm_each.a), [{_ID.sql}]) AS __dm_ids
        FROM __dm_returned),
    __dm_by_row AS (
        SELECT
            unnest(__dm_answer) AS __dm_cells, unnest(__dm_ids) AS __dm_id,
            generate_subscripts(__dm_ids, 1) AS __dm_place, __dm_ids
        FROM __dm_typed)
    SELECT
        __dm_id AS a, unnest(__dm_ids[__dm_place + 1:]) AS b,
        unnest(__dm_cells.distances) AS distance
    FROM __dm_by_row"""
_OF_PAIRS = "(SELECT {} FROM __dm_distances_rows LIMIT 0)"
_EITHER = "coalesce(UNPACK(COLUMNS(['a', 'b'])))"


@wraps(distance_matrix)
def _pairs(**options: Any) -> pl.DataFrame:
    """Ids cross to SQL as text, so each does so once and not once a pair."""
    if options["square"]:  # SQL settles a query's columns before it reads a row.
        raise InvalidArgument(
            "square needs Python. In SQL, PIVOT the pairs ON b USING first(distance)."
        )
    del options["square"]
    return distances_by_row(**options)


ENTRIES = [
    Entry(
        "dm_distance_matrix",
        _pairs,
        {"source": ["features", "id"]},
        {"a": _ID, "distances": pl.List(pl.Float64)},
        "The distance of every pair of rows, as a, b, distance with a < b. "
        "Example: FROM dm_distance_matrix('customers', ['age', 'city'], 'name', metric := 'gower')",
        unpacks=_EACH_PAIR,
    ),
    Entry(
        "dm_hierarchical",
        hierarchical,
        {"source": ["features", "id"]},
        model_table(Dendrogram, id=_ID, outputs=_ID_FIELD),
        "Merge the rows into a dendrogram, for dm_cut. "
        "Example: FROM dm_hierarchical('customers', ['age', 'income'], id := 'name')",
    ),
    Entry(
        "dm_linkage",
        linkage,
        {"distances": None},
        model_table(
            Dendrogram,
            id=Like(_OF_PAIRS.format(_EITHER)),
            outputs=Like(_OF_PAIRS.format(f"{{'id': {_EITHER}}}")),
        ),
        "Merge the ids of a table a, b, distance into a dendrogram, for dm_cut. "
        "Example: FROM dm_linkage('road_distances', linkage := 'complete')",
    ),
]
