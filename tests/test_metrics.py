import datetime
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import dmsql
from tests.conftest import store

TABLES = ["confusion_matrix", "classification_metrics", "regression_metrics"]
DAY, NEXT_DAY = datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)


def with_gaps(rng, **columns):
    return pl.DataFrame(columns).select(
        pl.when(pl.lit(pl.Series(rng.random(len(values)) > 0.1))).then(name)
        for name, values in columns.items()
    )


def sources(frame, connection):
    """A frame and its stored copy `t`, each within the memory budget and past it."""
    return [
        dmsql.table(rows, memory=m) for rows in (frame, connection.table("t")) for m in (None, 0)
    ]


def labelled(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    classes = np.array(["b", "B", "it's", "é", "z"])
    return with_gaps(
        rng,
        y=classes[rng.integers(4, size=rows)],
        guess=classes[rng.integers(1, 5, size=rows)],
        p=rng.integers(21, size=rows) / 20,
    )


def amounts(seed=0, rows=9000, offset=50):
    rng = np.random.default_rng(seed)
    y = offset + rng.normal(size=rows)
    return with_gaps(
        rng, y=y, guess=np.where(rng.random(rows) < 0.05, np.nan, y + rng.random(rows))
    )


def test_class_tables_agree_with_scikit_learn(source):
    frame = labelled()
    rows, (y, guess) = source(frame), frame.select("y", "guess").drop_nulls()
    cells = dmsql.confusion_matrix(rows, "y", "guess")
    assert cells["count"].to_list() == metrics.confusion_matrix(y, guess).ravel().tolist()
    table = dmsql.classification_metrics(rows, "Y", "guess")
    assert table["class"].to_list() == cells["predicted"][:5].to_list() == sorted({*y, *guess})
    expected = metrics.precision_recall_fscore_support(y, guess, average=None, zero_division=np.nan)
    for name, values in zip(["precision", "recall", "f1", "count"], expected, strict=True):
        np.testing.assert_allclose(table[name].to_numpy(), values, rtol=1e-12)
    accuracy = metrics.accuracy_score(y, guess)
    overall = table.select("accuracy", "error_rate", "baseline").unique()
    assert overall.rows() == [pytest.approx((accuracy, 1 - accuracy, max(expected[3]) / len(y)))]


@pytest.mark.parametrize("memory", [None, 0])
def test_regression_agrees_with_scikit_learn(source, memory):
    frame = amounts()
    y, guess = frame.drop_nulls().drop_nans()
    found = dmsql.regression_metrics(source(frame, memory), "y", "guess")
    expected = {
        "count": len(y),
        "me": (guess - y).mean(),
        "mae": metrics.mean_absolute_error(y, guess),
        "mape": 100 * metrics.mean_absolute_percentage_error(y, guess),
        "rmse": metrics.root_mean_squared_error(y, guess),
        "sse": len(y) * metrics.mean_squared_error(y, guess),
        "r2": metrics.r2_score(y, guess),
    }
    assert found.columns == list(expected)
    assert found.row(0, named=True) == pytest.approx(expected, rel=1e-9)


def test_r2_keeps_its_digits_far_from_zero(bare):
    frame = amounts(rows=300_000, offset=1e9)
    y, guess = frame.drop_nulls().drop_nans()
    store(bare, t=frame)
    found = [dmsql.regression_metrics(rows, "y", "guess") for rows in sources(frame, bare)]
    found.append(bare.sql("FROM dm_regression_metrics('t', 'y', 'guess')").pl())
    expected = metrics.r2_score(y - 1e9, guess - 1e9)
    assert pl.concat(found)["r2"].to_list() == pytest.approx([expected] * len(found), rel=1e-11)


@pytest.mark.parametrize("memory", [None, 0])
def test_cutoff_curve_agrees_with_brute_force(source, memory):
    frame = labelled().with_columns(pl.col("p").replace(0.5, math.nan))
    y, p = frame.select("y", "p").drop_nulls().drop_nans()
    curve = dmsql.cutoff_curve(source(frame, memory), "y", "p", positive="it's")
    assert curve["cutoff"].to_list() == sorted(set(p))
    for cutoff, *found in curve.rows():
        truth, called = y == "it's", p >= cutoff
        tn, fp, fn, tp = metrics.confusion_matrix(truth, called).ravel()
        scores = metrics.precision_recall_fscore_support(truth, called, average="binary")[:3]
        assert found == pytest.approx([tp, fp, fn, tn, *scores, (tp + tn) / len(y)], rel=1e-12)


@pytest.mark.parametrize(
    ("y", "guess", "expected"),
    [
        (pl.Series([23], dtype=pl.UInt8), pl.Series([3], dtype=pl.UInt8), {"me": -20, "sse": 400}),
        ([0, 50], [1, 55], {"mape": None, "mae": 3}),
        ([0, 50], [0, 55], {"mape": None}),
        ([0, 50], [None, 55], {"mape": 10, "count": 1}),
        ([0.1, 0.1, 0.1], [0.1, 0.1, 0.1], {"r2": None, "rmse": 0}),
        ([True, False], [0.5, 0.25], {"me": -0.125}),
    ],
)
def test_regression_edges(bare, y, guess, expected):
    frame = pl.DataFrame({"y": y, "guess": guess})
    store(bare, t=frame)
    found = [dmsql.regression_metrics(rows, "y", "guess") for rows in sources(frame, bare)]
    for table in [*found, bare.sql("FROM dm_regression_metrics('t', 'y', 'guess')").pl()]:
        assert table.select(list(expected)).row(0, named=True) == expected


def test_a_class_that_is_never_predicted(local):
    rows = local(pl.DataFrame({"y": [1, 1, 0, 0], "guess": [0, 0, 0, 0]}))
    table = dmsql.classification_metrics(rows, "y", "guess")
    assert table.row(1) == (1, 2, None, 0, 0, 0.5, 0.5, 0.5)
    cells = dmsql.confusion_matrix(rows, "y", "guess")
    assert cells.rows() == [(0, 0, 2), (0, 1, 0), (1, 0, 2), (1, 1, 0)]


@pytest.mark.parametrize(
    ("y", "guess", "classes"),
    [
        ([False, True, True], [False, False, True], [False, True]),
        ([False, True, True], [0, 0, 1], [0, 1]),
        ([2, 10, 10, 2], [2.0, 2.0, 10.0, math.nan], [2, 10]),
        ([DAY, NEXT_DAY, NEXT_DAY], [DAY, DAY, NEXT_DAY], [DAY, NEXT_DAY]),
        (pl.Series(["a", "b", "b"], dtype=pl.Enum(["b", "a"])), ["a", "a", "b"], ["a", "b"]),
    ],
)
def test_classes_of_every_type(bare, y, guess, classes):
    frame, (first, second) = pl.DataFrame({"y": y, "guess": guess}).with_row_index("p"), classes
    cells = [(first, first, 1), (first, second, 0), (second, first, 1), (second, second, 1)]
    store(bare, t=frame)
    for rows in sources(frame, bare):
        assert dmsql.confusion_matrix(rows, "y", "guess").rows() == cells
        curve = dmsql.cutoff_curve(rows, "y", "p", positive=second)
        assert curve["tp"][:3].to_list() == [2, 2, 1]
    assert bare.sql("FROM dm_confusion_matrix('t', 'y', 'guess')").fetchall() == cells
    in_sql = bare.sql("FROM dm_cutoff_curve('t', 'y', 'p', positive := ?)", params=[second])
    assert_frame_equal(in_sql.pl(), curve)


@pytest.mark.parametrize(
    ("table", "first", "second"),
    [("t", "y", "guess"), ("source", "predicted", "actual"), ("a table", 'é "x".y', "count")],
)
def test_macros_give_the_rows_of_python(bare, table, first, second):
    def same(name, frame, options="", **keywords):
        frame.columns = [first, second]
        bare.register(table, frame)
        found = bare.sql(f"FROM dm_{name}('{table}', '{first}', '{second}'{options})").pl()
        expected = getattr(frame.dm, name)(first, second, **keywords)
        assert_frame_equal(found, expected, rel_tol=1e-9)

    same("confusion_matrix", labelled().drop("p"))
    same("classification_metrics", labelled().drop("p"))
    same("regression_metrics", amounts())
    same("cutoff_curve", labelled().drop("guess"), ", positive := 'B'", positive="B")


@pytest.mark.parametrize(
    ("name", "y", "guess", "message"),
    [
        *((name, [1, None], [None, 1], "No row has both 'y' and 'guess'") for name in TABLES),
        ("confusion_matrix", [1, 0], [0.25, 1.0], "'guess' has 0.25, which is no class"),
        ("confusion_matrix", [1, 0], ["1", "0"], "Cast one to the other's type"),
        ("classification_metrics", range(2001), range(2001), "more than 2,000 classes"),
        ("regression_metrics", ["a"], [1], "must be numbers"),
        ("regression_metrics", [1, 2], [1.0, math.inf], "'guess' has a value that is infinite"),
        ("cutoff_curve", [0, 2], [0.1, 0.2], "must be a class of 'y'"),
        ("cutoff_curve", ["no", "yes"], [0.1, 0.2], "must be a class of 'y'"),
        ("cutoff_curve", [0, 1], ["a", "b"], "must be numbers"),
        ("cutoff_curve", [0, 1], [math.nan, None], "No row has both"),
    ],
)
def test_bad_input(bare, name, y, guess, message):
    frame = pl.DataFrame({"y": y, "guess": guess})
    options = {"positive": 1} if name == "cutoff_curve" else {}
    store(bare, t=frame)
    for rows in sources(frame, bare):
        with pytest.raises(dmsql.Error, match=message):
            getattr(dmsql, name)(rows, "y", "guess", **options)
    with pytest.raises(duckdb.Error, match=message):
        bare.sql(f"FROM dm_{name}('t', 'y', 'guess'{', 1' * len(options)})").fetchall()


@pytest.mark.parametrize("name", TABLES)
def test_an_unknown_column_is_named(bare, name):
    with pytest.raises(dmsql.UnknownColumn, match=r"predicted: .* 'gues'"):
        getattr(dmsql, name)(amounts(rows=5), "y", "gues")
    store(bare, t=amounts(rows=5))
    with pytest.raises(duckdb.Error, match="gues"):
        bare.sql(f"FROM dm_{name}('t', 'y', 'gues')")
