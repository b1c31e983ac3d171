"""NaN is a gap in Parquet too, whose statistics leave it out and so mislead DuckDB's planner."""

import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from tests.conftest import collect, store

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(2, 400))
ROWS = pl.DataFrame(
    {
        "a": np.where(RANDOM.random(400) < 0.2, math.nan, Z[0]),
        "b": Z[1],
        "code": RANDOM.choice([1, 2, math.nan], 400),
        "y": Z[0] > 0,
    }
)
CLEAN = ROWS.fill_nan(None)
TREE = dmsql.decision_tree(CLEAN, ["a", "b", "code"], "y", categorical=["code"], max_depth=3)
KMEANS = dmsql.kmeans(CLEAN, ["a", "b"], k=2, missing="impute")


@pytest.fixture
def path(tmp_path, con):
    """Also as the view `saved`, beside the table `clean`, which has NULL in place of NaN."""
    ROWS.write_parquet(file := tmp_path / "rows.parquet")
    con.read_parquet(str(file)).create_view("saved")
    store(con, clean=CLEAN, tree=TREE.to_frame(), kmeans=KMEANS.to_frame())
    return file


@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda rows: dmsql.decision_tree(rows, ["a", "b"], "y", max_depth=3).nodes,
        lambda rows: dmsql.kmeans(rows, ["a", "b"], k=2, missing="drop").centroids,
        lambda rows: dmsql.scaler(rows, ["a"]).stats,
        lambda rows: collect(TREE.predict(rows)).select("prediction"),
    ],
)
def test_a_call_past_the_budget(path, con, is_view, call):
    table = dmsql.table("saved", con, memory=0) if is_view else dmsql.table(path, memory=0)
    assert_frame_equal(call(table), call(CLEAN))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT dm_zscore(a) FROM {}",
        "SELECT dm_rmse(a, b), dm_entropy(code) FROM {}",
        "SELECT dm_euclidean([a, b], [b, b]) FROM {}",
        "SELECT prediction FROM dm_tree_predict('{}', 'tree')",
        "SELECT cluster FROM dm_kmeans_predict('{}', 'kmeans')",
        f"SELECT {TREE.to_sql()} FROM {{}}",
        f"SELECT {KMEANS.to_sql()} FROM {{}}",
    ],
    ids=range(7),
)
def test_a_macro_or_an_export(path, con, query):
    assert_frame_equal(con.sql(query.format("saved")).pl(), con.sql(query.format("clean")).pl())
