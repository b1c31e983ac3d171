"""Hierarchical clustering as users call it. test_linkage_kernels.py has the brute force."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.cluster import hierarchy
from sklearn.metrics import silhouette_score

import dmsql
from dmsql.algorithms.hierarchical import pair_memory
from dmsql.algorithms.hierarchical.dendrogram import LINKAGES
from dmsql.algorithms.metric_space import METRICS
from tests.conftest import store


def unscaled(values, **options):
    return pl.DataFrame(np.array(values, float)).dm.hierarchical(pl.all(), scale=None, **options)


def assert_same(found, expected):
    assert_frame_equal(found.merges, expected.merges, rel_tol=1e-9, abs_tol=1e-12)
    assert found.ids.to_list() == expected.ids.to_list()


@pytest.fixture(scope="module")
def tied():
    """Few different values, so that most merges tie with another."""
    cells = np.random.default_rng(0).integers(1, 6, (150, 3)) * [0.1, 3, 1]
    return pl.DataFrame(cells, schema=["x", "y", "z"]).with_columns(
        name=pl.format("é'{}", pl.int_range(pl.len()))
    )


@pytest.mark.parametrize("linkage", LINKAGES)
def test_agrees_with_r(data, reference, linkage):
    rows = pl.read_csv(data / "utilities.csv").drop("Company")
    tree = rows.dm.hierarchical(rows.columns, linkage=linkage)
    heights, expected = tree.merges["height"], reference["hc_utilities"]["expected"][linkage]
    scaled = rows.dm.normalize(rows.columns).to_numpy()
    found = {
        "last5_heights": heights[-5:].to_list(),
        "sum_heights": heights.sum(),
        "inversions": (heights.diff() < 0).sum(),
        "silhouette_k3": silhouette_score(scaled, tree.cut(3)["cluster"]),
    }
    found |= {f"sizes_k{k}": np.bincount(tree.cut(k)["cluster"])[1:] for k in (2, 3, 4, 6)}
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-9, err_msg=name)


def test_centroid_linkage_can_merge_lower_than_before():
    tree = unscaled([(0, 0), (10, 0), (5, 9)], linkage="centroid")
    assert tree.merges.rows() == [(1, 1, 2, 10, 2), (2, 3, 4, 9, 3)]
    assert tree.cut(k=2).rows() == [(1, 1), (2, 1), (3, 2)]
    assert tree.cut(height=9.5)["cluster"].to_list() == [1, 2, 3]


def test_cuts_at_the_ends():
    tree = unscaled([0, 7, 20])
    assert tree.cut(k=3).rows() == [(1, 1), (2, 2), (3, 3)]
    assert tree.cut(k=1, name="all").to_dict(as_series=False) == {"id": [1, 2, 3], "all": [1] * 3}


def test_a_cut_keeps_a_merge_at_its_own_height():
    tree = unscaled([0.1, 0.4, 5], linkage="single")  # 0.4 - 0.1 is a little over 0.3.
    assert tree.cut(height=0.3)["cluster"].to_list() == [1, 1, 2]


def test_a_chain_of_3000_needs_no_recursion(bare):
    tree = unscaled(np.arange(3000) ** 2, linkage="single")
    assert tree.merges["height"].to_list() == list(range(1, 5998, 2))
    assert tree.cut(k=2)["cluster"].to_list() == [1] * 2999 + [2]
    store(bare, tree=tree.to_frame())
    assert_frame_equal(bare.sql("FROM dm_cut('tree', k := 2)").pl(), tree.cut(k=2))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_small_and_odd_tables(linkage):
    alone = unscaled([4], linkage=linkage)
    assert (alone.merges.height, alone.cut(1).rows()) == (0, [(1, 1)])
    assert unscaled([2, 2, 2], linkage=linkage).merges["height"].to_list() == [0, 0]
    near, far = (unscaled(np.array([0, 1, 4, 4.5, 9]) + at, linkage=linkage) for at in (0, 1.7e15))
    assert_same(far, near)
    tiny = unscaled(np.array([0, 1, 4, 4.5, 9]) * 1e-100, linkage=linkage)
    np.testing.assert_allclose(tiny.merges["height"] * 1e100, near.merges["height"])


@pytest.mark.parametrize("linkage", LINKAGES)
def test_scipy_accepts_the_tree_and_cuts_it_alike(linkage):
    tree = unscaled(np.random.default_rng(1).normal(size=(80, 3)), linkage=linkage)
    matrix = tree.to_scipy()
    assert hierarchy.is_valid_linkage(matrix, throw=True)
    assert len(hierarchy.dendrogram(matrix, no_plot=True)["leaves"]) == 80
    for height in matrix[::7, 2]:
        theirs = hierarchy.fcluster(matrix, height, "distance")
        assert hierarchy.is_isomorphic(tree.cut(height=height)["cluster"].to_numpy(), theirs)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_shuffling_changes_nothing(tied, linkage):
    trees = [
        rows.dm.hierarchical(["x", "y", "z"], id="name", linkage=linkage).to_frame()
        for rows in (tied, tied.sample(fraction=1, shuffle=True, seed=1))
    ]
    assert_frame_equal(*trees, check_exact=True)


def test_every_source_gives_the_same_tree(source, penguins):
    rows = penguins.with_columns(bird=pl.int_range(pl.len()))
    options = {"features": ["island", "body_mass_g", "sex"], "id": "bird", "missing": "impute"}
    found = dmsql.hierarchical(source(rows.reverse(), memory=0), **options)
    assert_frame_equal(found.merges, rows.dm.hierarchical(**options).merges, check_exact=True)
    assert_frame_equal(found.cut(4), rows.dm.hierarchical(**options).cut(4))


def test_a_warehouse_table_needs_an_id(engine):
    rows = engine(pl.DataFrame({"x": [0, 7, 20]}))
    if engine.ordered:
        assert dmsql.hierarchical(rows, "x").ids.to_list() == [1, 2, 3]
    else:
        with pytest.raises(dmsql.InvalidArgument, match="id"):
            dmsql.hierarchical(rows, "x")


def test_every_kind_of_feature_merges_alike_on_every_engine(engine, tied):
    rows = tied.with_columns(
        pl.col("x").cast(pl.Float32),
        pl.col("y").cast(pl.Decimal(9, 2)),
        day=pl.col("z").cast(pl.Int32).cast(pl.Date),
        flag=pl.col("z") > 2,
        code=pl.col("y").cast(pl.Int16),
        name=pl.when(pl.col("z") > 3).then(pl.col("name").str.to_uppercase()).otherwise("name"),
    )
    options = {"features": pl.exclude("name"), "id": "name", "categorical": ["code"]}
    found, expected = dmsql.hierarchical(engine(rows), **options), rows.dm.hierarchical(**options)
    assert_same(found, expected)


def test_every_source_gives_the_same_linkage(source, tied):
    matrix = tied.head(20).dm.distance_matrix(["x", "y"], id="name")
    assert_same(dmsql.linkage(source(matrix.reverse())), matrix.dm.linkage())


@pytest.mark.parametrize("metric", METRICS)
def test_a_table_of_distances_gives_the_same_tree(tied, metric):
    rows = tied.with_columns(pl.when(pl.col("x") > 0.1).then("z")) if metric == "gower" else tied
    features = ["x", "y"] if metric == "haversine" else ["x", "y", "z"]
    options = {"id": "name", "metric": metric, "scale": "zscore"}
    matrix = rows.dm.distance_matrix(features, **options)
    for linkage in LINKAGES if metric == "euclidean" else LINKAGES[:3]:
        tree = rows.dm.hierarchical(features, linkage=linkage, **options)
        assert_same(matrix.dm.linkage(linkage=linkage), tree)


def test_the_default_linkage_follows_the_metric(penguins):
    features = ["species", "body_mass_g"]
    assert penguins.dm.hierarchical(features, missing="drop").linkage == "ward"
    assert penguins.dm.hierarchical(features, metric="gower").linkage == "average"


def test_dropped_rows_keep_their_numbers(penguins):
    clusters = penguins.dm.hierarchical("body_mass_g", missing="drop").cut(2)
    assert set(range(1, 345)) - set(clusters["id"]) == {4, 272}


def test_printing_shows_the_last_merges():
    assert repr(unscaled([0, 7, 20], linkage="single")).splitlines() == [
        "Dendrogram of 3 rows: single linkage, euclidean distances on column_0",
        "  k      height  splits off",
        "  2          13  1 of 3 rows",
        "  3           7  1 of 2 rows",
    ]


def pair_table(*rows):
    return pl.DataFrame(rows, schema={"a": str, "b": str, "distance": float}, orient="row")


def test_pairs_may_come_either_way_round_and_twice():
    rows = [("q", "p", 1), ("p", "r", 4), ("r", "q", 6), ("q", "r", 6), ("p", "p", 0)]
    tree = pair_table(*rows).rename(str.upper).dm.linkage()
    assert tree.merges["height"].to_list() == [1, 5]
    assert tree.cut(2).to_dict(as_series=False) == {"id": ["p", "q", "r"], "cluster": [1, 1, 2]}


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_a_long_table_of_pairs_in_any_order(dtype):
    points = np.random.default_rng(8).normal(size=(900, 2))
    rows = pl.DataFrame(points).with_columns(id=pl.int_range(pl.len()).cast(dtype)).sort("id")
    table = rows.dm.distance_matrix(pl.exclude("id"), id="id")
    expected = hierarchy.linkage(rows.drop("id").to_numpy(), "average")
    both_ways = pl.concat([table, table.select(a="b", b="a", distance="distance")])
    for pairs in (table, table.sample(fraction=1, shuffle=True, seed=0), both_ways):
        np.testing.assert_allclose(pairs.dm.linkage().to_scipy(), expected)
    stranger = table[-1].with_columns(b=pl.lit(900).cast(dtype))
    for last in (table[0], stranger):  # The right number of rows, but not the right ones.
        with pytest.raises(dmsql.InvalidData, match="no distance for"):
            pl.concat([table[:-1], last]).dm.linkage()


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Float32, pl.Date, pl.String, pl.Decimal(9, 2)])
@pytest.mark.parametrize("ids", [[0, 1, 2], [1, 2, 3], [5, 7, 9]])
def test_ids_keep_their_type(dtype, ids):
    ids = pl.Series("id", ids, pl.Int32).cast(dtype)
    table = pl.DataFrame({"a": ids[[2, 0, 1]], "b": ids[[0, 1, 2]], "distance": [4, 5, 1]})
    assert_frame_equal(table.dm.linkage().cut(2), pl.DataFrame({"id": ids, "cluster": [2, 1, 1]}))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("p", "q", 1), ("q", "r", 2)], "no distance for 'p' and 'r'"),
        ([("p", "q", 1), ("q", "p", 1), ("p", "r", 2)], "no distance for 'q' and 'r'"),
        ([("p", "q", 1), ("p", "r", 1), ("p", "s", 1)], "no distance for 'q' and 'r'"),
        ([(f"{i:05}", f"{i + 1:05}", 1) for i in range(90_000)], "'00000' and '00002'"),
        ([("p", "q", 1), ("q", "p", 2)], "'q' and 'p' is 2.0, but the table also has another"),
        ([("p", "q", -1)], "'p' and 'q' is -1.0"),
        ([("p", "q", None)], "'p' and 'q' is None"),
        ([("p", "q", sys.float_info.max)], "must be a number from 0 to 1e"),
        ([("p", "q", np.inf)], "'p' and 'q' is inf"),
        ([("p", "q", 1), ("p", "p", 3)], "must be 0"),
        ([("p", None, 1)], "must name two ids"),
        ([], "empty"),
    ],
)
def test_a_faulty_table_of_distances_is_refused(rows, message):
    with pytest.raises(dmsql.InvalidData, match=message):
        pair_table(*rows).dm.linkage()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2], {"linkage": "median"}, "linkage must be one of 'single'"),
        ([1, 2], {"linkage": "ward", "metric": "manhattan"}, 'needs metric="euclidean"'),
        ([1, 2], {"linkage": "centroid", "metric": "gower"}, 'needs metric="euclidean"'),
        ([1, np.nan], {}, "column_0 has 1 gap"),
        ([1e308, -1e308], {"metric": "manhattan"}, "Change its unit"),
        ([1, np.inf], {}, "infinite"),
        (np.empty((0, 2)), {}, "empty"),
        ([[1, 1], [0, 0]], {"metric": "cosine"}, "id 2 is zero in every feature"),
        ([[1, 1], [1, np.nan], [np.nan, 2]], {"metric": "gower"}, "id 2 and 3 have no feature"),
        ([[1, 1], [np.nan, np.nan]], {"metric": "gower"}, "id 2 is all gaps"),
    ],
)
def test_bad_input_is_named(values, options, message):
    with pytest.raises(dmsql.Error, match=message):
        unscaled(values, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be a whole number from 1 to 3, not 0"),
        ({"k": 4}, "k must be a whole number from 1 to 3, not 4"),
        ({"k": 1.5}, "k must be a whole number"),
        ({"height": -1}, "height must be a number of 0 or more"),
        ({}, "either k or height"),
        ({"k": 2, "height": 1}, "either k or height"),
    ],
)
def test_an_impossible_cut_is_refused(bare, options, message):
    tree = unscaled([0, 7, 20])
    with pytest.raises(dmsql.InvalidArgument, match=message):
        tree.cut(**options)
    store(bare, tree=tree.to_frame())
    named = "".join(f", {name} := {value}" for name, value in options.items())
    with pytest.raises(duckdb.Error, match=message):
        bare.sql(f"FROM dm_cut('tree'{named})").fetchall()


def test_a_cut_never_overwrites_the_id():
    tree = pl.DataFrame({"Cluster": [1, 2], "x": [1, 2]}).dm.hierarchical("x", id="cluster")
    with pytest.raises(dmsql.InvalidArgument, match="'Cluster'"):
        tree.cut(1)


def test_pairs_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(pair_memory, "free_memory", lambda: 10**8)
    rows = pl.DataFrame({"x": range(10_000)})
    with pytest.raises(dmsql.TooLarge, match=r'0\.4 GB.*"single", "centroid" or "ward"'):
        rows.dm.hierarchical("x", linkage="average")
    assert rows.dm.hierarchical("x", linkage="ward").merges.height == 9_999
    assert (rows % 100).dm.hierarchical("x", linkage="average").merges.height == 9_999


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this cap.")
def test_a_cap_on_memory_is_heeded():
    script = """
