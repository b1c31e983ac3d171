"""The default start: its quality, and that it depends on nothing but the values and the seed."""

import numba
import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans

import dmsql
from tests.clusters import assert_same_fit, blobs, frame, shuffled, zscores

ROWS = 100_000


def tiny_far_clusters(random):
    far = [centre + random.normal(size=(3, 3)) for centre in 400 * np.eye(3)]
    return np.vstack([blobs(ROWS, 3, 3).to_numpy(), *far])


def tiny_cluster_between_large_ones(random):
    points = random.normal(size=(ROWS, 3))
    points[4:, 0] += 1000 * (np.arange(4, ROWS) % 2 * 2 - 1)
    return points @ np.linalg.qr(random.normal(size=(3, 3)))[0]


def mostly_zeros(random):
    return (blobs(ROWS, 3, 8).to_numpy() + 5) * (random.random((ROWS, 1)) < 0.3)


def one_far_row_many_times(random):
    return np.vstack([blobs(ROWS, 3, 5).to_numpy(), np.full((400, 3), 30)])


def few_distinct_rows(random):
    return random.geometric(0.5, size=(ROWS, 3))


def heavy_tails(random):
    return random.standard_t(2, size=(ROWS, 3))


SHAPES = pytest.mark.parametrize(
    "shape",
    [
        tiny_far_clusters,
        tiny_cluster_between_large_ones,
        mostly_zeros,
        one_far_row_many_times,
        few_distinct_rows,
        heavy_tails,
    ],
)


def ten_starts(rows, k):
    return KMeans(k, n_init=10, random_state=0).fit(zscores(rows)).inertia_


@pytest.mark.parametrize("name", ["utilities", "iris", "penguins", "titanic", "universal_bank"])
def test_wss_on_real_files_is_no_worse_than_ten_starts(name, data):
    rows = pl.read_csv(data / f"{name}.csv", null_values="NA")
    rows = rows.select(pl.selectors.numeric()).drop_nulls()
    for k in (2, 3, 5, 8):
        assert rows.dm.kmeans(rows.columns, k=k).wss <= 1.005 * ten_starts(rows, k)


@SHAPES
def test_wss_on_lopsided_data_is_no_worse_than_ten_starts(shape):
    rows = frame(shape(np.random.default_rng(0)))
    assert rows.dm.kmeans(rows.columns, k=6).wss <= 1.005 * ten_starts(rows, 6)


@SHAPES
def test_row_order_threads_and_budget_change_nothing(shape, monkeypatch):
    rows = frame(shape(np.random.default_rng(1)))
    expected = dmsql.kmeans(rows, rows.columns, k=4, restarts=2)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    for memory in (None, "1MB"):
        table = dmsql.table(shuffled(rows), memory=memory)
        assert_same_fit(dmsql.kmeans(table, rows.columns, k=4, restarts=2), expected)


def test_the_seed_chooses_the_start():
    rows = blobs(2000, 4, 1)
    wss = [rows.dm.kmeans(rows.columns, k=7, restarts=1, seed=seed).wss for seed in (0, 0, 1)]
    assert wss[0] == wss[1] != wss[2]


def test_rare_rows_are_found_among_copies():
    rows = frame([0] * 50_000 + [1, 5])
    assert rows.dm.kmeans("f0", k=3).centroids["size"].to_list() == [50_000, 1, 1]
    with pytest.raises(dmsql.InvalidData, match="only 3 distinct rows"):
        rows.dm.kmeans("f0", k=4)


def test_an_outlier_that_dwarfs_the_other_rows():
    rows = frame([*np.random.default_rng(0).normal(size=ROWS) + np.arange(ROWS) % 2 * 20, 1e16])
    model = rows.dm.kmeans("f0", k=3, scale=None)
    assert model.centroids["size"].to_list() == [ROWS // 2, ROWS // 2, 1]
