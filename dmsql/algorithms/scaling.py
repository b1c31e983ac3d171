"""Putting columns on one scale: z-scores or min-max."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import polars as pl

from dmsql import arguments, features
from dmsql.algorithms.transformer import Transformer
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names, Rows, Source
from dmsql.errors import InvalidData
from dmsql.features import Feature
from dmsql.syntax import Node, fill

_METHODS = ("zscore", "minmax")


@dataclass(frozen=True, repr=False)
class Scaler(Transformer):
    """Each column becomes (x - center) / scale."""

    kind: ClassVar = "scaler"

    @property
    def stats(self) -> pl.DataFrame:
        """A row a column: `column`, `center`, `scale`. Dates count in days since 1970."""
        return self.encoding.to_frame().select(pl.col("feature").alias("column"), "center", "scale")

    def inverse(self, data: Data) -> Rows:
        """Scaled rows, back in their original units."""
        source, restored = source_of(data), {}
        for feature in self.encoding:
            scaled = replace(feature, type="number").read(source)
            value = fill(
                ":x * :scale + :center", x=scaled, scale=feature.scale, center=feature.center
            )
            restored[source.column(feature.name)] = feature.restored(value)
        return source.mapped(lambda rows: rows.with_columns(restored), light=True).result()

    def _replaced(self, rows: Source) -> Source:
        if not (rows.held or rows.origin.kind == "frame"):
            return super()._replaced(rows)
        values = rows.select(self.encoding.read(rows)).collect()
        matrix = self.encoding.matrix(values)  # In half the time that an expression takes.
        scaled = [
            pl.Series(rows.column(feature.name), z, nan_to_null=x.has_nulls())
            for feature, z, x in zip(self.encoding, matrix, values, strict=True)
        ]
        return rows.replaced_by(rows.collect().with_columns(scaled))

    def _expression(self, feature: Feature, source: Source | None) -> Node:
        return feature.scaled(feature.read(source))

    def _output_type(self, feature: Feature) -> Any:
        return pl.Float64


def scaler(data: Data, columns: Names, *, method: str = "zscore") -> Scaler:
    """Learn each column's center and scale, to apply to these rows or to others."""
    source = source_of(data)
    return _fit(source, _checked(source, columns, method), method, "scaler")


def normalize(data: Data, columns: Names, *, method: str = "zscore") -> Rows:
    """The rows, with the columns replaced by their z-scores or min-max values."""
    source = source_of(data)
    names = _checked(source, columns, method)

    def scaled() -> Source:
        return _fit(source, names, method, "normalize")._apply(source)

    return source.deferred(scaled, {**source.schema, **dict.fromkeys(names, pl.Float64())}).result()


def _checked(source: Source, columns: Names, method: str) -> list[str]:
    arguments.one_of("method", method, _METHODS)
    return [feature.name for feature in numeric_columns(source, columns)]


def _fit(source: Source, names: list[str], method: str, caller: str) -> Scaler:
    # DuckDB finds extremes sooner than it hands over the rows, but not a standard deviation.
    fetches = source.local and (method == "zscore" or source.at_hand)
    with features.learn(
        source,
        names,
        caller=caller,
        scale=method,
        missing="keep",
        hold="budget" if fetches else "never",
        argument="columns",
    ) as training:
        return Scaler(training.encoding)


def numeric_columns(source: Source, columns: Names) -> list[Feature]:
    chosen = [Feature.of(source, name) for name in source.columns(columns)]
    for feature in chosen:
        if feature.is_category:
            raise InvalidData(
                f"The column {feature.name!r} is text, which has no scale. "
                "Cast it to a number, or leave it out."
            )
    return chosen
