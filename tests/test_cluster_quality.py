"""`cluster_quality`, in Python and as a macro, and `elbow`."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.cluster import hierarchy
from sklearn.metrics import silhouette_score

import dmsql
from tests.clusters import MEASUREMENTS, blobs, frame, shuffled, zscores
from tests.conftest import store


def assert_close(ours, theirs):
    assert_frame_equal(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)


def labelled(count, seed=0):
    rows = blobs(count, 3, 4, seed)
    return rows.with_columns(label=pl.col("f0").rank().cast(pl.Int64) * 3 // (count + 1))


def large(kind):
    rows = labelled(12_000)
    if kind == "copies":
        return rows.with_columns(pl.when(pl.col("f1") > -2).then(pl.all()).otherwise(0))
    if kind == "tiny cluster":
        return rows.with_columns(label=(pl.col("f1").rank() <= 2).cast(pl.String))
    return rows


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    rows = frame(random.integers(4 + 50 * (seed % 2), size=(300, 1 + seed)))
    labels = np.append(random.integers(2 + seed, size=299), 99)  # The last row is alone.
    found = rows.with_columns(label=labels).dm.cluster_quality(rows.columns, "label")
    points = zscores(rows)
    wss = sum(points[labels == c].var(axis=0).sum() * (labels == c).sum() for c in set(labels))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    width = silhouette_score(distances, labels, metric="precomputed")
    tss = 299 * rows.width
    assert found.row(0) == pytest.approx((wss, tss - wss, tss, width), rel=1e-9)


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward"])
def test_silhouette_agrees_with_r(linkage, data, reference):
    rows = pl.read_csv(data / "utilities.csv").drop("Company")
    labels = hierarchy.fcluster(hierarchy.linkage(zscores(rows), linkage), 3, "maxclust")
    found = rows.with_columns(label=labels).dm.cluster_quality(rows.columns, "label")
    expected = reference["hc_utilities"]["expected"][linkage]["silhouette_k3"]
    assert found["silhouette"].item() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("kind", ["plain", "copies", "tiny cluster"])
def test_a_sampled_silhouette_is_near_and_the_same_everywhere(kind, bare):
    rows, features = large(kind), ["f2", "F0", "f1"]
    found = rows.dm.cluster_quality(features, "label")
    exact = silhouette_score(zscores(rows.drop("label")), rows["label"])
    assert found["silhouette"].item() == pytest.approx(exact, abs=0.02)
    store(bare, t=shuffled(rows))
    assert_close(bare.sql(f"FROM dm_cluster_quality('t', {features}, 'label')").pl(), found)
    assert_close(dmsql.cluster_quality(dmsql.table("t", bare, memory=0), features, "label"), found)


def test_on_every_engine(engine):
    rows = large("tiny cluster").with_columns(side=(pl.col("f0") > 0).cast(pl.String))
    found = dmsql.cluster_quality(engine(rows, memory=0), ["f1", "side"], "label")
    assert_close(found, rows.dm.cluster_quality(["f1", "side"], "label"))


@pytest.mark.parametrize("scale", ["zscore", "minmax", None])
@pytest.mark.parametrize("cluster", ["species", "constant"])
def test_both_macros_give_pythons_row(cluster, scale, penguins, bare, con):
    rows = penguins.with_columns(constant=0.1, source=pl.date("year", 1, 1), scale="body_mass_g")
    features = ["source", "bill_depth_mm", "scale", "constant"]
    expected = rows.dm.cluster_quality(features, cluster, scale=scale, missing="drop")
    assert (expected["silhouette"].item() is None) == (cluster == "constant")
    option = repr(scale) if scale else "NULL"
    query = f"('features', {features}, '{cluster}', scale := {option}, missing := 'drop')"
    for connection in (bare, con):
        store(connection, features=rows)
        assert_close(connection.sql(f"FROM dm_cluster_quality{query}").pl(), expected)


def test_rows_with_no_label(penguins):
    rows = penguins.drop_nulls(MEASUREMENTS)
    with pytest.raises(dmsql.MissingValues, match="9 of 342 rows: they have no sex"):
        rows.dm.cluster_quality(MEASUREMENTS, "sex")
    dropped = rows.dm.cluster_quality(MEASUREMENTS, "sex", missing="drop")
    assert_close(dropped, rows.drop_nulls().dm.cluster_quality(MEASUREMENTS, "sex"))


def test_an_identifier_is_not_a_labelling():
    with pytest.raises(dmsql.TooLarge, match="'f0' has more than 10,000"):
        frame(range(10_001)).dm.cluster_quality("f0", "f0")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'t', ['year'], 'sex'", "'sex' has gaps"),
        ("'t', ['year', 'body_mass_g'], 'island'", "'body_mass_g' has gaps"),
        ("'t', ['sex'], 'island'", "'sex' is VARCHAR"),
        ("'t', ['nothing'], 'island'", "nothing"),
        ("'t', ['year'], 'nothing'", "nothing"),
        ("'t', ['year', 'Year'], 'island'", "twice"),
        ("'t', ['year'], 'island', scale := 'unit'", "scale must be"),
        ("'t', ['year'], 'island', missing := 'keep'", "missing must be"),
        ("'empty', ['year'], 'island'", "no row"),
    ],
)
def test_the_macro_refuses(arguments, message, bare, penguins):
    store(bare, t=penguins, empty=penguins.clear())
    with pytest.raises(duckdb.Error, match=message):
        bare.sql(f"FROM dm_cluster_quality({arguments})").fetchall()


def test_elbow_of_a_small_table_is_kmeans_at_each_k(penguins):
    features, options = [*MEASUREMENTS, "island"], {"missing": "impute"}
    found = penguins.dm.elbow(features, k=range(1, 7), **options)
    assert found.filter("chosen")["k"].to_list() == [2]
    assert np.argmax(np.linspace(*found["wss"][[0, -1]], 6) - found["wss"].to_numpy()) == 1
    assert found["silhouette"][0] is None
    for k, *measures, _ in found[1:].rows():
        scored = penguins.dm.kmeans(features, k=k, **options).predict(penguins)
        expected = scored.dm.cluster_quality(features, "cluster", **options).row(0)
        assert tuple(measures) == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_elbow_of_a_large_table_sums_over_all_the_rows(local):
    random = np.random.default_rng(0)
    rows = frame(12 * np.eye(4)[random.integers(4, size=30_000)] + random.normal(size=(30_000, 4)))
    options = {"k": [6, 1, 4, 2], "restarts": 2}
    found = dmsql.elbow(local(shuffled(rows), memory=0), rows.columns, **options)
    assert_close(found, rows.dm.elbow(rows.columns, **options))
    assert found["tss"].to_list() == pytest.approx([4 * 29_999] * 4, rel=1e-9)
    assert found.filter("chosen")["k"].item() == found["k"][found["silhouette"].arg_max()] == 4
    assert found["wss"][2] == pytest.approx(rows.dm.kmeans(rows.columns, k=4).wss, rel=1e-9)


def test_elbow_from_sql(con, penguins):
    store(con, t=penguins)
    found = con.sql(f"FROM dm_elbow('t', {MEASUREMENTS}, k := range(2, 5), missing := 'drop')")
    assert_close(found.pl(), penguins.dm.elbow(MEASUREMENTS, k=[2, 3, 4], missing="drop"))


@pytest.mark.parametrize("k", [5, [], [0, 1], "123"])
def test_elbow_needs_a_list_of_k(k):
    with pytest.raises(dmsql.InvalidArgument, match="k must"):
        frame([1, 2, 3]).dm.elbow("f0", k=k)


@pytest.mark.parametrize(
    "dtype",
    [pl.Boolean, pl.Float32, pl.Date, pl.Decimal(9, 2), pl.Categorical, pl.Enum(["1", "0"])],
)
def test_held_rows_and_the_engine_agree_on_any_type_of_label(dtype):
    """One cluster is small enough to need its own chance, and lies far from zero."""
    groups = (np.arange(40_000) < 20).astype(np.int32)
    x = np.random.default_rng(0).normal(size=len(groups)) + 1e6 * groups
    labels = pl.Series(groups)
    labels = labels.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else labels
    rows = pl.DataFrame({"x": x, "label": labels.cast(dtype)})
    held = rows.dm.cluster_quality("x", "label", scale=None)
    in_engine = dmsql.cluster_quality(dmsql.table(rows, memory=0), "x", "label", scale=None)
    assert held.row(0) == pytest.approx(in_engine.row(0), rel=1e-9)
    assert held["wss"].item() == pytest.approx(20 * x[:20].var() + 39_980 * x[20:].var(), rel=1e-9)
