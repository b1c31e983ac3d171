"""How good a split is, and how good one inside a bin could be.

Rows are known by their sums, which add up: the count, then either one count a class or, for a
regression, the sums of the residuals, of their sizes and of their squares.
A split's score is its gain plus a constant of the node.
"""

from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats
from dmsql.kernels.compiler import leaf

ENTROPY, GINI, SSD = range(3)
COUNT, RESIDUALS, SIZES, SQUARES = range(4)

_COUNTS = np.arange(1 << 16, dtype=np.float64)
N_LOG_N = _COUNTS * np.log2(np.maximum(_COUNTS, 1))
"""Looking n log n up is several times faster than computing it."""


class Judge(NamedTuple):
    criterion: int
    min_leaf: float
    n_log_n: Floats


@leaf
def _n_log_n(judge: Judge, n: float) -> float:
    if n < len(judge.n_log_n):
        return float(judge.n_log_n[np.uint32(n)])
    return float(n * np.log2(n))


@leaf
def channels(judge: Judge, sums: Floats) -> int:
    """How many of the sums after the count a score depends on."""
    return 1 if judge.criterion == SSD else len(sums) - 1


@leaf
def allowed(judge: Judge, left: Floats, total: Floats) -> bool:
    return bool(min(left[COUNT], total[COUNT] - left[COUNT]) >= judge.min_leaf)


@leaf
def score(judge: Judge, left: Floats, total: Floats) -> float:
    """The score of sending `left` one way and the rest of `total` the other."""
    before, after = left[COUNT], total[COUNT] - left[COUNT]
    first = second = 0.0
    if judge.criterion == ENTROPY:
        for k in range(1, len(left)):
            first += _n_log_n(judge, left[k])
            second += _n_log_n(judge, total[k] - left[k])
        return (first - _n_log_n(judge, before)) + (second - _n_log_n(judge, after))
    for k in range(1, 1 + channels(judge, left)):
        first += left[k] ** 2
        second += (total[k] - left[k]) ** 2
    return float(first / max(before, 1.0) + second / max(after, 1.0))


@leaf
def ceiling(judge: Judge, left: Floats, inside: Floats, total: Floats) -> float:
    """No score is higher for `left` plus any of the rows `inside`, from none to all."""
    before, rows = left[COUNT], inside[COUNT]
    if before + rows < judge.min_leaf or total[COUNT] - before < judge.min_leaf:
        return -np.inf
    if judge.criterion == ENTROPY:
        return _entropy_ceiling(judge, left, inside, total)
    return min(_farthest_from_mean(judge, left, inside, total), _apart(judge, left, inside, total))


@leaf
def _entropy_ceiling(judge: Judge, left: Floats, inside: Floats, total: Floats) -> float:
    """The terms for the sizes of the sides lie at most `sag` under their chord.

    With the chord in their place, the score is a sum of one convex term a class, and each is
    largest at an end. That spares a visit to all the 2^classes corners of the bin.
    """
    before, after, rows = left[COUNT], total[COUNT] - left[COUNT], inside[COUNT]
    sizes = _n_log_n(judge, before) + _n_log_n(judge, after)
    slope = (_n_log_n(judge, before + rows) + _n_log_n(judge, after - rows) - sizes) / rows
    # n log2 n has curvature 1.45 / n, and never sags by more than 0.54 of the span.
    sag = rows * min(
        1.08, 0.19 * rows * (total[COUNT] - rows + 1) / (before * (after - rows) + 1e-9)
    )
    highest = sag - sizes
    for k in range(1, len(left)):
        right = total[k] - left[k]
        none = _n_log_n(judge, left[k]) + _n_log_n(judge, right)
        every = _n_log_n(judge, left[k] + inside[k]) + _n_log_n(judge, right - inside[k])
        highest += max(none, every - slope * inside[k])
    return float(highest)


@leaf
def _farthest_from_mean(judge: Judge, left: Floats, inside: Floats, total: Floats) -> float:
    """The gain grows with the square of the left side's residuals. Gini is SSD on 0/1 columns."""
    n, rows = total[COUNT], inside[COUNT]
    squares = unsplit = 0.0
    for k in range(1, 1 + channels(judge, left)):
        mean = total[k] / n
        if judge.criterion == GINI:
            up, down = inside[k] * (1 - mean), (rows - inside[k]) * mean
        else:
            up = (inside[SIZES] + inside[k]) / 2 + rows * abs(mean)
            down = (inside[SIZES] - inside[k]) / 2 + rows * abs(mean)
        residuals = left[k] - left[COUNT] * mean
        squares += max(residuals + up, down - residuals) ** 2
        unsplit += total[k] * mean
    fewest, most = max(left[COUNT], judge.min_leaf), min(left[COUNT] + rows, n - judge.min_leaf)
    return float(unsplit + squares * n / min(fewest * (n - fewest), most * (n - most)))


@leaf
def _apart(judge: Judge, left: Floats, inside: Floats, total: Floats) -> float:
    """Giving each row inside a leaf of its own beats any split. This is tight at the ends."""
    first = second = 0.0
    for k in range(1, 1 + channels(judge, left)):
        first += left[k] ** 2
        second += (total[k] - left[k] - inside[k]) ** 2
    after = total[COUNT] - left[COUNT] - inside[COUNT]
    own = inside[COUNT if judge.criterion == GINI else SQUARES]
    return float(first / max(left[COUNT], 1.0) + second / max(after, 1.0) + own)


@leaf
def add(into: Floats, sums: Floats, times: float) -> None:
    for k in range(len(into)):
        into[k] += times * sums[k]


@leaf
def clear(sums: Floats) -> None:
    for k in range(len(sums)):
        sums[k] = 0.0
