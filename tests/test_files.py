"""Files as people save them."""

import datetime
import gzip

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql

CLEAN = 'town,price,units,day\nOslo,1.5,3,2024-01-31\n"Köln, am\nRhein",1234.25,,2024-02-01\n'
EXPECTED = pl.DataFrame(
    {
        "town": ["Oslo", "Köln, am\nRhein"],
        "price": [1.5, 1234.25],
        "units": [3, None],
        "day": [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)],
    }
)


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"Köln{separator}", "Köln,")


SAVED = {
    "clean": CLEAN,
    "tabs": separated("\t"),
    "decimal commas": separated(";").replace(".", ","),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "european thousands": separated(";").replace("1.5", "1,5").replace("1234.25", "1.234,25"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").replace("am\r", "am"),
    "title": "Sales by town\n\n" + CLEAN,
    "padded title": "Sales by town,,,\n,,,\nExported,today,,\n" + CLEAN,
    "blank lines": "\n\n" + CLEAN.replace("31\n", "31\n\n,,,\n") + "\n\n",
    "lines of spaces": CLEAN.replace("31\n", "31\n  \n,\n"),
    "mixed line ends": CLEAN.replace("31\n", "31\r\n"),
    "padded cells": CLEAN.replace("Oslo,1.5,", " Oslo , 1.5 , ").replace("price", " price "),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("am,", "am"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question mark": CLEAN.replace(",,", ",?,"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, written="utf-8", **options):
        path = tmp_path / "données d'été [1].csv"
        path.write_bytes(text.encode(written))
        return dmsql.table(path, **options)

    return read


@pytest.mark.parametrize("way", SAVED)
def test_any_way_of_saving_gives_the_clean_rows(read, way):
    assert_frame_equal(read(SAVED[way]).pl(), EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "utf-16"])
def test_another_encoding_is_an_argument(read, encoding):
    with pytest.raises(dmsql.InvalidData, match="encoding="):
        read(CLEAN, encoding)
    assert_frame_equal(read(CLEAN, encoding, encoding=encoding).pl(), EXPECTED)


def test_a_mark_is_missing_in_text_only_if_a_numeric_column_uses_it(read, penguins):
    assert read("country,x\nNA,1\nNO,2\n").pl()["country"].to_list() == ["NA", "NO"]
    assert_frame_equal(read(penguins.write_csv(null_value="NA")).pl(), penguins)


def test_every_cell_counts_and_codes_stay_text(read):
    rows = read("n,zip,word\n" + "1,02134,7\n" * 30_000 + "2.5,10001,seven\n").pl()
    assert rows.row(0) == (1.0, "02134", "7")
    assert rows.row(-1) == (2.5, "10001", "seven")


def test_an_ambiguous_number_is_named_when_it_is_used(read):
    text = "x;y\n1,234;1\n5,678;2\n"
    assert dmsql.scaler(read(text), "y").stats["center"][0] == 1.5
    with pytest.raises(dmsql.InvalidData, match=r"'x' has '1,234'.*decimal="):
        dmsql.scaler(read(text), "x")
    assert read(text, decimal=",").pl()["x"].to_list() == [1.234, 5.678]
    assert read(text, decimal=".").pl()["x"].to_list() == [1234, 5678]
    assert read(text.replace(";2", ";2,5")).pl()["x"].to_list() == [1.234, 5.678]
    with pytest.raises(dmsql.InvalidData, match=r"'x' has '1\.234'"):
        dmsql.scaler(read("x;y\n1.234;1\n987;2\n"), "x")
    with pytest.raises(dmsql.InvalidData, match=r"both '1,5' and '2\.5'"):
        dmsql.scaler(read("x;y\n1,5;1\n2.5;2\n"), "x")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8,9\n1,2,3,4\n", "line 3"),
        ("a,b\n1,2\n3,4\nx,6,7,8,9\n", "line 4"),
        ("a,b\nr1,x,y\nr2,z,w\n", "line 2"),
        ("1.5,2\n3,4\n", "Add a line of names"),
        ("a,A\n1,2\n", "two columns are called 'a'"),
    ],
)
def test_no_row_is_lost_silently(read, text, message):
    with pytest.raises(dmsql.InvalidData, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("name,score,,\nann,1,x,y\nbo,2,z,w\n", ["name", "score", "column2", "column3"], 2),
        ("tags\na|b\nd|e\n", ["tags"], 2),
        ('"a\nb",c\n1,2\n3,4\n', ["a\nb", "c"], 2),
        ("Sales report\nregion,2023,2024\nnorth,1,2\n", ["region", "2023", "2024"], 1),
        ("Products\nitem,aisle,floor\ntea,drinks,top\n", ["item", "aisle", "floor"], 1),
        ('"name"\n"Smith, John"\n"Doe, Jane"\n', ["name"], 2),
        ('a, b\n1, "x, y"\n2, "z"\n', ["a", "b"], 2),
    ],
)
def test_only_a_title_is_skipped(read, text, columns, rows):
    found = read(text).pl()
    assert (found.columns, found.height) == (columns, rows)


@pytest.mark.parametrize(
    "text",
    [
        "Sales report\nregion,product\nnorth,tea\n",
        "Sales report,,\nregion,2023,2024\nnorth,1,2\nsouth,3,4\n",
        "Sales, March 2024\nx,y\n1,2\n3,4\n",
        "name,city,\nann,oslo,late\nbo,rome,\ncy,bern,3\n",
        "name,,\nann,x,y\nbo,z,w\n",
    ],
)
def test_a_header_in_doubt_is_an_error_that_skip_settles(read, text):
    with pytest.raises(dmsql.InvalidData, match=r"line 1 or line 2.*skip=0\) or skip=1"):
        read(text)
    assert read(text, skip=1).columns == text.splitlines()[1].split(",")
    assert read(text, skip=0, separator=";").pl().height == text.count("\n") - 1


def test_narrow_and_short_files(read):
    assert read("x\n1\n\n2\n").pl().rows() == [(1,), (2,)]
    assert read(",x\n0,5\n1,6\n").pl().to_dict(as_series=False)["x"] == [5, 6]
    assert read("a,b\n").columns == ["a", "b"]
    assert read("tag,n\n#one,1\n#two,2\n").pl().height == 2


def test_a_glob_joins_its_files_by_column_name(tmp_path):
    (tmp_path / "1.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    (tmp_path / "2.csv.gz").write_bytes(gzip.compress(b"Title\nB;A\n4;3\n"))
    assert dmsql.table(tmp_path / "*.csv.gz").pl().rows() == [(1, 2), (3, 4)]
    (tmp_path / "3.csv.gz").write_bytes(gzip.compress(b"a,c\n1,2\n"))
    with pytest.raises(dmsql.InvalidData, match="lack the column 'b'"):
        dmsql.table(tmp_path / "*.csv.gz")
