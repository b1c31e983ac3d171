"""Filling gaps with values learned from the training rows."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import polars as pl

from dmsql import arguments, features, syntax
from dmsql.algorithms.model import Parts, require
from dmsql.algorithms.transformer import Transformer
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names, Source
from dmsql.features import Encoding, Feature
from dmsql.syntax import Node, fill

_TYPES: dict[str, Any] = {
    "number": pl.Float64,
    "integer": pl.Int64,
    "boolean": pl.Boolean,
    "text": pl.String,
    "date": pl.Date,
    "timestamp": pl.Datetime("us"),
    "timestamptz": pl.Datetime("us", "UTC"),
}


@dataclass(frozen=True, repr=False)
class Imputer(Transformer):
    """Numbers come out as float64 and categories as text or codes; the rest keep their type."""

    kind: ClassVar = "imputer"

    @property
    def stats(self) -> pl.DataFrame:
        """A row a column: `column`, `fill` for a number, and `value`, which is any fill as text."""
        values = pl.Series("value", [str(_fill_value(feature)) for feature in self.encoding])
        return self.encoding.to_frame().select(pl.col("feature").alias("column"), "fill", values)

    def _expression(self, feature: Feature, source: Source | None) -> Node:
        name = feature.name if source is None else source.column(feature.name)
        x, value = syntax.column(name), _fill_value(feature)
        kind = feature.type if source is None else feature.type_in(source)
        if self._output_type(feature) == pl.Float64:
            x = Feature(name, "number").read(source)
        elif kind is None:
            return syntax.literal(value)
        elif feature.type == "text":  # Which is not compared, and so keeps any collation.
            x = fill("CAST(:x AS VARCHAR)", x=x) if kind == "text" else feature.read(source)
        elif kind == "number" and source is not None:
            x = features.label(source, name)
        elif feature.type == "timestamptz" or feature.type == kind == "timestamp":
            if kind != feature.type:
                x = fill("__dm_from_utc_micros(__dm_micros(:x))", x=x)
            return fill("__dm_filled_instant(:x, :fill)", x=x, fill=value)
        return fill("coalesce(:x, :fill)", x=x, fill=value)

    def _output_type(self, feature: Feature) -> Any:
        is_amount = feature.type == "integer" and not feature.is_category
        return pl.Float64 if is_amount else _TYPES[feature.type]

    @classmethod
    def _from_parts(cls, parts: Parts) -> Self:
        encoding = Encoding.from_frame(parts["feature"])
        require(all(feature.fill is not None for feature in encoding), "a column has no fill")
        return cls(encoding)


def imputer(
    data: Data, columns: Names, *, method: str = "median", categorical: Names | None = None
) -> Imputer:
    """Learn a fill for each column: the median or mean, or a category's commonest value."""
    with features.learn(
        source_of(data),
        columns,
        caller="imputer",
        categorical=categorical,
        missing="keep",
        impute=arguments.one_of("method", method, ("median", "mean")),
        identifiers=True,
        argument="columns",
    ) as training:
        return Imputer(Encoding(tuple(map(_without_categories, training.encoding))))


def _without_categories(feature: Feature) -> Feature:
    """An imputer needs only the commonest, and the rest could be private."""
    categories = (feature.fill,) if isinstance(feature.fill, str) else None
    return Feature(feature.name, feature.type, categories, fill=feature.fill)


def _fill_value(feature: Feature) -> object:
    """The fill in its column's own type."""
    if feature.type == "boolean":
        return feature.fill in (1, "true")
    if isinstance(feature.fill, str):
        text = pl.Series([feature.fill])
        typed = text.str.to_date() if feature.type == "date" else text.cast(_TYPES[feature.type])
        return typed.item()
    return feature.original(feature.fill or 0.0)
