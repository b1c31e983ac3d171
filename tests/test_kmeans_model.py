"""A k-means model: scoring on every interface, its table, its summary, and fits from SQL."""

import datetime
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import dmsql
from tests.clusters import MEASUREMENTS, assert_same_fit, blobs, frame
from tests.conftest import collect, store

FEATURES = [*MEASUREMENTS[:2], "island", "sex", "year", "seen", "heavy"]


@pytest.fixture(scope="module")
def rows(penguins):
    return penguins.with_row_index("id").with_columns(
        pl.col("id").cast(pl.Int64),
        seen=pl.date("year", 1 + pl.col("id") % 12, 1),
        heavy=pl.col("body_mass_g") > 4000,
    )


@pytest.fixture(scope="module", params=["drop", "impute"])
def model(request, rows):
    return rows.dm.kmeans(FEATURES, k=4, categorical=["year"], missing=request.param)


@pytest.fixture(scope="module")
def new(rows):
    """With an unseen category, a NaN, and the columns in another order."""
    return (
        rows[::3]
        .select(reversed(rows.columns))
        .with_columns(
            pl.col("island").replace("Dream", "Atlantis"),
            pl.col("bill_depth_mm").replace(18.7, np.nan),
        )
    )


@pytest.mark.parametrize("model", ["drop"], indirect=True)
def test_predict_and_exported_sql_on_every_source(source, model, new):
    expected = model.predict(new)
    assert expected["cluster"].n_unique() >= 4
    scored = collect(model.predict(source(new)))
    assert (scored if source.ordered else scored.sort("id"))["cluster"].equals(expected["cluster"])
    assert scored.columns == [*new.columns, "cluster"]
    exported = source.evaluate(model.to_sql(source.dialect), new)
    assert exported.to_list() == expected["cluster"].to_list()


def test_expression_and_macro_agree_with_predict(bare, model, new):
    expected = model.predict(new)
    assert new.with_columns(model.to_expr()).equals(expected)
    store(bare, new=new, segments=model.to_frame().reverse())
    assert model.predict(bare.table("new")).pl().equals(expected)
    assert bare.sql(f"SELECT *, {model.to_sql()} AS cluster FROM new").pl().equals(expected)
    assert bare.sql("FROM dm_kmeans_predict('new', 'segments')").pl().equals(expected)
    named = bare.sql("FROM dm_kmeans_predict('new', 'segments', name := 'my \"own\"')")
    assert named.pl().equals(model.predict(new, name='my "own"'))


@pytest.mark.parametrize("k", [1, 2])
def test_a_tied_row_goes_to_the_first_cluster_everywhere(k, bare):
    model = frame([0.1, 0.1, 0.7, 0.7]).dm.kmeans("f0", k=k, init=frame([0.7, 0.1][:k]))
    tied = frame([0.4])
    store(bare, tied=tied, model=model.to_frame())
    assert model.predict(tied)["cluster"].item() == tied.select(model.to_expr()).item() == 1
    assert model.predict(bare.table("tied")).fetchall() == [(0.4, 1)]
    assert bare.sql(f"SELECT {model.to_sql()} FROM tied").fetchall() == [(1,)]
    assert bare.sql("FROM dm_kmeans_predict('tied', 'model')").fetchall() == [(0.4, 1)]


def test_a_large_model_scores_a_table(local):
    rows = blobs(400, 70, 30)
    model = rows.dm.kmeans(rows.columns, k=30, restarts=1)
    sizes = collect(model.predict(local(rows)))["cluster"].value_counts().sort("cluster")
    assert sizes["count"].to_list() == model.centroids["size"].to_list()


def test_predict_never_overwrites(model, new):
    scored = model.predict(new)
    with pytest.raises(dmsql.InvalidArgument, match="name="):
        model.predict(scored)
    assert model.predict(scored, name="again")["again"].equals(scored["cluster"])
    assert model.predict(new.clear()).schema == scored.schema


def test_round_trip(model, new, tmp_path):
    model.save(tmp_path / "model.parquet")
    loaded = dmsql.load(tmp_path / "model.parquet")
    assert loaded.centroids.equals(model.centroids)
    assert (repr(loaded), loaded.to_sql()) == (repr(model), model.to_sql())


def test_a_stored_model_of_format_1_still_scores(penguins):
    stored = dmsql.load(Path(__file__).parent / "stored" / "format_1" / "kmeans.parquet")
    sizes = stored.predict(penguins)["cluster"].value_counts().sort("cluster")["count"]
    assert sizes.to_list() == stored.centroids["size"].to_list() == [125, 123, 96]


