import datetime

import duckdb
import polars as pl
import pytest

import dmsql
from tests import basket_oracle as oracle
from tests.conftest import store

TILL = [["tea", "jam"], ["crème, fraîche"], ['12" pizza', "NA", "007"]]


@pytest.fixture(params=["python", "sql"])
def read(request, tmp_path):
    """Write a file and read its baskets, in Python and with no Python."""

    def read(text, separator=","):
        path = tmp_path / "the tíll.txt"
        path.write_bytes(text.encode())
        if request.param == "python":
            return dmsql.read_baskets(path, separator=separator)
        query = "FROM dm_read_baskets(?, separator := ?)"
        return request.getfixturevalue("bare").sql(query, params=[str(path), separator]).pl()

    return read


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ('tea,jam\n"crème, fraîche"\n12" pizza,NA,007\n', ","),
        ('\ufefftea,jam,,\r\n\r\n,,,\r\n"crème, fraîche",,,\r\n"12"" pizza","NA",007', ","),
        (' tea ,\tjam\xa0\r "crème, fraîche " \r  \r12" pizza , NA,007\r', ","),
        ('sep=;\r\ntea;jam\ncrème, fraîche\n12" pizza;NA;007', ";"),
        ('tea\tjam\ncrème, fraîche\t\n12" pizza\t\tNA\t007', "\t"),
        ('tea  jam \n"crème, fraîche"\n "12"" pizza"  NA 007', " "),
        ('tea^jam\ncrème, fraîche\n12" pizza^NA^007', "^"),
    ],
)
def test_files_as_people_save_them(read, text, separator):
    assert read(text, separator).equals(oracle.long(TILL))


def test_quotes_hold_a_line_break_and_are_otherwise_text(read):
    assert read('"a\r\nb",c\n"Big" burger').equals(oracle.long([["a\nb", "c"], ['"Big" burger']]))


def test_an_empty_file_has_no_baskets(read):
    assert read("\n").schema == oracle.long(TILL).schema
    assert read("").is_empty()


@pytest.mark.parametrize(
    ("text", "separator", "message"),
    [
        ('tea,"jam\nmilk', ",", 'never closed, at the item "jam'),
        ("tea;jam\nmilk", ",", "separator.*;"),
        ("tea,jam", ", ", "one character"),
    ],
)
def test_bad_files(read, text, separator, message):
    with pytest.raises((dmsql.Error, duckdb.InvalidInputException), match=message):
        read(text, separator)


def test_whole_numbers_are_read_as_numbers(tmp_path):
    (tmp_path / "ids").write_text("10 2 \n-3\n")
    assert dmsql.read_baskets(tmp_path / "ids", separator=" ").equals(oracle.long([[10, 2], [-3]]))
    (tmp_path / "codes").write_text("10,02\n")
    assert dmsql.read_baskets(tmp_path / "codes")["item"].to_list() == ["10", "02"]


def test_another_encoding_and_a_missing_file(tmp_path, bare):
    path = tmp_path / "till.csv"
    with pytest.raises(dmsql.Error, match=r"till\.csv"):
        dmsql.read_baskets(path)
    with pytest.raises(duckdb.Error, match="No file matches"):
        bare.sql("FROM dm_read_baskets(?)", params=[str(path)]).fetchall()
    path.write_text("crème,thé", encoding="cp1252")
    with pytest.raises(dmsql.InvalidData, match="encoding="):
        dmsql.read_baskets(path)
    assert dmsql.read_baskets(path, encoding="cp1252")["item"].to_list() == ["crème", "thé"]


def test_the_ragged_groceries_are_the_long_ones(data):
    long = pl.read_csv(data / "groceries.csv").with_columns(pl.col("item").str.strip_chars())
    assert dmsql.read_baskets(data / "groceries_ragged.csv").equals(long)


def test_a_survey_answer_keeps_its_question():
    survey = pl.DataFrame({"smoker": ["yes", "no", "no"], "driver": ["no", "no", "yes"]})
    sets = survey.dm.baskets(["smoker", "driver"]).dm.frequent_itemsets("basket", "item")
    assert (["smoker=yes"], 1, 1 / 3) in sets.rows()


WIDE = pl.DataFrame(
    {
        "who": ["x", "y", "z"],
        "tea": [True, False, None],
        "it's": [1, 0, 0],
        "item": [1.0, 1.0, float("nan")],
        "columns": [0, 2, None],
        "name": ["1", None, None],
    }
)
COLUMNS = ["name", "tea", "it's", "item", "columns"]
ITEMS = [["name=1", "tea", "it's", "item", "columns=0"], ["item", "columns=2"], []]


def test_flags_give_their_name_and_empty_rows_stay(local):
    assert dmsql.baskets(local(WIDE), COLUMNS).equals(oracle.long(ITEMS))


def test_ids_and_the_macro(bare):
    store(bare, wide=WIDE)
    query = "FROM dm_baskets('wide', ?, id := ?)"
    assert bare.sql(query, params=[COLUMNS, None]).pl().equals(oracle.long(ITEMS))
    named = WIDE.dm.baskets(COLUMNS, id="who")
    assert "".join(named["basket"]) == "xxxxxyyz"
    assert bare.sql(query, params=[COLUMNS, "who"]).pl().equals(named)


def test_a_value_rounded_to_zero_has_no_sign(bare):
    rows = pl.DataFrame({"x": [-0.3, 0.3, -1.2]}).select(pl.col("x").round())
    store(bare, wide=rows)
    for items in (rows.dm.baskets("x"), bare.sql("FROM dm_baskets('wide', ['x'])").pl()):
        assert items["item"].to_list() == ["x=0.0", "x=0.0", "x=-1.0"]


def test_times_and_fractions_are_worded_as_in_sql(bare):
    noon = datetime.datetime(2020, 1, 2, 12)
    cells = {"at": noon, "time": noon.time(), "day": noon.date(), "tiny": 1e-7, "huge": 1e21}
    row = pl.DataFrame([cells]).with_columns(single=pl.lit(0.1, pl.Float32))
    store(bare, wide=row)
    items = row.dm.baskets(row.columns)
    assert items["item"][:3].to_list() == [
        "at=2020-01-02 12:00:00",
        "time=12:00:00",
        "day=2020-01-02",
    ]
    assert bare.sql("FROM dm_baskets('wide', ?)", params=[row.columns]).pl().equals(items)
