"""The passes of k-means. A `point` is the expressions that give a row's coordinates."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from dmsql import syntax
from dmsql.arrays import Floats
from dmsql.syntax import ROWS, Columns, Node, column, fill

NEAREST = "__dm_nearest"  # The squared distance to the nearest centroid, with its handicap.
LABEL = "__dm_label"  # That centroid, from 0.


def squared_distances(point: Sequence[Node], centroids: Floats, handicaps: Floats) -> list[Node]:
    def squared(centroid: Floats) -> Node:
        pairs = zip(point, centroid, strict=True)
        return syntax.total([fill("(:x - :c) * (:x - :c)", x=x, c=c) for x, c in pairs])

    return [
        fill(":squared * :handicap", squared=squared(centroid), handicap=handicap)
        for centroid, handicap in zip(centroids, handicaps, strict=True)
    ]


def cluster_number(distances: Sequence[Node]) -> Node:
    """The position of the least, from 1, in one expression."""
    return fill(
        "CASE WHEN :any IS NOT NULL THEN CAST(array_position([:all], :least) AS BIGINT) END",
        any=distances[0],
        all=distances,
        least=_least(distances),
    )


def lookup(label: Node, values: Floats) -> Node:
    return syntax.case(enumerate(values), of=label)


def labelled(kept: Columns, point: Sequence[Node], centroids: Floats, handicaps: Floats) -> Node:
    """`kept` may use `NEAREST` and `LABEL`."""
    return _over(_assigned(point, centroids, handicaps), "SELECT :kept", kept=kept)


def moments(point: Sequence[Node], centroids: Floats, handicaps: Floats) -> Node:
    """For each cluster with rows: its label, summed offsets, summed `NEAREST`, and count."""
    label = column(LABEL)
    offsets = {
        f"offset{j}": fill("sum(:x - :c)", x=x, c=lookup(label, centroids[:, j]))
        for j, x in enumerate(_coordinates(point))
    }
    return _over(
        _assigned(point, centroids, handicaps),
        "SELECT :label, :offsets, sum(:nearest) AS squares, count(*) AS size GROUP BY :label",
        label=label,
        offsets=offsets,
        nearest=column(NEAREST),
    )


def boundary(
    kept: Columns, point: Sequence[Node], centroids: Floats, margin: float, limit: int
) -> Node:
    """The rows whose second centroid is at most `margin` farther than their first."""
    reach = fill(
        "__dm_once((sqrt(:nearest) + :margin) * :caution)",
        nearest=_least(_distances(centroids)),
        margin=margin,
        caution=1 + 1e-6,  # More than any handicap.
    )
    within = [
        fill("CAST(:distance <= __dm_reach * __dm_reach AS INTEGER)", distance=distance)
        for distance in _distances(centroids)
    ]
    rows = _adding(_measured(point, centroids, np.ones(len(centroids))), {"__dm_reach": reach})
    return _over(
        rows,
        "SELECT :kept WHERE :within > 1 LIMIT :limit",
        kept=kept,
        within=syntax.total(within),
        limit=limit,
    )


def first(point: Sequence[Node]) -> Node:
    """The coordinates of the row that sorts first by them."""
    names = _coordinates(point)
    selected = {name.name: value for name, value in zip(names, point, strict=True)}
    return fill(
        f"SELECT :selected FROM {ROWS} ORDER BY :names LIMIT 1", selected=selected, names=names
    )


def _assigned(point: Sequence[Node], centroids: Floats, handicaps: Floats) -> Node:
    """Every row with `NEAREST` and `LABEL`."""
    distances = _distances(centroids)
    label = syntax.case([(distance, c) for c, distance in enumerate(distances)], of=column(NEAREST))
    rows = _adding(_measured(point, centroids, handicaps), {NEAREST: _least(distances)})
    return _adding(rows, {LABEL: fill("__dm_once(:label)", label=label)})


def _measured(point: Sequence[Node], centroids: Floats, handicaps: Floats) -> Node:
    """Every row with its coordinates and distances. In steps, so that nothing is computed twice."""
    rows, coordinates = fill(f"SELECT * FROM {ROWS}"), _coordinates(point)
    for names, values in [
        (coordinates, point),
        (_distances(centroids), squared_distances(coordinates, centroids, handicaps)),
    ]:
        rows = _adding(rows, {name.name: x for name, x in zip(names, values, strict=True)})
    return rows


def _adding(rows: Node, added: Columns) -> Node:
    return _over(rows, "SELECT *, :added", added=added)


def _over(rows: Node, template: str, **parts: object) -> Node:
    """A query that has no FROM, over the rows of another."""
    query, step = fill(template, **parts), exp.TableAlias(this=exp.to_identifier("step"))
    query.set("from_", exp.From(this=exp.Subquery(this=rows, alias=step)))
    return query


def _least(values: Sequence[Node]) -> Node:
    return fill("least(:values)", values=values) if len(values) > 1 else values[0]


def _coordinates(point: Sequence[Node]) -> list[Node]:
    return [column(f"__dm_coordinate{j}") for j in range(len(point))]


def _distances(centroids: Floats) -> list[Node]:
    return [column(f"__dm_distance{c}") for c in range(len(centroids))]
