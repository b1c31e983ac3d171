import datetime
import math

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import MinMaxScaler

import dmsql
from tests.conftest import collect, store

MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
MIXED = pl.DataFrame(
    {
        "id": [2**60 + 1, 2**60 + 2, 2**60 + 3, 2**60 + 4],
        "Age": pl.Series([-128, 127, None, 3], dtype=pl.Int8),
        "note": ["a", None, "it's", "b"],
        "spend": [1.5, math.nan, 7.25, 0.1],
        "member": [True, False, None, True],
        "joined": [datetime.date(2020, 1, day) for day in (1, 2, 9)] + [None],
        "seen": [None] + [datetime.datetime(2021, 3, 4, hour, 30) for hour in (1, 5, 23)],
    }
)
SCALED = ["Age", "spend", "member", "joined", "seen"]


def test_penguins_agree_with_r(source, reference, data):
    expected = reference["norm_penguins"]["expected"]
    rows = source(dmsql.table(data / "penguins.csv").pl().with_row_index("n"))
    stats = dmsql.scaler(rows, MEASUREMENTS).stats
    assert stats["center"].to_list() == pytest.approx(expected["mean"], rel=1e-9)
    assert stats["scale"].to_list() == pytest.approx(expected["sd"], rel=1e-9)
    for method, key in [("zscore", "z_row1"), ("minmax", "minmax_row1")]:
        scaled = collect(dmsql.normalize(rows, MEASUREMENTS, method=method)).sort("n")
        assert scaled.select(MEASUREMENTS).row(0) == pytest.approx(expected[key], rel=1e-9)


@pytest.mark.parametrize(
    ("values", "method", "expected"),
    [
        ([0.1, 0.1, 0.1], "zscore", [0, 0, 0]),
        ([0.1, 0.1, 0.1], "minmax", [0, 0, 0]),
        ([1e-20, 2e-20, 3e-20], "zscore", [-1, 0, 1]),
        ([2.0, math.nan, None, 6.0], "minmax", [0, None, None, 1]),
        ([5.0], "zscore", [0]),
    ],
)
def test_right_answers(source, bare, values, method, expected):
    frame = pl.DataFrame({"n": range(len(values)), "x": values})
    store(bare, t=frame)
    for result in (
        collect(dmsql.normalize(source(frame), "x", method=method)).sort("n"),
        bare.sql(f"FROM dm_normalize('t', ['x'], method := '{method}')").pl(),
    ):
        assert result["x"].to_list() == pytest.approx(expected)


def test_agrees_with_scikit_learn():
    values = np.random.default_rng(0).lognormal(size=(300, 4))
    frame = pl.DataFrame(values)
    scaled = frame.dm.normalize(cs.numeric(), method="minmax").to_numpy()
    np.testing.assert_allclose(scaled, MinMaxScaler().fit_transform(values), atol=1e-12)
    standard = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    np.testing.assert_allclose(frame.dm.normalize(frame.columns), standard, atol=1e-12)


def test_every_type_scales_and_comes_back(source):
    rows = source(MIXED)
    model = dmsql.scaler(rows, [name.upper() for name in SCALED])
    scaled = model.transform(rows)
    expected = MIXED.with_columns(
        (x - x.mean()) / x.std()
        for name in SCALED
        for x in [pl.col(name).to_physical().cast(pl.Float64).fill_nan(None)]
    )
    assert_frame_equal(collect(scaled).sort("id"), expected, rel_tol=1e-9)
    restored = collect(model.inverse(scaled)).sort("id")
    assert restored["joined"].to_list() == MIXED["joined"].to_list()
    assert (restored["seen"] - MIXED["seen"]).abs().max() <= datetime.timedelta(microseconds=1)
    assert restored["Age"].to_list() == pytest.approx(MIXED["Age"].to_list())


def test_sql_and_python_share_a_scaler(con, bare):
    expected = MIXED.dm.normalize(SCALED)
    store(con, t=MIXED)
    fitted_in_sql = con.sql(f"FROM dm_scaler('t', {SCALED})").pl()
    store(bare, t=MIXED, python=MIXED.dm.scaler(SCALED).to_frame(), sql=fitted_in_sql)
    assert_frame_equal(dmsql.load(fitted_in_sql).transform(MIXED), expected)
    for query in ("transform('t', 'python')", "transform('t', 'sql')", f"normalize('t', {SCALED})"):
        assert_frame_equal(bare.sql(f"FROM dm_{query}").pl(), expected, rel_tol=1e-9)


def test_exports_agree_with_transform(engine):
    model = MIXED.dm.scaler(SCALED)
    expected = model.transform(MIXED)
    assert_frame_equal(MIXED.with_columns(model.to_expr()), expected)
    for name, sql in zip(SCALED, model.to_sql(engine.dialect), strict=True):
        assert engine.evaluate(sql, MIXED).to_list() == pytest.approx(expected[name].to_list())


def test_a_lazy_frame_is_not_read_until_collected():
    def fail(_):
        raise ZeroDivisionError

    lazy = MIXED.lazy().with_columns(pl.col("spend").map_batches(fail, return_dtype=pl.Float64))
    for result in (lazy.dm.normalize("spend"), MIXED.dm.scaler("spend").transform(lazy)):
        with pytest.raises(ZeroDivisionError):
            result.collect()


def test_bad_input_names_its_cause(source):
    rows, infinite = source(MIXED), pl.DataFrame({"spend": [1.0, -math.inf]})
    for call, message in [
        (lambda: dmsql.normalize(rows, ["spent"]), "no column 'spent'. Did you mean 'spend'"),
        (lambda: dmsql.normalize(rows, ["note"]), "'note' is text"),
        (lambda: dmsql.normalize(rows, ["Age", "age"]), "'Age' twice"),
        (lambda: dmsql.normalize(rows, []), "at least one column"),
        (lambda: dmsql.normalize(rows, "Age", method="z"), "'zscore', 'minmax', not 'z'"),
        (lambda: dmsql.scaler(source(MIXED.clear()), "Age"), "it is empty"),
        (lambda: dmsql.scaler(source(infinite), "spend"), "'spend' has an infinite value"),
        (
            lambda: dmsql.scaler(
                source(pl.DataFrame({"spend": [1, 1e200]}, strict=False)), "spend"
            ),
            "Change its unit",
        ),
        (lambda: collect(MIXED.dm.scaler("spend").transform(source(infinite))), "infinite"),
    ]:
        with pytest.raises(dmsql.Error, match=message):
            call()


def test_bad_sql_names_its_cause(bare):
    model = MIXED.dm.scaler(["Age", "spend"]).to_frame()
    store(bare, t=MIXED, m=model, part=MIXED.drop("spend"), text=MIXED.cast({"Age": pl.String}))
    for query, message in [
        ("dm_normalize('t', ['spent'])", "spent"),
        ("dm_normalize('nowhere', ['spend'])", "nowhere"),
        ("dm_normalize('t', ['note'])", "'note' is VARCHAR"),
        ("dm_normalize('t', ['Age'], method := 'z')", "not 'z'"),
        ("dm_transform('part', 'm')", "no column 'spend'"),
        ("dm_transform('text', 'm')", "'Age' is VARCHAR here"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            bare.sql(f"FROM {query}").fetchall()
