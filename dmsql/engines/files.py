"""Files that dmsql opens itself, as DuckDB queries."""

import csv
import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dmsql.engines import cells, delimited
from dmsql.engines.delimited import TextOptions
from dmsql.engines.duckdb import DuckDB
from dmsql.engines.header import Layout
from dmsql.errors import EngineError, InvalidArgument, InvalidData

_SUFFIX = re.compile(r"\.(parquet|pq|json|jsonl|ndjson|csv|tsv|txt)(\.gz|\.zst)?\Z", re.IGNORECASE)
_READERS = {"parquet": "read_parquet", "pq": "read_parquet"} | dict.fromkeys(
    ["json", "jsonl", "ndjson"], "read_json"
)


def is_path(name: str | os.PathLike[str]) -> bool:
    return not isinstance(name, str) or bool(_SUFFIX.search(name))


def read(
    engine: DuckDB, path: str | os.PathLike[str], options: TextOptions
) -> tuple[str, dict[str, str]]:
    """The query for a file or glob, and the reason why each ambiguous column cannot be used."""
    files = _matches(engine, path)
    suffix = _SUFFIX.search(os.fspath(path))
    if suffix and (reader := _READERS.get(suffix[1].lower())):
        listed = ", ".join(_pattern(engine, file) for file in files)
        return f"SELECT * FROM {reader}([{listed}], union_by_name = true)", {}
    try:
        return _read_text(engine, files, options)
    except UnicodeError as error:
        raise InvalidData(
            f"Cannot read {os.fspath(path)!r}: it is not {options.encoding} text. Save it as "
            'UTF-8, or name its encoding, as in dmsql.table(path, encoding="cp1252") or "utf-16".'
        ) from error
    except (EngineError, InvalidData, OSError, csv.Error) as error:
        raise InvalidData(f"Cannot read {os.fspath(path)!r}: {error}") from error


def _matches(engine: DuckDB, path: str | os.PathLike[str]) -> list[str]:
    text = os.path.expanduser(path)
    if Path(text).is_dir():
        raise InvalidArgument(f"{text!r} is a folder. Pass a glob, such as '{text}/*.parquet'.")
    if Path(text).is_file():
        return [text]
    found = engine.fetch(f"SELECT file FROM glob({engine.dialect.constant(text)}) ORDER BY file")
    if found.is_empty():
        raise InvalidArgument(
            f"No file matches {text!r}. For a table in a database, pass dmsql.table(name, con)."
        )
    return found["file"].to_list()


def _pattern(engine: DuckDB, file: str) -> str:
    """A glob that matches this file alone, whatever characters its name has."""
    return engine.dialect.constant(file if "://" in file else glob.escape(os.path.abspath(file)))


def _read_text(
    engine: DuckDB, files: list[str], options: TextOptions
) -> tuple[str, dict[str, str]]:
    layouts = {file: delimited.layout_of(file, options) for file in files}
    names = [set(map(str.lower, layout.names)) for layout in layouts.values()]
    if odd := set.union(*names) - set.intersection(*names):
        raise InvalidData(f"some of its files lack the column {min(odd)!r}.")

    def settle(parts: Iterable[tuple[str, Layout]]) -> tuple[str, dict[str, str]]:
        queries = (
            delimited.query(_pattern(engine, file), it, list(map(engine.dialect.quote, it.names)))
            for file, it in parts
        )
        semicolons = layouts[files[0]].separator == ";"
        return cells.settle(
            engine, " UNION ALL BY NAME ".join(queries), options.decimal, semicolons
        )

    # DuckDB reads a tidy file in place. It lacks most encodings, and refuses a line of spaces.
    if options.is_utf8:
        with suppress(EngineError):
            return settle(layouts.items())
    return settle(delimited.tidied(file, layout, options) for file, layout in layouts.items())
