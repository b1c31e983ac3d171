"""k-NN as people call it: options, bad input, lazy frames, stored models and SQL."""

import datetime
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from dmsql.algorithms.knn import voters
from tests.conftest import collect, store

FEATURES = ["bill_length_mm", "flipper_length_mm", "sex"]
STORED = Path(__file__).parent / "stored" / "format_1" / "knn.parquet"
SMALL = pl.DataFrame(
    {
        "name": ["ann", "bo", "cy", "di", "ed"],
        "x": [1.0, 2.0, 2.0, 7.0, 9.0],
        "town": ["p", "p", "p", "q", "q"],
        "y": ["no", "no", "yes", "yes", "yes"],
        "amount": [1, 2, 3, 4, 5],
    }
)


@pytest.fixture(scope="module")
def model(penguins):
    return penguins.dm.knn_classifier(FEATURES, "species", missing="impute", weights="distance")


def test_rows_keep_their_order_and_kind(local, model, penguins):
    rows = local(penguins.reverse()[:, ::-1])
    scored = model.predict(rows, name="guess")
    assert type(scored) is type(rows)
    assert collect(scored).columns == [*penguins.columns[::-1], "guess"]
    assert collect(scored)["guess"].equals(model.predict(penguins)["prediction"].reverse())


def test_no_rows_to_score(local, model, penguins):
    assert collect(model.predict(local(penguins.clear()), probabilities=True)).shape == (0, 12)
    assert model.neighbors(local(penguins.clear())).shape == (0, 6)


def test_a_lazy_prediction_reads_nothing_until_it_is_collected(model, penguins):
    heights = []

    def watch(batch):
        heights.append(len(batch))
        return batch

    watched = pl.col("sex").map_batches(watch, return_dtype=pl.String, is_elementwise=True)
    scored = model.predict(pl.concat([penguins] * 1000).lazy().with_columns(watched))
    assert heights == []
    assert scored.collect()["prediction"].tail(344).equals(model.predict(penguins)["prediction"])
    assert max(heights) < 344_000


def test_scoring_keeps_to_the_memory_budget(local, monkeypatch):
    rows, sizes = pl.DataFrame({"x": np.arange(20_000.0)}), []
    model, vote = SMALL.dm.knn_regressor("x", "amount", k=2), voters.Voters.vote
    expected = model.predict(rows)

    def watched(self, values, *rest):
        sizes.append(values.estimated_size())
        return vote(self, values, *rest)

    monkeypatch.setattr(voters.Voters, "vote", watched)
    assert_frame_equal(model.predict(local(rows, memory=50_000)).pl(), expected)
    assert max(sizes) < 50_000


def test_one_model_serves_several_threads(penguins):
    model = penguins.dm.knn_regressor(FEATURES, "body_mass_g", missing="drop")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, [penguins] * 8))
    assert all(result.equals(model.predict(penguins)) for result in results)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Boolean, pl.Float32, pl.Date, pl.Enum(["1", "0"])])
def test_labels_keep_their_type(dtype):
    labels = pl.Series(["0", "0", "1", "1", "1"])
    rows = SMALL.with_columns(y=(labels if dtype == pl.Enum else labels.cast(int)).cast(dtype))
    model = dmsql.load(rows.dm.knn_classifier("amount", "y", k=1).to_frame())
    assert model.predict(rows.lazy()).collect()["prediction"].equals(rows["y"], check_dtypes=True)


def test_a_cutoff_needs_no_positive_for_a_yes_or_no_target():
    model = SMALL.with_columns(y=pl.col("y") == "yes").dm.knn_classifier("x", "y", k=3)
    assert model.predict(SMALL)["prediction"].to_list() == [False] * 3 + [True] * 2
    assert model.predict(SMALL, cutoff=1 / 3)["prediction"].all()


def test_evaluate_is_the_metrics_of_the_predictions(model, penguins):
    rule = {"positive": "Gentoo", "cutoff": 0.01}
    scored = model.predict(penguins, **rule)
    expected = dmsql.classification_metrics(scored, "species", "prediction")
    assert_frame_equal(model.evaluate(scored, **rule), expected)
    regressor = SMALL.dm.knn_regressor("x", "amount", k=1)
    assert regressor.evaluate(SMALL)["sse"].item() == 0.5


