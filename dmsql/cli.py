"""The `dmsql` command."""

import argparse
import csv
import os
import re
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import duckdb

from dmsql.engines import macros
from dmsql.engines.duckdb import Relation, reporting
from dmsql.errors import Error, InvalidArgument, InvalidData
from dmsql.udf import install

# Statements whose rows are wanted. A PIVOT is a MULTI.
_SHOWING = ("SELECT", "EXPLAIN", "CALL", "PRAGMA", "EXECUTE", "MULTI")
_BATCH = 2**16
_NOT_JSON = re.compile(r'"(?:[^"\\]|\\.)*"|-?Infinity|NaN')


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        with reporting():
            options.command(options)
            sys.stdout.flush()
    except Error as error:
        if isinstance(error.__cause__, BrokenPipeError):  # As after `| head`: not a fault.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        print(f"dmsql: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("dmsql: interrupted", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dmsql", description="Data mining in DuckDB SQL.")
    parser.add_argument("--version", action="version", version=f"dmsql {version('dmsql')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run SQL with every dm_ macro, and print the results")
    run.add_argument("--database", metavar="DB", default=":memory:", help="a DuckDB file")
    run.add_argument("--format", choices=["table", "csv", "json"], default="table")
    script = run.add_mutually_exclusive_group(required=True)
    script.add_argument("file", nargs="?", metavar="FILE.sql", help="a script, in UTF-8")
    script.add_argument("-c", dest="sql", metavar="SQL", help="statements to run")
    run.set_defaults(command=_run)

    store = commands.add_parser("install", help="store the macros that need no Python in a file")
    store.add_argument("database", metavar="DB", help="a DuckDB file, created if need be")
    store.set_defaults(command=_install)

    show = commands.add_parser("macros", help="print the macros that need no Python")
    show.set_defaults(command=lambda _: print(macros.script(), end=""))
    return parser


def _run(options: argparse.Namespace) -> None:
    try:
        script = options.sql if options.file is None else Path(options.file).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidData(f"{options.file!r} is not UTF-8. Save it as UTF-8.") from error
    with duckdb.connect(options.database, config={"python_enable_replacements": False}) as con:
        con.sql("SET enable_progress_bar = false")  # It would be drawn among the results.
        install(con)
        for statement in con.extract_statements(script):
            rows = con.sql(statement)
            returning = "returning" in statement.query.lower()
            wanted = statement.type.name in _SHOWING or returning
            if rows is not None and wanted and rows.columns != ["Success"]:  # CREATE ... AS PIVOT
                _print(rows, options.format)


def _install(options: argparse.Namespace) -> None:
    if options.database in ("", ":memory:"):
        raise InvalidArgument("DB must be a file, or the macros would be gone at once.")
    with duckdb.connect(options.database) as con:
        install(con, persistent=True)


def _print(rows: Relation, form: str) -> None:
    if form == "table":
        rows.materialize().show(max_rows=sys.maxsize // 4, max_width=10_000)
        return
    cells = "COLUMNS(*)::VARCHAR" if form == "csv" else "struct_pack(UNPACK(COLUMNS(*)))::JSON"
    reader = rows.project(cells).to_arrow_reader(_BATCH)
    lines = (*zip(*(column.to_pylist() for column in batch), strict=True) for batch in reader)
    if form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(rows.columns)
        writer.writerows(lines)
    else:
        print("[" + ",\n ".join(_NOT_JSON.sub(_as_text, line) for (line,) in lines) + "]")


def _as_text(match: re.Match[str]) -> str:
    """JSON has no infinity, which a rule's conviction can be."""
    return match[0] if match[0].startswith('"') else f'"{match[0]}"'
