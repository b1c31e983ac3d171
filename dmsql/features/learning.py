"""The first step of every fit: from the user's columns to an encoding and its training rows."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from dmsql import arguments, syntax
from dmsql.engines.source import Names, Source, listing
from dmsql.errors import InvalidArgument, InvalidData, MissingValues, TooLarge
from dmsql.features import profiles
from dmsql.features.encoding import MAX_WIDTH, Encoding
from dmsql.features.feature import Feature, label
from dmsql.features.profiles import Profile
from dmsql.syntax import Columns, fill

MISSING = ("error", "drop", "impute")
SCALES = ("zscore", "minmax", None)
TARGET = "y"

_TEXT_BYTES = 16  # Of a category's text in a frame; a number takes 8.


@dataclass(frozen=True)
class Training:
    encoding: Encoding
    rows: Source  # The values, then TARGET if there is one, then the carried columns.
    count: int
    profiles: Mapping[str, Profile]  # By column of `rows`, after any filling.


@contextmanager
def learn(
    source: Source,
    features: Names,
    *,
    caller: str,
    categorical: Names | None = None,
    scale: str | None = None,
    missing: str = "error",
    impute: str | None = None,
    target: str | None = None,
    numeric_target: bool = False,
    missing_target: str | None = None,
    carry: Columns | None = None,
    identifiers: bool = False,
    hold: Literal["budget", "always", "never"] = "budget",
    argument: str = "features",
) -> Iterator[Training]:
    """Learn the encoding, and hold the training rows for as long as the fit needs them.

    `missing` is one of MISSING, or "keep" for an algorithm that takes gaps as they are. A gap in
    the target is an error unless `missing_target`, by default `missing`, is "drop". `impute`
    learns fills by that measure, even if gaps are kept. `identifiers` allows a text feature with a
    value a row. `hold` says when the rows come to Python.
    """
    arguments.one_of("scale", scale, SCALES)
    impute = impute or ("median" if missing == "impute" else None)
    raw, coded = choose(source, features, categorical, argument)
    chosen = dict(zip(raw.columns, raw, strict=True))
    values = raw.read(source)
    policies = dict.fromkeys(chosen, missing)
    if target is not None:
        chosen[TARGET] = goal = _target(source, target, raw, numeric_target, caller)
        values[TARGET] = goal.read(source) if numeric_target else label(source, goal.name)
        policies[TARGET] = "drop" if (missing_target or missing) == "drop" else "error"

    values |= carry or {}
    row_bytes = sum(_TEXT_BYTES if each.is_category else 8 for each in chosen.values())
    row_bytes += 8 * len(carry or ())
    holding: AbstractContextManager[Source]
    if hold == "never":
        holding = nullcontext(source.select(values))
    else:
        holding = source.hold_selected(values, None if hold == "always" else row_bytes)
    with holding as rows:
        if required := [column for column, policy in policies.items() if policy == "drop"]:
            rows = rows.filter(_complete(required))
        moments = ["mean", "deviation"] if scale == "zscore" else []
        count, found = profiles.profile(rows, chosen, [impute] if impute else moments)
        if count == 0:
            cause = "no row is free of gaps" if required and source.count() else "it is empty"
            raise InvalidData(f"{caller} cannot use this table: {cause}.")
        _refuse_gaps(rows, chosen, policies, found, count, caller)
        if hold == "budget" and not (rows.held or source.at_hand):
            # Looking for NaN costs DuckDB more than reading the value, and many passes follow.
            gapless = [c for c in raw.columns if found[c].count == count and c not in required]
            rows = source.select(values | {c: chosen[c].read_gapless(source) for c in gapless})
            rows = rows.filter(_complete(required)) if required else rows

        for column, feature in zip(raw.columns, raw, strict=True):
            if feature.is_category:
                counts = profiles.count_categories(rows, column, feature.name)
                if source.schema[feature.name] == pl.String and feature.name not in coded:
                    profiles.refuse_numbers_as_text(feature.name, counts)
                    if not identifiers:
                        profiles.refuse_identifier(feature.name, counts, count)
                if feature.type == "number":
                    profiles.refuse_unportable_codes(feature.name, counts)
                found[column] = replace(found[column], categories=counts)
                chosen[column] = replace(feature, categories=tuple(counts))
        learned = {column: chosen[column] for column in raw.columns}
        if impute:
            learned = {c: _with_fill(f, found[c], impute) for c, f in learned.items()}
        if missing == "impute":
            gappy = {c: f for c, f in learned.items() if found[c].count < count}
            rows = rows.with_columns({c: f.filled(syntax.column(c)) for c, f in gappy.items()})
            found |= _after_filling(rows, learned, found, moments, count)
        encoding = Encoding(tuple(_with_scale(f, found[c], scale) for c, f in learned.items()))
        yield Training(encoding, rows, count, found)


def choose(
    source: Source, features: Names, categorical: Names | None, argument: str = "features"
) -> tuple[Encoding, list[str]]:
    """The features, with nothing learned yet, and the names of those that hold codes."""
    names = source.columns(features, argument)
    if len(names) > MAX_WIDTH:
        raise TooLarge(f"There are {len(names):,} {argument}, and the limit is {MAX_WIDTH:,}.")
    nothing = isinstance(categorical, list | tuple) and not categorical
    coded = [] if categorical is None or nothing else source.columns(categorical, "categorical")
    if strays := [name for name in coded if name not in names]:
        raise InvalidArgument(f"categorical names {listing(strays)}, which {argument} does not.")
    return Encoding(tuple(Feature.of(source, name, name in coded) for name in names)), coded


def _target(source: Source, target: str, features: Encoding, numeric: bool, caller: str) -> Feature:
    name = source.column(target, "target")
    if name in features.names:
        raise InvalidArgument(
            f"The target {name!r} is among the features, so the model would be given its own "
            "answer. Take it out of features."
        )
    goal = Feature.of(source, name)
    if numeric and goal.type not in ("number", "integer", "boolean"):
        raise InvalidData(
            f"{caller} predicts numbers, but the target {name!r} is {goal.type}. "
            "Cast it to a number, or use a classifier."
        )
    return goal if numeric else replace(goal, categories=())


def _complete(columns: list[str]) -> syntax.Node:
    return syntax.all_of([fill(":x IS NOT NULL", x=syntax.column(name)) for name in columns])


def _refuse_gaps(
    rows: Source,
    chosen: Mapping[str, Feature],
    policies: Mapping[str, str],
    found: Mapping[str, Profile],
    count: int,
    caller: str,
) -> None:
    gaps = {c: count - found[c].count for c, policy in policies.items() if policy == "error"}
    if not (gaps := {column: size for column, size in gaps.items() if size}):
        return
    unusable = count - rows.filter(_complete(list(gaps))).count()
    causes = ", ".join(
        f"{chosen[column].name} has {size:,} gap{'s' * (size > 1)}" for column, size in gaps.items()
    )
    advice = 'Pass missing="impute" to fill them with the median or the commonest category, or '
    if TARGET in gaps:
        advice = 'A target is never filled, not even by missing="impute". Pass '
    raise MissingValues(
        f"{caller} cannot use {unusable:,} of {count:,} rows: {causes}.\n"
        f'{advice}missing="drop" to leave those rows out.'
    )


def _with_fill(feature: Feature, found: Profile, method: str) -> Feature:
    """A fill is a value that the column could hold: a boolean's is its mode, a date's a day."""
    if found.count == 0:
        raise MissingValues(f"The column {feature.name!r} has no value to fill its gaps from.")
    if feature.is_category:
        return replace(feature, fill=max(found.categories, key=lambda key: found.categories[key]))
    middle = found.low if found.low == found.high else getattr(found, method)
    if feature.type == "boolean":
        middle = middle > 0.5
    return replace(feature, fill=float(math.floor(middle) if feature.type == "date" else middle))


def _after_filling(
    rows: Source,
    features: Mapping[str, Feature],
    before: Mapping[str, Profile],
    moments: list[str],
    count: int,
) -> dict[str, Profile]:
    measured = profiles.profile(rows, features, moments)[1] if moments else before
    after = {}
    for column, feature in features.items():
        counts = dict(before[column].categories)
        if isinstance(feature.fill, str):
            counts[feature.fill] += count - before[column].count
        after[column] = replace(measured[column], count=count, categories=counts)
    return after


def _with_scale(feature: Feature, found: Profile, method: str | None) -> Feature:
    if method is None or feature.is_category or found.count == 0:
        return feature
    if found.low == found.high:  # The computed deviation of equal values need not be 0.
        return replace(feature, center=found.low)
    if method == "zscore":
        return replace(feature, center=found.mean, scale=found.deviation)
    if math.isinf(found.high - found.low):
        raise InvalidData(f"The range of {feature.name!r} overflows float64. Change its unit.")
    return replace(feature, center=found.low, scale=found.high - found.low)