import os, resource, polars as pl, dmsql
rows = pl.DataFrame({"x": range(30_000)})
rows.head().dm.distance_matrix("x")
taken = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (taken + 2 * 10**9,) * 2)
rows.dm.hierarchical("x", linkage="complete")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "TooLarge: complete linkage needs 3.6 GB" in run.stderr


@pytest.mark.parametrize("linkage", ["centroid", "average"])
def test_sql_cuts_as_python_does(bare, tied, linkage):
    rows = tied.rename({"name": 'k "é".height'})
    tree = rows.dm.hierarchical(["x", "y", "z"], id='k "é".height', linkage=linkage)
    store(bare, model=tree.to_frame().reverse())
    for name, value in [("k", 1), ("k", 7), ("k", 150), ("height", 0), ("height", 1.4)]:
        found = bare.sql(f"FROM dm_cut('model', {name} := {value})").pl()
        assert_frame_equal(found, tree.cut(**{name: value}))


@pytest.mark.parametrize("id", [None, "name"])
def test_a_fit_in_sql_is_the_fit_in_python(con, tied, id):
    rows = tied.with_columns(id=pl.lit("not the id"))
    store(con, source=rows)
    call = f"dm_hierarchical('source', ['x', 'y'], id := {repr(id) if id else 'NULL'})"
    con.sql(f"CREATE TABLE tree AS FROM {call}")
    tree = rows.dm.hierarchical(["x", "y"], id=id)
    assert_frame_equal(dmsql.load(con.table("tree")).to_frame(), tree.to_frame())
    assert_frame_equal(con.sql("FROM dm_cut('tree', k := 3)").pl(), tree.cut(3))


