"""Baskets as they come, turned into rows of `basket, item`."""

import os
import re
from pathlib import Path

import polars as pl

from dmsql import syntax
from dmsql.algorithms.rules.rows import plain
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names
from dmsql.errors import EngineError, InvalidArgument, InvalidData
from dmsql.queries import rules as queries

_SPACE = " \t\r\n\f\xa0"
_PREAMBLE = "^\ufeff?(sep=.\n)?"  # What a spreadsheet may put before the first line.
_QUOTED = '"(?:[^"]|"")*"'


def baskets(data: Data, columns: Names, *, id: str | None = None) -> pl.DataFrame:
    """A one-hot or survey table as `basket, item`, each row a basket.

    A true/false or 0/1 column gives its name as the item, and any other `name=value`. A row with
    no items gets one NULL item, so that it still counts as a basket.
    """
    source = source_of(data)
    names = source.columns(columns)
    chosen = {f"column{place}": syntax.column(name) for place, name in enumerate(names)}
    if id is None:
        rows = source.select(chosen).numbered("basket").collect()
    else:
        rows = source.select({**chosen, "basket": syntax.column(source.column(id, "id"))}).collect()
    items = pl.concat(_items(name, values) for name, values in zip(names, rows, strict=False))
    places = rows.select("basket").with_row_index("row")
    return places.join(items, on="row", how="left", maintain_order="left_right").drop("row")


def _items(name: str, values: pl.Series) -> pl.DataFrame:
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Duration, pl.Binary):
        raise InvalidArgument(
            f"{name!r} holds values of type {values.dtype}. Cast it to text. A list of items "
            "needs no call to baskets: mine it as it is."
        )
    values = plain(values)
    if values.dtype == pl.Boolean or (
        values.dtype.is_numeric() and ((values == 0) | (values == 1)).all()
    ):
        return pl.DataFrame({"row": values.cast(pl.Int8).eq(1).arg_true()}).with_columns(
            item=pl.lit(name)
        )
    rows = values.is_not_null().arg_true()
    return pl.DataFrame({"row": rows, "item": f"{name}=" + _in_words(values.gather(rows))})


def _in_words(values: pl.Series) -> pl.Series:
    """As `dm_baskets` words them. Polars has other habits for times and for small numbers."""
    if values.dtype.is_float() or values.dtype.is_temporal():
        return source_of(values.to_frame("value")).query(queries.in_words()).collect().to_series()
    return values.cast(pl.String)


def read_baskets(
    path: str | os.PathLike[str], *, separator: str = ",", encoding: str = "utf-8"
) -> pl.DataFrame:
    """A file with one basket a line as `basket, item`, with the baskets numbered from 1.

    Items are text, unless all of them are plain whole numbers. A line with no items is no basket.
    """
    if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
        raise InvalidArgument(
            f"separator must be one character, such as a comma or a space, not {separator!r}."
        )
    # An item is in quotes if they enclose all of it, and otherwise runs up to the separator.
    mark = rf"\x{{{ord(separator):x}}}"
    item = rf"(?: *{_QUOTED} *|[^\n{mark}]*)"
    lines = pl.Series([_read_text(path, encoding) + "\n"]).str.extract_all(
        rf"{item}(?:{mark}{item})*\n"
    )
    cells = lines.explode(empty_as_null=False).str.extract_all(rf"{item}[{mark}\n]")
    rows = (
        cells.to_frame("item")
        .with_row_index("basket")
        .explode("item", empty_as_null=False)
        .with_columns(pl.col("item").str.head(-1).str.strip_chars(_SPACE))
    )
    text = pl.col("item").str
    for unclosed in rows.filter(text.contains('^"[^"]*$')).head(1)["item"]:
        raise InvalidData(
            f"A quote is never closed, at the item {unclosed}. Close it, or remove it."
        )
    unquoted = text.slice(1).str.head(-1).str.replace_all('""', '"').str.strip_chars(_SPACE)
    rows = rows.with_columns(
        item=pl.when(text.contains(f"^{_QUOTED}$")).then(unquoted).otherwise("item")
    )
    rows = rows.filter(pl.col("item") != "").with_columns(
        pl.col("basket").rle_id().cast(pl.Int64) + 1
    )
    _refuse_another_separator(rows, separator)
    is_number = rows.height and rows["item"].str.contains("^(?:0|-?[1-9][0-9]{0,17})$").all()
    return rows.cast({"item": pl.Int64}) if is_number else rows


def _read_text(path: str | os.PathLike[str], encoding: str) -> str:
    try:
        return re.sub(_PREAMBLE, "", Path(path).expanduser().read_text(encoding))
    except OSError as error:
        raise EngineError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from error
    except (UnicodeError, LookupError) as error:
        raise InvalidData(
            f"Cannot read {os.fspath(path)!r} as {encoding}: {error}. "
            'Pass its encoding, such as encoding="cp1252" or encoding="utf-16".'
        ) from error
    except TypeError as error:
        raise InvalidArgument(
            f"path must be the path of a file, not {type(path).__name__}."
        ) from error


def _refuse_another_separator(rows: pl.DataFrame, separator: str) -> None:
    """With the wrong separator, each line would silently be one item."""
    lines = rows.group_by("basket").agg(pl.first("item"), pl.len())
    rivals = lines["item"].str.extract(r"([,;\t|])").drop_nulls()
    rivals = rivals.filter(rivals != separator)
    if len(rivals) > max((lines["len"] > 1).sum(), lines.height / 4):
        raise InvalidData(
            f"Most lines are not split by {separator!r}. Pass separator={rivals.mode().min()!r}."
        )
