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
from dmsql.algorithms.kmeans.held_rows import Members, row_bytes
from dmsql.algorithms.kmeans.lloyd import CAUTION, Tally
from dmsql.algorithms.kmeans.samples import Sample
from dmsql.arrays import Floats
from dmsql.engines.source import Source
from dmsql.features import Encoding, Training
from dmsql.queries import kmeans as queries
from dmsql.queries.kmeans import LABEL, NEAREST
from dmsql.syntax import column, fill

_FULL = 0.9  # The part of the budget to aim for.
_STEPS_AHEAD = 50  # A margin of more steps than this would fetch rows that never move.
_NEXT_TO_NONE = 0.01  # Of the rows that fit.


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
        self._share = 0.8 * _FULL * self._capacity / training.count  # Of the sample, to aim for.
        self._reach = 0.0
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
            self._boundary = self._fetch(before, last_handicaps, centroids)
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

    def _fetch(self, before: Floats, handicaps: Floats, after: Floats) -> _Boundary | None:
        """The widest boundary that fits the budget, as of `before`, if it reaches to `after`."""
        if not self._capacity or len(before) == 1:
            return None
        step, first = _drift(before, after), not self._reach
        self._reach = max(self._reach, _STEPS_AHEAD * step)
        affordable = self._sample().margin(before, self._share)
        # Where next to no row can move, as between separate clusters, the steps soon end.
        empty = self._sample().margin(before, _NEXT_TO_NONE * self._share)
        margin = min(affordable, self._reach, empty if empty > 4 * step else np.inf)
        if margin < step:
            return None
        # Centroids that are still moving tend to keep their course, so a margin around a point
        # ahead of them lasts twice as long.
        ahead = before + (after - before) * (0.9 * margin / step if step and not first else 0)
        centre = ahead if _drift(before, ahead) <= margin >= _drift(ahead, after) else before
        columns = self._rows_within(centre, margin)
        if (count := columns.shape[1]) == self._capacity:  # There may be more.
            self._share /= 2
            return None
        if margin == affordable:  # The sample's estimate is corrected by what really came.
            self._share *= min(_FULL * self._capacity / max(count, 1), 2)
        members = Members(columns, len(before))
        members.follow(before, handicaps, anchors=before[:0])
        return _Boundary(members, centre, margin)

    def _rows_within(self, centroids: Floats, margin: float) -> Floats:
        values, point = syntax.columns(self._encoding.columns), self._encoding.encode()
        query = queries.boundary(values, point, centroids, margin, self._capacity)
        return self._encoding.matrix(self._rows.query(query).collect())


def measured(rows: Source, encoding: Encoding, centroids: Floats, handicaps: Floats) -> Source:
    """The values with `NEAREST` and `LABEL`."""
    kept = syntax.columns([*encoding.columns, NEAREST, LABEL])
    return rows.query(queries.labelled(kept, encoding.encode(), centroids, handicaps))


def _drift(before: Floats, after: Floats) -> float:
    return kernels.kmeans.add_drift(np.zeros(len(before)), before, after)
