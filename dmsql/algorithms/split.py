"""Splitting rows into parts for training, validation and testing.

Each key gets a draw, its place in a seeded shuffle. A part is a range of draws within each
stratum, so once the limits are known it is a plain filter, and nothing is ever sorted.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate

import numpy as np
import polars as pl

from dmsql import arguments, syntax
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Rows, Source
from dmsql.errors import InvalidArgument, InvalidData, TooLarge
from dmsql.queries import split as queries
from dmsql.queries.metrics import COUNT
from dmsql.queries.split import BUCKETS, LABEL, PART, Shuffle
from dmsql.syntax import fill

MAX_STRATA = 1_000
_ROW_BYTES = 44  # A key and a label, and the number and the stratum made from them.
_WIDE = 10  # Columns. Past so many, DuckDB's slow hash costs less than a second copy of them.
_SLACK = 1 + 1e-12  # In floats, 100 * 0.29 falls just short of 29.


def split(
    data: Data,
    shares: Sequence[float] = (0.7, 0.3),
    *,
    key: str | None = None,
    stratify: str | None = None,
    seed: int = 0,
) -> tuple[Rows, ...]:
    """The rows in disjoint random parts, one a share, each in the order of the input.

    Rows with the same `key` stay together, and get the same part in any row order and on any
    engine. With `stratify`, each value of that column is split in the same shares.
    """
    source, shares = source_of(data), _checked(shares)
    seed = arguments.whole_number("seed", seed, 0, 2**32 - 1)
    key = None if key is None else source.column(key, "key")
    stratify = None if stratify is None else source.column(stratify, "stratify")
    once = threading.Lock()

    @cache
    def planned() -> Callable[[int], Source]:
        rows = source.steady() if key is None else source
        return _plan(rows, shares, Shuffle(key, seed, stratify))

    def part(position: int) -> Source:
        with once:  # Lazy parts may start at the same time, and must see the same rows.
            return planned()(position)

    parts = (partial(part, position) for position in range(len(shares)))
    return tuple(source.deferred(each, source.schema).result() for each in parts)


def _plan(source: Source, shares: Sequence[float], shuffle: Shuffle) -> Callable[[int], Source]:
    """Find where the parts end, and return what gives the part at a position."""
    is_frame = source.origin.kind == "frame"
    needed = syntax.columns(shuffle.columns) or {LABEL: syntax.literal(True)}
    with source.hold() if is_frame else source.hold_if_local(needed, _ROW_BYTES) as rows:
        if shuffle.key is not None:
            rows = rows.refusing(queries.key_faults(source, shuffle.key))
        if shuffle.stratify is not None:
            shuffle = replace(shuffle, labels=_strata(rows, shuffle.stratify))
        keyed = shuffle.keyed(rows)
        if len(shuffle.columns) == 2 and queries.has_mixed_keys(keyed):
            shuffle, keyed = replace(shuffle, mixed=True), queries.with_rarest_stratum(keyed)
        limits = _limits(keyed, shuffle, shares)

    def part(assigned: Source, position: int) -> Source:
        is_inside = fill(f"{PART} = :position", position=position)
        return assigned.only([*source.schema, PART]).filter(is_inside).only(list(source.schema))

    def assign(rows: Source) -> Source:
        return shuffle.with_part(shuffle.keyed(rows), limits)

    if is_frame:  # Which cannot change, so its parts share the one shuffle.
        return partial(part, shuffle.with_part(keyed, limits))
    if shuffle.mixed:  # A row's stratum depends on rows in other batches.
        return partial(part, assign(source))
    light = len(source.schema) > _WIDE
    return lambda position: source.mapped(lambda rows: part(assign(rows), position), light)


def apportion(sizes: dict[int, int], shares: Sequence[float]) -> dict[int, list[int]]:
    """By stratum, the rows of each part: within one of its share, and exact over all strata.

    Each part gets its share rounded down, and the first at least one row. A stratum's spare rows
    go one each to the parts that are owed the most, which is Ryser's way to meet both margins.
    """
    counts = {
        stratum: [
            max(math.floor(size * share * _SLACK), int(j == 0)) for j, share in enumerate(shares)
        ]
        for stratum, size in sizes.items()
    }
    total = sum(sizes.values())
    marks = [math.floor(total * reach * _SLACK + 0.5) for reach in accumulate(shares, initial=0)]
    owed = np.diff(marks) - np.sum(list(counts.values()), axis=0, dtype=int)
    for stratum in sorted(sizes, key=lambda stratum: (sizes[stratum], stratum)):
        size, sure = sizes[stratum], np.array(counts[stratum])
        if sure.sum() > size:  # The first part's one row, where its share is next to nothing.
            counts[stratum] = np.diff(np.minimum(sure.cumsum(), size), prepend=0).tolist()
            continue
        quotas = size * np.array(shares)
        claims = np.lexsort([np.floor((sure - quotas) * 1e6 + 0.5), -owed, sure > quotas * _SLACK])
        for j in claims[: size - sure.sum()]:
            counts[stratum][j] += 1
            owed[j] -= 1
    return counts


def _checked(shares: Sequence[float]) -> list[float]:
    given = list(shares) if isinstance(shares, Sequence | np.ndarray) else []
    numbers = [arguments.number("A share", share, 0, 1) for share in given]
    if len(numbers) < 2 or min(numbers) == 0 or abs(sum(numbers) - 1) >= 1e-9:
        raise InvalidArgument(
            "shares must be two or more positive numbers that add up to 1, such as (0.7, 0.3), "
            f"not {shares!r}."
        )
    return [number / sum(numbers) for number in numbers]


def _strata(rows: Source, name: str) -> pl.Series:
    """The column's labels, from the rarest."""
    labels = rows.select({LABEL: queries.stratum_label(rows, name)})
    sizes = labels.aggregate(COUNT, [LABEL], limit=MAX_STRATA + 1)
    if sizes.height > MAX_STRATA:
        raise TooLarge(
            f"stratify: {name!r} has more than {MAX_STRATA:,} different values. Group them first."
        )
    return sizes.sort("count", pl.col(LABEL).cast(pl.String), nulls_last=True)[LABEL]


