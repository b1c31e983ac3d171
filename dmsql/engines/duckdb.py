"""DuckDB: the user's connection or relation, or a private database for frames and files."""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from dmsql import progress
from dmsql.engines.dialect import Dialect
from dmsql.engines.engine import Engine, cancellable, log
from dmsql.engines.source import NO_QUERY
from dmsql.errors import EngineError, InvalidData

__all__ = ["BASE", "Connection", "DuckDB", "Relation", "private", "reporting"]

_BASE = "__dm_source"
BASE = f"SELECT * FROM {_BASE}"  # All the rows of the relation or frame that an engine is over.

_REORDERS = re.compile(r'"name": "(\w*(JOIN|GROUP_BY|SAMPLE)|CROSS_PRODUCT|ORDER_BY|TOP_N|WINDOW)"')
_CURSORS = threading.Lock()


class DuckDB(Engine):
    dialect = Dialect()
    local = True

    def __init__(
        self,
        run: Callable[[str], Any],
        base_sql: Callable[[], str] | None = None,
        shared: bool = True,
    ) -> None:
        self._run: Callable[[str], Relation] = run
        self._base_sql, self._shared = base_sql, shared

    @classmethod
    def on(cls, connection: Connection | None) -> "DuckDB":
        if connection is None:
            return cls(lambda sql: private().sql(sql), shared=False)
        return cls(connection.sql)

    @classmethod
    def over(cls, relation: Relation, base_sql: Callable[[], str] | None = None) -> "DuckDB":
        return cls(lambda sql: relation.query(_BASE, sql), base_sql or relation.sql_query)

    @classmethod
    def over_frame(cls, frame: pl.DataFrame | pl.LazyFrame) -> "DuckDB":
        return cls(
            lambda sql: private().from_arrow(frame).query(_BASE, sql), _no_query, shared=False
        )

    def relation(self, sql: str) -> Relation:
        with reporting():
            return self._run(sql)

    def settled(self, sql: str) -> Relation:
        """A relation that gives its rows in the same order each time it is read."""
        with reporting():
            relation = self._run(sql)
            return (
                cancellable(relation.materialize, _interrupter(relation))
                if self._shared
                else relation
            )

    def may_reorder(self, sql: str) -> bool:
        """Whether the plan has a step that can give its rows in another order next time."""
        with reporting():
            plan = self._run(f"EXPLAIN (FORMAT json) {sql}").fetchall()
        return _REORDERS.search(plan[0][1]) is not None

    def beside(self, relation: Relation | None, frame: pl.DataFrame) -> Relation:
        """A frame as a relation on this connection, after the columns of `relation` if given."""
        with reporting():
            dm_arrow_rows = frame.to_arrow()  # noqa: F841  # DuckDB finds it by name.
            left = "" if relation is None else f"{_BASE} POSITIONAL JOIN"
            host = self._run("SELECT 1") if relation is None else relation
            return cast(Relation, host.query(_BASE, f"FROM {left} dm_arrow_rows"))

    def describe(self, sql: str) -> dict[str, pl.DataType]:
        relation = self.relation(f"SELECT * FROM ({sql}) LIMIT 0")
        foreign = _foreign_columns(relation)
        known = [f"#{n}" for n, name in enumerate(relation.columns, 1) if name not in foreign]
        with reporting():
            schema = relation.project(", ".join(known)).pl().schema if known else pl.Schema()
        return {name: schema.get(name, pl.Object()) for name in relation.columns}

    def fetch(self, sql: str) -> pl.DataFrame:
        with reporting():
            relation = self._start(sql)
            return pl.DataFrame(cancellable(relation.to_arrow_table, _interrupter(relation)))

    def batches(self, sql: str, rows: int) -> Iterator[pl.DataFrame]:
        with reporting(), self._start(sql).to_arrow_reader(rows) as reader:
            yield from map(pl.DataFrame, reader)

    def save(self, sql: str, name: Sequence[str], overwrite: bool) -> None:
        statement = f"CREATE {'OR REPLACE ' * overwrite}TABLE {'.'.join(name)} AS {sql}"
        cancellable(lambda: self.relation(statement), _interrupter(self.relation("SELECT 1")))

    @contextmanager
    def snapshot(self) -> Iterator[bool]:
        # A BEGIN inside the user's transaction would abort it, so look for one first.
        if not self._shared or self._transaction() == self._transaction():
            yield self._shared
            return
        self.relation("BEGIN")
        try:
            yield True
        finally:
            self.relation("ROLLBACK")

    def standalone(self, sql: str) -> str:
        if self._base_sql is None:
            return sql
        return f"WITH {_BASE} AS ({self._base_sql()}) SELECT * FROM ({sql})"

    def _transaction(self) -> object:
        with reporting():
            return self._run("SELECT txid_current()").fetchall()

    def _start(self, sql: str) -> Relation:
        log.debug("%s", sql)
        relation = self._run(sql)
        for name in _foreign_columns(relation):
            raise InvalidData(f"Polars has no type for the column {name!r}. Cast it to text.")
        return relation


def private() -> Connection:
    """A cursor on the one database that dmsql owns, since connecting costs more than a query."""
    with _CURSORS:
        cursor = _private_database(os.getpid()).cursor()
    return cursor if progress.is_watched() else cursor.execute("SET enable_progress_bar = false")


def _no_query() -> str:
    raise InvalidData(NO_QUERY)


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        raise EngineError(str(error).partition("\n\nLINE ")[0]) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None  # DuckDB's way of reporting Ctrl-C.
        raise


def _interrupter(relation: Relation) -> Callable[[], None]:
    """DuckDB notices Ctrl-C only between tasks. A relation has no public connection."""
    return lambda: relation._con.interrupt()


def _foreign_columns(relation: Relation) -> list[str]:
    """Polars panics on these types."""
    return [
        name
        for name, kind in zip(relation.columns, map(str, relation.types), strict=True)
        if "INTERVAL" in kind or "UNION(" in kind
    ]


@cache
def _private_database(process: int) -> Connection:
    """A forked child gets its own. It must keep its parent's too: closing that would crash it."""
    spill = os.path.join(tempfile.gettempdir(), f"dmsql-{os.urandom(8).hex()}")
    return duckdb.connect(config={"temp_directory": spill})
