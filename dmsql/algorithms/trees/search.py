"""The exact best split of each node, from histograms that are refined where it could hide."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from dmsql import kernels
from dmsql.algorithms.predictor import TOLERANCE
from dmsql.algorithms.trees.nodes import Groups, Splits
from dmsql.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    from dmsql.kernels.tree_bins import Bins, Cuts
    from dmsql.kernels.tree_scores import Judge

CRITERIA = ("entropy", "gini", "ssd")
ALL = slice(None)


class Histograms(Protocol):
    """The rows of some nodes, wherever they are."""

    def coarse(self) -> Bins:
        """A histogram for each node and feature. Each category has a bin to itself."""

    def finer(self, bins: Bins, climbs: Floats) -> Bins:
        """The same, with the bins that span several values divided.

        Those have `climbs`, from `mark_contenders`: the lower, the likelier to hold the split.
        """


@dataclass(frozen=True)
class Search:
    criterion: str
    min_leaf: int
    classes: int  # 0 for a regression.
    categories: Ints  # How many each feature has; 0 for a number.

    @property
    def numeric(self) -> Flags:
        return np.equal(self.categories, 0)

    @property
    def width(self) -> int:
        """How many sums describe a set of rows."""
        return 1 + (self.classes or 3)

    def room(self, rows: Ints, bins: Ints | Floats, features: Ints | slice = ALL) -> Ints:
        """The most bins that nodes of so many rows can have, given those a numeric feature gets."""
        categories = self.categories[features]
        room = np.minimum(rows, bins + 1).astype(np.int64) * np.count_nonzero(categories == 0)
        for count in categories[categories > 0]:
            room += np.minimum(rows, count + 1)
        return room

    def best_splits(self, rows: Histograms, groups: Groups) -> tuple[Splits, Floats]:
        """Each node's split, and the sums of the two sides of each split made."""
        # A score of classes is a difference of terms that grow with the rows, as does its error.
        tolerance = TOLERANCE * (groups.count / 100 if self.classes else groups.loss)
        bins = rows.coarse()
        while True:
            cuts = self._score(bins, tolerance)
            best = np.maximum(cuts.best.reshape(len(groups), -1).max(axis=1), np.finfo(float).min)
            doubtful = bins.low < bins.high
            if doubtful.any():
                kept, climbs = self._contenders(bins, cuts, best - 2 * tolerance)
                doubtful &= kept
            if not doubtful.any():
                return self._choose(bins, cuts, best - tolerance)
            bins = rows.finer(self._narrowed(bins, kept), climbs[doubtful])

    @property
    def _judge(self) -> Judge:
        scores = kernels.tree_scores
        return scores.Judge(CRITERIA.index(self.criterion), float(self.min_leaf), scores.N_LOG_N)

    def _score(self, bins: Bins, tolerance: Floats) -> Cuts:
        size, histograms = len(bins.key), len(bins.starts) - 1
        cuts = kernels.tree_bins.Cuts(
            np.full(size, -np.inf), np.zeros(size, bool), np.full(histograms, -np.inf)
        )
        given = self._judge, bins, self.numeric, tolerance, cuts
        scratch = np.empty((2, self.width))
        kernels.tree_bins.score_thresholds(*given, scratch)
        if self.categories.any():
            blocked, order = np.zeros(histograms, bool), np.empty((2, self.categories.max() + 1))
            kernels.tree_subsets.score_subsets(*given, blocked, scratch, order)
            if blocked.any():
                kernels.tree_subsets.score_small_subsets(
                    self._judge, bins, blocked, tolerance, cuts
                )
        return cuts

    def _contenders(self, bins: Bins, cuts: Cuts, floor: Floats) -> tuple[Flags, Floats]:
        kept, climbs = np.zeros(len(bins.key), bool), np.zeros(len(bins.key))
        kernels.tree_bins.mark_contenders(
            self._judge, bins, self.numeric, floor, cuts, kept, climbs, np.empty((2, self.width))
        )
        return kept, climbs

    def _narrowed(self, bins: Bins, kept: Flags) -> Bins:
        fewer = bins.empty(len(bins.starts) - 1, 4 * int(np.count_nonzero(kept)), self.width)
        kernels.tree_bins.merge_ruled_out(bins, kept, fewer)
        return fewer.trimmed()

    def _choose(self, bins: Bins, cuts: Cuts, floor: Floats) -> tuple[Splits, Floats]:
        """Among equals, the first feature wins, and then the lowest threshold."""
        splits, features = Splits.none(len(floor)), len(self.categories)
        sides, member = np.zeros((len(floor), 2, self.width)), np.zeros(len(bins.key), bool)
        outputs = splits.feature, splits.threshold, splits.gaps_left, sides, member
        kernels.tree_bins.choose(bins, self.numeric, floor, cuts, *outputs)
        made = splits.feature >= 0
        for node in np.flatnonzero(made & np.isnan(splits.threshold)).tolist():
            histogram = node * features + splits.feature[node]
            span = slice(bins.starts[histogram], bins.starts[histogram + 1])
            splits.members[node] = bins.low[span][member[span]]
        return splits, sides[made].reshape(-1, self.width)


def class_loss(criterion: str, counts: Floats) -> Floats:
    """Each node's entropy in bits, or Gini impurity, times its rows."""
    rows = counts.sum(axis=1, keepdims=True)
    each = (rows - counts) / rows if criterion == "gini" else np.log2(rows / np.maximum(counts, 1))
    return np.asarray((counts * each).sum(axis=1))


def batches(loads: Floats) -> list[slice]:
    """Runs of nodes whose loads add up to at most 1. A heavier node is a run by itself."""
    ends, runs, start = np.cumsum(loads), [], 0
    while start < len(loads):
        stop = max(int(np.searchsorted(ends, ends[start] - loads[start] + 1, "right")), start + 1)
        runs.append(slice(start, stop))
        start = stop
    return runs


def join(results: list[tuple[Splits, Floats]]) -> tuple[Splits, Floats]:
    splits, sides = zip(*results, strict=True)
    return Splits.concat(splits), np.concatenate(sides)
