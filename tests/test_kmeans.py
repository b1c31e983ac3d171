"""Fitting k-means: R's answers, brute force, edge cases and bad input."""

import datetime
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans

import dmsql
from tests.clusters import (
    MEASUREMENTS,
    assert_same_fit,
    blobs,
    brute_lloyd,
    frame,
    nearest,
    shuffled,
    zscores,
)

EITHER_BUDGET = pytest.mark.parametrize("memory", [None, 0])


def fit(rows, memory=None, **options):
    return dmsql.kmeans(dmsql.table(rows, memory=memory), rows.columns, **options)


@EITHER_BUDGET
@pytest.mark.parametrize(("name", "scale"), [("iris", None), ("penguins", "zscore")])
def test_agrees_with_r(name, scale, memory, data, reference):
    case = reference[f"km_{name}"]
    rows = pl.read_csv(data / case["file"], null_values="NA")
    rows = (rows[:, :4] if name == "iris" else rows[MEASUREMENTS]).drop_nulls()
    start = rows[[number - 1 for number in case["params"]["start_rows"]]]
    model, expected = fit(rows, memory, k=3, init=start, scale=scale), case["expected"]
    centroids = model.centroids[rows.columns].to_numpy()
    if scale:
        centroids = (centroids - rows.mean().to_numpy()) / rows.std().to_numpy()
    np.testing.assert_allclose(centroids, expected["centers"], rtol=1e-9)
    np.testing.assert_allclose(model.centroids["wss"], expected["wss_by_cluster"], rtol=1e-9)
    assert model.centroids["size"].to_list() == expected["sizes"]
    assert model.iterations == expected["iterations"]
    quality = dmsql.cluster_quality(model.predict(rows), rows.columns, "cluster", scale=scale)
    for measure in ("wss", "bss", "tss"):
        assert getattr(model, measure) == pytest.approx(expected[measure], rel=1e-9)
    for measure in quality.columns:
        assert quality[measure].item() == pytest.approx(expected[measure], rel=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_brute_force(seed):
    random = np.random.default_rng(seed)
    count, width, k = random.integers(40, 900), random.integers(1, 14), random.integers(1, 9)
    points = blobs(count, width, 4, seed, apart=seed % 3).to_numpy()
    if seed % 2:
        points = np.round(points * 2)  # Ties and copies.
    start = random.permutation(np.unique(points, axis=0))[:k]
    labels, centroids, iterations = brute_lloyd(points, start)
    model = fit(frame(points), k=len(start), init=frame(start), scale=None)
    assert (model.iterations, model.converged) == (iterations, True)
    assert model.predict(frame(points))["cluster"].to_list() == list(labels + 1)
    assert model.wss == pytest.approx(np.square(points - centroids[labels]).sum(), rel=1e-9)
    assert model.tss == pytest.approx(points.var(axis=0).sum() * count, rel=1e-9)


def test_agrees_with_scikit_learn_over_several_blocks():
    rows = blobs(140_000, 3, 5, apart=1.5)
    points = zscores(rows)
    theirs = KMeans(5, init=points[:5], n_init=1, tol=0).fit(points)
    ours = rows.dm.kmeans(rows.columns, k=5, init=rows[:5])
    assert ours.iterations == theirs.n_iter_
    assert (ours.predict(rows)["cluster"].to_numpy() == theirs.labels_ + 1).all()
    assert ours.wss == pytest.approx(theirs.inertia_, rel=1e-9)


@EITHER_BUDGET
@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e30, 0), (1, 1.7e9), (1e-3, 1e7)])
def test_units_beyond_float32_change_nothing(unit, offset, memory):
    points = blobs(300, 2, 3, apart=2).to_numpy() * unit + offset
    labels, centroids, _ = brute_lloyd(points - offset, points[:3] - offset)
    model = fit(frame(points), memory, k=3, init=frame(points[:3]), scale=None)
    assert model.predict(frame(points))["cluster"].to_list() == list(labels + 1)
    wss = np.square(points - offset - centroids[labels]).sum()
    assert model.wss == pytest.approx(wss, rel=1e-9, abs=0)


@EITHER_BUDGET
def test_wss_of_tight_clusters_survives_a_distant_start(memory):
    rows = frame([0, 1e-3, 1e6, 1e6 + 2**-10])
    model = fit(rows, memory, k=2, init=frame([-1e8, 1e8]), scale=None)
    assert model.centroids["wss"].to_list() == pytest.approx([5e-7, 2**-21], rel=1e-9, abs=0)


@EITHER_BUDGET
def test_an_empty_cluster_takes_the_farthest_row(memory):
    model = fit(frame([0, 1, 10]), memory, k=3, init=frame([0, 10, 99]))
    assert model.centroids["f0"].to_list() == pytest.approx([0, 10, 1])
    assert model.wss == 0


@EITHER_BUDGET
@pytest.mark.parametrize("init", ["k-means++", "random", frame([1, 2, 3])])
def test_more_clusters_than_distinct_rows(init, memory):
    with pytest.raises(dmsql.InvalidData, match=r"k=3 .* only 2 distinct rows"):
        fit(frame([2, 2, 9, 9]), memory, k=3, init=init)


