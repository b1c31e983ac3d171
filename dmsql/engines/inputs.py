"""From whatever the user passed to a source."""

import os
import re
from dataclasses import replace
from typing import Any

import polars as pl

from dmsql import arguments
from dmsql.engines import files
from dmsql.engines.delimited import TextOptions
from dmsql.engines.dialect import Dialect
from dmsql.engines.duckdb import BASE, Connection, DuckDB, Relation
from dmsql.engines.engine import LOCAL_MEMORY, WAREHOUSE_MEMORY, Engine
from dmsql.engines.frame_source import FrameSource
from dmsql.engines.postgres import Postgres
from dmsql.engines.source import Origin, Source
from dmsql.engines.spark import Spark
from dmsql.engines.sql_source import SqlSource
from dmsql.engines.table import Table
from dmsql.errors import EngineError, InvalidArgument, InvalidData

# A Polars frame, a DuckDB relation, an Arrow table, a pandas frame, a path or glob, or a Table.
type Data = Any

_UNITS = {"": 1} | {
    f"{prefix}{binary}": (1024 if binary else 1000) ** power
    for power, prefix in enumerate("kmgt", 1)
    for binary in ("", "i")
}
_DIALECTS = {dialect.name: dialect for dialect in [DuckDB.dialect, Postgres.dialect, Spark.dialect]}


def source_of(data: Data) -> Source:
    match data:
        case Source():
            return data
        case Table():
            return data._source
        case pl.DataFrame():
            return FrameSource(data, Origin("frame", LOCAL_MEMORY))
        case pl.LazyFrame():
            return FrameSource(data, Origin("lazy", LOCAL_MEMORY))
        case Relation():
            return SqlSource(DuckDB.over(data), BASE, Origin("relation", LOCAL_MEMORY))
        case str() | os.PathLike():
            return source_of(table(data))
    return source_of(_to_frame(data))


def table(
    name: Data,
    con: Any = None,
    *,
    memory: int | str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    separator: str | None = None,
    skip: int | None = None,
) -> Table:
    """A table or view on a connection, or a path, frame or relation, with a memory budget.

    `con` is a DuckDB connection, a PostgreSQL connection from ADBC, or a SparkSession. `memory`
    caps the rows that a driver holds in Python. The rest are for text files: `decimal` is "." or
    ",", and `skip` counts the lines above the header.
    """
    engine = _engine(con)
    origin = _origin(engine, con, memory)
    if not isinstance(name, str | os.PathLike):
        if con is not None:
            raise InvalidArgument("Pass con only with the name of a table or a path.")
        source = source_of(name)
        kept = replace(source.origin, kind="table")
        kept = replace(kept, memory=origin.memory) if memory is not None else kept
        if isinstance(source, SqlSource):
            connected = kept.connected or isinstance(name, Relation)
            return Table(SqlSource(source.engine, source.sql, replace(kept, connected=connected)))
        assert isinstance(source, FrameSource)
        return Table(FrameSource(source.frame.clone(), kept))  # Safe from changes in place.
    if con is None or files.is_path(name):
        if not isinstance(engine, DuckDB):
            raise InvalidArgument(f"Only DuckDB opens files. Load {str(name)!r} into a table.")
        sql, doubts = files.read(engine, name, TextOptions(encoding, decimal, separator, skip))
        return Table(SqlSource(engine, sql, replace(origin, doubts=doubts)))
    return Table(_named(engine, str(name), origin))


def query(sql: str, con: Any = None, *, memory: int | str | None = None) -> Table:
    """A query in the connection's own dialect, which may call the scalar and aggregate macros.

    The macros are inlined, so nothing is installed.
    """
    if not isinstance(sql, str):
        raise InvalidArgument(f"sql must be the text of a query, not {sql!r}.")
    engine = _engine(con)
    source = SqlSource(engine, engine.dialect.expand(sql), _origin(engine, con, memory))
    _ = source.schema  # So that a mistake is reported here.
    return Table(source)


def dialect_named(name: str) -> Dialect:
    return _DIALECTS[arguments.one_of("dialect", name, _DIALECTS)]


def _engine(con: Any) -> Engine:
    if con is None or isinstance(con, Connection):
        return DuckDB.on(con)
    if hasattr(con, "adbc_connection"):
        return Postgres(con)
    if type(con).__module__.startswith("pyspark") and hasattr(con, "sql"):
        return Spark(con)
    raise InvalidArgument(
        "con must be a DuckDB connection, a PostgreSQL connection from ADBC or a SparkSession, "
        f"not {type(con).__module__}.{type(con).__name__}. For PostgreSQL, install the extra "
        '"postgres" and call adbc_driver_postgresql.dbapi.connect; for Spark, the extra "spark".'
    )


def _origin(engine: Engine, con: Any, memory: int | str | None) -> Origin:
    default = LOCAL_MEMORY if engine.local else WAREHOUSE_MEMORY
    budget = default if memory is None else _bytes(memory)
    return Origin("table", budget, local=engine.local, connected=con is not None)


def _named(engine: Engine, name: str, origin: Origin) -> Source:
    failures = []
    for meaning in dict.fromkeys(engine.dialect.table_names(name)):
        source = SqlSource(engine, f"SELECT * FROM {'.'.join(meaning)}", origin)
        try:
            _ = source.schema
        except EngineError as error:
            failures.append(error)
        else:
            return source
    raise failures[0]


def _bytes(memory: int | str) -> int:
    if not isinstance(memory, str):
        return int(arguments.number("memory", memory))
    size = re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?|)b?", memory.strip().lower())
    if size is None:
        raise InvalidArgument(f'memory must be bytes, or a size such as "256MB", not {memory!r}.')
    return int(float(size[1]) * _UNITS[size[2]])


def _to_frame(data: Any) -> pl.DataFrame:
    is_pandas = type(data).__module__.startswith("pandas") and hasattr(data, "columns")
    if not (is_pandas or (hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"))):
        raise InvalidArgument(
            "data must be a Polars or pandas frame, an Arrow table, a DuckDB relation, a path or "
            f"a dmsql.table(...), not {type(data).__name__}."
        )
    try:
        return pl.from_pandas(data) if is_pandas else pl.DataFrame(data)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InvalidData(f"The table cannot be read as Polars columns: {error}") from error
