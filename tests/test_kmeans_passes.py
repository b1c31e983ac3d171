"""k-means on rows that stay in the engine: the same answer, within the budget, in few passes."""

import polars as pl
import pytest

import dmsql
from dmsql.engines.sql_source import SqlSource
from tests.clusters import MEASUREMENTS, assert_same_fit, blobs, frame


@pytest.fixture
def passes(monkeypatch):
    """The rows that each query brings to Python."""
    found = []
    collect = SqlSource.collect

    def watched(self):
        found.append(collect(self))
        return found[-1]

    monkeypatch.setattr(SqlSource, "collect", watched)
    return found


@pytest.mark.parametrize("memory", [0, 4000, None])
def test_mixed_features_at_any_budget(local, memory, penguins):
    features, options = [*MEASUREMENTS[:2], "island", "sex"], {"k": 3, "missing": "impute"}
    model = dmsql.kmeans(local(penguins, memory), features, **options)
    assert_same_fit(model, dmsql.kmeans(penguins, features, **options))


@pytest.mark.parametrize("memory", [0, 300, 3000, 15_000])
@pytest.mark.parametrize("seed", range(3))
def test_boundary_rows_give_lloyds_own_steps(seed, memory):
    rows = blobs(800, 2, 3, seed, apart=1).select((pl.all() * 10).round(seed))
    options = {"k": 4, "init": rows[:4]}
    model = dmsql.kmeans(dmsql.table(rows, memory=memory), rows.columns, **options)
    assert_same_fit(model, dmsql.kmeans(rows, rows.columns, **options))


def test_separate_blobs_take_few_passes_and_the_same_sample(engine, passes):
    rows = blobs(40_000, 4, 8, apart=8).with_columns(
        pl.col("f1").cast(pl.Float32), pl.col("f2").cast(pl.Decimal(9, 2)), tag=pl.col("f3") > 0
    )
    table = engine(rows, memory="300kB")
    passes.clear()
    model = dmsql.kmeans(table, rows.columns, k=8)
    # The profile, the sample, a tally and the boundary, beside bare counts of the rows.
    assert sum(each.columns != ["count"] for each in passes) <= 4
    assert_same_fit(model, dmsql.kmeans(rows, rows.columns, k=8))


def test_the_start_sample_is_the_same_on_every_engine(engine):
    rows = blobs(30_000, 2, 1).with_columns(side=(pl.col("f0") > 0).cast(pl.String))
    options = {"k": 3, "restarts": 1, "max_iter": 1}  # One step still shows every bit of the start.
    model = dmsql.kmeans(engine(rows, memory=0), rows.columns, **options)
    assert_same_fit(model, dmsql.kmeans(rows, rows.columns, **options))


def test_an_empty_cluster_takes_the_farthest_row_on_every_engine(engine):
    table = engine(frame([0, 1, 10]), memory=0)
    model = dmsql.kmeans(table, "f0", k=3, init=frame([0, 10, 99]), max_iter=1)
    assert model.centroids["f0"].to_list() == pytest.approx([0, 10, 1])


@pytest.mark.parametrize("memory", [0, 400_000])
def test_each_pass_keeps_to_the_budget(memory, passes):
    rows = blobs(100_000, 3, 1)
    table = dmsql.table(rows, memory=memory)
    model = dmsql.kmeans(table, rows.columns, k=3, restarts=1, max_iter=25)
    assert max(each.estimated_size() for each in passes) <= max(memory, 200)
    assert len(passes) < model.iterations / 2 if memory else len(passes) == model.iterations
