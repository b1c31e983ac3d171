"""A delimited text file as a query of text cells: which line is its header, and what follows.

DuckDB reads every row. Its own sniffing is off, because it takes a padded title for the header,
and drops the first rows without a word if later ones are wider.
"""

import csv
import re
from typing import NamedTuple

from dmsql.engines.duckdb import DuckDB
from dmsql.errors import InvalidData

_HEAD = 50  # The lines in which to look for the header.
_NUMBER = re.compile(r"[+-]?[\d.,]*\d")


class _Layout(NamedTuple):
    delimiter: str
    skip: int
    header: list[str]
    even: bool  # Whether the rows below the header are as wide as it is.

    @property
    def is_named(self) -> bool:
        filled = [cell for cell in self.header if cell]
        counting = filled == [str(place) for place in range(len(filled))]  # As pandas writes.
        return counting or not all(map(_NUMBER.fullmatch, filled))

    @property
    def merit(self) -> tuple[int, ...]:
        return self.is_named, len(self.header) > 1, self.even, -self.skip, len(self.header)


def cells(engine: DuckDB, file: str, encoding: str) -> tuple[str, list[str]]:
    """The query and its column names. `file` and `encoding` are SQL constants."""
    reader = f"read_csv({file}, encoding = {encoding}, auto_detect = false"
    whole_lines = "header = false, delim = chr(1), quote = '', columns = {'line': 'VARCHAR'}"
    head = engine.fetch(
        f"SELECT line FROM {reader}, {whole_lines}, strict_mode = false) LIMIT {_HEAD}"
    )
    lines = head["line"].fill_null("").to_list()
    layouts = [layout for delimiter in ",;\t|" if (layout := _layout(lines, delimiter))]
    if not layouts:
        raise InvalidData("it is empty.")
    layout = max(layouts, key=lambda each: each.merit)
    names = _names(layout)
    types = ", ".join(f"'c{place}': 'VARCHAR'" for place in range(len(names)))
    named = (f"c{place} AS {engine.dialect.quote(name)}" for place, name in enumerate(names))
    return (
        f"SELECT {', '.join(named)} FROM {reader}, header = true, skip = {layout.skip}, "
        f"delim = '{layout.delimiter}', quote = '\"', escape = '\"', columns = {{{types}}})"
    ), names


def _layout(lines: list[str], delimiter: str) -> _Layout | None:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = {}, 0
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                rows[line] = row
            line = reader.line_num
    except csv.Error as error:
        raise InvalidData(f"line {line + 1} is not a row of a table: {error}.") from error
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    most = max(filled.values(), default=0)
    for line, row in rows.items():
        # A title fills few cells. An index column's header is left blank.
        if 2 * filled[line] > most or (not row[0] and filled[line] == most - 1):
            below = [len(other) for start, other in rows.items() if start > line][: _HEAD // 2]
            return _Layout(delimiter, line, row, set(below) <= {len(row)})
    return None


def _names(layout: _Layout) -> list[str]:
    if not layout.is_named:
        raise InvalidData(f"its header would be {layout.header[:5]}. Add a line of names.")
    names = [cell or f"column{place}" for place, cell in enumerate(layout.header)]
    folded = [name.lower() for name in names]
    if len(set(folded)) < len(names):
        raise InvalidData(f"two columns are called {max(folded, key=folded.count)!r}. Rename one.")
    return names
