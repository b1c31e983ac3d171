"""A delimited text file as a query of text cells."""

import codecs
import csv
import io
import itertools
import tempfile
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from dmsql import arguments
from dmsql.engines import header
from dmsql.engines.header import Layout
from dmsql.errors import InvalidArgument, InvalidData

_HEAD = 50  # The lines in which to look for the header.


@dataclass(frozen=True)
class TextOptions:
    """What the user says about a file. None leaves it to the file."""

    encoding: str = "utf-8"
    decimal: str | None = None
    separator: str | None = None
    skip: int | None = None

    def __post_init__(self) -> None:
        arguments.one_of("decimal", self.decimal, (None, ".", ","))
        arguments.one_of("separator", self.separator, (None, *",;\t| :"))
        arguments.whole_number("skip", self.skip or 0, low=0)
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError) as error:
            raise InvalidArgument(
                f'encoding must be one such as "cp1252", not {self.encoding!r}.'
            ) from error

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name.startswith("utf-8")


def layout_of(file: str, options: TextOptions) -> Layout:
    with _text(file, options) as lines:
        head = list(itertools.islice(lines, _HEAD + (options.skip or 0)))
    return header.find(head, options.separator, options.skip)


def query(pattern: str, layout: Layout, names: list[str]) -> str:
    """`pattern` and `names` are already quoted."""
    types = ", ".join(f"'c{place}': 'VARCHAR'" for place in range(len(names)))
    named = ", ".join(f"c{place} AS {name}" for place, name in enumerate(names))
    return (
        f"SELECT {named} FROM read_csv({pattern}, auto_detect = false, header = true, "
        f"skip = {layout.skip}, delim = '{layout.separator}', quote = '\"', escape = '\"', "
        f"columns = {{{types}}})"
    )


def tidied(file: str, layout: Layout, options: TextOptions) -> tuple[str, Layout]:
    """A temporary copy in UTF-8, with one kind of line end and no blank rows."""
    handle, copy = tempfile.mkstemp(".csv", dir=_scratch().name)
    width = len(layout.header)
    with open(handle, "w", encoding="utf-8", newline="") as target, _text(file, options) as text:
        lines = itertools.islice(text, layout.skip, None)
        rows = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
        writer = csv.writer(target, delimiter=layout.separator)
        for row in filter(lambda cells: "".join(cells).strip(), rows):
            if len(row) < width or "".join(row[width:]).strip():
                raise InvalidData(
                    f"line {layout.skip + rows.line_num} has {len(row)} cells, and the header "
                    f"{width}. A cell that holds the separator needs quotes around it."
                )
            writer.writerow(row[:width])
    return copy, layout._replace(skip=0)


def _text(file: str, options: TextOptions) -> io.TextIOWrapper:
    encoding = "utf-8-sig" if options.is_utf8 else options.encoding
    return io.TextIOWrapper(pa.input_stream(file), encoding, newline="")


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dmsql-")
