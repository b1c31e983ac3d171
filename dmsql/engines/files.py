"""Files that dmsql opens itself, as DuckDB queries."""

import codecs
import csv
import glob
import io
import itertools
import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pyarrow as pa

from dmsql import arguments
from dmsql.engines import cells, header
from dmsql.engines.duckdb import DuckDB
from dmsql.errors import EngineError, InvalidArgument, InvalidData

_SUFFIX = re.compile(r"\.(parquet|pq|json|jsonl|ndjson|csv|tsv|txt)(\.gz|\.zst)?\Z", re.IGNORECASE)
_READERS = {"parquet": "read_parquet", "pq": "read_parquet"} | dict.fromkeys(
    ["json", "jsonl", "ndjson"], "read_json"
)
_HEAD = 50  # The lines in which to look for the header.


def is_path(name: str | os.PathLike[str]) -> bool:
    return not isinstance(name, str) or bool(_SUFFIX.search(name))


def read(
    engine: DuckDB, path: str | os.PathLike[str], encoding: str, decimal: str | None
) -> tuple[str, dict[str, str]]:
    """The query for a file or glob, and the reason why each ambiguous column cannot be used."""
    arguments.one_of("decimal", decimal, (None, ".", ","))
    files = _matches(engine, path)
    suffix = _SUFFIX.search(os.fspath(path))
    if suffix and (reader := _READERS.get(suffix[1].lower())):
        listed = ", ".join(_pattern(engine, file) for file in files)
        return f"SELECT * FROM {reader}([{listed}], union_by_name = true)", {}
    try:
        return cells.settle(engine, _text_cells(engine, files, encoding), decimal)
    except (EngineError, InvalidData, UnicodeError, OSError, csv.Error) as error:
        reason = _reason(error, encoding)
        raise InvalidData(f"Cannot read {os.fspath(path)!r}: {reason}") from error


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


def _text_cells(engine: DuckDB, files: list[str], encoding: str) -> str:
    queries, first_names = [], None
    for file in (_in_utf8(file, encoding) for file in files):
        with _text(file, "utf-8-sig") as lines:
            layout = header.find(list(itertools.islice(lines, _HEAD)))
        names = {name.lower() for name in layout.names}
        if odd := names ^ (first_names := first_names or names):
            raise InvalidData(f"some of its files lack the column {min(odd)!r}.")
        types = ", ".join(f"'c{place}': 'VARCHAR'" for place in range(len(names)))
        named = (f"c{n} AS {engine.dialect.quote(name)}" for n, name in enumerate(layout.names))
        queries.append(
            f"SELECT {', '.join(named)} FROM read_csv({_pattern(engine, file)}, "
            f"auto_detect = false, header = true, skip = {layout.skip}, "
            f"delim = '{layout.delimiter}', quote = '\"', escape = '\"', columns = {{{types}}})"
        )
    return " UNION ALL BY NAME ".join(queries)


def _text(file: str, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(file), encoding, newline="")


def _in_utf8(file: str, encoding: str) -> str:
    """The file, or a temporary copy of it: DuckDB lacks most encodings, Windows' among them."""
    try:
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            return file
    except (LookupError, TypeError) as error:
        raise InvalidArgument(
            f'encoding must be one such as "cp1252", not {encoding!r}.'
        ) from error
    handle, copy = tempfile.mkstemp(".csv", dir=_scratch().name)
    with open(handle, "w", encoding="utf-8", newline="") as target, _text(file, encoding) as text:
        shutil.copyfileobj(text, target)
    return copy


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dmsql-")


def _reason(error: Exception, encoding: str) -> str:
    if isinstance(error, UnicodeError) or "Invalid unicode" in str(error):
        return (
            f"it is not {encoding} text. Save it as UTF-8, or name its encoding, as in "
            'dmsql.table(path, encoding="cp1252") or encoding="utf-16".'
        )
    if "invalid state" in str(error):
        return "it mixes kinds of line ending, or has a stray quote. Save it again as CSV."
    return re.split(r"\n+Possible", str(error))[0]