@pytest.mark.parametrize(("column", "value"), [("mean", None), ("mean", np.nan), ("feature", "?")])
def test_a_damaged_centroid_is_refused(column, value, model, new, bare):
    hit = (pl.col("part") == "centroid") & (pl.col("position") == 2)
    damaged = model.to_frame().with_columns(
        pl.when(hit).then(pl.lit(value)).otherwise(column).alias(column)
    )
    with pytest.raises(dmsql.InvalidModel, match="damaged"):
        dmsql.load(damaged)
    store(bare, new=new, damaged=damaged)
    with pytest.raises(duckdb.Error, match="damaged"):
        bare.sql("FROM dm_kmeans_predict('new', 'damaged')").fetchall()


@pytest.mark.parametrize(
    ("rows_sql", "model_name", "message"),
    [
        ("1 AS other", "model", "no column 'f0'"),
        ("'one' AS f0", "model", "'f0' is VARCHAR"),
        ("'inf'::DOUBLE AS f0", "model", "'f0' has an infinite value"),
        ("1 AS f0, 2 AS Cluster", "model", "already has a column 'Cluster'"),
        ("1 AS f0", "scaler", "needs a kmeans model"),
    ],
)
def test_the_macro_refuses(rows_sql, model_name, message, bare):
    rows = frame([1, 2, 9])
    store(bare, model=rows.dm.kmeans("f0", k=2).to_frame(), scaler=rows.dm.scaler("f0").to_frame())
    query = f"WITH t AS (SELECT {rows_sql}) FROM dm_kmeans_predict('t', '{model_name}')"
    with pytest.raises(duckdb.Error, match=message):
        bare.sql(query).fetchall()


def test_awkward_names_stay_names(con):
    names = ["source", "model", "features", "axis", "k", 'it\'s "é". x', "x1", "step", "size"]
    rows = blobs(60, len(names), 2).rename(lambda old: names[int(old[1:])])
    rows = rows.with_columns(texts=pl.Series(["a'; --", "b"] * 30))
    model = dmsql.kmeans(dmsql.table(rows, memory=0), rows.columns, k=2)
    store(con, source=rows)
    con.execute("CREATE TABLE model AS FROM dm_kmeans('source', ?, k := 2)", [rows.columns])
    assert_same_fit(dmsql.load(con.table("model")), model)
    assert con.sql("FROM dm_kmeans_predict('source', 'model')").pl().equals(model.predict(rows))
    assert model.predict(con.table("source")).pl().equals(model.predict(rows))


def test_a_fit_from_sql(con, rows):
    store(con, penguins=rows)
    fitted = con.sql(
        f"FROM dm_kmeans('penguins', {FEATURES}, k := 4, categorical := ['year'], "
        "missing := 'impute', scale := 'minmax', seed := 3)"
    )
    options = {"categorical": ["year"], "missing": "impute", "scale": "minmax", "seed": 3}
    assert_same_fit(dmsql.load(fitted), rows.dm.kmeans(FEATURES, k=4, **options))
    started = "FROM dm_kmeans('penguins', 'year', k := 2, init := [{year: 2009}, {year: 2007.5}])"
    assert dmsql.load(con.sql(started)).centroids["size"].to_list() == [120, 224]
    with pytest.raises(duckdb.Error, match="k must be"):
        con.sql("FROM dm_kmeans('penguins', 'year')").fetchall()


def test_the_summary_profiles_each_segment():
    rows = pl.DataFrame(
        {
            "income": [1000, 1100, 1200, 9000, 9400],
            "member": [True, True, False, False, False],
            "joined": [datetime.date(2020, 1, day) for day in (1, 2, 3, 20, 22)],
            "plan": ["free", "free", "free", "free", "paid"],
        }
    )
    assert repr(rows.dm.kmeans(rows.columns, k=2)).splitlines()[3:] == [
        "cluster             1           2         all",
        "rows                3           2           5",
        "share             60%         40%        100%",
        "income          1,100       9,200       4,340",
        "member            67%          0%         40%",
        "joined     2020-01-02  2020-01-21  2020-01-09",
        "plan=free        100%         50%         80%",
        "plan=paid          0%         50%         20%",
    ]


def test_the_summary_of_a_large_model_stays_narrow():
    rows = blobs(500, 2, 30).with_columns((pl.int_range(500) % 20).alias("long\n" * 30))
    summary = repr(rows.dm.kmeans(rows.columns, k=30, restarts=1, categorical=rows.columns[2:]))
    assert max(map(len, summary.splitlines())) <= 100
    assert summary.endswith("6 more clusters in .centroids")
