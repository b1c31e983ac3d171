"""DuckDB: the user's connection or relation, or a private database for frames and files."""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, cast

import duckdb
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from dmsql import progress
from dmsql.engines.dialect import Dialect
from dmsql.engines.engine import Engine, log
from dmsql.engines.source import NO_QUERY
from dmsql.errors import EngineError, InvalidData
from dmsql.interrupts import bracketed, cancellable

__all__ = ["BASE", "Connection", "DuckDB", "Relation", "private", "reporting"]

_BASE = "__dm_source"
BASE = f"SELECT * FROM {_BASE}"  # All the rows of the relation or frame that an engine is over.

_REORDERS = re.compile(r'"name": "(\w*(JOIN|GROUP_BY|SAMPLE)|CROSS_PRODUCT|ORDER_BY|TOP_N|WINDOW)"')
_ESTIMATE = re.compile(r'"Estimated Cardinality": "(\d+)"')
_ROW_GROUP = 122_880  # The rows that DuckDB hands to one thread.
_ARRAY_BITS = "perfect_ht_threshold"  # A GROUP BY keeps an array if its keys have no more bits.
_ARRAY_SETTINGS = f"""SELECT CAST(value AS INTEGER), value = '12' AND scope = 'GLOBAL',
    current_setting('lock_configuration'), current_setting('threads')
    FROM duckdb_settings() WHERE name = '{_ARRAY_BITS}'"""
