"""The passes of `split`: as queries, or by their kernels for rows that are in Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dmsql import kernels, syntax
from dmsql.arrays import Ints
from dmsql.engines.frame_source import FrameSource
from dmsql.engines.source import Source
from dmsql.features.feature import Feature, infinities, label
from dmsql.queries.metrics import COUNT
from dmsql.syntax import ROWS, Node, fill

if TYPE_CHECKING:
    from dmsql.kernels.split import Keys


LABEL, PART = "__dm_class", "__dm_part"
_BITS = 10  # Of a draw's 63, which give its bucket.
BUCKETS = 2**_BITS  # The equal pieces of each stratum's shuffle.

_KEY, _NUMBER, _DRAW, _STRATUM = "__dm_key", "__dm_key_number", "__dm_place", "__dm_stratum"
_PLACES = {
    "bucket": fill(f"{_STRATUM} * {BUCKETS} + CAST({_DRAW} >> {63 - _BITS} AS INTEGER)"),
    "draw": fill(_DRAW),
}
_SAME_DRAW = f"{_NUMBER} & {2**62 - 1}"  # The bits that the shuffle reads.
_FEW = 32  # Strata that take less time to test in turn than to join.
_NUMBERS = {
    "text": "__dm_text_number(CAST(:x AS VARCHAR))",
    "boolean": "CAST(CAST(:x AS INTEGER) AS BIGINT)",
    "integer": "CAST(:x AS BIGINT)",
    "number": "CAST(CAST(:x AS DECIMAL(38, 0)) % 4611686018427387904 AS BIGINT)",
    "date": "CAST(__dm_micros(:x) AS BIGINT)",
    "timestamp": "CAST(__dm_micros(:x) AS BIGINT)",
    "timestamptz": "CAST(__dm_utc_micros(:x) AS BIGINT)",
}


@dataclass(frozen=True, eq=False)
class Shuffle:
    key: str | None
    seed: int
    stratify: str | None
    labels: pl.Series | None = None  # Of the strata, from the rarest.
    mixed: bool = False  # Whether rows of different strata share a key.

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.key, self.stratify) if name is not None]

    def keyed(self, source: Source) -> Source:
        """The rows plus their key as a number, and their stratum. The passes take these."""
        rows = _with_number(source, self.key)
        if self.stratify is None or self.labels is None:
            return rows.appended({_STRATUM: fill("CAST(0 AS INTEGER)")})
        rows = rows.appended({LABEL: stratum_label(source, self.stratify)})
        rows = _with_stratum(rows, self.labels)
        return with_rarest_stratum(rows) if self.mixed else rows

    def histogram(self, keyed: Source) -> tuple[Ints, Ints]:
        """The buckets that have rows, in order, and how many each has."""
        if keyed.held:
            heights = kernels.split.histogram(self._keys(keyed.collect()), self._strata, _BITS)
            return np.flatnonzero(heights), heights[heights > 0]
        counts = self._drawn(keyed).select(_PLACES).aggregate(COUNT, ["bucket"]).sort("bucket")
        return counts["bucket"].to_numpy(), counts["count"].to_numpy()

    def within(self, keyed: Source, buckets: Ints) -> pl.DataFrame:
        """`bucket`, `draw` and `count`, in order, for each key in these buckets."""
        if keyed.held:
            is_wanted = np.zeros(self._strata * BUCKETS, np.bool_)
            is_wanted[buckets] = True
            found = kernels.split.within(self._keys(keyed.collect()), _BITS, is_wanted)
            near = keyed.replaced_by(pl.DataFrame(found, list(_PLACES), orient="row"))
        else:
            wanted = fill("bucket IN (:buckets)", buckets=buckets.tolist())
            near = self._drawn(keyed).select(_PLACES).filter(wanted)
        return near.aggregate(COUNT, list(_PLACES)).sort(list(_PLACES))

    def with_part(self, keyed: Source, limits: dict[int, list[int]]) -> Source:
        """Add PART, from 0. `limits` has, by stratum, the last draw of each part but the last."""
        if not limits:
            return keyed.appended({PART: syntax.literal(0)})
        lasts = np.array(list(limits.values())).T
        if isinstance(keyed, FrameSource):
            by_stratum = np.zeros((len(lasts), self._strata), np.int64)
            by_stratum[:, list(limits)] = lasts
            return keyed.computed(
                syntax.columns([_NUMBER, _STRATUM]),
                lambda rows: pl.DataFrame(
                    {PART: kernels.split.parts(self._keys(rows), by_stratum)}
                ),
                {PART: pl.Int32()},
                lambda: keyed,
            )
        named = {f"__dm_last_{position}": values for position, values in enumerate(lasts)}
        table, rows = pl.DataFrame({_STRATUM: list(limits), **named}), self._drawn(keyed)
        rows, ends = (rows, table.row(0)[1:]) if len(limits) == 1 else _paired(rows, table)
        passed = [fill(f"CAST({_DRAW} > :end AS INTEGER)", end=end) for end in ends]
        return rows.appended({PART: syntax.total(passed)})

    @property
    def _strata(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    def _keys(self, keyed: pl.DataFrame) -> Keys:
        return kernels.split.Keys(keyed[_NUMBER].to_numpy(), keyed[_STRATUM].to_numpy(), self.seed)

    def _drawn(self, keyed: Source) -> Source:
        """Add the key's place in the shuffle, which is the same for two rows only if the key is."""
        draw = fill(f"__dm_draw({_NUMBER}, CAST(:seed AS BIGINT))", seed=self.seed)
        if isinstance(keyed, FrameSource):  # Past the budget, and Polars has no such hash.
            keyed = keyed.only([_NUMBER, _STRATUM]).query(fill(f"SELECT * FROM {ROWS}"))
        return keyed.appended({_DRAW: draw})


