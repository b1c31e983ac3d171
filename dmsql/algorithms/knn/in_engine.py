"""Scoring rows that stay in their database. The voters travel to them inside the query."""

from collections.abc import Sequence

import polars as pl

from dmsql import syntax
from dmsql.algorithms.knn.voters import Voters
from dmsql.algorithms.predictor import TOLERANCE, Request
from dmsql.algorithms.target import Floats
from dmsql.engines.source import Source
from dmsql.features import TARGET
from dmsql.queries import knn_search, knn_votes
from dmsql.syntax import Columns, Node


def predictions(voters: Voters, source: Source, k: int, request: Request) -> Source:
    """The rows, followed by the prediction and the probabilities."""
    values, precedence = voters.space.encoding.read(source), voters.target.precedence
    ranks = {name: precedence.tolist().index(code) for name, code in request.probabilities.items()}
    labels = None if voters.target.labels is None else voters.target.labels[precedence].to_list()
    outputs = knn_votes.outputs(request.name, labels, ranks)
    election = _election(voters, k, request)
    return _run(voters, source, values, [k], knn_votes.predictions(election, values, outputs))


def losses(voters: Voters, rows: Source, ks: Sequence[int]) -> tuple[Floats, int]:
    """For each k, the wrong classes or the squared errors; and the rows that were scored."""
    election = _election(voters, max(ks), Request())
    tree = knn_votes.losses(election, syntax.column(TARGET), voters.target.precedence.tolist())
    values = syntax.columns(voters.space.encoding.columns)
    found = _run(voters, rows, values, ks, tree).collect().sort("k")
    return found["loss"].to_numpy(), found["scored"].item(0) if found.height else 0


def _election(voters: Voters, most: int, request: Request) -> knn_votes.Election:
    space, precedence = voters.space, voters.target.precedence.tolist()
    is_text = [feature.is_category for feature in space.encoding]
    search = knn_search.Search(
        metric=space.metric,
        is_text=dict(zip(space.encoding.columns, is_text, strict=True)),
        coordinates=space.coordinates(),
        most=most,
        tolerance=TOLERANCE,
    )
    return knn_votes.Election(
        search,
        classes=len(precedence),
        by_distance=voters.by_distance,
        by_lot=voters.seed is not None,
        with_shares=bool(request.probabilities),
        positive=None if request.positive is None else precedence.index(request.positive),
        cutoff=request.cutoff,
    )


def _run(voters: Voters, rows: Source, values: Columns, ks: Sequence[int], tree: Node) -> Source:
    inputs = {
        knn_search.VOTERS: voters.to_frame().with_columns(bucket=pl.int_range(pl.len()) % max(ks)),
        knn_votes.KS: pl.DataFrame({"k": ks}),
    }
    return rows.refusing(voters.space.faults(values)).query(tree, **inputs)
