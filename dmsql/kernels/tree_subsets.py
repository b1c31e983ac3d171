"""The best subset of a feature's categories to send left. Gaps are one more category."""

import numpy as np

from dmsql.arrays import Flags, Floats
from dmsql.kernels.compiler import kernel, leaf
from dmsql.kernels.ordering import sort_pairs
from dmsql.kernels.tree_bins import Bins, Cuts, add_up
from dmsql.kernels.tree_scores import (
    COUNT,
    SQUARES,
    SSD,
    Judge,
    add,
    allowed,
    channels,
    clear,
    score,
)

EXHAUSTIVE = 12
"""With three classes or more, every subset of up to this many categories is tried."""


@leaf
def score_subsets(
    judge: Judge,
    bins: Bins,
    numeric: Flags,
    tolerance: Floats,
    cuts: Cuts,
    blocked: Flags,
    scratch: Floats,
    order: Floats,
) -> None:
    """Give each category histogram its best subset, and mark those where `min_leaf` bars it."""
    left, total = scratch[0], scratch[1]
    for histogram in range(len(bins.starts) - 1):
        first, stop = bins.starts[histogram], bins.starts[histogram + 1]
        node, feature = divmod(histogram, len(numeric))
        if stop - first < 2 or numeric[feature]:
            continue
        add_up(bins, first, stop, total)
        sums, chosen = bins.sums[first:stop], cuts.left[first:stop]
        if channels(judge, total) > 2 and len(sums) <= EXHAUSTIVE:
            best = _every_subset(judge, sums, total, tolerance[node], chosen, left)
        else:
            best, barred = _ranked_subsets(judge, sums, total, tolerance[node], chosen, left, order)
            blocked[histogram] = barred > best + tolerance[node]
        cuts.scores[first] = cuts.best[histogram] = best


@leaf
def _every_subset(
    judge: Judge, sums: Floats, total: Floats, tolerance: float, chosen: Flags, left: Floats
) -> float:
    """Visit the subsets in Gray code order, so that each step moves one category."""
    clear(left)
    best, subset, winner = -np.inf, 0, 0
    for step in range(1, 1 << (len(sums) - 1)):
        moved = 0
        while not step >> moved & 1:
            moved += 1
        subset ^= 1 << moved
        add(left, sums[moved], 1.0 if subset >> moved & 1 else -1.0)
        value = score(judge, left, total)
        if value > best + tolerance and allowed(judge, left, total):
            best, winner = value, subset
    for category in range(len(sums)):
        chosen[category] = winner >> category & 1
    return best


@leaf
def _ranked_subsets(
    judge: Judge,
    sums: Floats,
    total: Floats,
    tolerance: float,
    chosen: Flags,
    left: Floats,
    order: Floats,
) -> tuple[float, float]:
    """The best cut of the categories ranked by their mean, or by each class's share in turn.

    For a regression or two classes no other subset is better (Fisher; Breiman et al.), unless
    `min_leaf` bars a cut. The best score of those barred comes second.
    """
    means, ranked = order[0, : len(sums)], order[1, : len(sums)]
    best = barred = -np.inf
    grain = _grain(judge, total)
    for k in range(1, 1 + _rankings(judge, total)):
        for category in range(len(sums)):
            means[category] = np.rint(sums[category, k] / sums[category, COUNT] / grain)
            ranked[category] = category
        sort_pairs(means, ranked)
        clear(left)
        length = 0
        for place in range(len(sums) - 1):
            add(left, sums[int(ranked[place])], 1.0)
            value = score(judge, left, total)
            if not allowed(judge, left, total):
                barred = max(barred, value)
            elif value > best + tolerance:
                best, length = value, place + 1
        for place in range(len(sums) if length else 0):
            chosen[int(ranked[place])] = place < length
    return best, barred


@kernel
def score_small_subsets(
    judge: Judge, bins: Bins, blocked: Flags, tolerance: Floats, cuts: Cuts
) -> None:
    """Where `min_leaf` bars the best cut, try the subsets that only just reach it.

    If the best allowed subset is no cut of the ranking, moving some category would improve it
    but leave one side too small. So that side is its largest category plus fewer than `min_leaf`
    rows, and among such sets of one size, it has the highest sum or the lowest: a knapsack.
    """
    width, limit = bins.sums.shape[1], int(judge.min_leaf)
    total, left, packs = np.empty(width), np.empty(width), np.empty((limit, width))
    for histogram in range(len(blocked)):
        if not blocked[histogram]:
            continue
        first, stop = bins.starts[histogram], bins.starts[histogram + 1]
        add_up(bins, first, stop, total)
        sums, chosen = bins.sums[first:stop], cuts.left[first:stop]
        sizes, ranked = np.empty(len(sums)), np.empty(len(sums))
        for category in range(len(sums)):
            sizes[category], ranked[category] = sums[category, COUNT], category
        sort_pairs(sizes, ranked)
        taken = np.empty((len(sums), limit), np.bool_)
        margin = _grain(judge, total) * total[COUNT]
        best, slack = cuts.best[histogram], tolerance[histogram * len(tolerance) // len(blocked)]
        for attempt in range(2 * _rankings(judge, total)):
            k, sign = 1 + attempt // 2, 1 - attempt % 2 * 2
            for size in range(limit):  # A pack whose count is not its size is out of reach.
                clear(packs[size])
            last = rest = -1
            for place in range(len(sums)):
                for size in range(limit - 1, -1, -1):
                    taken[place, size] = False
                    if packs[size, COUNT] != size:
                        continue
                    clear(left)
                    add(left, packs[size], 1.0)
                    add(left, sums[int(ranked[place])], 1.0)
                    grown = int(left[COUNT])
                    if grown >= limit:
                        value = score(judge, left, total)
                        if value > best + slack and allowed(judge, left, total):
                            best, last, rest = value, place, size
                    elif (
                        packs[grown, COUNT] != grown or sign * (left[k] - packs[grown, k]) > margin
                    ):
                        clear(packs[grown])
                        add(packs[grown], left, 1.0)
                        taken[place, grown] = True
            for place in range(len(sums) - 1 if last >= 0 else -1, -1, -1):
                packed = place < last and taken[place, rest]
                chosen[int(ranked[place])] = packed or place == last
                rest -= int(sizes[place]) if packed else 0
        cuts.scores[first] = cuts.best[histogram] = best


@leaf
def _rankings(judge: Judge, total: Floats) -> int:
    """Two classes rank the categories the same way."""
    return channels(judge, total) if channels(judge, total) > 2 else 1


@leaf
def _grain(judge: Judge, total: Floats) -> float:
    """Means closer than this are equal, so that rounding never decides their order."""
    return 1e-11 * (np.sqrt(total[SQUARES] / total[COUNT]) if judge.criterion == SSD else 1.0)
