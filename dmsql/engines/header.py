"""Where a delimited file's table starts, and what separates its cells.

DuckDB's own sniffing takes a padded title for the header, and drops the first rows without a word
if later ones are wider. Here a line is skipped only on evidence, and a doubt is an error.
"""

import csv
import re
from collections import Counter
from typing import NamedTuple

from dmsql.engines.cells import MARKS
from dmsql.errors import InvalidData

_NUMBER = re.compile(r"[+-]?[\d.,:/ -]*\d")  # Dates and times too.

type Row = list[str]


class Layout(NamedTuple):
    separator: str
    skip: int  # The lines above the header.
    header: Row
    even: bool  # Whether the rows below the header are as wide as it is.
    rival: int | None = None  # Another `skip` that is as likely.

    @property
    def is_named(self) -> bool:
        filled = [cell for cell in self.header if cell]
        counting = filled == [str(place) for place in range(len(filled))]  # As pandas writes.
        return counting or not all(map(_NUMBER.fullmatch, filled))

    @property
    def names(self) -> list[str]:
        names = [cell or f"column{place}" for place, cell in enumerate(self.header)]
        folded = [name.lower() for name in names]
        if len(set(folded)) < len(names):
            twice = max(folded, key=folded.count)
            raise InvalidData(f"two columns are called {twice!r}. Rename one.")
        return names


def find(lines: list[str], separator: str | None, skip: int | None) -> Layout:
    """The likeliest layout of a file that starts with these lines, given what the user knows."""
    layouts = [found for each in separator or ",;\t|" if (found := _layout(lines, each, skip))]
    if not layouts:
        raise InvalidData("it is empty.")
    best = max(layouts, key=lambda it: (it.is_named, len(it.header) > 1, it.even, -it.skip))
    if best.rival is not None:
        raise InvalidData(
            f"its header could be line {best.rival + 1} or line {best.skip + 1}. Open it with "
            f"dmsql.table(path, skip={best.rival}) or skip={best.skip}."
        )
    if skip is None and not best.is_named:
        raise InvalidData(
            f"its header would be {best.header[:5]}. Add a line of names or, if those are the "
            f"names, open it with dmsql.table(path, skip={best.skip})."
        )
    return best


def _layout(lines: list[str], separator: str, skip: int | None) -> Layout | None:
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True)
    starts, rows, line = [], [], 0
    for row in reader:
        if any(row := [cell.strip() for cell in row]):
            starts.append(line + (skip or 0))
            rows.append(row)
        line = reader.line_num
    if not rows:
        return None
    at, sure = (0, True) if skip is not None else _header_row(rows, starts)
    if separator == "|" and not sure:  # More likely a part of the values.
        return None
    even = all(len(row) == len(rows[at]) for row in rows[at:-1])  # The last may be cut short.
    return Layout(separator, starts[at], rows[at], even, None if sure else starts[0])


def _header_row(rows: list[Row], starts: list[int]) -> tuple[int, bool]:
    """The first full row or else the very first, and whether that is beyond doubt."""
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda size: (widths[size], size))
    most = max(_filled(row) for row in rows if len(row) == width)
    # An index column's header is left blank.
    at = next(n for n, r in enumerate(rows) if len(r) == width and _filled(r) + (not r[0]) >= most)
    if at == 0:
        return (1, False) if len(rows) > 3 and _captions(rows[1:]) == width > 1 else (0, True)
    longest = max(map(_filled, rows[:at]))
    apart = starts[at] > starts[at - 1] + 1
    words = not any(map(_NUMBER.fullmatch, rows[at]))
    captioned = words and _captions(rows[at:]) > 0
    if longest == 1:
        unpadded = len(rows[0]) < width and width > 2
        return at, apart or captioned or unpadded
    if captioned:
        return at, apart or 2 * longest <= most
    return (at, True) if words and apart and longest < most - 1 else (0, True)


def _captions(rows: list[Row]) -> int:
    """In how many columns the first row has a word over nothing but numbers."""
    count = 0
    for name, *cells in zip(*(row for row in rows if len(row) == len(rows[0])), strict=True):
        values = [cell for cell in cells if cell and cell not in MARKS]
        is_word = name and name not in MARKS and not _NUMBER.fullmatch(name)
        count += bool(is_word and values and all(map(_NUMBER.fullmatch, values)))
    return count


def _filled(row: Row) -> int:
    return sum(map(bool, row))
