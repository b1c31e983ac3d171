"""Distance matrices: against R, SciPy and the macros, from every interface."""

import datetime

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import haversine_distances

import dmsql
from dmsql.algorithms.hierarchical import pair_memory
from dmsql.algorithms.metric_space import METRICS
from tests.conftest import store

MIXED = ["species", "island", "bill_length_mm", "bill_depth_mm"]
MIXED += ["flipper_length_mm", "body_mass_g", "sex"]


def frame_of(rows):
    return pl.DataFrame([list(row) for row in rows], orient="row", strict=False)


def between(a, b, metric):
    rows = frame_of([a, b])
    return rows.dm.distance_matrix(rows.columns, metric=metric)["distance"].item()


def assert_as_in_r(matrix, expected):
    found = {"sum_pairs": matrix["distance"].sum(), "max": matrix["distance"].max()}
    for a, b in [(1, 2), (1, 3), (4, 6)]:
        found[f"d_{a}_{b}"] = matrix.filter(a=a, b=b)["distance"].item()
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_numbers_agree_with_r(data, reference, metric):
    features = pl.selectors.numeric()
    matrix = dmsql.distance_matrix(data / "utilities.csv", features, metric=metric, scale="zscore")
    assert_as_in_r(matrix, reference["dist_utilities"]["expected"][metric])


@pytest.mark.parametrize("metric", ["matching", "jaccard"])
def test_binary_columns_agree_with_r(data, reference, metric):
    case, cars = reference["dist_binary_toyota"], pl.read_csv(data / "toyota_corolla.csv")
    matrix = cars.dm.distance_matrix(case["params"]["columns"], metric=metric)
    assert_as_in_r(matrix, case["expected"][metric])


def test_gower_agrees_with_r_on_every_source(source, penguins, reference):
    rows = source(penguins.with_row_index("bird", offset=1).cast({"bird": pl.Int64}).reverse())
    matrix = dmsql.distance_matrix(rows, MIXED, id="bird", metric="gower")
    assert_as_in_r(matrix, reference["gower_penguins"]["expected"])


@pytest.mark.parametrize(
    ("metric", "scipy_name"),
    [
        ("euclidean", "euclidean"),
        ("manhattan", "cityblock"),
        ("chebyshev", "chebyshev"),
        ("cosine", "cosine"),
        ("matching", "hamming"),
        ("jaccard", "jaccard"),
    ],
)
@pytest.mark.parametrize("shape", [(1100, 12), (400, 300)])
def test_agrees_with_scipy(metric, scipy_name, shape):
    rows = np.random.default_rng(0).integers(-2, 3, shape) * 0.7
    matrix = pl.DataFrame(rows).dm.distance_matrix(pl.all(), metric=metric)
    np.testing.assert_allclose(matrix["distance"], pdist(rows, scipy_name), rtol=1e-12, atol=1e-14)
    np.testing.assert_array_equal(matrix["a", "b"].to_numpy().T - 1, np.triu_indices(len(rows), 1))


def test_haversine_agrees_with_scikit_learn():
    places = np.random.default_rng(1).uniform([-90, -180], [90, 180], (200, 2))
    matrix = pl.DataFrame(places).dm.distance_matrix(pl.all(), metric="haversine")
    expected = squareform(haversine_distances(np.radians(places)), checks=False) * 6371.0088
    np.testing.assert_allclose(matrix["distance"], expected, rtol=1e-10)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", [None, "zscore", "minmax"])
