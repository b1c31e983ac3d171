"""Growing past the budget: an engine's passes give the tree that memory would."""

import logging

import duckdb
import numpy as np
import polars as pl
import pytest

import dmsql
import dmsql.engines.spark
from dmsql.algorithms.trees import engine_bins, engine_rows
from dmsql.queries import tree_histograms
from tests.conftest import store
from tests.test_tree_splits import KINDS, assert_same, fit, smooth
from tests.tree_oracle import FEATURES, synthetic
from tests.warehouses import put_in_spark


@pytest.mark.parametrize(
    ("criterion", "classes", "memory"), [("entropy", 3, 0), ("ssd", 0, 60_000)]
)
def test_each_engine_grows_the_same_tree(source, criterion, classes, memory):
    rows = synthetic(5, 2000, classes, categories=5 if classes else 80)
    expected = fit(rows, FEATURES, criterion, max_depth=3)
    assert_same(fit(source(rows, memory), FEATURES, criterion, max_depth=3), expected)


@pytest.mark.parametrize("memory", [0, 20_000])
@pytest.mark.parametrize(("criterion", "classes"), KINDS[2:])
def test_few_bins_a_pass_give_the_same_tree(monkeypatch, criterion, classes, memory):
    monkeypatch.setattr(engine_rows, "LEAST_MEMORY", 40_000)
    rows = synthetic(7, 1500, classes).with_columns(pl.col("smooth") ** 3)
    options = {"max_depth": 4, "min_leaf": 3}
    expected = fit(rows, FEATURES, criterion, **options)
    assert_same(fit(dmsql.table(rows, memory=memory), FEATURES, criterion, **options), expected)