def test_linkage_in_sql(con, tied):
    matrix = tied.dm.distance_matrix(["x", "y"], id="name", metric="manhattan")
    store(con, distances=matrix)
    found = con.sql(
        "WITH tree AS (FROM dm_linkage('distances', linkage := 'complete')) "
        "FROM dm_cut('tree', height := 4)"
    )
    assert_frame_equal(found.pl(), matrix.dm.linkage(linkage="complete").cut(height=4))


@pytest.mark.parametrize("left", [1, 99, None])
def test_merges_that_form_no_tree_are_refused(bare, left):
    table = unscaled([0, 7, 20]).to_frame()
    table = table.with_columns(pl.col("left").replace(3, left))
    with pytest.raises(dmsql.InvalidModel, match="do not form a tree"):
        dmsql.load(table)
    store(bare, tree=table)
    with pytest.raises(duckdb.Error, match="do not form a tree"):
        bare.sql("FROM dm_cut('tree', k := 2)").fetchall()


def test_a_model_of_format_1_still_cuts(bare):
    path = Path(__file__).parent / "stored" / "format_1" / "dendrogram.parquet"
    expected = [("Ann", 2), ("Bo", 2), ("Cy", 1), ("Di", 1), ("Ed", 1)]
    assert dmsql.load(path).cut(2).rows() == expected
    assert bare.sql("FROM dm_cut(?, k := 2)", params=[str(path)]).fetchall() == expected


