"""What the warehouses share: the portable subset of SQL, and their rows as Polars frames."""

import uuid
from collections.abc import Mapping
from typing import Any, ClassVar

import polars as pl
import pyarrow as pa
from sqlglot import exp

from dmsql.engines.dialect import Dialect
from dmsql.errors import InvalidArgument, InvalidData
from dmsql.syntax import Node

# sqlglot passes an unknown function through, and gives some known ones another meaning. These
# mean the same on every engine, once each dialect has had its say.
_FUNCTIONS = (
    *(exp.And, exp.Or, exp.Case, exp.If, exp.Cast, exp.Coalesce, exp.Nullif, exp.Exists),
    *(exp.Abs, exp.Sign, exp.Floor, exp.Sqrt, exp.Ln, exp.Exp, exp.Pow, exp.Least, exp.Greatest),
    *(exp.Sin, exp.Cos, exp.Asin, exp.Radians, exp.MD5, exp.Substring, exp.Length),
    *(exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.StddevSamp, exp.VariancePop),
    *(exp.PercentileCont, exp.RowNumber, exp.Rank, exp.DenseRank, exp.Lag, exp.Lead),
    *(exp.Array, exp.ArrayPosition, exp.ArraySize, exp.Explode, exp.Rand),
    *(exp.ArrayAppend, exp.ArrayContains),
)
_DUCKDB_ONLY = (exp.Lambda, exp.Bracket, exp.TryCast)


class WarehouseDialect(Dialect):
    spellings: ClassVar[Mapping[str, str]] = {
        "dm_ssd": (
            "CASE WHEN min(__dm_number({0})) = max(__dm_number({0})) THEN 0 "
            "ELSE __dm_number(var_pop(__dm_number({0})) * count(__dm_number({0}))) END"
        ),
    }

    def rewrite(self, node: Node) -> Node | None:
        foreign = isinstance(node, exp.Func) and not isinstance(node, _FUNCTIONS)
        if foreign or isinstance(node, _DUCKDB_ONLY):
            raise InvalidArgument(
                f"{node.sql('duckdb')[:80]} has no portable form for {self.name}."
            )
        return super().rewrite(node)


def draft_name() -> str:
    """For a table that will replace another."""
    return f"dmsql_draft_{uuid.uuid4().hex}"


def schema_of(empty: Any) -> dict[str, pl.DataType]:
    _require_distinct(empty.column_names)
    known = to_frame(empty.select([field.name for field in empty.schema if not _is_foreign(field)]))
    return {name: known.schema.get(name, pl.Object()) for name in empty.column_names}


def to_frame(rows: Any) -> pl.DataFrame:
    """From an Arrow table or batch."""
    _require_distinct(rows.column_names)
    for field in filter(_is_foreign, rows.schema):
        raise InvalidData(f"Polars has no type for the column {field.name!r}. Cast it to text.")
    return pl.DataFrame(list(map(_to_series, rows.schema, rows.columns, strict=True)))


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InvalidData(
            f"The query has two columns named {max(names, key=names.count)!r}. Name them with AS."
        )


def _is_foreign(field: Any) -> bool:
    return "interval" in str(field.type)


def _is_opaque(kind: Any, *names: str) -> bool:
    """Whether this is one of the PostgreSQL types that Arrow carries as bytes or text."""
    return getattr(kind, "type_name", None) in names


def _to_series(field: Any, values: Any) -> pl.Series:
    if pa.types.is_list(field.type) and _is_opaque(field.type.value_type, "numeric", "citext"):
        texts = values.cast(pa.list_(field.type.value_type.storage_type))
        is_text = _is_opaque(field.type.value_type, "citext")
        return pl.Series(field.name, texts).cast(pl.List(pl.String if is_text else pl.Float64))
    if not isinstance(field.type, pa.BaseExtensionType):
        return pl.Series(field.name, values)
    stored = pl.Series(field.name, values.cast(field.type.storage_type))
    if field.type == pa.uuid():
        return stored.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if _is_opaque(field.type, "citext"):
        return stored.cast(pl.String)
    if not _is_opaque(field.type, "numeric"):
        return stored
    # PostgreSQL's NUMERIC arrives as text, with its precision and scale packed into a modifier.
    precision, scale = divmod(int((field.metadata or {}).get(b"POSTGRESQL:typmod", -1)) - 4, 2**16)
    if 0 < precision <= 38 and scale <= precision:
        return stored.replace("nan", None).cast(pl.Decimal(precision, scale))
    return stored.cast(pl.Float64)
