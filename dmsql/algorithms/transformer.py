"""What a scaler and an imputer share: each replaces columns with an expression of themselves."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import polars as pl

from dmsql.algorithms.model import HEADER, Model, Parts
from dmsql.engines.inputs import Data, dialect_named, source_of
from dmsql.engines.source import Rows, Source
from dmsql.engines.translation import to_polars
from dmsql.features import Encoding, Feature
from dmsql.syntax import Node


@dataclass(frozen=True, repr=False)
class Transformer(Model):
    encoding: Encoding

    # SQL settles a query's types before it reads a row, so `dm_transform` can learn which columns
    # change type only from a type: `outputs` is an empty struct with a field for each of them.
    layout: ClassVar = {HEADER: {"outputs": None}, "feature": Encoding.LAYOUT}

    @property
    @abstractmethod
    def stats(self) -> pl.DataFrame: ...

    @abstractmethod
    def _expression(self, feature: Feature, source: Source | None) -> Node: ...

    @abstractmethod
    def _output_type(self, feature: Feature) -> Any: ...

    def transform(self, data: Data) -> Rows:
        """The rows, with the model's columns replaced."""
        return self._apply(self.encoding.checked(source_of(data))).result()

    def to_expr(self) -> list[pl.Expr]:
        """A Polars expression for each column, which needs no dmsql."""
        return [to_polars(self._expression(f, None)).alias(f.name) for f in self.encoding]

    def to_sql(self, dialect: str = "duckdb") -> list[str]:
        """A SQL expression for each column, in the order of `stats`."""
        return [dialect_named(dialect).render(self._expression(f, None)) for f in self.encoding]

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=50, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
            return f"{type(self).__name__}\n{self.stats}"

    def _apply(self, source: Source) -> Source:
        return source.mapped(self._replaced, light=True)

    def _replaced(self, rows: Source) -> Source:
        return rows.with_columns(
            {rows.column(f.name): self._expression(f, rows) for f in self.encoding}
        )

    def _parts(self) -> Parts:
        outputs = pl.Struct({f.name: self._output_type(f) for f in self.encoding})
        header = pl.DataFrame({"outputs": pl.Series([None], dtype=outputs)})
        return {HEADER: header, "feature": self.encoding.to_frame()}

    @classmethod
    def _from_parts(cls, parts: Parts) -> Self:
        return cls(Encoding.from_frame(parts["feature"]))
