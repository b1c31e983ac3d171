"""Models as tables: what every model shares, and the stored format (see docs/models.md)."""

import html
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import polars as pl

from dmsql.engines.inputs import Data, dialect_named, source_of
from dmsql.engines.source import listing
from dmsql.engines.table import replacing
from dmsql.engines.translation import to_polars
from dmsql.errors import Error, InvalidModel
from dmsql.syntax import Node

FORMAT = 1
HEADER = "model"  # The part of one row that every model has.
KEYS: Mapping[str, Any] = {
    "format": pl.Int32,
    "model": pl.String,
    "part": pl.String,
    "position": pl.Int64,  # Within the part, from 1: a table in a database has no order.
    "rows": pl.Int64,  # In the header: of the whole table, so that a lost row is noticed.
}

type Parts = Mapping[str, pl.DataFrame]


class Model(ABC):
    """A fitted model. Subclasses are frozen dataclasses."""

    kind: ClassVar[str]
    # By part, the types of its columns. None stands for a type of the user's, as of class labels.
    layout: ClassVar[Mapping[str, Mapping[str, Any]]]

    _kinds: ClassVar[dict[str, type[Model]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Model._kinds[cls.kind] = cls

    @abstractmethod
    def _parts(self) -> Parts:
        """A frame for each part of the layout."""

    @classmethod
    @abstractmethod
    def _from_parts(cls, parts: Parts) -> Self:
        """The reverse. The columns are there and typed: `require` that their values make sense."""

    @abstractmethod
    def __repr__(self) -> str: ...

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    @classmethod
    def _columns(cls) -> dict[str, Any]:
        return dict(KEYS) | {n: t for part in cls.layout.values() for n, t in part.items()}

    def to_frame(self) -> pl.DataFrame:
        """The whole model as one table, which `dmsql.load` and the SQL macros read."""
        parts = {HEADER: pl.DataFrame(), **self._parts()}
        rows = 1 + sum(frame.height for name, frame in parts.items() if name != HEADER)
        parts[HEADER] = pl.DataFrame([pl.Series("rows", [rows]), *parts[HEADER]])
        table = pl.concat(
            [
                _typed(frame, self.layout.get(name, {})).with_columns(
                    part=pl.repeat(name, pl.len()), position=pl.int_range(1, pl.len() + 1)
                )
                for name, frame in parts.items()
            ],
            how="diagonal",
        )
        keyed = table.with_columns(format=pl.lit(FORMAT, pl.Int32), model=pl.lit(self.kind))
        return keyed.select(list(self._columns()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as Parquet. An existing file is replaced in one step."""
        with replacing(path) as draft:
            self.to_frame().write_parquet(draft)

    @classmethod
    def _load(cls, data: Data) -> Self:
        """`load`, of this kind alone."""
        model = data if isinstance(data, Model) else load(data)
        if not isinstance(model, cls):
            raise InvalidModel(f"This needs a {cls.kind} model, not a {model.kind} model.")
        return model


class Exportable(ABC):
    """A model whose prediction is one expression over the raw columns."""

    @abstractmethod
    def _export(self) -> tuple[str, Node]:
        """The name of the result, and its expression."""

    def to_expr(self) -> pl.Expr:
        """The prediction as a Polars expression that needs no dmsql."""
        name, node = self._export()
        return to_polars(node).alias(name)

    def to_sql(self, dialect: str = "duckdb") -> str:
        """The prediction as a SQL expression for "duckdb", "postgres" or "spark"."""
        return dialect_named(dialect).render(self._export()[1])


def load(data: Data) -> Any:
    """Read a model back from its file, its frame, or its table in a database."""
    table = _read(data)
    if missing := [name for name in ("format", "model") if name not in table.columns]:
        raise InvalidModel(f"This is not a dmsql model: it has no column {listing(missing)}.")
    formats, kinds = (table[name].unique().to_list() for name in ("format", "model"))
    require(table.height > 0, "it has no rows")
    require(len(formats) == len(kinds) == 1, "it mixes rows of several models")
    require(isinstance(formats[0], int) and formats[0] > 0, "it has no format version")
    if formats[0] > FORMAT:
        raise InvalidModel(
            f"The model has format {formats[0]}, and this dmsql reads up to {FORMAT}. "
            "Upgrade dmsql to open it."
        )
    if kinds[0] not in Model._kinds:
        raise InvalidModel(f"Unknown kind of model {kinds[0]!r}. A newer dmsql may open it.")
    cls = Model._kinds[kinds[0]]
    try:
        return cls._from_parts(_split(table, cls))
    except Error:
        raise
    except (TypeError, ValueError, LookupError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidModel(f"The model is damaged: {reason}") from error


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise InvalidModel(f"The model is damaged: {otherwise}.")


def _read(data: Data) -> pl.DataFrame:
    if not isinstance(data, str | os.PathLike):
        return source_of(data).collect()
    try:
        with open(os.path.expanduser(data), "rb") as file:
            return pl.read_parquet(file)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InvalidModel(f"Cannot read a model from {os.fspath(data)!r}: {error}") from error


def _split(table: pl.DataFrame, cls: type[Model]) -> Parts:
    missing = [name for name in cls._columns() if name not in table.columns]
    require(not missing, f"it has no column {listing(missing)}")
    table = _typed(table, cls._columns())
    parts, kept = {}, 0
    for name, columns in {HEADER: {}, **cls.layout}.items():
        part = table.filter(part=name).sort("position")
        numbered = part["position"].equals(pl.int_range(1, part.height + 1, eager=True))
        require(numbered, f"a {name} row is missing or repeated")
        parts[name], kept = part.select(list(columns)), kept + part.height
    counts = table.filter(part=HEADER)["rows"].to_list()
    require(counts, "its first row is missing")
    require(counts == [kept] == [table.height], f"it has {kept:,} of its {counts[0]} rows")
    return parts


def _typed(frame: pl.DataFrame, types: Mapping[str, Any]) -> pl.DataFrame:
    return frame.cast({name: dtype for name, dtype in types.items() if dtype is not None})
