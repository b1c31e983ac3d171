"""Centroids as people read and write them: in original units, with categories by name."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dmsql.arrays import Floats, Ints
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Source
from dmsql.errors import Error, InvalidArgument
from dmsql.features import Encoding, Feature
from dmsql.features.feature import TEMPORAL
from dmsql.features.profiles import LARGEST

_OWN_COLUMNS = ("cluster", "size", "wss")
_SHOWN_CLUSTERS = 24
_SHOWN_CATEGORIES = 5
_LINE = 100
_LABEL = 40


def units(encoding: Encoding) -> tuple[Floats, Floats]:
    """The center and the scale of each coordinate."""
    widths = [len(feature.categories or [None]) for feature in encoding]
    centers, scales = np.repeat([(f.center, f.scale) for f in encoding], widths, axis=0).T
    return centers, scales


def scaled(encoding: Encoding, means: Floats) -> Floats:
    centers, scales = units(encoding)
    return np.ascontiguousarray((means - centers) / scales)


def profiles(encoding: Encoding, means: Floats) -> pl.DataFrame:
    """A column a feature, and one for the share of each category."""
    columns: list[pl.Series] = []
    for (feature, block), names in zip(_blocks(encoding, means), _names(encoding), strict=True):
        if feature.categories:
            commonest = (block >= block.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1)
            values = [[feature.categories[code] for code in commonest], *block.clip(0, 1).T]
        elif feature.type in TEMPORAL:
            moments = replace(feature, type="timestamp") if feature.type == "date" else feature
            values = [list(map(moments.original, block[:, 0]))]
        else:
            values = [block[:, 0]]
        columns += map(pl.Series, names, values, strict=True)
    return pl.DataFrame(columns)


def read_centroids(table: Data, encoding: Encoding, k: int) -> Floats:
    """A user's starting centroids, scaled. The table may be another model's `centroids`."""
    try:
        source = source_of(table)
        pairs = zip(encoding, _names(encoding), strict=True)
        given = Encoding(tuple(each for pair in pairs for each in _as_given(source, *pair)))
        centroids = given.matrix(source.select(given.read(source)).collect()).T
    except Error as error:
        raise InvalidArgument(
            f'init must be "k-means++", "random" or a table of centroids. {error}'
        ) from error
    if len(centroids) != k:
        raise InvalidArgument(f"init has {len(centroids):,} centroids, but k={k:,} needs one each.")
    if not (abs(centroids) < LARGEST).all():
        raise InvalidArgument("init has a gap or an infinite value. Give every centroid in full.")
    return np.ascontiguousarray(centroids)


def describe(encoding: Encoding, means: Floats, sizes: Ints) -> str:
    """A column a cluster and one for all the rows, a line a feature or category."""
    shown = min(len(sizes), _SHOWN_CLUSTERS)
    means = np.vstack([means[:shown], np.average(means, axis=0, weights=sizes)])
    counts = [*sizes[:shown], sizes.sum()]
    lines = [
        ["cluster", *map(str, range(1, shown + 1)), "all"],
        ["rows", *(f"{count:,}" for count in counts)],
        ["share", *_percents(np.divide(counts, counts[-1]))],
    ]
    for feature, block in _blocks(encoding, means):
        lines += _lines(feature, block)
    rest = f"\n\n... and {len(sizes) - shown:,} more clusters in .centroids" * (len(sizes) > shown)
    return _aligned(lines) + rest


def _blocks(encoding: Encoding, means: Floats) -> Iterator[tuple[Feature, Floats]]:
    ends = np.cumsum([len(feature.categories or [None]) for feature in encoding])
    return zip(encoding, np.split(means, ends[:-1], axis=1), strict=True)


def _names(encoding: Encoding) -> list[list[str]]:
    """Each feature's columns in `centroids`. A name that is taken gets an underscore."""
    taken = set(_OWN_COLUMNS)

    def free(name: str) -> str:
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        return name

    return [
        [free(f.name), *(free(f"{f.name}={category}") for category in f.categories or ())]
        for f in encoding
    ]


def _as_given(source: Source, feature: Feature, names: Sequence[str]) -> list[Feature]:
    """How a table of centroids holds a feature: as its categories' shares, or as one value."""
    own, *shares = names
    if shares and all(name in source.schema for name in shares):
        return [Feature(name, "number") for name in shares]
    return [replace(feature, name=own if own in source.schema else feature.name, fill=None)]


def _lines(feature: Feature, block: Floats) -> list[list[str]]:
    if feature.categories:
        telling = np.argsort(-block.max(axis=0).round(9), kind="stable")[:_SHOWN_CATEGORIES]
        lines = [
            [f"{feature.name}={feature.categories[code]}", *_percents(block[:, code])]
            for code in sorted(telling)
        ]
        if len(feature.categories) > len(telling):
            lines.append([f"{feature.name}, others", *_percents(1 - block[:, telling].sum(axis=1))])
        return lines
    values = block[:, 0]
    if feature.type == "boolean":
        return [[feature.name, *_percents(values)]]
    if feature.type in TEMPORAL:
        moments = (feature.original(value) for value in values)
        style = "%Y-%m-%d" if feature.type == "date" else "%Y-%m-%d %H:%M"
        return [[feature.name, *(f"{m:{style}}" for m in moments if isinstance(m, datetime.date))]]
    # Three digits of what tells the clusters apart.
    spread = float(np.ptp(values)) or abs(values[0]) or 1.0
    places = 2 - int(np.floor(np.log10(max(spread, abs(values).max() * 1e-9))))
    style = f"z,.{max(places, 0)}f" if -9 <= places <= 8 else ".6g"
    return [[feature.name, *(f"{value:{style}}" for value in values)]]


def _percents(shares: Floats) -> list[str]:
    return [f"{share:z.0%}" for share in shares]


def _aligned(lines: list[list[str]]) -> str:
    """The cells in columns, continued below where they would not fit a line."""
    labels = [line[0] if line[0].isprintable() else repr(line[0]) for line in lines]
    labels = [text if len(text) <= _LABEL else f"{text[: _LABEL - 1]}…" for text in labels]
    left, width = max(map(len, labels)), 2 + max(len(cell) for line in lines for cell in line[1:])
    across = max((_LINE - left) // width, 1)
    return "\n\n".join(
        "\n".join(
            label.ljust(left) + "".join(cell.rjust(width) for cell in line[first : first + across])
            for label, line in zip(labels, lines, strict=True)
        )
        for first in range(1, len(lines[0]), across)
    )
