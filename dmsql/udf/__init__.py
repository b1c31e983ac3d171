"""The SQL entry point: `install` puts the macros, and the drivers behind them, on a connection."""

import re

import duckdb

from dmsql import arguments, syntax
from dmsql.engines import macros
from dmsql.engines.dialect import Dialect
from dmsql.engines.duckdb import Connection, reporting
from dmsql.errors import InvalidArgument
from dmsql.udf import hierarchical, kmeans, knn, rules, scaling, trees
from dmsql.udf.entry import Entry

ENTRIES: list[Entry] = [
    *hierarchical.ENTRIES,
    *kmeans.ENTRIES,
    *knn.ENTRIES,
    *rules.ENTRIES,
    *scaling.ENTRIES,
    *trees.ENTRIES,
]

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
        for entry in ENTRIES:
            _register(con, entry)
            con.sql(entry.definition())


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
    home = "".join(f"{Dialect().render(syntax.identifier(part))}." for part in (database, schema))
    con.sql(_STATEMENT.sub(lambda match: f"{match[1]} {match[2]}{home}", macros.script()))


def _register(con: Connection, entry: Entry) -> None:
    try:
        con.sql(f"SELECT {entry.callback}(NULL, NULL)")
    except duckdb.CatalogException:
        con.create_function(  # type: ignore[call-overload]
            entry.callback,
            entry.serve,
            None,
            duckdb.sqltype(entry.return_type),
            type="arrow",
            null_handling="special",
            side_effects=True,
        )