def awkward(seed, rows=3000):
    """Features that bins laid out by a sample suit badly. Odd seeds have no common value."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(8, rows))
    columns = {
        "narrow": 1e9 + z[0] * 1e-6,
        "tiny": z[1] * 1e-310,
        "huge": np.tanh(z[2]) * 8e307,
        "all_scales": np.sign(z[3]) * np.exp(100 * z[3]),
        "clumps": z[4].round() * 1e6 + z[4],
        "gappy": np.where(z[5] > 0.5, np.nan, z[5]),
        "sorted": np.sort(z[6]),
        "mostly_zero": np.maximum(z[7] - 2, 0),
    }
    z[6].sort()
    y = random.normal(size=8) @ np.sin(2 * z) + random.normal(size=rows)
    return pl.DataFrame({**columns, "y": y}).drop(["mostly_zero"] * (seed % 2))


@pytest.mark.parametrize("seed", range(6))
def test_bins_that_suit_the_values_badly_give_the_same_tree(monkeypatch, seed):
    monkeypatch.setattr(engine_rows, "LEAST_MEMORY", [100_000, 10**6, 10**7][seed % 3])
    rows, criterion = awkward(seed), ["gini", "entropy", "ssd"][seed // 2]
    rows = rows if criterion == "ssd" else rows.with_columns(pl.col("y") > 0)
    trees = [
        fit(dmsql.table(rows, memory=memory), pl.exclude("y"), criterion, max_depth=5)
        for memory in (0, None)
    ]
    assert_same(*trees)


def test_a_wide_table_gives_the_same_tree(monkeypatch, engine):
    monkeypatch.setattr(dmsql.engines.duckdb.DuckDB, "with_arrays", lambda *_: None)
    monkeypatch.setattr(tree_histograms, "_MOST_UNROLLED", 0)
    rows = synthetic(9, 2000, 3)
    expected = fit(rows, FEATURES, "gini", max_depth=2)
    assert_same(fit(engine(rows, 0), FEATURES, "gini", max_depth=2), expected)


def test_a_warehouse_bins_extreme_values_alike(engine):
    rows = awkward(1).with_columns(pl.col("y") > 0)
    expected = fit(rows, pl.exclude("y"), "gini", max_depth=3)
    assert_same(fit(engine(rows, 50_000), pl.exclude("y"), "gini", max_depth=3), expected)


@pytest.mark.parametrize(("noise", "passes"), [(1, 2), (1000, 3)])
def test_a_level_takes_few_passes_within_the_budget(monkeypatch, noise, passes):
    fetched, fetch = [], dmsql.engines.duckdb.DuckDB.fetch

    def counting(engine, sql):
        fetched.append(fetch(engine, sql))
        return fetched[-1]

    monkeypatch.setattr(dmsql.engines.duckdb.DuckDB, "fetch", counting)
    rows = smooth(200_000, 2, noise)
    tree = fit(dmsql.table(rows, memory="1MB"), list("abcd"), "entropy", max_depth=3)
    assert 3 < len(fetched) <= 1 + passes * 3
    assert max(frame.estimated_size() for frame in fetched) <= 10**6
    assert_same(tree, fit(rows, list("abcd"), "entropy", max_depth=3))


@pytest.mark.parametrize("seed", range(4))
def test_coarser_bins_still_count_only_the_smaller_child(monkeypatch, seed):
    counted, count = [], engine_bins.count

    def counting(rows, nodes, layout, *others, **options):
        counted.append((layout.step, rows.count()))
        return count(rows, nodes, layout, *others, **options)

    monkeypatch.setattr(engine_bins, "count", counting)
    monkeypatch.setattr(engine_rows, "LEAST_MEMORY", 10**6)
    rows = awkward(seed, 30_000).with_columns(pl.col("y") > 0, kind=pl.col("clumps") // 1e6)
    options = {"max_depth": 5, "categorical": ["kind"]}
    tree = fit(dmsql.table(rows, memory=0), pl.exclude("y"), "gini", **options)
    assert_same(tree, fit(rows, pl.exclude("y"), "gini", **options))
    steps, sizes = zip(*counted, strict=True)
    assert len(set(steps)) >= 3
    assert max(sizes[1:]) <= rows.height / 2


@pytest.mark.parametrize(
    ("before", "bits", "all_in_arrays"),
    [
        ("SELECT 1", 12, True),
        ("BEGIN", 12, False),
        ("SET lock_configuration = true", 12, False),
        ("SET perfect_ht_threshold = 0", 0, False),
        ("SET GLOBAL perfect_ht_threshold = 8; SET SESSION perfect_ht_threshold = 12", 12, False),
        ("SET perfect_ht_threshold = 24", 24, True),
    ],
)
@pytest.mark.parametrize(("criterion", "classes"), [("gini", 2), ("ssd", 0)])
def test_duckdb_keeps_its_setting(caplog, before, bits, all_in_arrays, criterion, classes):
    rows, con = smooth(70_000, classes, 1), duckdb.connect()
    store(con, t=rows)
    con.sql(before)
    with caplog.at_level(logging.DEBUG, "dmsql"):
        tree = fit(dmsql.table("t", con, memory=0), list("abcd"), criterion, max_depth=3)
    assert_same(tree, fit(rows, list("abcd"), criterion, max_depth=3))
    in_arrays = sum("UNION ALL" in query for query in caplog.messages)
    assert (in_arrays == 3) == all_in_arrays
    assert con.sql("SELECT current_setting('perfect_ht_threshold')").fetchall() == [(bits,)]


@pytest.mark.parametrize("before", ["SELECT 1", "BEGIN"])
@pytest.mark.parametrize("local", ["duckdb", "relation"], indirect=True)
def test_duckdb_is_left_as_it_was_when_a_pass_fails(monkeypatch, local, before):
    con, fetch, passes = local.connection, dmsql.engines.duckdb.DuckDB.fetch, []

    def failing(engine, sql):
        passes.append("AS cell" in sql)
        return fetch(engine, "SELECT error('Disk full')" if sum(passes) > 4 else sql)

    table = local(smooth(70_000, 2, 1), memory=0)
    con.sql(before)
    monkeypatch.setattr(dmsql.engines.duckdb.DuckDB, "fetch", failing)
    with pytest.raises(dmsql.EngineError, match="Disk full"):
        fit(table, list("abcd"), "gini", max_depth=4)
    if before == "BEGIN":
        con.rollback()
    assert con.sql("SELECT current_setting('perfect_ht_threshold')").fetchall() == [(12,)]


def test_duckdb_stores_no_rows_between_the_features_counts():
    con = duckdb.connect(config={"memory_limit": "60MB", "temp_directory": "", "threads": 2})
    values = ", ".join(f"CAST(hash(range, {j}) % 1000000 AS DOUBLE) AS f{j}" for j in range(8))
    con.sql(f"CREATE VIEW t AS SELECT {values}, f3 < 250000 AS y FROM range(4000000)")
    tree = fit(dmsql.table("t", con, memory=0), pl.exclude("y"), "gini", max_depth=1)
    assert tree.nodes.select("feature", "threshold").row(0) == ("f3", pytest.approx(250000, abs=5))


def test_spark_routes_a_deep_tree_in_a_stage_of_its_own(monkeypatch, caplog, spark):
    monkeypatch.setattr(dmsql.engines.spark, "_LONG_COLUMN", 100)
    rows = smooth(2000, 2, 1)
    put_in_spark(spark, "staged", rows)
    with caplog.at_level(logging.DEBUG, "dmsql"):
        tree = fit(dmsql.table("staged", spark, memory=0), list("abcd"), "gini", max_depth=2)
    assert_same(tree, fit(rows, list("abcd"), "gini", max_depth=2))
    assert any("/*+ COALESCE" in query for query in caplog.messages)