@pytest.mark.parametrize("fit", ["dm_scaler('t', ['x', 'y'])", "dm_kmeans('t', ['x'], k := 2)"])
def test_only_a_dendrogram_can_be_cut(con, tied, fit):
    store(con, t=tied)
    with pytest.raises(duckdb.Error, match="needs a dendrogram model"):
        con.sql(f"WITH model AS (FROM {fit}) FROM dm_cut('model', k := 2)").fetchall()


def test_both_id_columns_are_of_one_kind():
    table = pl.DataFrame({"a": ["p"], "b": pl.Series(["q"], dtype=pl.Enum(["q"])), "distance": [1]})
    assert table.dm.linkage().ids.to_list() == ["p", "q"]
    with pytest.raises(dmsql.InvalidData, match="'a' is Int32, but 'b' is Enum"):
        table.with_columns(a=1).dm.linkage()


def test_calls_from_several_threads_do_not_disturb_each_other():
    rows = np.random.default_rng(4).normal(size=(1500, 3))
    with ThreadPoolExecutor(5) as pool:
        trees = list(pool.map(lambda linkage: unscaled(rows, linkage=linkage), LINKAGES))
    for linkage, tree in zip(LINKAGES, trees, strict=True):
        assert_same(tree, unscaled(rows, linkage=linkage))
