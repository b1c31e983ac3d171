"""A row's place in the shuffle, its stratum and its part, as expressions."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from dmsql import syntax
from dmsql.engines.frame_source import FrameSource
from dmsql.engines.source import Source
from dmsql.features.feature import Feature, infinities, label
from dmsql.syntax import ROWS, Node, fill

DRAW, LABEL, STRATUM, PART = "__dm_place", "__dm_class", "__dm_stratum", "__dm_part"
BUCKETS = 1024  # A stratum, as in __dm_bucket.
PLACES = {"bucket": fill(f"__dm_bucket({STRATUM}, {DRAW})"), "draw": fill(DRAW)}

_FEW = 32  # Strata that take less time to test in turn than to join.
_KEY, _NUMBER = "__dm_key", "__dm_key_number"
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
    strata: pl.Series | None = None  # The labels of `stratify`, from the rarest.
    mixed: bool = False  # Whether rows of different strata share a key.

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.key, self.stratify) if name is not None]

    def placed(self, source: Source) -> Source:
        """The rows plus DRAW and STRATUM."""
        rows = _shuffled(source, self.key, self.seed)
        if self.stratify is None or self.strata is None:
            return rows.appended({STRATUM: fill("CAST(0 AS INTEGER)")})
        rows = rows.appended({LABEL: stratum_label(source, self.stratify)})
        rows = _with_stratum(rows, self.strata)
        return with_rarest_stratum(rows) if self.mixed else rows


def key_faults(source: Source, key: str) -> dict[str, Node]:
    x = label(source, key)
    gaps = f"The key {key!r} has gaps. Filter those rows out, or give them keys."
    faults = {gaps: fill(":x IS NULL", x=x), **infinities(source, [key])}
    if Feature.of(source, key).type == "number":
        x = fill("CAST(:x AS DOUBLE)", x=x)
        unfit = fill("floor(:x) <> :x OR abs(:x) >= :largest", x=x, largest=1e37)
        faults[f"The key {key!r} must be whole numbers, dates or text. Cast it to text."] = unfit
    return faults


def _shuffled(source: Source, key: str | None, seed: int) -> Source:
    """The rows plus DRAW, which is the same for two rows only if their keys are."""
    if key is None:
        source, key, kind = source.numbered(_KEY, instead="key"), _KEY, "integer"
    elif source.schema[key] in (pl.UInt64, pl.Int128):
        kind = "number"
    else:
        kind = Feature.of(source, key).type
    x = syntax.column(key)
    draw = {DRAW: fill(f"__dm_draw({_NUMBER}, CAST(:seed AS BIGINT))", seed=seed)}
    if not isinstance(source, FrameSource):
        return source.appended({_NUMBER: fill(_NUMBERS[kind], x=x)}).appended(draw)

    # Polars has no md5 and no wide remainder, so such keys, and they alone, visit DuckDB.
    visits = kind in ("text", "number")
    number = {_NUMBER: fill(_NUMBERS[kind], x=syntax.column(_KEY))}

    def draws(keys: pl.DataFrame) -> pl.DataFrame:
        # Lazily, since small batches stay in the cache through all the steps of the hash.
        rows: Source = FrameSource(keys if visits else keys.lazy(), source.origin)
        rows = rows.query(fill(f"SELECT * FROM {ROWS}")) if visits else rows
        return rows.select(number).select(draw).collect().rechunk()

    if visits and not source.schema[key].is_float():
        x = fill("CAST(:x AS VARCHAR)", x=x)
    return source.computed({_KEY: x}, draws, {DRAW: pl.Int64()}, lambda: source)


def stratum_label(source: Source, name: str) -> Node:
    """Text, or where that would only cost time, an integer whose text sorts in the same way."""
    feature, x = Feature.of(source, name, categorical=True), syntax.column(name)
    if feature.type == "boolean":
        return fill("CAST(:x AS INTEGER)", x=x)
    return x if feature.type == "integer" else feature.read(source)


def _with_stratum(rows: Source, labels: pl.Series) -> Source:
    """Add STRATUM, the position of LABEL among the labels, of which one may be a gap."""
    ranks = labels.to_frame().with_columns(__dm_rank=pl.int_range(pl.len()))
    gap = labels.is_null().arg_max() or 0
    rows, [rank] = _paired(rows, ranks.drop_nulls())
    return rows.appended({STRATUM: fill("CAST(coalesce(:x, :gap) AS INTEGER)", x=rank, gap=gap)})


def has_mixed_keys(rows: Source) -> bool:
    """Whether rows of different strata share a key."""
    mixed = fill(
        f"SELECT 1 AS mixed FROM {ROWS} GROUP BY {DRAW} "
        f"HAVING min({STRATUM}) < max({STRATUM}) LIMIT 1"
    )
    return not rows.only([STRATUM, DRAW]).query(mixed).collect().is_empty()


def with_rarest_stratum(rows: Source) -> Source:
    return rows.with_columns({STRATUM: fill(f"min({STRATUM}) OVER (PARTITION BY {DRAW})")})


def with_part(rows: Source, limits: dict[int, list[int]]) -> Source:
    """Add PART, from 0. `limits` has, by stratum, the last draw of each part but the last."""
    table = pl.DataFrame({STRATUM: list(limits)}, {STRATUM: pl.Int32}).with_columns(
        pl.Series(f"__dm_last_{n}", lasts)
        for n, lasts in enumerate(zip(*limits.values(), strict=True))
    )
    rows, lasts = (rows, table.row(0)[1:]) if len(limits) == 1 else _paired(rows, table)
    passed = [fill(f"CAST({DRAW} > :last AS INTEGER)", last=last) for last in lasts]
    return rows.appended({PART: syntax.total(passed) if passed else syntax.literal(0)})


def _paired(rows: Source, table: pl.DataFrame) -> tuple[Source, Sequence[Node]]:
    """The table's other columns, for the row whose first column matches the one of that name."""
    key, *others = table
    x = syntax.column(key.name)
    if len(key) > _FEW:
        return rows.looked_up(x, table), [syntax.column(values.name) for values in others]
    tests = [fill(":x = :value", x=x, value=value) for value in key]
    return rows, [syntax.case(zip(tests, values, strict=True)) for values in others]
