"""Where a delimited file's table starts, and what separates its cells.

DuckDB's own sniffing takes a padded title for the header, and drops the first rows without a word
if later ones are wider. Here, a line is skipped only on evidence that it is a title.
"""

import csv
import re
from collections import Counter
from typing import NamedTuple

from dmsql.errors import InvalidData

_NUMBER = re.compile(r"[+-]?[\d.,:/ -]*\d")  # Dates and times too.
_MARKS = ("", "na", "n/a", "#n/a", "null", "nan", "?", "-")

Row = list[str]


class Layout(NamedTuple):
    delimiter: str
    skip: int  # The lines above the header.
    header: Row
    even: bool  # Whether the rows below the header are as wide as it is.

    @property
    def is_named(self) -> bool:
        filled = [cell for cell in self.header if cell]
        counting = filled == [str(place) for place in range(len(filled))]  # As pandas writes.
        return counting or not all(map(_NUMBER.fullmatch, filled))

    @property
    def names(self) -> list[str]:
        if not self.is_named:
            raise InvalidData(f"its header would be {self.header[:5]}. Add a line of names.")
        names = [cell or f"column{place}" for place, cell in enumerate(self.header)]
        folded = [name.lower() for name in names]
        if len(set(folded)) < len(names):
            twice = max(folded, key=folded.count)
            raise InvalidData(f"two columns are called {twice!r}. Rename one.")
        return names


def find(lines: list[str]) -> Layout:
    """The likeliest layout of a file that starts with these lines."""
    layouts = [layout for delimiter in ",;\t|" if (layout := _layout(lines, delimiter))]
    if not layouts:
        raise InvalidData("it is empty.")
    return max(layouts, key=lambda it: (it.is_named, len(it.header) > 1, it.even, -it.skip))


def _layout(lines: list[str], delimiter: str) -> Layout | None:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    starts, rows, line = [], [], 0
    for row in reader:
        if any(row := [cell.strip() for cell in row]):
            starts.append(line)
            rows.append(row)
        line = reader.line_num
    if not rows:
        return None
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda size: (widths[size], size))
    most = max(_filled(row) for row in rows if len(row) == width)
    # An index column's header is left blank.
    at = next(n for n, r in enumerate(rows) if len(r) == width and _filled(r) + (not r[0]) >= most)
    apart = at > 0 and starts[at] > starts[at - 1] + 1
    if not _follows_titles(rows, at, apart, usual=delimiter != "|"):
        at = 0
    even = all(len(row) == len(rows[at]) for row in rows[at:-1])  # The last may be cut short.
    return Layout(delimiter, starts[at], rows[at], even)


def _follows_titles(rows: list[Row], at: int, apart: bool, usual: bool) -> bool:
    """Whether the first full row is the header. `apart`: a blank line comes before it."""
    header, below = rows[at], [row for row in rows[at + 1 :] if len(row) == len(rows[at])]
    longest = max(map(_filled, rows[:at]), default=0)
    if any(map(_NUMBER.fullmatch, header)):
        return apart and longest == 1
    for name, *cells in zip(header, *below, strict=True):
        values = [cell for cell in cells if cell.lower() not in _MARKS]
        if values and all(map(_NUMBER.fullmatch, values)) and name.lower() not in _MARKS:
            return True  # A word over a column of numbers.
    return (apart and longest < max(2, len(header) - 1)) or (
        usual and longest == 1 < len(header) - 1
    )


def _filled(row: Row) -> int:
    return sum(map(bool, row))
