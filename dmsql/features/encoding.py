"""What a model learned about its features, and how that turns any table into numbers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np
import polars as pl

from dmsql import kernels, syntax
from dmsql.arrays import Floats
from dmsql.engines.source import Source
from dmsql.errors import InvalidModel, TooLarge
from dmsql.features.feature import TYPES, Feature, infinities
from dmsql.syntax import Columns, Node

MAX_WIDTH = 1_500  # Features, or one-hot columns. PostgreSQL selects at most 1,664.
_WORTH_THREADS = 50_000  # Rows.
_STRETCH = 2**17


@dataclass(frozen=True)
class Encoding:
    """A table's *values* are its features as read and filled, in columns named x0, x1, ..."""

    features: tuple[Feature, ...]

    # The "feature" part of a stored model.
    LAYOUT: ClassVar[Mapping[str, Any]] = {
        "feature": pl.String,
        "type": pl.String,
        "categories": pl.List(pl.String),
        "center": pl.Float64,
        "scale": pl.Float64,
        "fill": pl.Float64,
        "fill_category": pl.String,
    }

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self]

    @property
    def columns(self) -> list[str]:
        return [f"x{position}" for position in range(len(self))]

    def width(self, one_hot: bool = True) -> int:
        sizes = self._one_hot_sizes(one_hot)
        width = len(self) - len(sizes) + sum(sizes.values())
        if width > MAX_WIDTH and sizes:
            widest = max(sizes, key=lambda name: sizes[name])
            raise TooLarge(
                f"The features need {width:,} one-hot columns, and the limit is {MAX_WIDTH:,}. "
                f"Leave out {widest!r}, or group its {sizes[widest]:,} categories."
            )
        return width

    def checked(self, source: Source) -> Source:
        """The rows to score, once their features are there, of the right kind, and finite."""
        for feature in self:
            feature.type_in(source)
        numbers = [source.column(feature.name) for feature in self if not feature.is_category]
        return source.refusing(infinities(source, numbers))

    def read(self, source: Source | None = None) -> dict[str, Node]:
        """The values from a source's raw columns, or with no source, for an export."""
        return {
            name: feature.filled(feature.read(source))
            for name, feature in zip(self.columns, self, strict=True)
        }

    def encode(self, values: Columns | None = None, one_hot: bool = True) -> list[Node]:
        """Scaled numbers, with each category in its place as indicators or else as one code."""
        encoded = []
        for feature, value in zip(
            self, (values or syntax.columns(self.columns)).values(), strict=True
        ):
            if not feature.is_category:
                encoded.append(feature.scaled(value))
            else:
                encoded += feature.indicators(value) if one_hot else [feature.code(value)]
        return encoded

    def matrix(self, values: pl.DataFrame, one_hot: bool = True) -> Floats:
        """`encode`, as an array with a row for each encoded column. NaN is a gap."""
        matrix = np.empty((self.width(one_hot), values.height))
        wide = self._one_hot_sizes(one_hot)
        sizes = (wide.get(name, 1) for name in self.names)
        blocks = [matrix[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]

        def encode_one(position: int) -> None:
            feature, name, block = self.features[position], self.columns[position], blocks[position]
            if not feature.is_category:
                _scale_into(block[0], values[name], feature)
                return
            codes = feature.codes(values[name])
            if one_hot:
                np.equal(codes, np.arange(len(block))[:, None], out=block)
                block[:, np.isnan(codes)] = np.nan
            else:
                block[0] = codes

        for_each(encode_one, range(len(self)), values.height)
        return matrix

    def arrays(self, values: pl.DataFrame) -> list[Floats]:
        """An array a feature: its codes, or its unscaled numbers, copied only if need be."""

        def array(position: int) -> Floats:
            feature, column = self.features[position], values[self.columns[position]]
            return feature.codes(column) if feature.is_category else column.to_numpy()

        return for_each(array, range(len(self)), values.height)

    def to_frame(self) -> pl.DataFrame:
        rows = [
            (f.name, f.type, f.categories, f.center, f.scale)
            + ((None, f.fill) if f.is_category else (f.fill, None))
            for f in self
        ]
        return pl.DataFrame(rows, schema=self.LAYOUT, orient="row")

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Encoding:
        features = []
        for name, kind, categories, center, scale, number, category in frame.select(
            list(cls.LAYOUT)
        ).rows():
            numbers = [center, scale, number or 0.0]
            if (
                name is None
                or kind not in TYPES
                or (kind == "text" and categories is None)
                or None in [*numbers, *(categories or ())]
                or not (np.isfinite(numbers).all() and scale > 0)
            ):
                raise InvalidModel(f"The model is damaged: the feature {name!r} is incomplete.")
            if categories is None:
                features.append(Feature(name, kind, None, center, scale, number))
            else:
                features.append(Feature(name, kind, tuple(categories), fill=category))
        if not features:
            raise InvalidModel("The model is damaged: it has no features.")
        return cls(tuple(features))

    def _one_hot_sizes(self, one_hot: bool) -> dict[str, int]:
        """By name, the columns of each one-hot feature. Any other feature has one."""
        return {f.name: len(f.categories) for f in self if f.categories is not None and one_hot}


def _scale_into(scaled: Floats, values: pl.Series, feature: Feature) -> None:
    """A stretch at a time, which stays in the cache and spares joining the column's chunks."""
    for start in range(0, len(values), _STRETCH):
        part = scaled[start : start + _STRETCH]
        np.subtract(values.slice(start, _STRETCH).to_numpy(), feature.center, out=part)
        if feature.scale != 1:
            part /= feature.scale


def for_each[T, R](function: Callable[[T], R], columns: Iterable[T], rows: int) -> list[R]:
    """Map over columns of so many rows, on several threads if that pays."""
    if rows < _WORTH_THREADS:
        return list(map(function, columns))
    return kernels.threads.map_tasks(function, columns)
