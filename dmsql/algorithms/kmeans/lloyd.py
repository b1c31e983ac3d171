"""Lloyd's loop, and what it knows of the rows: a tally of each cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dmsql import kernels
from dmsql.arrays import Floats
from dmsql.errors import InvalidData

# Rounding differs between engines and row orders, so it must not settle a tie. Each later cluster
# has its squared distances stretched by this much more, which sends a tied row to the first.
HANDICAP = 1e-11
MAX_CLUSTERS = 10_000
CAUTION = 1 - HANDICAP * MAX_CLUSTERS  # Shrinks a distance by more than any handicap stretches it.


def handicaps(order: NDArray[np.intp]) -> Floats:
    """The factor on each cluster's squared distances, given the clusters in order of precedence."""
    return 1 + HANDICAP * np.argsort(order)


def in_order(k: int) -> Floats:
    return handicaps(np.arange(k))


def between(means: Floats, sizes: Floats) -> float:
    """BSS: the squared distance from each row's cluster mean to the overall mean, summed."""
    offsets = means - means[0]
    return float(sizes @ np.square(offsets - np.average(offsets, 0, sizes)).sum(axis=1))


class Tally:
    """What one assignment gives each cluster.

    `moments` has a row a cluster: the rows' summed offsets from the cluster's anchor, their summed
    squared distance from it, and their count. An anchor near the mean keeps WSS from cancelling.
    """

    def __init__(self, anchors: Floats, moments: Floats, peak: float = 0) -> None:
        self.anchors, self.moments = anchors, moments
        self.sizes: Floats = moments[:, -1]
        self.means, self.within = np.empty(anchors.shape), np.empty(len(anchors))
        self.wss, self.squares = kernels.kmeans.finish(anchors, moments, self.means, self.within)
        self.peak = max(peak, self.squares)

    def __add__(self, change: Floats) -> Tally:
        return Tally(self.anchors, self.moments + change, self.peak)

    @property
    def blurred(self) -> bool:
        """Whether WSS is now so small a part of the sums that they should be taken afresh."""
        return self.peak > 1e4 * self.wss

    @property
    def bss(self) -> float:
        return between(self.means, self.sizes)

    @property
    def largest_first(self) -> NDArray[np.intp]:
        return np.argsort(-self.sizes, kind="stable")

    def repeats(self, last: Tally) -> bool:
        """Whether no row changed cluster: equal sizes, and means that differ by rounding alone."""
        if self.sizes.tolist() != last.sizes.tolist():
            return False
        rounding = 1e-10 * np.sqrt(self.within / self.sizes)[:, None] + 1e-15 * abs(self.means)
        return bool((abs(self.means - last.means) <= rounding).all())


class Rows(Protocol):
    """What Lloyd's loop asks of the rows, wherever they are."""

    def assign(self, centroids: Floats, handicaps: Floats) -> Tally:
        """Give each row to its nearest centroid."""

    def farthest(self, centroids: Floats) -> Floats | None:
        """The row farthest from every centroid, or None if each row lies on one."""


@dataclass(frozen=True)
class Solution:
    tally: Tally
    iterations: int
    converged: bool


def lloyd(
    rows: Rows,
    centroids: Floats,
    max_iter: int,
    tol: float = 0,
    by_size: bool = False,
    on_step: Callable[[], object] = lambda: None,
) -> Solution:
    """Alternate assignment and averaging until no row changes cluster.

    With `by_size`, ties go to the larger cluster, as they will once clusters are numbered so.
    """
    precedence = in_order(len(centroids))
    tally = assign_to_all(rows, centroids, precedence)
    for iteration in range(2, max_iter + 1):
        on_step()
        last = tally
        if by_size:
            precedence = handicaps(last.largest_first)
        tally = assign_to_all(rows, last.means, precedence)
        if tally.repeats(last) or (tol and last.wss - tally.wss < tol * last.wss):
            return Solution(tally, iteration, converged=True)
    return Solution(tally, max_iter, converged=False)


def assign_to_all(rows: Rows, centroids: Floats, precedence: Floats) -> Tally:
    """Assign the rows, moving the centroid of any empty cluster onto the farthest row."""
    while 0 in (tally := rows.assign(centroids, precedence)).sizes.tolist():
        farthest = rows.farthest(centroids)
        if farthest is None:
            raise too_few_rows(len(centroids), int(np.count_nonzero(tally.sizes)))
        centroids = centroids.copy()
        centroids[np.argmin(tally.sizes)] = farthest
    return tally


def too_few_rows(k: int, distinct: int) -> InvalidData:
    return InvalidData(
        f"k={k:,} is too many clusters for only {distinct:,} distinct "
        f"row{'s' * (distinct != 1)}. Pass a k of {distinct:,} or less."
    )
