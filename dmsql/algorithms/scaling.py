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
        return source.with_columns(restored).result()

    def _expression(self, feature: Feature, source: Source | None) -> Node:
        return feature.scaled(feature.read(source))

    def _output_type(self, feature: Feature) -> Any:
        return pl.Float64


def scaler(data: Data, columns: Names, *, method: str = "zscore") -> Scaler:
    """Learn each column's center and scale, to apply to these rows or to others."""
    return _fit(source_of(data), columns, method, "scaler")


def normalize(data: Data, columns: Names, *, method: str = "zscore") -> Rows:
    """The rows, with the columns replaced by their z-scores or min-max values."""
    source = source_of(data)
    if source.origin.kind != "lazy":
        return _fit(source, columns, method, "normalize")._apply(source).result()
    formula = f"dm_{arguments.one_of('method', method, _METHODS)}(:x)"
    scaled = {f.name: fill(formula, x=f.read(source)) for f in numeric_columns(source, columns)}
    return source.with_columns(scaled).result()


def _fit(source: Source, columns: Names, method: str, caller: str) -> Scaler:
    arguments.one_of("method", method, _METHODS)
    names = [feature.name for feature in numeric_columns(source, columns)]
    with features.learn(
        source, names, caller=caller, scale=method, missing="keep", hold="never", argument="columns"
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