def test_the_kernel_agrees_with_the_macros(bare, metric, scale):
    random = np.random.default_rng(2)
    cells = random.integers(-1, 3, (30, 4)) * [0.3, 7, 1, 1]
    cells[0] = 0
    if metric == "gower":
        cells[random.random(cells.shape) < 0.3] = np.nan
    rows = pl.DataFrame(cells, schema=["a", "b", "scale", "names"]).with_columns(
        flag=pl.col("a") > 0,
        day=pl.col("b").cast(pl.Int32, strict=False).cast(pl.Date),
        features=pl.format("row {}", pl.int_range(pl.len())),
    )
    names = ["scale", "B"] if metric == "haversine" else ["names", "a", "flag", "B", "day", "scale"]
    store(bare, source=rows)
    options = f"metric := '{metric}', scale := {repr(scale) if scale else 'NULL'}"
    found = bare.sql(f"FROM dm_distance_matrix('source', {names}, 'features', {options})").pl()
    expected = rows.dm.distance_matrix(names, id="features", metric=metric, scale=scale)
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_the_kernel_agrees_with_the_scalar_macros(bare, metric):
    """Those that dm_distance_matrix passes over."""
    a, b = (np.random.default_rng(3).normal(size=(2, 9)) + 1e9 * (metric != "cosine")).tolist()
    [(expected,)] = bare.sql(f"SELECT dm_{metric}(?, ?)", params=[a, b]).fetchall()
    assert between(a, b, metric) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("metric", "a", "b", "expected"),
    [
        ("euclidean", [1700000000], [1700000003], 3),
        ("jaccard", [0, 0], [0, 0], 0),
        ("jaccard", [3, 0, 1], [5, 0, 0], 0.5),
        ("jaccard", ["red", "big"], ["red", "small"], 2 / 3),
        ("taxonomy", ["food", "dairy", "milk"], ["food", "dairy", "cheese"], 1 / 3),
        ("taxonomy", ["food", "other"], ["drink", "other"], 1),
        ("matching", ["red", True, 4], ["red", False, 5], 2 / 3),
        ("manhattan", ["red", 1], ["blue", 4], 5),
        ("manhattan", [datetime.date(2024, 2, 28)], [datetime.date(2024, 3, 1)], 2),
        ("cosine", [0, 0], [1, 2], None),
        ("cosine", [1e-200, 0], [0, 1e-200], 1),
        ("gower", [1, None], [None, "x"], None),
        ("gower", [5, "x", 1], [5, "y", None], 0.5),
    ],
)
def test_right_answers(metric, a, b, expected):
    assert between(a, b, metric) == (expected and pytest.approx(expected, rel=1e-15))


def test_narrow_integers_do_not_wrap():
    rows = pl.DataFrame({"x": pl.Series([3, 250], dtype=pl.UInt8)})
    assert rows.dm.distance_matrix("x").rows() == [(1, 2, 247)]


def test_codes_are_categories():
    rows = pl.DataFrame({"zip": [10, 11, 99]})
    matrix = rows.dm.distance_matrix("zip", metric="gower", categorical=["zip"])
    assert matrix["distance"].to_list() == [1, 1, 1]


def test_the_square_form(local):
    rows = local(pl.DataFrame({"Town": ["^b$", "a", "*"], "x": [1, 4, 9]}))
    square = dmsql.distance_matrix(rows, "x", id="town", square=True)
    assert square.columns == ["Town", "*", "^b$", "a"]
    assert square.rows() == [("*", 0, 8, 5), ("^b$", 8, 0, 3), ("a", 5, 3, 0)]


def test_one_row_has_no_pairs():
    matrix = pl.DataFrame({"x": [1]}).dm.distance_matrix("x")
    assert_frame_equal(matrix, pl.DataFrame(schema={"a": int, "b": int, "distance": float}))


@pytest.mark.parametrize("connection", ["bare", "con"])
@pytest.mark.parametrize(
    ("missing", "expected"),
    [("drop", [(1, 3, 4)]), ("impute", [(1, 2, 2), (1, 3, 4), (2, 3, 2)])],
)
def test_gaps_are_dropped_or_filled(request, connection, missing, expected):
    connection, rows = request.getfixturevalue(connection), pl.DataFrame({"é \"x'.y": [1, None, 5]})
    store(connection, __dm_rows_of=rows)
    call = f"dm_distance_matrix('__dm_rows_of', 'é \"x''.y', missing := '{missing}')"
    assert connection.sql(f"FROM {call}").fetchall() == expected
    assert rows.dm.distance_matrix(rows.columns, missing=missing).rows() == expected


@pytest.mark.parametrize("count", [1, 2, 2100])
def test_sql_lists_the_pairs_in_order(con, count):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"x": random.normal(size=count), "id": random.permutation(count) * 3})
    store(con, t=rows)
    found = con.sql("FROM dm_distance_matrix('t', 'x', 'id')").pl()
    assert_frame_equal(found, rows.dm.distance_matrix("x", id="id"))