def test_neighbors_lists_ties_with_their_shares():
    model = SMALL.dm.knn_classifier("x", "y", k=2, scale=None, id="name")
    new = pl.DataFrame({"NAME": ["zed", "gap", "al"], "x": [0.0, None, 8.0]})
    assert model.neighbors(new).columns == [
        "id",
        "rank",
        "neighbor",
        "distance",
        "weight",
        "target",
    ]
    assert model.neighbors(new).rows() == [
        ("zed", 1, "ann", 1, 0.5, "no"),
        ("zed", 2, "bo", 2, 0.25, "no"),
        ("zed", 2, "cy", 2, 0.25, "yes"),
        ("al", 1, "di", 1, 0.5, "yes"),
        ("al", 1, "ed", 1, 0.5, "yes"),
    ]


def test_neighbors_are_numbered_before_rows_are_dropped(local):
    rows = pl.DataFrame({"x": [None, 5.0, 9.0], "y": [1, 2, 3]})
    model = dmsql.knn_regressor(local(rows), "x", "y", k=1, missing="drop")
    assert model.neighbors(local(rows)).select("id", "neighbor").rows() == [(2, 2), (3, 3)]


def test_too_many_neighbors_are_refused_before_they_are_listed():
    rows = pl.DataFrame({"x": np.zeros(100_000), "y": 1})
    with pytest.raises(dmsql.TooLarge, match="50,000,000 neighbours"):
        rows.dm.knn_regressor("x", "y").neighbors(rows)


def test_the_limit_on_k():
    rows = pl.DataFrame({"x": np.arange(10_001), "y": np.arange(10_001)})
    model = rows.dm.knn_regressor("x", "y", k=10_000)
    assert model.predict(rows[[0, -1]])["prediction"].to_list() == [4999.5, 5000.5]
    with pytest.raises(dmsql.TooLarge, match="the limit is 10,000"):
        rows.dm.knn_regressor("x", "y", k=10_001)


def test_a_row_with_no_direction_has_no_cosine():
    rows = pl.DataFrame({"a": [0, 1, 0], "b": [0, 0, 2], "y": [9, 1, 2]})
    model = rows.dm.knn_regressor(["a", "b"], "y", k=1, metric="cosine", scale=None)
    assert model.predict(rows)["prediction"].to_list() == [None, 1, 2]


def test_gower_gives_null_where_no_row_compares():
    rows = pl.DataFrame(
        {"a": [1.0, 2.0], "b": [None, None], "y": [1, 2]}, {"a": float, "b": float, "y": int}
    )
    model = rows.dm.knn_classifier(["a", "b"], "y", k=1, metric="gower")
    new = pl.DataFrame({"a": [None, 2.0], "b": [3.0, 3.0]})
    assert model.predict(new, probabilities=True)[:, 2:].rows() == [(None,) * 3, (2, 0, 1)]


