"""`Table`: rows that stay where they are until they are asked for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars
import pyarrow.parquet

from dmsql import arguments
from dmsql.engines.source import Source, listing
from dmsql.errors import EngineError, InvalidArgument

_BATCH = 2**18


class Table:
    """Made by `dmsql.table` and `dmsql.query`, and by any row-level call on a path or a Table."""

    def __init__(self, source: Source) -> None:
        self._source = source

    @property
    def schema(self) -> polars.Schema:
        return polars.Schema(self._source.schema)

    @property
    def columns(self) -> list[str]:
        return list(self._source.schema)

    @property
    def sql(self) -> str:
        """The query for these rows, in their engine's dialect. It needs no dmsql."""
        return self._source.standalone()

    def pl(self) -> polars.DataFrame:
        """Fetch all the rows."""
        return self._source.collect()

    def save(self, name: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Store the rows as a table in their database, or as a `.parquet` or `.csv` file."""
        overwrite, path = arguments.flag("overwrite", overwrite), Path(name)
        if path.suffix.lower() in (".parquet", ".csv"):
            if path.expanduser().exists() and not overwrite:
                raise InvalidArgument(f"{str(path)!r} exists. Pass overwrite=True to replace it.")
            self._write(path)
        elif isinstance(name, str) and self._source.origin.connected:
            self._source.save(name, overwrite)
        else:
            raise InvalidArgument(
                f"There is no database to create {str(name)!r} in. Save to a .parquet or .csv "
                "file, or open the rows with dmsql.table(..., con)."
            )

    def __repr__(self) -> str:
        return f"dmsql.Table with the columns {listing(self.columns)}. Fetch its rows with .pl()."

    def _write(self, path: Path) -> None:
        empty = polars.DataFrame(schema=self.schema)
        with replacing(path) as draft, draft.open("wb") as file:
            if path.suffix.lower() == ".csv":
                empty.write_csv(file)
                for batch in self._source.batches(_BATCH):
                    batch.write_csv(file, include_header=False)
            else:
                with pyarrow.parquet.ParquetWriter(file, empty.to_arrow().schema) as writer:
                    for batch in self._source.batches(_BATCH):
                        writer.write_table(batch.to_arrow().cast(writer.schema))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft beside `path` that takes its place, in one step, only once it is whole."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".dmsql-{os.urandom(8).hex()}")
    try:
        try:
            draft.touch(target.stat().st_mode if target.exists() else 0o666)
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except (OSError, polars.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or error
        raise EngineError(f"Cannot write {str(path)!r}: {reason}") from error
