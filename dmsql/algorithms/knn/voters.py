"""The training rows of a k-NN model, and how those nearest to a row vote on it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dmsql import kernels
from dmsql.algorithms.metric_space import MetricSpace
from dmsql.algorithms.predictor import TOLERANCE, Request
from dmsql.algorithms.target import Target
from dmsql.arrays import Floats, Ints
from dmsql.errors import InvalidData, TooLarge
from dmsql.progress import Bar

if TYPE_CHECKING:
    from dmsql.kernels.knn_search import Found, Index
    from dmsql.kernels.knn_votes import Votes

MAX_NEIGHBORS = 50_000_000  # Rows of one result of `neighbors`.
_LARGEST_LOT = 1000


class Voters:
    """Identical rows, of one class if there are classes, are searched for as one voter."""

    def __init__(
        self,
        space: MetricSpace,
        target: Target,
        values: pl.DataFrame,
        actual: pl.Series,
        by_distance: bool,
        seed: int | None,
    ) -> None:
        """With a `seed`, lots settle a tied vote."""
        self.space, self.target, self.values, self.actual = space, target, values, actual
        self.by_distance, self.seed = by_distance, seed
        classes = np.zeros(len(actual), np.int64) if target.labels is None else target.codes(actual)
        self._points, self._firsts, self._voter_of = _distinct(space, values, classes)
        self._classes = classes if len(self._points) == len(classes) else classes[self._firsts]
        self._counts = self._by_voter(np.ones(len(actual)))
        self.rows = int(self._counts.sum())  # Those that have distances.
        if target.labels is None:
            self._means = self._by_voter(actual.to_numpy()) / self._counts
        if seed is not None:  # Dealt in sorted order, so that the order of the rows cannot matter.
            order = values.select(pl.arg_sort_by(*values.columns, pl.Series(classes))).to_series()
            lots = np.empty(len(actual))
            lots[order.to_numpy()] = np.random.default_rng(seed).random(len(lots)) * _LARGEST_LOT
            self._lots = self._by_voter(lots)

    def vote(
        self, values: pl.DataFrame, ks: Sequence[int], request: Request, bar: Bar
    ) -> tuple[Floats, Floats]:
        """Each row's number or class for every k, and its probabilities for the last. Or NaN."""
        points, _, point_of = _distinct(self.space, values, np.zeros(values.height, np.int64))
        # One place more, for the rows that have no point.
        predictions = np.full((len(ks), len(points) + 1), np.nan)
        probabilities = np.full((len(request.probabilities), len(points) + 1), np.nan)

        def count(found: Found) -> None:
            for position, k in enumerate(ks):
                with np.errstate(invalid="ignore"):  # Gower may find no row to compare with.
                    predictions[position, found.rows], shares = self._count(found, k, request)
            if request.probabilities:
                probabilities[:, found.rows] = shares
            bar.update(len(found.rows) * values.height // len(points))

        self._index.search(points, max(ks), count, len(self.target.counts))
        return predictions.take(point_of, axis=1), probabilities.take(point_of, axis=1)

    def neighbors(self, values: pl.DataFrame, k: int) -> pl.DataFrame:
        """Each `row` and `member` of the training rows that has a seat, by their positions."""
        points, _, point_of = _distinct(self.space, values, np.zeros(values.height, np.int64))
        askers, listed = np.bincount(point_of + 1)[1:], []

        def seated(found: Found) -> pl.DataFrame:
            votes = self._weigh(found, k)
            point, counts = np.repeat(found.rows, np.diff(found.ends)), self._counts[found.points]
            listed.append(np.sum(askers[point] * counts, where=votes.seats > 0))
            if sum(listed) > MAX_NEIGHBORS:
                raise TooLarge(
                    f"With ties, these rows have more than {MAX_NEIGHBORS:,} neighbours. "
                    "Ask about fewer rows at a time."
                )
            columns = {"point": point, "voter": found.points, "distance": found.distances}
            return pl.DataFrame({**columns, "weight": votes.weights / counts}).filter(
                votes.seats > 0
            )

        schema = {
            "point": pl.Int64,
            "voter": pl.Int64,
            "distance": pl.Float64,
            "weight": pl.Float64,
        }
        pairs = pl.concat([pl.DataFrame(schema=schema), *self._index.search(points, k, seated)])
        rows = pl.DataFrame({"point": point_of}).with_row_index("row")
        members = pl.DataFrame({"voter": self._voter_of}).with_row_index("member")
        return pairs.join(rows, on="point").join(members, on="voter").drop("point", "voter")

    def to_frame(self) -> pl.DataFrame:
        """A row a voter, for a query. A class is given as its place in the order of precedence."""
        ranks = np.argsort(self.target.precedence)
        outcomes = self._means if self.target.labels is None else ranks[self._classes]
        voters = self.values[self._firsts].with_columns(size=self._counts, outcome=outcomes)
        return voters if self.seed is None else voters.with_columns(lot=self._lots)

    @cached_property
    def _index(self) -> Index:
        return kernels.knn_search.Index(self._points, self.space.code, self.space.numbers)

    def _weigh(self, found: Found, k: int) -> Votes:
        if found.distances.max(initial=0) == np.inf:
            raise InvalidData(
                "A row is so far from its neighbours that the distance overflows float64. "
                "Filter out the extreme values, or change the features' units."
            )
        return kernels.knn_votes.weigh(found, self._counts, k, self.by_distance, TOLERANCE)

    def _count(self, found: Found, k: int, request: Request) -> tuple[Floats, Floats]:
        """The prediction for each query, and the share of the vote by class and query."""
        votes = self._weigh(found, k)
        classes = self._classes.take(found.points)

        def by_class(terms: Floats) -> Floats:
            return kernels.knn_votes.tally(found.ends, terms, classes, len(self.target.counts) or 1)

        weights = by_class(votes.weights)
        total = weights.sum(axis=0)
        shares = weights / total
        if self.target.labels is None:
            return by_class(votes.weights * self._means.take(found.points))[0] / total, shares
        if self.seed is None:
            costs = by_class(votes.seats * found.distances) / by_class(votes.seats)
        else:  # The distance enters the draw so that rows with the same voters draw apart.
            stirred = self._lots.take(found.points) * (2 - 1 / (1 + found.distances))
            costs = by_class(np.where(votes.seats > 0, stirred, 0)) % 1
        winners = request.decide(shares.T, self.target.precedence, costs.T)
        return np.where(total > 0, winners, np.nan), shares

    def _by_voter(self, terms: Floats) -> Floats:
        if len(self._points) == len(terms):
            return terms
        return np.bincount(self._voter_of + 1, terms)[1:].astype(np.float64)


def _distinct(space: MetricSpace, values: pl.DataFrame, classes: Ints) -> tuple[Floats, Ints, Ints]:
    """The points to search with, the first row of each, and each row's point or else -1."""
    points = space.points(values)
    rows = point_of = np.arange(len(points))
    if np.isnan(points.sum()):
        rows, point_of = rows[space.measurable(points)], np.full(len(points), -1)
        points, point_of[rows] = points[rows], np.arange(len(rows))
    if kernels.duplicates.are_common(points):
        whole = len(rows) == len(point_of)
        firsts, groups = kernels.duplicates.collapse(points, classes if whole else classes[rows])
        points, rows = points[firsts], rows[firsts]
        point_of = groups if whole else np.where(point_of < 0, -1, groups[point_of])
    return points, rows, point_of