def test_default_tuning_suits_a_small_table():
    assert SMALL.dm.knn_classifier("x", "y").tune(SMALL).tuning["k"].to_list() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SMALL.dm.knn_classifier("x", "y", k=6), "k is 6, but only 5 training rows"),
        (lambda: SMALL.dm.knn_classifier("x", "y", k=0), "k must be a whole number"),
        (lambda: SMALL.dm.knn_classifier(["x", "y"], "y"), "'y' is among the features"),
        (lambda: SMALL.dm.knn_classifier("x", "nope"), "no column 'nope'"),
        (lambda: SMALL.dm.knn_classifier("x", "y", id="nope"), "id: .* no column 'nope'"),
        (lambda: SMALL.dm.knn_classifier("x", "y", weights="inverse"), "'uniform', 'distance'"),
        (lambda: SMALL.dm.knn_classifier("x", "y", ties="first"), "'nearest', 'random'"),
        (lambda: SMALL.dm.knn_classifier("x", "y", metric="l2"), "'euclidean', 'manhattan'"),
        (lambda: SMALL.dm.knn_regressor("x", "y"), "the target 'y' is text"),
        (lambda: SMALL.clear().dm.knn_regressor("x", "amount"), "it is empty"),
        (lambda: SMALL.shift().dm.knn_classifier("x", "y"), "x has 1 gap"),
        (lambda: SMALL.with_columns(y=0.5).dm.knn_classifier("x", "y"), "'y' looks continuous"),
        (lambda: SMALL.with_columns(y=np.inf).dm.knn_regressor("x", "y"), "'y' has an infinite"),
    ],
)
def test_a_bad_fit_names_its_cause(call, message):
    with pytest.raises(dmsql.Error, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(SMALL.drop("x")), "no column 'x'"),
        (lambda m: m.predict(SMALL.with_columns(x=np.inf)), "'x' has an infinite"),
        (lambda m: m.predict(SMALL.with_columns(x=1e300)), "distance overflows"),
        (lambda m: m.predict(SMALL, positive=np.arange(2)), "must be a class"),
        (lambda m: m.predict(SMALL, positive="maybe"), "'maybe'.* class of 'y': 'no', 'yes'"),
        (lambda m: m.predict(SMALL, cutoff=0.3), "cutoff needs positive"),
        (lambda m: m.predict(SMALL, positive="yes", cutoff=30), "from 0 to 1"),
        (lambda m: m.predict(m.predict(SMALL)), "already has a column 'prediction'"),
        (lambda m: m.predict(SMALL.with_columns(p_no=1), probabilities=True), "'p_no'"),
        (lambda m: m.predict(SMALL, probabilities=True, name="p_no"), "Choose another"),
        (lambda m: m.evaluate(SMALL.drop("y")), "no column 'y'"),
        (lambda m: m.tune(SMALL, k=[1, 9]), "k is 9"),
        (lambda m: m.tune(SMALL, k=[]), "at least one"),
        (lambda m: m.tune(SMALL.clear()), "nothing to tune on"),
        (lambda m: m.tune(SMALL.with_columns(y=1)), "'y' is Int32 here"),
        (lambda _: SMALL.dm.knn_regressor("x", "amount").predict(SMALL, cutoff=0.5), "classifiers"),
    ],
)
def test_a_bad_use_names_its_cause(call, message):
    with pytest.raises(dmsql.Error, match=message):
        call(SMALL.dm.knn_classifier("x", "y"))


def test_a_latitude_out_of_range_is_refused_on_every_engine(engine):
    rows = pl.DataFrame({"lat": [10.0, 20.0], "lon": [0.0, 120.0], "y": [1, 2]})
    model = rows.dm.knn_regressor(["lat", "lon"], "y", k=1, metric="haversine")
    with pytest.raises(dmsql.InvalidData, match="latitude 'lat' must be from -90 to 90"):
        model.predict(engine(rows.with_columns(lat="lon"))).pl()


def stored_example():
    options = {"k": 2, "weights": "distance", "ties": "random", "seed": 3, "id": "name"}
    return SMALL.dm.knn_classifier(["x", "town"], "y", **options).tune(SMALL, k=[2, 3])


def test_a_model_survives_a_file_and_a_database(tmp_path, con):
    model, new = stored_example(), SMALL.with_columns(x=pl.col("x") * 0.8)
    model.save(tmp_path / "model.parquet")
    store(con, model=model.to_frame().reverse())
    for place in (tmp_path / "model.parquet", dmsql.table("model", con), STORED):
        loaded = dmsql.load(place)
        assert repr(loaded) == repr(model)
        assert_frame_equal(loaded.tuning, model.tuning)
        assert_frame_equal(loaded.neighbors(new), model.neighbors(new))
        assert_frame_equal(*(m.predict(new, probabilities=True) for m in (loaded, model)))


def test_the_stored_rows_are_in_original_units():
    rows = stored_example().to_frame().filter(part="row").select("id", "values", "actual")
    assert rows.row(3) == ("di", {"x": 7, "town": "q"}, "yes")


@pytest.mark.parametrize(
    "damage",
    [
        {"k": 99},
        {"k": None},
        {"metric": "l2"},
        {"weights": None},
        {"actual": "other"},
        {"values": 1},
    ],
)
def test_a_damaged_model_is_refused(damage):
    table = stored_example().to_frame().with_columns(**{n: pl.lit(v) for n, v in damage.items()})
    with pytest.raises(dmsql.InvalidModel, match="damaged"):
        dmsql.load(table)


def test_sql_classifies_as_python_does(con, model, penguins):
    store(con, penguins=penguins)
    call = f"dm_knn_classify('penguins', 'penguins', {FEATURES}, 'species', missing := 'impute'"
    call += ", weights := 'distance'"
    assert_frame_equal(con.sql(f"FROM {call})").pl(), model.predict(penguins))

    rule = "probabilities := true, positive := 'Gentoo', cutoff := 0.1, name := 'a \"b\"'"
    found = con.sql(f"SELECT *, probabilities['Adelie'] AS adelie FROM {call}, {rule})").pl()
    expected = model.predict(penguins, probabilities=True, positive="Gentoo", cutoff=0.1)
    assert found.select('a "b"', "probability", "adelie").rows() == (
        expected.select("prediction", "p_Gentoo", "p_Adelie").rows()
    )