def test_one_row_and_one_cluster():
    model = fit(frame([[3, 4]]), k=1)
    assert model.centroids.row(0) == (1, 1, 0, 3, 4)
    assert (model.wss, model.bss) == (0, 0)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_clusters_are_a_fixed_point_numbered_largest_first(init, seed):
    rows = frame(np.random.default_rng(seed).integers(5, size=(60 * seed + 20, 2)))
    model = fit(rows, k=4, init=init, restarts=1 + seed % 2, seed=seed, scale=None)
    sizes, centroids = model.centroids["size"], model.centroids[rows.columns].to_numpy()
    labels = nearest(rows.to_numpy(), centroids)
    assert sizes.is_sorted(descending=True)
    assert sizes.to_list() == list(np.bincount(labels))
    assert model.predict(rows)["cluster"].to_list() == list(labels + 1)
    assert_same_fit(
        fit(shuffled(rows), k=4, init=init, restarts=1 + seed % 2, seed=seed, scale=None), model
    )


def test_max_iter_and_tol_stop_early():
    rows = blobs(3000, 2, 1)
    whole, cut, loose = (
        fit(rows, k=6, init=rows[:6], **options) for options in ({}, {"max_iter": 3}, {"tol": 0.01})
    )
    assert (cut.iterations, cut.converged) == (3, False)
    assert "not converged" in repr(cut)
    assert loose.converged
    assert cut.wss > loose.wss > whole.wss
    before, earlier = (fit(rows, k=6, init=rows[:6], max_iter=loose.iterations - n) for n in (1, 2))
    assert 1 - loose.wss / before.wss < 0.01 <= 1 - before.wss / earlier.wss
    assert cut.tss == pytest.approx(whole.tss)


def test_categories_are_one_hot_and_not_rescaled(penguins):
    rows = penguins.drop_nulls()
    model = rows.dm.kmeans(["body_mass_g", "island", "year"], k=4, categorical=["year"])
    by_hand = (
        rows.select("island", "year")
        .to_dummies()
        .insert_column(0, pl.Series("mass", zscores(rows[["body_mass_g"]])[:, 0]))
    )
    labels = model.predict(rows)["cluster"].to_numpy()
    points = by_hand.to_numpy()
    wss = sum(points[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(1, 5))
    assert model.wss == pytest.approx(wss, rel=1e-9)
    first = rows.filter(labels == 1)
    assert model.centroids["year=2008"][0] == pytest.approx((first["year"] == 2008).mean())
    assert model.centroids["island"][0] == first["island"].mode().item()


def test_gaps(penguins):
    with pytest.raises(dmsql.MissingValues, match="kmeans cannot use 2 of 344 rows"):
        penguins.dm.kmeans(MEASUREMENTS, k=3)
    dropped = penguins.dm.kmeans(MEASUREMENTS, k=3, missing="drop")
    assert_same_fit(dropped, penguins.drop_nulls(MEASUREMENTS).dm.kmeans(MEASUREMENTS, k=3))
    assert dropped.predict(penguins)["cluster"].is_null().equals(penguins["body_mass_g"].is_null())
    filled = penguins.select(pl.col(MEASUREMENTS).fill_null(pl.col(MEASUREMENTS).median()))
    imputed = penguins.dm.kmeans(MEASUREMENTS, k=3, missing="impute")
    assert_same_fit(imputed, fit(filled, k=3))
    assert imputed.predict(penguins)["cluster"].equals(imputed.predict(filled)["cluster"])


def test_a_models_centroids_are_a_start():
    days = [datetime.date(2020, 1, day) for day in (1, 2, 20, 23, 24)]
    rows = pl.DataFrame({"size": [1, 2, 8, 9, 9], "day": days, "kind": list("abbcc")})
    model = fit(rows, k=2)
    assert model.centroids.columns[:6] == ["cluster", "size", "wss", "size_", "day", "kind"]
    assert model.centroids["day"][1] == datetime.datetime(2020, 1, 1, 12)
    for start in (model.centroids, rows[[4, 0]]):
        assert_same_fit(fit(rows, k=2, init=start), model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"k": 10_001}, "k must be"),
        ({"restarts": 0}, "restarts must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"tol": -1}, "tol must be"),
        ({"seed": None}, "seed must be"),
        ({"scale": "unit"}, "scale must be"),
        ({"missing": "keep"}, "missing must be"),
        ({"init": "best"}, "init must be"),
        ({"init": 3}, "init must be"),
        ({"init": frame([1])}, "init has 1 centroids, but k=2"),
        ({"init": frame([1, np.nan])}, "init has a gap"),
        ({"init": pl.DataFrame({"other": [1, 2]})}, "init .* no column 'f0'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(dmsql.InvalidArgument, match=message):
        fit(frame([1, 2, 3]), **{"k": 2, **options})


def test_bad_data():
    with pytest.raises(dmsql.InvalidData, match="empty"):
        fit(frame([1]).clear(), k=1)
    with pytest.raises(dmsql.InvalidData, match="'f0' has an infinite value"):
        fit(frame([1, np.inf]), k=1)
    with pytest.raises(dmsql.InvalidData, match="'f0' runs from"):
        fit(frame([1, 2, 1e200]), k=2, scale=None)


def test_too_many_one_hot_columns():
    rows = frame(range(2000)).with_columns(label=pl.col("f0") > 9)
    with pytest.raises(dmsql.TooLarge, match="2,000 one-hot columns"):
        rows.dm.kmeans("f0", k=2, categorical="f0")
    with pytest.raises(dmsql.TooLarge, match="2,000 one-hot columns"):
        rows.dm.cluster_quality("f0", "label", categorical="f0")


def test_fits_on_several_threads_at_once():
    rows = blobs(70_000, 2, 3)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda memory: fit(rows, memory, k=3), [None, None, "200kB"])
    for model in others:
        assert_same_fit(model, first)
