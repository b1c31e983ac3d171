"""The SQL entry point: `install` puts the macros, and the drivers behind them, on a connection."""

import itertools
import re
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import duckdb

from dmsql import arguments
from dmsql.engines import macros
from dmsql.engines.dialect import Dialect
from dmsql.engines.duckdb import Connection, reporting
from dmsql.errors import InvalidArgument
from dmsql.udf import hierarchical, inbox, kmeans, knn, rules, scaling, trees
from dmsql.udf.entry import Entry

ENTRIES: list[Entry] = [
    *hierarchical.ENTRIES,
    *kmeans.ENTRIES,
    *knn.ENTRIES,
    *rules.ENTRIES,
    *scaling.ENTRIES,
    *trees.ENTRIES,
]

_SENDERS = itertools.count()
_STATEMENT = re.compile(r"^(CREATE OR REPLACE|COMMENT ON) (MACRO (?:TABLE )?)", re.MULTILINE)


def install(con: Connection, *, persistent: bool = False) -> None:
    """Add every `dm_` macro to a DuckDB connection, until it closes.

    With `persistent`, those that need no Python are also stored in the database file.
    """
    if not isinstance(con, Connection):
        raise InvalidArgument(
            f"install needs a DuckDB connection, not {type(con).__name__}. "
            "On a warehouse, dmsql.query inlines the macros instead."
        )
    with reporting():
        if arguments.flag("persistent", persistent):
            _store(con)
        con.sql(macros.script().replace("OR REPLACE MACRO", "OR REPLACE TEMP MACRO"))
        issue = _function(con, "dm_issue", inbox.issue, "BIGINT")
        receive = _function(con, "dm_receive", inbox.receive, "BOOLEAN")
        weakref.finalize(con, inbox.discard, sender := next(_SENDERS))
        for entry in ENTRIES:
            callback = _function(con, entry.name, entry.serve, entry.return_type)
            con.sql(entry.definition(callback, issue, receive, sender))


def _store(con: Connection) -> None:
    [(database, schema, read_only)] = con.sql(
        "SELECT database_name, current_schema(), readonly FROM duckdb_databases() "
        "WHERE database_name = current_database()"
    ).fetchall()
    if read_only:
        raise InvalidArgument(
            f"The database {database!r} is read-only, so the macros cannot be stored in it. "
            "Open it for writing, or leave out persistent=True."
        )
    # In full, because a bare name would mean the temporary macro of an earlier install.
    home = "".join(f"{Dialect().quote(part)}." for part in (database, schema))
    con.sql(_STATEMENT.sub(lambda match: f"{match[1]} {match[2]}{home}", macros.script()))


def _function(
    con: Connection, label: str, function: Callable[..., Any], returns: str, attempt: int = 0
) -> str:
    """The name of a scalar function in SQL, which is created unless the database has it."""
    name = f"__{label}_python_{attempt}"
    with suppress(duckdb.CatalogException):
        con.sql(f"SELECT {name}(NULL, NULL)")
        return name
    try:
        con.create_function(  # type: ignore[call-overload]
            name,
            function,
            None,
            duckdb.sqltype(returns),
            type="arrow",
            null_handling="special",
            side_effects=True,
        )
    except duckdb.NotImplementedException:  # A name that a rollback took away cannot be reused.
        return _function(con, label, function, returns, attempt + 1)
    return name