def test_ids_that_differ_in_case_stay_apart_under_a_collation(bare, con):
    for connection in (bare, con):
        connection.sql("CREATE TABLE t (id VARCHAR COLLATE NOCASE, x INTEGER)")
        connection.sql("INSERT INTO t VALUES ('a', 0), ('A', 1), ('B', 3)")
        found = connection.sql("FROM dm_distance_matrix('t', 'x', 'id')").fetchall()
        assert found == [("A", "B", 2), ("A", "a", 1), ("B", "a", 3)]


def test_install_adds_categories(con, penguins):
    rows = penguins[::9].with_columns(day=pl.int_range(pl.len(), dtype=pl.Int32).cast(pl.Date))
    store(con, birds=rows)
    found = con.sql(f"FROM dm_distance_matrix('birds', {MIXED}, 'day', metric := 'gower')").pl()
    assert_frame_equal(found, rows.dm.distance_matrix(MIXED, id="day", metric="gower"))


FAULTY = pl.DataFrame(
    {"x": [1, 2, 95], "twice": [7, 8, 7], "gap": [1, None, 2], "huge": [1, 2, np.inf]}, strict=False
)


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (["x"], {"metric": "hamming"}, "metric must be one of 'euclidean'.*not 'hamming'"),
        (["x"], {"scale": "unit"}, "scale must be one of 'zscore'"),
        (["x"], {"missing": "keep"}, "missing must be one of 'error'"),
        (["x"], {"id": "twice"}, "'twice' has the value 7 more than once"),
        (["x"], {"id": "gap"}, "'gap' is missing in"),
        (["x"], {"id": "nobody"}, "nobody"),
        (["x", "nothing"], {}, "nothing"),
        (["x", "X"], {}, "twice"),
        (["x", "gap"], {}, "(?s)gap has.*impute.*drop"),
        (["huge"], {}, "'huge' has an infinite value"),
        (["x"], {"metric": "haversine"}, "haversine needs two numeric features"),
        (["x", "twice"], {"metric": "haversine"}, "latitude.* from -90 to 90"),
    ],
)
def test_bad_input_is_named(bare, con, features, options, message):
    with pytest.raises(dmsql.Error, match=message):
        FAULTY.dm.distance_matrix(features, **options)
    named = "".join(f", {name} := '{value}'" for name, value in options.items())
    for connection in (bare, con):
        store(connection, faulty=FAULTY)
        with pytest.raises(duckdb.Error, match=message):
            connection.sql(f"FROM dm_distance_matrix('faulty', {features}{named})").fetchall()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("SELECT 1 AS x WHERE false", "", "it is empty"),
        ("SELECT 1 AS x", ", square := true", "PIVOT"),
    ],
)
def test_sql_refuses(bare, con, rows, options, message):
    for connection in (bare, con):
        with pytest.raises(duckdb.Error, match=message):
            connection.sql(f"WITH t AS ({rows}) FROM dm_distance_matrix('t', 'x'{options})").pl()


def test_text_needs_python(bare):
    with pytest.raises(duckdb.Error, match="'x' is VARCHAR"):
        bare.sql("WITH t AS (SELECT 'a' AS x) FROM dm_distance_matrix('t', 'x')").pl()


@pytest.mark.parametrize("value", [1e200, 1e-200])
def test_squares_that_float64_cannot_hold_are_refused(value):
    with pytest.raises(dmsql.InvalidData, match=r"'column_0' runs from .* Change its unit"):
        between([value], [-value], "euclidean")


def test_too_many_pairs_are_refused(monkeypatch):
    rows = pl.DataFrame({"x": range(90_001)})
    with pytest.raises(dmsql.TooLarge, match="up to 90,000 rows"):
        rows.dm.distance_matrix("x")
    monkeypatch.setattr(pair_memory, "free_memory", lambda: 10**9)
    with pytest.raises(dmsql.TooLarge, match=r"49,995,000 pairs of 10,000 rows, and 1\.0 GB"):
        rows.head(10_000).dm.distance_matrix("x")


def test_sql_alone_refuses_ids_that_are_all_equal(bare):
    bare.sql("CREATE TABLE t AS FROM (VALUES (1, 1), (1, 2)) AS v(k, x)")
    with pytest.raises(duckdb.Error, match="more than once"):
        bare.sql("FROM dm_distance_matrix('t', ['x'], 'k')").fetchall()
