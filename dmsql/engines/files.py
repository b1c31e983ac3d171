"""Files that dmsql opens itself, as DuckDB queries."""

import os
import re
from pathlib import Path

from dmsql import arguments, syntax
from dmsql.engines import cells
from dmsql.engines.duckdb import DuckDB
from dmsql.errors import EngineError, InvalidArgument, InvalidData

_SUFFIX = re.compile(r"\.(parquet|pq|json|jsonl|ndjson|csv|tsv|txt)(\.gz|\.zst)?\Z", re.IGNORECASE)
_READERS = {"parquet": "read_parquet", "pq": "read_parquet"} | dict.fromkeys(
    ["json", "jsonl", "ndjson"], "read_json"
)
_HEAD = 50  # The rows in which to look for the header.


def is_path(name: str | os.PathLike[str]) -> bool:
    return not isinstance(name, str) or bool(_SUFFIX.search(name))


def read(
    engine: DuckDB, path: str | os.PathLike[str], encoding: str, decimal: str | None
) -> tuple[str, dict[str, str]]:
    """The query for a file or glob, and the reason why each ambiguous column cannot be used."""
    arguments.one_of("decimal", decimal, (None, ".", ","))
    pattern = _pattern(engine, path)
    suffix = _SUFFIX.search(os.fspath(path))
    if suffix and (reader := _READERS.get(suffix[1].lower())):
        return f"SELECT * FROM {reader}({pattern})", {}
    try:
        return cells.settle(engine, _text_cells(engine, pattern, encoding), decimal)
    except EngineError as error:
        raise InvalidData(f"Cannot read {os.fspath(path)!r}: {error}") from error


def _pattern(engine: DuckDB, path: str | os.PathLike[str]) -> str:
    text = os.path.expanduser(path)
    if Path(text).is_dir():
        raise InvalidArgument(f"{text!r} is a folder. Pass a glob, such as '{text}/*.parquet'.")
    if Path(text).is_file():  # Its name is not a glob, whatever characters it has.
        text = re.sub(r"[*?\[]", r"[\g<0>]", os.path.abspath(text))
    pattern = _constant(engine, text)
    if engine.fetch(f"SELECT * FROM glob({pattern}) LIMIT 1").is_empty():
        raise InvalidArgument(
            f"No file matches {text!r}. For a table in a database, pass dmsql.table(name, con)."
        )
    return pattern


def _text_cells(engine: DuckDB, pattern: str, encoding: str) -> str:
    options = f"all_varchar = true, header = true, encoding = {_constant(engine, encoding)}"
    return f"SELECT * FROM read_csv({pattern}, {options}, comment = '', quote = '\"')"


def _constant(engine: DuckDB, value: object) -> str:
    return engine.dialect.render(syntax.literal(value))
