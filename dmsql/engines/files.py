"""Files that dmsql opens itself, as DuckDB queries."""

import glob
import os
import re
from pathlib import Path

from dmsql import arguments
from dmsql.engines import cells, delimited
from dmsql.engines.duckdb import DuckDB
from dmsql.errors import EngineError, InvalidArgument, InvalidData

_SUFFIX = re.compile(r"\.(parquet|pq|json|jsonl|ndjson|csv|tsv|txt)(\.gz|\.zst)?\Z", re.IGNORECASE)
_READERS = {"parquet": "read_parquet", "pq": "read_parquet"} | dict.fromkeys(
    ["json", "jsonl", "ndjson"], "read_json"
)


def is_path(name: str | os.PathLike[str]) -> bool:
    return not isinstance(name, str) or bool(_SUFFIX.search(name))


def read(
    engine: DuckDB, path: str | os.PathLike[str], encoding: str, decimal: str | None
) -> tuple[str, dict[str, str]]:
    """The query for a file or glob, and the reason why each ambiguous column cannot be used."""
    arguments.one_of("decimal", decimal, (None, ".", ","))
    matches = _matches(engine, path)
    suffix = _SUFFIX.search(os.fspath(path))
    if suffix and (reader := _READERS.get(suffix[1].lower())):
        return f"SELECT * FROM {reader}([{', '.join(matches)}], union_by_name = true)", {}
    try:
        return cells.settle(engine, _text_cells(engine, matches, encoding), decimal)
    except (EngineError, InvalidData) as error:
        reason = re.split(r"\n+Possible", str(error))[0]
        if re.search(r"Invalid unicode|is not \S+ encoded|UTF-16", reason):
            reason = (
                f"it is not {encoding} text. Save it as UTF-8, or open it with "
                'dmsql.table(path, encoding="latin-1") or encoding="utf-16".'
            )
        raise InvalidData(f"Cannot read {os.fspath(path)!r}: {reason}") from error


def _matches(engine: DuckDB, path: str | os.PathLike[str]) -> list[str]:
    """Each file that the path or glob names, as a pattern that matches it alone."""
    text = os.path.expanduser(path)
    if Path(text).is_dir():
        raise InvalidArgument(f"{text!r} is a folder. Pass a glob, such as '{text}/*.parquet'.")
    if Path(text).is_file():
        found = [text]
    else:
        pattern = engine.dialect.constant(text)
        found = engine.fetch(f"SELECT file FROM glob({pattern}) ORDER BY file")["file"].to_list()
    if not found:
        raise InvalidArgument(
            f"No file matches {text!r}. For a table in a database, pass dmsql.table(name, con)."
        )
    found = [file if "://" in file else glob.escape(os.path.abspath(file)) for file in found]
    return list(map(engine.dialect.constant, found))


def _text_cells(engine: DuckDB, files: list[str], encoding: str) -> str:
    parts = [delimited.cells(engine, file, engine.dialect.constant(encoding)) for file in files]
    for file, (_, names) in zip(files, parts, strict=True):
        if odd := set(map(str.lower, names)) ^ set(map(str.lower, parts[0][1])):
            raise InvalidData(f"{file} and {files[0]} do not both have the column {min(odd)!r}.")
    return " UNION ALL BY NAME ".join(sql for sql, _ in parts)
