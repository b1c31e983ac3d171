import datetime
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from tests.conftest import collect, store

CITIES = pl.DataFrame({"City": ["Oslo", "L'Aquila", "Lima"], "lat": [59.9, 42.4, -12.0]})
CITIES = CITIES.with_columns(rank=pl.Series([3, 1, 2]))
TRIPS = pl.DataFrame({"n": range(5), "city": ["Lima", None, "Oslo", "Lima", "L'Aquila"]})


def heavy_tails(rows=400):
    values = np.random.default_rng(0).standard_t(2, (2, rows))
    values[0, ::17] = np.nan
    return pl.DataFrame({"n": range(rows), "method": values[0], "é x": values[1], "note": "a"})


@pytest.mark.parametrize(("method", "threshold"), [("iqr", None), ("zscore", None), ("iqr", 0.5)])
def test_outliers_agree_with_numpy(source, method, threshold):
    frame, columns = heavy_tails(), ["é x", "method"]
    values = frame.select(columns).to_numpy()
    if method == "iqr":
        low, high = np.nanquantile(values, [0.25, 0.75], axis=0)
        reach = (threshold or 1.5) * (high - low)
    else:
        low = high = np.nanmean(values, axis=0)
        reach = 3 * np.nanstd(values, axis=0, ddof=1)
    expected = frame.filter(~((values < low - reach) | (values > high + reach)).any(axis=1))
    assert 0 < expected.height < frame.height
    rows = source(frame)
    found = dmsql.remove_outliers(rows, columns, method=method, threshold=threshold)
    assert type(found) is type(rows)
    assert_frame_equal(collect(found), expected, check_row_order=source.ordered)


@pytest.mark.parametrize("options", [{}, {"method": "zscore"}, {"threshold": 0.5}])
def test_the_macro_removes_the_same_rows(bare, options):
    store(bare, source=heavy_tails())
    named = "".join(f", {name} := {value!r}" for name, value in options.items())
    found = bare.sql(f"FROM dm_remove_outliers('source', ['é x', 'METHOD']{named})").pl()
    assert_frame_equal(found, heavy_tails().dm.remove_outliers(["é x", "method"], **options))


@pytest.mark.parametrize(
    ("values", "method", "kept"),
    [
        ([0.1, 0.1, 0.1], "zscore", 3),
        ([5.0], "zscore", 1),
        (pl.Series([None, None], dtype=pl.Float64), "iqr", 2),
        (pl.Series([], dtype=pl.Float64), "iqr", 0),
        ([0.1, 0.1, 0.2, 0.3, 0.6], "iqr", 5),  # 0.6 is exactly on the limit.
        ([0.1, 0.1, 0.2, 0.3, 0.600001], "iqr", 4),
        ([1e-20, 2e-20, 3e-20, 4e-20, 1e-18, None], "iqr", 5),
        (pl.Series([-128, 120, 122, 125, 127], dtype=pl.Int8), "iqr", 4),
        ([datetime.date(year, 1, 1) for year in (1900, 2020, 2021, 2022, 2023)], "iqr", 4),
    ],
)
def test_outlier_edges(bare, values, method, kept):
    frame = pl.DataFrame({"x": values})
    store(bare, t=frame)
    for rows in (frame, frame.lazy(), bare.table("t")):
        assert collect(dmsql.remove_outliers(rows, "x", method=method)).height == kept
    assert len(bare.sql(f"FROM dm_remove_outliers('t', 'x', method := '{method}')").pl()) == kept


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("text", {}, "Cast it to a number"),
        ("far", {}, "'far' has an infinite value"),
        ("nothing", {}, "nothing"),
        ("x", {"method": "mad"}, "method must be one of 'iqr', 'zscore'"),
        ("x", {"threshold": -1}, "threshold must be a number of 0 or more"),
    ],
)
def test_bad_outlier_input(bare, column, options, message):
    frame = pl.DataFrame({"x": [1, 2], "text": ["a", "b"], "far": [1, math.inf]}, strict=False)
    with pytest.raises(dmsql.Error, match=message):
        frame.dm.remove_outliers(column, **options)
    store(bare, t=frame)
    named = "".join(f", {name} := {value!r}" for name, value in options.items())
    with pytest.raises(duckdb.Error, match=message):
        bare.sql(f"FROM dm_remove_outliers('t', ['{column}']{named})").fetchall()


def test_translate_adds_the_numbers_and_keeps_every_row(source):
    rows = source(TRIPS)
    found = dmsql.translate(rows, "city", source(CITIES))
    assert type(found) is type(rows)
    expected = TRIPS.with_columns(
        lat=pl.Series([-12.0, None, 59.9, -12.0, 42.4]), rank=pl.Series([2, None, 3, 2, 1])
    )
    assert_frame_equal(collect(found), expected, check_row_order=source.ordered)


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64, pl.String, pl.Categorical])
def test_translate_matches_codes_across_types_in_order(local, dtype):
    codes = pl.Series(np.random.default_rng(0).integers(500, size=5000))
    stored = codes.cast(pl.String).cast(dtype)
    lookup = pl.DataFrame({"code": range(500)}).with_columns(double=2 * pl.col("code"))
    found = collect(dmsql.translate(local(pl.DataFrame({"code": stored})), "code", lookup))
    assert found["double"].to_list() == (2 * codes).to_list()


@pytest.mark.parametrize(
    ("lookup", "message"),
    [
        (CITIES.head(2), "no row for 'Lima'"),
        (pl.concat([CITIES, CITIES.head(1)]), "more than one row for 'Oslo'"),
        (CITIES.with_columns(pl.col("City").replace("Oslo", None)), "a gap in 'City'"),
        (CITIES.with_columns(country=pl.lit("x")), "'country' is String"),
        (CITIES.select("City"), "a column of numbers"),
        (CITIES.drop("City"), "lookup: the table has no column 'city'"),
        (CITIES.with_columns(N=1), "already has a column 'n'"),
    ],
)
def test_bad_lookups(local, lookup, message):
    with pytest.raises(dmsql.Error, match=message):
        collect(dmsql.translate(local(TRIPS), "city", lookup))


def test_a_lazy_frame_is_not_read_until_it_is_collected():
    reads = []
    lazy = pl.defer(lambda: reads.append(1) or TRIPS, schema=TRIPS.schema)
    plan = lazy.dm.translate("city", CITIES).dm.remove_outliers("lat", threshold=0)
    assert not reads
    assert plan.collect()["n"].to_list() == [0, 1, 3, 4]