def key_faults(source: Source, key: str) -> dict[str, Node]:
    x = label(source, key)
    gaps = f"The key {key!r} has gaps. Filter those rows out, or give them keys."
    faults = {gaps: fill(":x IS NULL", x=x), **infinities(source, [key])}
    if Feature.of(source, key).type == "number":
        x = fill("CAST(:x AS DOUBLE)", x=x)
        unfit = fill("floor(:x) <> :x OR abs(:x) >= :largest", x=x, largest=1e37)
        faults[f"The key {key!r} must be whole numbers, dates or text. Cast it to text."] = unfit
    return faults


def stratum_label(source: Source, name: str) -> Node:
    """Text, or where that would only cost time, an integer whose text sorts in the same way."""
    feature, x = Feature.of(source, name, categorical=True), syntax.column(name)
    if feature.type == "boolean":
        return fill("CAST(:x AS INTEGER)", x=x)
    return x if feature.type == "integer" else feature.read(source)


def has_mixed_keys(keyed: Source) -> bool:
    """Whether rows of different strata share a key."""
    mixed = fill(
        f"SELECT 1 AS mixed FROM {ROWS} GROUP BY {_SAME_DRAW} "
        f"HAVING min({_STRATUM}) < max({_STRATUM}) LIMIT 1"
    )
    return not keyed.only([_STRATUM, _NUMBER]).query(mixed).collect().is_empty()


def with_rarest_stratum(keyed: Source) -> Source:
    return keyed.with_columns({_STRATUM: fill(f"min({_STRATUM}) OVER (PARTITION BY {_SAME_DRAW})")})


def _with_number(source: Source, key: str | None) -> Source:
    if key is None:
        return source.numbered(_NUMBER, instead="key")
    is_wide = source.schema[key] in (pl.UInt64, pl.Int128)
    kind, x = "number" if is_wide else Feature.of(source, key).type, syntax.column(key)
    if not (isinstance(source, FrameSource) and kind in ("text", "number")):
        return source.appended({_NUMBER: fill(_NUMBERS[kind], x=x)})

    # Polars has no md5 and no wide remainder, so such keys visit DuckDB.
    number = {_NUMBER: fill(_NUMBERS[kind], x=syntax.column(_KEY))}
    tree = fill(f"SELECT :number FROM {ROWS}", number=number)
    return source.computed(
        {_KEY: x if source.schema[key].is_float() else fill("CAST(:x AS VARCHAR)", x=x)},
        lambda keys: FrameSource(keys, source.origin).query(tree).collect(),
        {_NUMBER: pl.Int64()},
        lambda: source,
    )


def _with_stratum(rows: Source, labels: pl.Series) -> Source:
    """Add the position of LABEL among the labels, of which one may be a gap."""
    ranks = labels.to_frame().with_columns(__dm_rank=pl.int_range(pl.len()))
    gap = labels.is_null().arg_max() or 0
    rows, [rank] = _paired(rows, ranks.drop_nulls())
    return rows.appended({_STRATUM: fill("CAST(coalesce(:x, :gap) AS INTEGER)", x=rank, gap=gap)})


def _paired(rows: Source, table: pl.DataFrame) -> tuple[Source, Sequence[Node]]:
    """The table's other columns, for the row whose first column matches the one of that name."""
    key, *others = table
    x = syntax.column(key.name)
    if len(key) > _FEW:
        return rows.looked_up(x, table), [syntax.column(values.name) for values in others]
    tests = [fill(":x = :value", x=x, value=value) for value in key]
    return rows, [syntax.case(zip(tests, values, strict=True)) for values in others]
