"""What the training rows hold: counts, extremes and moments, and the categories."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from dmsql import syntax
from dmsql.engines.source import Source
from dmsql.errors import InvalidData, TooLarge
from dmsql.features.encoding import for_each
from dmsql.features.feature import Feature, infinite
from dmsql.syntax import fill

MAX_CATEGORIES = 100_000
_FEW_CATEGORIES = 50  # So few are never taken for an identifier.
LARGEST = 1e150  # Past this, a square overflows.


class _Measure(NamedTuple):
    sql: str
    of_series: Callable[[pl.Series], Any]
    ranks: bool = False


def _quantile(share: float) -> _Measure:
    return _Measure(f"quantile_cont(:x, {share})", lambda x: x.quantile(share, "linear"), True)


_MEASURES = {
    "count": _Measure("count(:x)", pl.Series.count),
    "low": _Measure("min(:x)", pl.Series.min),
    "high": _Measure("max(:x)", pl.Series.max),
    "mean": _Measure("avg(__dm_tame(:x))", pl.Series.mean),
    "deviation": _Measure("stddev_samp(__dm_tame(:x))", pl.Series.std),
    "median": _quantile(0.5),
    "lower_quartile": _quantile(0.25),
    "upper_quartile": _quantile(0.75),
}


@dataclass(frozen=True)
class Profile:
    """Of one column's values. What was not asked for, or is undefined, is NaN."""

    count: int  # The rows that have a value.
    low: float = math.nan
    high: float = math.nan
    mean: float = math.nan
    deviation: float = math.nan
    median: float = math.nan
    lower_quartile: float = math.nan
    upper_quartile: float = math.nan
    categories: Mapping[str, int] = field(default_factory=dict)  # Their counts, in text order.


def profile(
    rows: Source, features: Mapping[str, Feature], wanted: Sequence[str]
) -> tuple[int, dict[str, Profile]]:
    """In one pass: the number of rows, and a profile of each column, without its categories."""
    asked = {
        column: [] if feature.is_category else ["low", "high", *wanted]
        for column, feature in features.items()
    }
    count, found = _of_frame(rows.collect(), asked) if rows.held else _in_engine(rows, asked)
    profiles = {}
    for column, values in zip(features, found, strict=True):
        defined = {measure: value for measure, value in values.items() if value is not None}
        profiles[column] = each = Profile(**defined)
        if math.isinf(max(-each.low, each.high)):
            raise InvalidData(infinite(features[column].name))
        if wanted:
            refuse_unsquarable(features[column].name, each)
    return count, profiles


def _in_engine(rows: Source, asked: Mapping[str, list[str]]) -> tuple[int, list[dict[str, Any]]]:
    measures = {
        f"{column} {name}": fill(_MEASURES[name].sql, x=syntax.column(column))
        for column, names in asked.items()
        for name in ["count", *names]
    }
    found = rows.aggregate({"rows": fill("count(*)"), **measures}).row(0, named=True)
    return found["rows"], [
        {name: found[f"{column} {name}"] for name in ["count", *names]}
        for column, names in asked.items()
    ]


def _of_frame(
    rows: pl.DataFrame, asked: Mapping[str, list[str]]
) -> tuple[int, list[dict[str, Any]]]:
    """Column by column, because planning an expression for each measure takes longer."""

    def measure(column: str) -> dict[str, Any]:
        values = rows[column]
        if any(_MEASURES[name].ranks for name in asked[column]):
            values = values.drop_nulls().rechunk()  # Or else Polars sorts, rather than selects.
        return {name: _MEASURES[name].of_series(values) for name in ["count", *asked[column]]}

    return rows.height, for_each(measure, list(asked), rows.height)


def refuse_unsquarable(name: str, found: Profile) -> None:
    if max(-found.low, found.high) >= LARGEST or 0 < found.high - found.low < 1 / LARGEST:
        raise InvalidData(
            f"The column {name!r} runs from {found.low:g} to {found.high:g}, whose "
            "squares float64 cannot hold. Change its unit."
        )


def count_categories(rows: Source, column: str, name: str) -> dict[str, int]:
    counts = rows.aggregate({"count": fill("count(*)")}, [column], limit=MAX_CATEGORIES + 2)
    counts = counts.drop_nulls()
    if counts.height > MAX_CATEGORIES:
        raise TooLarge(
            f"The column {name!r} has more than {MAX_CATEGORIES:,} different values, so it must "
            "be an identifier. Leave it out, or group its values."
        )
    return dict(counts.sort(column).rows())


def refuse_numbers_as_text(name: str, counts: Mapping[str, int]) -> None:
    values = pl.Series(list(counts), dtype=pl.String)
    numbers = values.str.strip_chars().str.replace_all(",", "").cast(pl.Float64, strict=False)
    is_number = numbers.is_finite().fill_null(False)
    numeric = sum(count for count, flag in zip(counts.values(), is_number, strict=True) if flag)
    if 2 * numeric > sum(counts.values()):
        others = values.filter(~is_number)
        stray = f", though {others[0]!r} is not one" if len(others) else ""
        raise InvalidData(
            f"The column {name!r} is text, but its values are mostly numbers{stray}. Cast it to a "
            f"number if they are amounts, or pass categorical=[{name!r}] if they are codes."
        )


def refuse_identifier(name: str, counts: Mapping[str, int], rows: int) -> None:
    if len(counts) > max(_FEW_CATEGORIES, rows / 2):
        raise InvalidData(
            f"The column {name!r} has {len(counts):,} different values in {rows:,} rows, so it "
            f"must be an identifier. Leave it out, or pass categorical=[{name!r}] if it is not."
        )


def refuse_unportable_codes(name: str, counts: Mapping[str, int]) -> None:
    """Outside this range, each engine spells a float in its own way."""
    for code in counts:
        if not (code.lstrip("-").isdigit() or 1e-3 <= abs(float(code)) < 1e7):
            raise InvalidData(f"The value {code} in {name!r} is no code. Cast the column to text.")
