"""Removing outliers, and turning categories into numbers from a lookup table."""

import math

import polars as pl

from dmsql import arguments, syntax
from dmsql.algorithms.scaling import numeric_columns
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names, Rows, Source, listing
from dmsql.errors import InvalidData, TooLarge
from dmsql.features import Feature, Profile, profiles
from dmsql.queries.metrics import COUNT
from dmsql.syntax import Node, fill

MAX_LOOKUP = 1_000_000

_THRESHOLDS = {"iqr": 1.5, "zscore": 3}
_MEASURES = {"iqr": ["lower_quartile", "upper_quartile"], "zscore": ["mean", "deviation"]}
_INSIDE = "coalesce(:x BETWEEN :low AND :high, true)"
_KEY = "__dm_key"


def remove_outliers(
    data: Data, columns: Names, *, method: str = "iqr", threshold: float | None = None
) -> Rows:
    """The rows with no outlier in any of the columns. A gap is no outlier.

    An outlier is more than `threshold` (1.5) interquartile ranges outside the quartiles, or with
    `method="zscore"`, more than `threshold` (3) standard deviations from the mean.
    """
    source, usual = source_of(data), _THRESHOLDS[arguments.one_of("method", method, _THRESHOLDS)]
    reach = arguments.number("threshold", usual if threshold is None else threshold)
    chosen = {f"x{n}": feature for n, feature in enumerate(numeric_columns(source, columns))}
    values = {column: feature.read(source) for column, feature in chosen.items()}

    def kept() -> Source:
        with source.hold_if_local(values, row_bytes=8 * len(values)) as rows:
            found = profiles.profile(rows, chosen, _MEASURES[method])[1]
        inside = []
        for column, each in found.items():
            low, high = _fences(each, reach)
            if each.low < each.high and (each.low < low or each.high > high):
                inside.append(fill(_INSIDE, x=values[column], low=low, high=high))
        return source.mapped(lambda rows: rows.filter(syntax.all_of(inside)), light=True)

    return source.deferred(kept, source.schema).result()


def translate(data: Data, column: str, lookup: Data) -> Rows:
    """The rows, plus the numbers that `lookup` gives for the value in `column`. A gap gets NULL."""
    source, table = source_of(data), source_of(lookup)
    name, own_name = source.column(column), table.column(column, "lookup")
    added = _numbers_in(table, own_name)
    source.require_new(added, "Rename it, or the lookup's.")
    as_integers = all(
        dtype.is_signed_integer() for dtype in (source.schema[name], table.schema[own_name])
    )
    key = _key(source, name, as_integers)
    entries = _entries(table, _key(table, own_name, as_integers), added, own_name)

    def translated() -> Source:
        found = source.select({_KEY: key}).aggregate(COUNT, [_KEY], limit=entries.height + 1000)
        absent = found.drop_nulls().join(entries, _KEY, how="anti")[_KEY].sort()
        if len(absent):
            raise InvalidData(
                f"The lookup has no row for {listing(absent.to_list())}, found in {name!r}. "
                "Add them to it, or filter those rows out."
            )
        return source.mapped(lambda rows: rows.looked_up(key, entries))

    return source.deferred(translated, {**source.schema, **entries.drop(_KEY).schema}).result()


def _fences(found: Profile, threshold: float) -> tuple[float, float]:
    """The slack keeps a value that lies exactly on a limit, however an engine rounds."""
    if math.isnan(found.mean):
        low, high = found.lower_quartile, found.upper_quartile
        reach = threshold * (high - low)
    else:
        low, high, reach = found.mean, found.mean, threshold * found.deviation
    reach *= 1 + 1e-10
    return low - reach - abs(low) * 1e-14, high + reach + abs(high) * 1e-14


def _numbers_in(lookup: Source, key: str) -> list[str]:
    names = [name for name in lookup.schema if name != key]
    if not names:
        raise InvalidData(f"The lookup has only {key!r}. Give it a column of numbers too.")
    for name in names:
        if Feature.of(lookup, lookup.column(name)).type not in ("number", "integer", "boolean"):
            raise InvalidData(
                f"The lookup's column {name!r} is {lookup.schema[name]}. "
                "Cast it to a number, or leave it out."
            )
    return names


def _key(source: Source, name: str, as_integer: bool) -> Node:
    if as_integer:
        return fill("CAST(:x AS BIGINT)", x=syntax.column(name))
    return Feature.of(source, name, categorical=True).read(source)


def _entries(lookup: Source, key: Node, numbers: list[str], name: str) -> pl.DataFrame:
    if (count := lookup.count()) > MAX_LOOKUP:
        raise TooLarge(
            f"The lookup has {count:,} rows, and the limit is {MAX_LOOKUP:,}. Use a join instead."
        )
    entries = lookup.select({_KEY: key, **syntax.columns(numbers)}).collect()
    if entries[_KEY].has_nulls():
        raise InvalidData(f"The lookup has a gap in {name!r}. Filter that row out.")
    if len(repeated := entries[_KEY].filter(entries[_KEY].is_duplicated()).unique().sort()):
        raise InvalidData(
            f"The lookup has more than one row for {listing(repeated.to_list())}. Keep one of each."
        )
    return entries
