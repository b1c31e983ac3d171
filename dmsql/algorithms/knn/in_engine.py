"""Scoring rows that stay in their database. The voters travel to them inside the query."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dmsql import syntax
from dmsql.algorithms.knn.voters import Voters
from dmsql.algorithms.predictor import TOLERANCE, Request
from dmsql.arrays import Floats, Ints
from dmsql.engines.source import Source
from dmsql.features import TARGET
from dmsql.queries import knn_search, knn_votes

_UNBOUNDED = ("gower", "jaccard")  # A box says nothing of these distances.
# A smaller cell gives a loose radius, and sorting the voters within it costs more than it saves.
_VOTERS_A_SEAT = 40


def predictions(voters: Voters, source: Source, k: int, request: Request) -> Source:
    """The rows, followed by the prediction and the probabilities."""
    values, precedence = voters.space.encoding.read(source), voters.target.precedence
    ranks = {name: precedence.tolist().index(code) for name, code in request.probabilities.items()}
    labels = None if voters.target.labels is None else voters.target.labels[precedence].to_list()
    outputs = knn_votes.outputs(request.name, labels, ranks)
    election, inputs = _election(voters, [k], request)
    query = knn_votes.predictions(election, values, outputs)
    return source.refusing(voters.space.faults(values)).query(query, **inputs)


def losses(voters: Voters, rows: Source, ks: Sequence[int]) -> tuple[Floats, int]:
    """For each k, the wrong classes or the squared errors; and the rows that were scored."""
    election, inputs = _election(voters, ks, Request())
    query = knn_votes.losses(election, syntax.column(TARGET), voters.target.precedence.tolist())
    faults = voters.space.faults(syntax.columns(voters.space.encoding.columns))
    found = rows.refusing(faults).query(query, **inputs).collect().sort("k")
    return found["loss"].to_numpy(), found["scored"].item(0) if found.height else 0


def _election(
    voters: Voters, ks: Sequence[int], request: Request
) -> tuple[knn_votes.Election, dict[str, pl.DataFrame]]:
    """The settings of a query, and its inputs."""
    space, precedence, table = voters.space, voters.target.precedence.tolist(), voters.to_frame()
    least = max(_VOTERS_A_SEAT * max(ks), table.height**0.5)
    splits, cells = _cells(space.points(table), np.inf if space.metric in _UNBOUNDED else least)
    is_text = [feature.is_category for feature in space.encoding]
    search = knn_search.Search(
        metric=space.metric,
        is_text=dict(zip(space.encoding.columns, is_text, strict=True)),
        coordinates=space.coordinates(),
        width=space.width,
        most=max(ks),
        tolerance=TOLERANCE,
        splits=splits,
    )
    election = knn_votes.Election(
        search,
        classes=len(precedence),
        by_distance=voters.by_distance,
        by_lot=voters.seed is not None,
        with_shares=bool(request.probabilities),
        positive=None if request.positive is None else precedence.index(request.positive),
        cutoff=request.cutoff,
    )
    placed = pl.concat(
        table[members].with_columns(cell=cell, place=pl.int_range(pl.len()))
        for cell, members in enumerate(cells)
    )
    return election, {knn_search.VOTERS: placed, knn_votes.KS: pl.DataFrame({"k": ks})}


def _cells(points: Floats, least: float) -> tuple[list[tuple[int, float]], list[Ints]]:
    """The splits of a k-d tree, and the points of each leaf: `least` or more, or else all."""
    splits, cells = [], [np.arange(len(points))]
    while len(cells[-1]) // 2 >= least:  # The last is the smallest.
        halves = []
        for members in cells:
            axis = int(points[members].std(axis=0).argmax())
            lower, upper = np.array_split(members[np.argsort(points[members, axis])], 2)
            splits.append((axis, float(points[upper[0], axis])))
            halves += [lower, upper]
        cells = halves
    return splits, cells
