"""Lloyd's assignment step on rows in memory."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import kernels
from dmsql.algorithms.lloyd import CAUTION, Floats, Tally, in_order
from dmsql.features import Encoding

BLOCK = 65_536  # The rows of one task for a thread.
_ENCODED_AT_ONCE = 16_384  # Rows. They are turned while still in the cache, all on one thread.
_NONE = np.empty(0)


def row_bytes(width: int) -> int:
    """What a row takes in memory: its coordinates, its label and its expiry."""
    return 8 * width + 12


def as_points(encoding: Encoding, values: pl.DataFrame) -> Floats:
    """The encoded rows, each in one piece, because most steps visit only some of them."""
    points = np.empty((values.height, encoding.width()))

    def encode(start: int, stop: int) -> None:
        points[start:stop] = encoding.matrix(values.slice(start, stop - start)).T

    kernels.threads.map_blocks(encode, len(points), _ENCODED_AT_ONCE)
    return points


class Members:
    """Which cluster each of some points is in, kept up to date as the centroids move."""

    def __init__(self, points: Floats, k: int, weights: Floats = _NONE) -> None:
        self.points, self._weights = points, weights
        self.labels: NDArray[np.int32] = np.full(len(points), k, np.int32)
        self.expiry = np.zeros(len(points))  # After the first step, each row's lead.
        self._drift = np.zeros(k + 1)
        self._centroids: Floats | None = None

    @classmethod
    def of(cls, points: Floats, centroids: Floats, handicaps: Floats | None = None) -> "Members":
        members = cls(points, len(centroids))
        precedence = in_order(len(centroids)) if handicaps is None else handicaps
        members.follow(centroids, precedence, centroids[:0])
        return members

    def follow(self, centroids: Floats, handicaps: Floats, anchors: Floats) -> Floats:
        """Move the points to their nearest centroids; return the change in the moments."""
        if self._centroids is not None:
            kernels.kmeans.add_drift(self._drift, self._centroids, centroids)
        self._centroids = centroids

        def reassign(start: int, stop: int) -> Floats:
            return kernels.kmeans.reassign(
                self.points[start:stop],
                self._weights[start:stop],
                self.labels[start:stop],
                self.expiry[start:stop],
                centroids,
                handicaps,
                self._drift,
                anchors,
            )

        count = max(len(self.points), 1)
        blocks = -(-count // BLOCK)
        first, *rest = kernels.threads.map_blocks(reassign, count, -(-count // blocks))
        return sum(rest, first)

    def squared_distances(self) -> Floats:
        """From each point to its centroid."""
        assert self._centroids is not None
        distances = np.empty(len(self.points))
        kernels.kmeans.measure(self.points, self.labels, self._centroids, distances)
        return distances


class HeldRows:
    """Rows in memory, with weights if they stand for others."""

    members: Members

    def __init__(self, points: Floats, weights: Floats = _NONE) -> None:
        self._points, self._weights = points, weights
        self._tally: Tally | None = None

    def assign(self, centroids: Floats, handicaps: Floats) -> Tally:
        if self._tally is not None:
            self._tally += self.members.follow(centroids, handicaps, self._tally.anchors)
        if self._tally is None or self._tally.blurred:
            self.members = Members(self._points, len(centroids), self._weights)
            self._tally = Tally(centroids, self.members.follow(centroids, handicaps, centroids))
        return self._tally

    def farthest(self, centroids: Floats) -> Floats | None:
        distances = Members.of(self._points, centroids).squared_distances()
        if not distances.any():
            return None
        tied = self._points[distances >= distances.max() * CAUTION]
        return np.array(tied[np.lexsort(tied.T[::-1])[0]])
