"""Histograms of nodes: score the cuts between bins, and keep the bins that could beat the best."""

from typing import NamedTuple

import numpy as np

from dmsql.arrays import Flags, Floats, Ints
from dmsql.kernels.compiler import leaf
from dmsql.kernels.tree_scores import COUNT, Judge, add, allowed, ceiling, clear, score

GAP = -np.inf
"""The value of the bin that holds the gaps, which puts it first."""


class Bins(NamedTuple):
    """One histogram a node and feature, node by node, each in order of value. No bin is empty.

    A bin with `low < high` may hide cuts. One with NaN for both stands for ruled-out rows.
    """

    starts: Ints  # Where each histogram begins, and the last one ends.
    key: Ints  # How the maker of the bins finds their rows again.
    low: Floats
    high: Floats
    sums: Floats

    @classmethod
    def empty(cls, histograms: int, room: int, width: int) -> Bins:
        starts, key = np.zeros(histograms + 1, np.int64), np.empty(room, np.int64)
        return cls(starts, key, np.empty(room), np.empty(room), np.empty((room, width)))

    def trimmed(self) -> Bins:
        used = slice(self.starts[-1])
        return Bins(self.starts, self.key[used], self.low[used], self.high[used], self.sums[used])


class Cuts(NamedTuple):
    """The split that each bin stands for: after it, or, for categories, the best subset."""

    scores: Floats
    left: Flags  # For a number, whether gaps go left. For a category, whether it does.
    best: Floats  # The highest score in each histogram.


@leaf
def put(bins: Bins, at: int, key: int, low: float, high: float) -> None:
    """Start a bin with no rows."""
    bins.key[at], bins.low[at], bins.high[at] = key, low, high
    clear(bins.sums[at])


@leaf
def add_up(bins: Bins, first: int, stop: int, total: Floats) -> None:
    for k in range(len(total)):
        column = 0.0
        for at in range(first, stop):
            column += bins.sums[at, k]
        total[k] = column


@leaf
def score_thresholds(
    judge: Judge, bins: Bins, numeric: Flags, tolerance: Floats, cuts: Cuts, scratch: Floats
) -> None:
    """Score the cut after each bin of the numeric features, with the gaps on the better side."""
    left, total = scratch[0], scratch[1]
    for histogram in range(len(bins.starts) - 1):
        first, stop = bins.starts[histogram], bins.starts[histogram + 1]
        node, feature = divmod(histogram, len(numeric))
        if first == stop or not numeric[feature]:
            continue
        add_up(bins, first, stop, total)
        gaps = int(bins.low[first] == GAP)
        best = -np.inf
        for gaps_left in range(1 + gaps):
            add_up(bins, first, first + gaps_left, left)
            margin = tolerance[node] * gaps_left
            for at in range(first + gaps, stop):
                add(left, bins.sums[at], 1.0)
                if allowed(judge, left, total):
                    value = score(judge, left, total)
                    cuts.left[at] = gaps_left == 1 and value >= cuts.scores[at] - margin
                    cuts.scores[at] = max(cuts.scores[at], value)
                    best = max(best, value)
        cuts.best[histogram] = best


@leaf
def mark_contenders(
    judge: Judge,
    bins: Bins,
    numeric: Flags,
    floor: Floats,
    cuts: Cuts,
    kept: Flags,
    climbs: Floats,
    scratch: Floats,
) -> None:
    """Mark the bins that hold or touch a split that could reach its node's `floor`.

    A bin's climb is how far from its better end to its ceiling such a split lies, from 0 to 1.
    """
    left, total = scratch[0], scratch[1]
    for histogram in range(len(bins.starts) - 1):
        first, stop = bins.starts[histogram], bins.starts[histogram + 1]
        node, feature = divmod(histogram, len(numeric))
        needed = floor[node]
        if first == stop or not numeric[feature]:
            for at in range(first, stop):
                kept[at] = cuts.best[histogram] >= needed
            continue
        add_up(bins, first, stop, total)
        gaps = int(bins.low[first] == GAP)
        for gaps_left in range(1 + gaps):
            add_up(bins, first, first + gaps_left, left)
            for at in range(first + gaps, stop):
                if cuts.scores[at] >= needed:  # A threshold needs the value on either side.
                    kept[at] = kept[min(at + 1, stop - 1)] = True
                elif bins.low[at] < bins.high[at] and bins.sums[at, COUNT] > 1:
                    highest = ceiling(judge, left, bins.sums[at], total)
                    if highest >= needed and not kept[at]:
                        end = max(cuts.scores[at], cuts.scores[max(at - 1, first)])
                        kept[at] = True
                        climbs[at] = (needed - end) / (highest - end) if end > -np.inf else 0.0
                add(left, bins.sums[at], 1.0)


@leaf
def merge_ruled_out(bins: Bins, kept: Flags, out: Bins) -> None:
    """Merge each run of the other bins into one, and drop histograms with nothing kept."""
    size = 0
    for histogram in range(len(bins.starts) - 1):
        first, stop = bins.starts[histogram], bins.starts[histogram + 1]
        contends = False
        for at in range(first, stop):
            contends |= kept[at]
        in_run = False
        for at in range(first, stop if contends else first):
            if kept[at] or bins.low[at] == GAP:
                put(out, size, bins.key[at], bins.low[at], bins.high[at])
                size, in_run = size + 1, False
            elif not in_run:
                put(out, size, -1, np.nan, np.nan)
                size, in_run = size + 1, True
            add(out.sums[size - 1], bins.sums[at], 1.0)
        out.starts[histogram + 1] = size


@leaf
def choose(
    bins: Bins,
    numeric: Flags,
    floor: Floats,
    cuts: Cuts,
    features: Ints,
    thresholds: Floats,
    gaps_left: Flags,
    sides: Floats,
    members: Flags,
) -> None:
    """Write down each node's first split that reaches its floor, and the sums of its sides.

    The smaller side of a subset goes left, so that a category never seen follows the larger.
    """
    for histogram in range(len(bins.starts) - 1):
        first, stop = bins.starts[histogram], bins.starts[histogram + 1]
        node, feature = divmod(histogram, len(numeric))
        if features[node] >= 0 or cuts.best[histogram] < floor[node]:
            continue
        features[node], cut = feature, first
        while cuts.scores[cut] < floor[node]:
            cut += 1
        lead = 0.0
        for at in range(first, stop):
            lead += bins.sums[at, COUNT] if cuts.left[at] else -bins.sums[at, COUNT]
        swapped = lead > 0 or (lead == 0 and not cuts.left[first])
        for at in range(first, stop):
            gap = bins.low[at] == GAP
            if numeric[feature]:
                left = cuts.left[cut] if gap else at <= cut
            else:
                left = cuts.left[at] != swapped
            add(sides[node, 0 if left else 1], bins.sums[at], 1.0)
            members[at] = left and not gap
            gaps_left[node] |= left and gap
        if numeric[feature]:
            lower, upper = bins.high[cut], bins.low[cut + 1] if cut + 1 < stop else np.inf
            middle = lower / 2 + upper / 2
            thresholds[node] = middle if middle > lower else upper
            if bins.low[first] != GAP:
                gaps_left[node] = sides[node, 0, COUNT] >= sides[node, 1, COUNT]
