"""The bins that an engine counts rows into. All nodes share them, so that counts subtract.

They decide the speed, and never the split.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dmsql import kernels
from dmsql.algorithms.trees.search import Search
from dmsql.arrays import Floats, Ints
from dmsql.engines.source import Source
from dmsql.features import Profile
from dmsql.queries import tree_histograms as queries

SAMPLE_ROWS = 500
FEWEST_BINS, MOST_BINS = 32, 2040  # Just under a power of two, which DuckDB's arrays round up to.
_SLACK = 1e-3  # Of a bin's width: far more than rounding can move an edge.


@dataclass(frozen=True)
class Layout:
    """Each feature has a run of keys: one for its gaps, then one a category or a bin."""

    categories: Ints  # By feature, as are the next four.
    least: Floats
    greatest: Floats
    middle: Floats
    spread: Floats
    gapless: frozenset[int]
    repeats: bool  # Whether some numbers are common, so that a bin may hold only one.
    narrow: bool  # Whether a GROUP BY for each feature would repay its planning.
    half: int  # The finest bins on each side of the middle.
    step: int = 1  # How many of those make one bin. A power of two, which changes no rounding.

    @classmethod
    def sampled(cls, rows: Source, count: int, search: Search, profiles: Sequence[Profile]) -> Self:
        sample = rows.query(queries.sample(SAMPLE_ROWS / count)).collect()
        columns = [column.drop_nulls() for column in sample.get_columns()[: len(profiles)]]
        low, middle, high = np.array(
            [[column.quantile(q) or 0.0 for column in columns] for q in (0.1, 0.5, 0.9)]
        )
        least, greatest = np.array([(each.low, each.high) for each in profiles]).T
        # Where one tail is far longer, the geometric mean leaves the other enough bins.
        below, above = middle / 2 - low / 2, high / 2 - middle / 2
        reach = greatest / 2 - least / 2
        spreads = [np.sqrt(below) * np.sqrt(above), below + above, reach]
        spread = np.select([each > 0 for each in spreads], spreads, 1.0)
        # PostgreSQL refuses a quotient that underflows.
        spread = 2 * np.fmax(spread, reach * 1e-290).clip(1e-300, 1e300)
        repeats = any(
            numeric and column.n_unique() < 0.8 * len(column)
            for numeric, column in zip(search.numeric, columns, strict=True)
        )
        gapless = frozenset(j for j, each in enumerate(profiles) if each.count == count)
        half = int(np.clip(2 * np.sqrt(count), FEWEST_BINS, MOST_BINS)) // 2
        narrow = len(profiles) <= min(max(count / 2000, 16), 256)
        return cls(
            search.categories, least, greatest, middle, spread, gapless, repeats, narrow, half
        )

    @property
    def bins(self) -> int:
        """Of each number."""
        return 2 * self.half // self.step + 1

    @cached_property
    def starts(self) -> Ints:
        """The first key of each feature, and then the number of keys."""
        sizes = 1 + np.where(self.categories, self.categories, self.bins)
        return np.append(0, np.cumsum(sizes))

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def features(self, keys: Ints) -> Ints:
        return np.searchsorted(self.starts, keys, "right") - 1

    def coarser(self) -> Self:
        return replace(self, step=2 * self.step)

    def coarser_keys(self, keys: Ints) -> Ints:
        """What the rows that have these keys get in the `coarser` layout."""
        feature = self.features(keys)
        code = keys - self.starts[feature] - 1  # A gap's is -1, and so is -1 // 2.
        code = np.where(self.categories[feature], code, code // 2)
        return np.asarray(self.coarser().starts[feature] + 1 + code)

    def binnings(self, features: Iterable[int]) -> list[queries.Binning]:
        center = (self.half + 0.5) / self.step
        half = np.where(self.categories, 0, self.half / self.step)
        gaps, keys = self.starts.tolist(), np.diff(self.starts).tolist()
        shapes = np.column_stack([half, self.middle, self.spread, half * self.spread]).tolist()
        return [queries.Binning(j, gaps[j], keys[j], center, *shapes[j]) for j in features]

    def bounds(self, keys: Ints) -> tuple[Floats, Floats]:
        """Limits to the values that have each key."""
        feature = self.features(keys)
        code = keys - self.starts[feature] - 1.0
        low = np.maximum(self._edge(feature, code - _SLACK, -np.inf), self.least[feature])
        high = np.minimum(self._edge(feature, code + 1 + _SLACK, np.inf), self.greatest[feature])
        is_range = (code >= 0) & (self.categories[feature] == 0)
        value = np.where(code < 0, kernels.tree_bins.GAP, code)
        return np.where(is_range, low, value), np.where(is_range, high, value)

    def _edge(self, feature: Ints, place: Floats, outwards: float) -> Floats:
        """The value at which the queries' formula for a number's key reaches `place`."""
        share = ((place * self.step - 0.5) / self.half - 1).clip(-1, 1)
        with np.errstate(divide="ignore", over="ignore"):
            offset = self.spread[feature] * (share / (1 - abs(share)))
            return np.asarray(np.nextafter(self.middle[feature] + offset, outwards))