_MOST_BITS = 20
_MOST_SUMS = 25 * 10**6  # In all threads' arrays, about 500 MB, which memory_limit does not cover.
_CURSORS = threading.Lock()
# No setting changes how these arrive, so they need no query to describe them.
_PLAIN_TYPES: dict[str, pl.DataType] = {
    "DOUBLE": pl.Float64(),
    "FLOAT": pl.Float32(),
    "BIGINT": pl.Int64(),
    "INTEGER": pl.Int32(),
    "VARCHAR": pl.String(),
    "DATE": pl.Date(),
}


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
        self._undo: list[str] | None = None  # In a transaction of ours: what to run after it.

    @classmethod
    def on(cls, connection: Connection | None) -> DuckDB:
        if connection is None:
            return cls(lambda sql: private().sql(sql), shared=False)
        return cls(connection.sql)

    @classmethod
    def over(cls, relation: Relation, base_sql: Callable[[], str] | None = None) -> DuckDB:
        return cls(
            lambda sql: relation if sql == BASE else relation.query(_BASE, sql),
            base_sql or relation.sql_query,
        )

    @classmethod
    def over_frame(cls, frame: pl.DataFrame | pl.LazyFrame) -> DuckDB:
        return cls(
            lambda sql: private().from_arrow(frame).query(_BASE, sql), _no_query, shared=False
        )

    def relation(self, sql: str) -> Relation:
        with reporting():
            return self._run(sql)

    def steadied(self, sql: str, against_writes: bool = False) -> Relation | None:
        """A copy of the rows if a second reading could give another order, and otherwise None.

        With `against_writes`, also if the user could change them meanwhile.
        """
        if not ((against_writes and self._shared) or _REORDERS.search(self._plan(sql))):
            return None
        with reporting():
            relation = self._run(sql)
            return cancellable(relation.materialize, _interrupter(relation))

    def estimate(self, sql: str) -> int:
        """The most rows that the planner expects at any step."""
        return max(map(int, _ESTIMATE.findall(self._plan(sql))), default=0)

    def beside(self, relation: Relation | None, frame: pl.DataFrame) -> Relation:
        """A frame as a relation on this connection, after the columns of `relation` if given."""
        with reporting():
            dm_arrow_rows = frame.to_arrow()  # noqa: F841  # DuckDB finds it by name.
            left = "" if relation is None else f"{_BASE} POSITIONAL JOIN"
            host = self._run("SELECT 1") if relation is None else relation
            return cast(Relation, host.query(_BASE, f"FROM {left} dm_arrow_rows"))

    def describe(self, sql: str) -> dict[str, pl.DataType]:
        relation = self.relation(sql)
        if len(set(map(str.lower, relation.columns))) < len(relation.columns):
            relation = self.relation(f"SELECT * FROM ({sql})")  # Which renames a repeated name.
        kinds = dict(zip(relation.columns, map(str, relation.types), strict=True))
        schema = {name: _PLAIN_TYPES.get(kind, pl.Object()) for name, kind in kinds.items()}
        asked = [
            f"#{place}"
            for place, kind in enumerate(kinds.values(), 1)
            if kind not in _PLAIN_TYPES and not _is_foreign(kind)
        ]
        if asked:
            with reporting():
                schema |= relation.project(", ".join(asked)).limit(0).pl().schema
        return schema

    def fetch(self, sql: str) -> pl.DataFrame:
        with reporting():
            relation = self._start(sql)
            rows = cancellable(relation.to_arrow_table, _interrupter(relation))
        return _to_frame(rows)

    def batches(self, sql: str, rows: int) -> Iterator[pl.DataFrame]:
        size = min(rows, _ROW_GROUP)  # A longer Arrow batch would be one more copy.
        with reporting():
            relation = self._start(sql)
            stop = _interrupter(relation)
            with cancellable(lambda: relation.to_arrow_reader(size), stop) as reader:
                while pieces := cancellable(lambda: list(islice(reader, rows // size)), stop):
                    yield _to_frame(pa.Table.from_batches(pieces))

    def save(self, sql: str, name: Sequence[str], overwrite: bool) -> None:
        statement = f"CREATE {'OR REPLACE ' * overwrite}TABLE {'.'.join(name)} AS {sql}"
        cancellable(lambda: self.relation(statement), _interrupter(self.relation("SELECT 1")))

    @contextmanager
    def snapshot(self) -> Iterator[bool]:
        # A BEGIN inside the user's transaction would abort it, so look for one first.
        if not self._shared or self._transaction() == self._transaction():
            yield self._shared
            return
        # Not through a relation, which DuckDB refuses once a query has failed.
        command = reporting()(_connection(self.relation("SELECT 1")).sql)

        def end(_: object) -> None:
            undo, self._undo = self._undo or [], None
            for statement in ["ROLLBACK", *undo]:
                command(statement)

        with bracketed(lambda: command("BEGIN"), end):
            self._undo = []
            yield True

    def with_arrays(self, keys: int, sums: int) -> DuckDB | None:
        """If the arrays need a higher setting, it lasts until the snapshot ends."""
        with reporting():
            bits, is_default, locked, threads = self._run(_ARRAY_SETTINGS).fetchall()[0]
        if keys.bit_length() >= _MOST_BITS or sums * threads > _MOST_SUMS:
            return None
        if keys.bit_length() < bits:
            return self
        # In the user's transaction, a failed query would leave no way to reset the setting.
        if not is_default or locked or (self._shared and self._undo is None):
            return None
        if self._undo is not None:
            self._undo = [f"RESET SESSION {_ARRAY_BITS}"]

        def run(sql: str) -> Relation:
            relation = self._run(sql)  # Which may be on a cursor of its own.
            _connection(relation).sql(f"SET SESSION {_ARRAY_BITS} = {_MOST_BITS}")
            return relation

        return DuckDB(run)

    def standalone(self, sql: str) -> str:
        if self._base_sql is None:
            return sql
        return f"WITH {_BASE} AS ({self._base_sql()}) SELECT * FROM ({sql})"

    def _plan(self, sql: str) -> str:
        with reporting():
            return str(self._run(f"EXPLAIN (FORMAT json) {sql}").fetchall()[0][1])

    def _transaction(self) -> object:
        with reporting():
            return self._run("SELECT txid_current()").fetchall()

    def _start(self, sql: str) -> Relation:
        log.debug("%s", sql)
        relation = self._run(sql)
        for name, kind in zip(relation.columns, map(str, relation.types), strict=True):
            if _is_foreign(kind):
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


def _connection(relation: Relation) -> Connection:
    return relation._con  # There is no public way.


def _interrupter(relation: Relation) -> Callable[[], None]:
    """DuckDB notices Ctrl-C only between tasks."""
    return _connection(relation).interrupt


def _is_foreign(kind: str) -> bool:
    """Polars panics on these types."""
    return "INTERVAL" in kind or "UNION(" in kind


def _to_frame(rows: Any) -> pl.DataFrame:
    return cast(pl.DataFrame, pl.from_arrow(rows, rechunk=False))


@cache
def _private_database(process: int) -> Connection:
    """A forked child gets its own. It must keep its parent's too: closing that would crash it."""
    spill = os.path.join(tempfile.gettempdir(), f"dmsql-{os.urandom(8).hex()}")
    return duckdb.connect(config={"temp_directory": spill})
