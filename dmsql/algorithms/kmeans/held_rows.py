"""Lloyd's assignment step on rows in memory. `columns` has a row for each coordinate."""

import numpy as np
from numpy.typing import NDArray

from dmsql import kernels
from dmsql.algorithms.kmeans.lloyd import CAUTION, Tally, in_order
from dmsql.arrays import Floats

BLOCK = 65_536  # Up to this many rows, a step stays on the caller's thread.
_VALUES = 2**22  # Of a pair of tasks, so that they outlast being handed out.
_NONE = np.empty(0)


def row_bytes(width: int) -> int:
    """What a row takes in memory: its coordinates, its label and its expiry."""
    return 8 * width + 12


class Members:
    """Which cluster each of some points is in, kept up to date as the centroids move."""

    def __init__(self, columns: Floats, k: int, weights: Floats = _NONE) -> None:
        count = columns.shape[1]
        self._columns, self._weights = columns, weights
        self.labels: NDArray[np.int32] = np.full(count, k, np.int32)
        self.expiry = np.zeros(count)  # After the first step, each row's lead.
        self._drift = np.zeros(k + 1)
        self._centroids: Floats | None = None

    @classmethod
    def of(cls, columns: Floats, centroids: Floats) -> Members:
        members = cls(columns, len(centroids))
        members.follow(centroids, in_order(len(centroids)), centroids[:0])
        return members

    def follow(self, centroids: Floats, handicaps: Floats, anchors: Floats) -> Floats:
        """Move the points to their nearest centroids; return the change in the moments."""
        if self._centroids is not None:
            kernels.kmeans.add_drift(self._drift, self._centroids, centroids)
        self._centroids = centroids

        def reassign(start: int, stop: int) -> Floats:
            return kernels.kmeans.reassign(
                self._columns,
                start,
                stop,
                self._weights,
                self.labels,
                self.expiry,
                centroids,
                handicaps,
                self._drift,
                anchors,
            )

        if (count := len(self.labels)) <= BLOCK:
            return reassign(0, count)
        blocks = 2 * -(-count // max(2 * BLOCK, _VALUES // len(self._columns)))
        first, *rest = kernels.threads.map_blocks(reassign, count, -(-count // blocks))
        return sum(rest, first)

    def squared_distances(self) -> Floats:
        """From each point to its centroid."""
        assert self._centroids is not None
        distances = np.empty(len(self.labels))
        kernels.kmeans.measure(self._columns, self.labels, self._centroids, distances)
        return distances


class HeldRows:
    """Rows in memory, with weights if they stand for others."""

    members: Members

    def __init__(self, columns: Floats, weights: Floats = _NONE) -> None:
        self._columns, self._weights = columns, weights
        self._tally: Tally | None = None

    def assign(self, centroids: Floats, handicaps: Floats) -> Tally:
        if self._tally is not None:
            self._tally += self.members.follow(centroids, handicaps, self._tally.anchors)
        if self._tally is None or self._tally.blurred:
            self.members = Members(self._columns, len(centroids), self._weights)
            self._tally = Tally(centroids, self.members.follow(centroids, handicaps, centroids))
        return self._tally

    def farthest(self, centroids: Floats) -> Floats | None:
        distances = Members.of(self._columns, centroids).squared_distances()
        if not distances.any():
            return None
        tied = self._columns[:, distances >= distances.max() * CAUTION]
        return np.array(tied[:, np.lexsort(tied[::-1])[0]])