def _limits(keyed: Source, shuffle: Shuffle, shares: Sequence[float]) -> dict[int, list[int]]:
    """By stratum, the last draw of each part but the last.

    A histogram finds the bucket in which a part ends, and that bucket's keys find the place.
    """
    buckets, heights = shuffle.histogram(keyed)
    if len(buckets) == 0:
        return {}
    reach, (strata, places) = heights.cumsum(), np.unique(buckets // BUCKETS, return_index=True)
    sizes = dict(zip(strata.tolist(), np.add.reduceat(heights, places).tolist(), strict=True))
    counts = np.array(list(apportion(sizes, shares).values()))

    # Rows are counted through all the strata in turn. A part ends just before its `ends` row.
    ends = counts.cumsum().reshape(counts.shape)
    starts, stops, ends = ends[:, :1] - counts[:, :1], ends[:, -1:], ends[:, :-1]
    probes = np.minimum(ends, stops - 1)
    wanted = np.unique(np.searchsorted(reach, probes, side="right"))
    owners, found, weights = (x.to_numpy() for x in shuffle.within(keyed, buckets[wanted]))
    if weights.sum() != heights[wanted].sum():
        raise InvalidData("The table changed while it was being split. Run again, or on a copy.")
    passed_over = reach[wanted] - heights[wanted].cumsum()  # The rows of the other buckets.
    firsts = weights.cumsum() - weights + passed_over[np.searchsorted(buckets[wanted], owners)]

    # A key's rows go to the part that holds their middle, and a stratum's first to the first.
    at = np.searchsorted(firsts, probes, side="right") - 1
    is_past = (2 * firsts[at] + weights[at] > 2 * ends) & (firsts[at] > starts)
    return dict(zip(sizes, (found[at] - is_past).tolist(), strict=True))
