"""Lloyd's assignment step on rows that stay in the engine.

One kind of pass tallies every row. The other fetches the rows near a boundary, which are the only
ones that can change cluster until the centroids have drifted by the margin. Steps within that
margin need no pass, and are exact.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from dmsql import kernels, syntax
from dmsql.algorithms.held_rows import Members, row_bytes
from dmsql.algorithms.lloyd import CAUTION, Floats, Tally
from dmsql.algorithms.samples import Sample
from dmsql.engines.source import Source
from dmsql.features import Encoding, Training
from dmsql.queries import kmeans as queries
from dmsql.queries.kmeans import LABEL, NEAREST
from dmsql.syntax import column, fill

_BATCH = 2**18


@dataclass(frozen=True)
class _Boundary:
    members: Members
    centroids: Floats  # Those that it was fetched for.
    margin: float


class EngineRows:
    def __init__(self, training: Training, sample: Callable[[], Sample]) -> None:
        """`sample` only helps to size the margin, which changes no answer."""
        self._rows, self._encoding, self._sample = training.rows, training.encoding, sample
        self._capacity = training.rows.memory // row_bytes(training.encoding.width())
        self._share = 0.9 * self._capacity / training.count  # Of the rows, to aim for.
        self._last: tuple[Floats, Floats, Tally] | None = None
        self._boundary: _Boundary | None = None

    def assign(self, centroids: Floats, handicaps: Floats) -> Tally:
        tally = self._update(centroids, handicaps)
        if tally is None:
            self._boundary = None
            tally = self._tally_all(centroids, handicaps)
        self._last = centroids, handicaps, tally
        return tally

    def farthest(self, centroids: Floats) -> Floats | None:
        rows = measured(self._rows, self._encoding, centroids, np.ones(len(centroids)))
        most = rows.aggregate({"most": fill("max(:d)", d=column(NEAREST))}).item()
        if most == 0:
            return None
        tied = rows.filter(fill(":d >= :least", d=column(NEAREST), least=most * CAUTION))
        first = tied.query(queries.first(self._encoding.encode())).collect()
        return np.array(first.row(0), np.float64)

    def _update(self, centroids: Floats, handicaps: Floats) -> Tally | None:
        """The last tally brought up to date from the boundary rows, if they are enough."""
        if self._last is None:
            return None
        before, last_handicaps, tally = self._last
        if np.array_equal(before, centroids) and np.array_equal(last_handicaps, handicaps):
            return tally
        if (
            not self._boundary
            or _drift(self._boundary.centroids, centroids) > self._boundary.margin
        ):
            self._boundary = None  # Freed before the next is fetched.
            self._boundary = self._fetch(before, last_handicaps, _drift(before, centroids))
        if not self._boundary:
            return None
        tally += self._boundary.members.follow(centroids, handicaps, tally.anchors)
        return None if tally.blurred else tally

    def _tally_all(self, centroids: Floats, handicaps: Floats) -> Tally:
        query = queries.moments(self._encoding.encode(), centroids, handicaps)
        found = self._rows.query(query).collect()
        moments = np.zeros((len(centroids), centroids.shape[1] + 2))
        moments[found[LABEL].to_numpy()] = found.drop(LABEL).cast(pl.Float64).to_numpy()
        moments[:, -2] /= handicaps
        return Tally(centroids, moments)

    def _fetch(self, centroids: Floats, handicaps: Floats, needed: float) -> _Boundary | None:
        """The widest boundary that fits the budget, unless that is narrower than `needed`."""
        if not self._capacity or len(centroids) == 1:
            return None
        margin = self._sample().margin(centroids, self._share)
        if margin < needed:
            return None
        values = syntax.columns(self._encoding.columns)
        query = queries.boundary(values, self._encoding.encode(), centroids, margin, self._capacity)
        columns, count = np.empty((centroids.shape[1], self._capacity)), 0
        for batch in self._rows.query(query).batches(min(_BATCH, self._capacity)):
            columns[:, count : count + batch.height] = self._encoding.matrix(batch)
            count += batch.height
        if count == self._capacity:  # There may be more.
            self._share /= 2
            return None
        members = Members(columns, len(centroids), count=count)
        members.follow(centroids, handicaps, anchors=centroids[:0])
        return _Boundary(members, centroids, margin)


def measured(rows: Source, encoding: Encoding, centroids: Floats, handicaps: Floats) -> Source:
    """The values with `NEAREST` and `LABEL`."""
    kept = syntax.columns([*encoding.columns, NEAREST, LABEL])
    return rows.query(queries.labelled(kept, encoding.encode(), centroids, handicaps))


def _drift(before: Floats, after: Floats) -> float:
    return kernels.kmeans.add_drift(np.zeros(len(before)), before, after)
