import datetime
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.impute import SimpleImputer

import dmsql
from tests.conftest import collect, store

DAY = datetime.date(2020, 1, 1)
NOON = datetime.datetime(2020, 1, 1, 12)
GAPPY = pl.DataFrame(
    {
        "id": [1, 2, 3, 4, 5],
        "age": [1, 2, None, 3, 10],
        "spend": [0.5, math.nan, None, 1.5, 7.0],
        "town": ["b", "a", None, "b", "a"],
        "member": [True, True, None, False, None],
        "joined": [DAY, DAY.replace(day=4), None, None, None],
        "seen": [NOON, NOON.replace(hour=18), None, None, None],
    }
)
FILLS = {"age": 2.5, "spend": 1.5, "town": "a", "member": True}
FILLS |= {"joined": DAY.replace(day=2), "seen": NOON.replace(hour=15)}
FILLED = GAPPY.fill_nan(None).with_columns(pl.col(c).fill_null(pl.lit(v)) for c, v in FILLS.items())


def test_each_kind_takes_a_fill_it_could_hold(source):
    for memory in (None, 0):
        rows = source(GAPPY, memory)
        model = dmsql.imputer(rows, list(FILLS))
        assert_frame_equal(collect(model.transform(rows)).sort("id"), FILLED)
    assert model.stats["value"].to_list() == list(map(str, FILLS.values()))


@pytest.mark.parametrize("method", ["median", "mean"])
def test_agrees_with_scikit_learn(method):
    random = np.random.default_rng(0)
    values = np.where(random.random((200, 3)) < 0.2, np.nan, random.lognormal(size=(200, 3)))
    train, new = pl.DataFrame(values[:100]), pl.DataFrame(values[100:])
    expected = SimpleImputer(strategy=method).fit(values[:100]).transform(values[100:])
    filled = train.dm.imputer(train.columns, method=method).transform(new)
    np.testing.assert_allclose(filled, expected, rtol=1e-12)


def test_codes_take_the_mode_and_keep_their_type():
    frame = pl.DataFrame({"zip": [7, 7, 900, 901, 902, None]})
    filled = frame.dm.imputer("zip", categorical=["zip"]).transform(frame)
    assert_frame_equal(filled, frame.fill_null(7))


def test_sql_and_python_share_an_imputer(con, bare):
    store(con, t=GAPPY)
    fitted_in_sql = con.sql(f"FROM dm_imputer('t', {list(FILLS)})").pl()
    store(bare, t=GAPPY, python=GAPPY.dm.imputer(list(FILLS)).to_frame(), sql=fitted_in_sql)
    assert_frame_equal(dmsql.load(fitted_in_sql).transform(GAPPY), FILLED)
    for model in ("python", "sql"):
        assert_frame_equal(bare.sql(f"FROM dm_transform('t', '{model}')").pl(), FILLED)


def test_exports_agree_with_transform(engine):
    model = GAPPY.dm.imputer(list(FILLS))
    assert_frame_equal(GAPPY.with_columns(model.to_expr()), FILLED)
    for name, sql in zip(FILLS, model.to_sql(engine.dialect), strict=True):
        assert engine.evaluate(sql, GAPPY).to_list() == FILLED[name].to_list()


def test_a_time_zone_keeps_its_instants(source):
    zoned = GAPPY.select("id", pl.col("seen").dt.replace_time_zone("Europe/Oslo"))
    filled = collect(dmsql.imputer(source(zoned), "seen").transform(source(zoned))).sort("id")
    assert filled["seen"].dt.convert_time_zone("UTC").dt.hour().to_list() == [11, 17, 14, 14, 14]


def test_nanoseconds_survive(local, bare):
    rows = pl.DataFrame(
        {"seen": pl.Series([1_000_000_001, None, 3_000_000_007]).cast(pl.Datetime("ns"))}
    )
    model, expected = rows.dm.imputer("seen"), [1_000_000_001, 2_000_000_000, 3_000_000_007]
    store(bare, t=rows, m=model.to_frame())
    assert collect(model.transform(local(rows)))["seen"].dt.epoch("ns").to_list() == expected
    with pytest.raises(duckdb.Error, match="'seen' has nanoseconds"):
        bare.sql("FROM dm_transform('t', 'm')").pl()


def test_a_column_of_gaps_has_nothing_to_fill_from():
    with pytest.raises(dmsql.MissingValues, match="'age' has no value"):
        GAPPY.filter(id=3).dm.imputer("age")
