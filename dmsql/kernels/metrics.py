"""The regression metrics and the counts at each cutoff, each in one pass."""

from collections.abc import Callable

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels import threads
from dmsql.kernels.compiler import kernel

_RUN = 4096  # Short sums lose few digits.
_BLOCK = 30 * _RUN


def regression(read: Callable[[int, int], list[Floats]], rows: int) -> dict[str, float]:
    """The metrics, NaN where undefined, and the largest size of a value in each column.

    `read(start, stop)` gives those rows' actual and predicted values.
    """
    sums = np.empty((-(-rows // _RUN), 10))

    def add(start: int, stop: int) -> None:
        actual, predicted = pair = read(start, stop)
        for values in pair:
            values.flags.writeable = False  # One array type, so one compilation.
        _sum_runs(actual, predicted, sums[start // _RUN :])

    threads.map_blocks(add, rows, _BLOCK)
    largest = sums[:, 8:].max(axis=0, initial=0)
    counts, errors, sizes, shares, squares, origins, offsets, spreads = sums[sums[:, 0] > 0, :8].T
    with np.errstate(all="ignore"):
        count, sse = counts.sum(), squares.sum()
        means = origins - origins[:1] + offsets / counts
        between = counts * (means - (counts * means).sum() / count) ** 2
        ssd = (spreads - offsets * (offsets / counts) + between).sum()
        return {
            "count": int(count),
            "me": errors.sum() / count,
            "mae": sizes.sum() / count,
            "mape": 100 * shares.sum() / count,
            "rmse": np.sqrt(sse / count),
            "sse": sse,
            "r2": 1 - sse / ssd if ssd > 0 else np.nan,
            "largest_actual": largest[0],
            "largest_predicted": largest[1],
        }


def at_or_above(scores: Floats, positives: Floats) -> tuple[Floats, Ints, Ints]:
    """Each distinct score, and how many of either sorted array reach it. Overwrites `scores`."""
    calls, hits = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64)
    found = _merge(scores, positives, calls, hits)
    return scores[:found], calls[:found], hits[:found]


@kernel
def _merge(scores: Floats, positives: Floats, calls: Ints, hits: Ints) -> int:
    found = below = 0
    for row in range(len(scores)):
        score = scores[row]
        if found == 0 or score != scores[found - 1]:
            scores[found], calls[found] = score, len(scores) - row
            hits[found] = len(positives) - below
            found += 1
        # The positives are among the scores, so each is passed at a row of its own.
        if below < len(positives):
            below += positives[below] == score
    return found


@kernel
def _sum_runs(actual: Floats, predicted: Floats, sums: Floats) -> None:
    """Actual values are summed as offsets from the run's first, so that a constant gives 0."""
    for run in range(-(-len(actual) // _RUN)):
        count = errors = sizes = shares = squares = origin = offsets = spreads = 0.0
        largest_actual = largest_predicted = 0.0
        truths, guesses = actual[run * _RUN :][:_RUN], predicted[run * _RUN :][:_RUN]
        for row in range(len(truths)):
            truth, guess = truths[row], guesses[row]
            largest_actual = abs(truth) if abs(truth) > largest_actual else largest_actual
            largest_predicted = abs(guess) if abs(guess) > largest_predicted else largest_predicted
            error = guess - truth
            if np.isnan(error):
                continue
            origin = truth if count == 0 else origin
            count += 1
            errors += error
            sizes += abs(error)
            shares += abs(error / truth) if truth != 0 else np.nan
            squares += error * error
            offsets += truth - origin
            spreads += (truth - origin) * (truth - origin)
        sums[run, 0], sums[run, 1], sums[run, 2], sums[run, 3] = count, errors, sizes, shares
        sums[run, 4], sums[run, 5], sums[run, 6], sums[run, 7] = squares, origin, offsets, spreads
        sums[run, 8], sums[run, 9] = largest_actual, largest_predicted