def test_sql_keeps_label_types_and_rows_that_cannot_be_scored(con):
    con.sql("CREATE TEMP TABLE train AS FROM (VALUES (1, DATE '2020-01-01'), (9, NULL)) t(k, name)")
    found = con.sql("""
        WITH source AS (FROM (VALUES (NULL), (3)) t(k))
        FROM dm_knn_classify('source', 'train', ['k'], 'name', k := 1, missing := 'drop',
            probabilities := true)""").fetchall()
    assert found == [(None,) * 4, (3, datetime.date(2020, 1, 1), 1, {"2020-01-01": 1})]


def test_sql_regresses_and_tunes_as_python_does(con, penguins):
    store(con, train=penguins[::2], new=penguins[1::2])
    for fit, target in [(dmsql.knn_classifier, "species"), (dmsql.knn_regressor, "bill_depth_mm")]:
        model = fit(penguins[::2], FEATURES, target, missing="drop")
        given = f"'new', 'train', {FEATURES}, '{target}', missing := 'drop'"
        expected = model.tune(penguins[1::2]).tuning
        found = con.sql(f"FROM dm_knn_tuning({given})").pl()
        assert_frame_equal(found.select(expected.columns), expected)
    assert_frame_equal(con.sql(f"FROM dm_knn_regress({given})").pl(), model.predict(penguins[1::2]))
    given = "'new', 'train', ['island'], 'year', k := [3, 9], by := 'rmse'"
    assert con.sql(
        f"SELECT count(rmse), count(accuracy) FROM dm_knn_tuning({given})"
    ).fetchall() == [(2, 0)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("dm_knn_classify('t', 't', ['x'], 'y', k := 9)", "k is 9"),
        ("dm_knn_classify('empty', 't', ['x'], 'y', metric := 'l2')", "metric must be"),
        ("dm_knn_classify('t', 't', ['x'], 'y', name := 'town')", "already has a column 'town'"),
        ("dm_knn_regress('t', 't', ['nope'], 'amount')", "nope"),
        ("dm_knn_regress('t', 'absent', ['x'], 'amount')", "absent"),
        ("dm_knn_tuning('t', 't', ['x'], 'y', by := 'f1')", "by must be"),
    ],
)
def test_a_bad_call_from_sql_names_its_cause(con, call, message):
    store(con, t=SMALL, empty=SMALL.clear())
    with pytest.raises(duckdb.Error, match=message):
        con.sql(f"FROM {call}").fetchall()


def test_names_and_values_stay_text_in_the_query(engine):
    names = ["x0", 'it\'s "k"', "distance"]
    rows = pl.DataFrame(
        {names[0]: [1, 2, 9], names[1]: ["'", "", "'; --"], names[2]: ["'", "a", "b"]}
    )
    model = rows.dm.knn_classifier(names[:2], names[2], k=1)
    scored = model.predict(engine(rows), name="outcome")
    if engine.kind == "duckdb":
        scored = engine.connection.sql(scored.sql)
    assert scored.pl().sort("x0")["outcome"].to_list() == rows["distance"].to_list()


@pytest.mark.parametrize(
    ("file", "features", "target", "least"),
    [
        ("titanic.csv", ["pclass", "sex", "age", "sibsp", "fare", "embarked"], "survived", 0.75),
        ("flights.parquet", ["dep_delay", "distance", "carrier", "origin", "hour"], "late", 0.85),
    ],
)
def test_real_tables_go_through_the_whole_job(data, file, features, target, least):
    rows = dmsql.table(data / file).pl()
    if target == "late":
        rows = rows.with_columns(late=(pl.col("arr_delay") > 15).fill_null(True))
    train, validation, test = rows.dm.split((0.6, 0.2, 0.2), stratify=target)
    model = train.dm.knn_classifier(features, target, missing="impute").tune(validation)
    report = model.evaluate(test, cutoff=0.45)
    assert report["count"].sum() == test.height
    assert report["accuracy"][0] > least > report["baseline"][0] - 0.05
