"""Choosing k: k-means at each of several, and where more clusters stop paying."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from dmsql import arguments, progress
from dmsql.algorithms.kmeans.fitting import Search, Starts, training_rows
from dmsql.algorithms.kmeans.held_rows import Members
from dmsql.algorithms.kmeans.lloyd import MAX_CLUSTERS, lloyd
from dmsql.algorithms.kmeans.silhouette import SILHOUETTE_SAMPLE, silhouettes
from dmsql.arrays import Floats
from dmsql.engines.inputs import Data
from dmsql.engines.source import Names
from dmsql.errors import InvalidArgument


def elbow(
    data: Data,
    features: Names,
    *,
    k: Iterable[int] = range(1, 11),
    scale: str | None = "zscore",
    init: str = "k-means++",
    restarts: int = 10,
    max_iter: int = 300,
    tol: float = 0,
    missing: str = "error",
    categorical: Names | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """A row for each k: `k`, `wss`, `bss`, `tss`, `silhouette`, and `chosen` at the elbow.

    On a table larger than the start sample, the centroids come from the sample and the sums from
    all the rows. The other options are those of `kmeans`.
    """
    ks = _values(k)
    max_iter = arguments.whole_number("max_iter", max_iter)
    tol = arguments.number("tol", tol, high=1)
    starts = Starts.of(init, restarts, seed, ks[-1])
    with training_rows(
        data, features, caller="elbow", scale=scale, missing=missing, categorical=categorical
    ) as training:
        search = Search(training, starts)
        steps = 1 if search.sampled else max_iter
        tallies = []
        with progress.bar("elbow", len(ks)) as bar:
            for each in ks:
                tallies.append(lloyd(*search.start(each), steps, tol, by_size=True).tally)
                bar.update()
        sample = search.sample.thinned(SILHOUETTE_SAMPLE, starts.seed)
    centroids = [tally.means[tally.largest_first] for tally in tallies]
    widths = silhouettes(sample, [Members.of(sample.columns, each).labels for each in centroids])
    wss, bss = np.transpose([(tally.wss, tally.bss) for tally in tallies])
    return pl.DataFrame(
        {
            "k": ks,
            "wss": wss,
            "bss": bss,
            "tss": wss + bss,
            "silhouette": pl.Series(widths, dtype=pl.Float64),
            "chosen": np.arange(len(ks)) == _bend(ks, wss),
        }
    )


def _values(k: Iterable[int]) -> list[int]:
    values = k if isinstance(k, Iterable) and not isinstance(k, str) else []
    ks = sorted({arguments.whole_number("k", each, high=MAX_CLUSTERS) for each in values})
    if not ks:
        raise InvalidArgument(f"k must list the values to try, such as range(1, 11), not {k!r}.")
    return ks


def _bend(ks: list[int], wss: Floats) -> int:
    """Where WSS lies farthest below the line between its ends: the smallest k among equals."""
    below = np.interp(ks, [ks[0], ks[-1]], [wss[0], wss[-1]]) - wss
    return int(np.argmax(below >= below.max() - 1e-9 * wss[0]))
