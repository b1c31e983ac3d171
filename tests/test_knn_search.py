"""The neighbour search against a scan of every point."""

import numpy as np
import pytest

from dmsql.kernels import distances, duplicates
from dmsql.kernels.knn_search import Index

NUMERIC = ["euclidean", "manhattan", "chebyshev"]


def assert_exact(points, queries, metric, k, numbers=0):
    code = distances.CODES[metric]
    points, queries = distances.embed(code, points), distances.embed(code, queries)
    block, to_all = distances.as_block(points), np.empty(len(points))
    answered = []
    for found in Index(points, code, numbers).search(queries, k, lambda found: found):
        for row, start, stop in zip(found.rows, found.ends, found.ends[1:], strict=False):
            distances.measure(code, numbers, queries[row], block, 0, to_all)
            kth = np.sort(np.nan_to_num(to_all, nan=np.inf))[k - 1]
            listed = found.points[start:stop]
            times_listed = np.bincount(listed, minlength=len(points))
            assert times_listed.max() <= 1
            assert times_listed[to_all <= kth * (1 + 1e-9)].all()
            assert np.array_equal(found.distances[start:stop], np.sort(to_all[listed]))
            assert np.array_equal(found.distances[start:stop], to_all[listed])
        answered += found.rows.tolist()
    assert sorted(answered) == list(range(len(queries)))


def synthetic(metric, rng, count):
    if metric == "haversine":
        return rng.integers([-90, -180], [91, 181], (count, 2)).astype(float)
    if metric == "jaccard":
        return rng.integers(3, size=(count, 14)) * (rng.random((count, 14)) < 0.3).astype(float)
    if metric == "gower":
        rows = np.column_stack(
            [rng.integers(9, size=(count, 2)) / 8, rng.integers(4, size=(count, 2))]
        )
        return np.where(rng.random(rows.shape) < 0.25, np.nan, rows)
    return rng.integers(1, 7, (count, 5)) * [1, 1, 0.1, 1e-9, 1] + [
        0,
        0,
        0,
        0,
        1e9 * (metric != "cosine"),
    ]


@pytest.mark.parametrize("metric", distances.CODES)
@pytest.mark.parametrize(("count", "k"), [(1, 1), (65, 65), (3000, 1), (3000, 7), (3000, 150)])
def test_every_metric_on_ties(metric, count, k):
    rng = np.random.default_rng(count + k)
    assert_exact(synthetic(metric, rng, count), synthetic(metric, rng, 140), metric, k, numbers=2)


SHAPES = {
    "heavy tails": lambda rng, size: rng.standard_cauchy(size) ** 5,
    "finer than float32": lambda rng, size: rng.integers(2, size=size) * 1e9 + rng.random(size),
    "tiny": lambda rng, size: rng.normal(size=size) * 1e-120,
    "huge": lambda rng, size: rng.normal(size=size) * 1e120,
    "every magnitude": lambda rng, size: (
        10 ** rng.uniform(-60, 60, (size[0], 1)) * rng.random(size)
    ),
    "sorted": lambda rng, size: np.sort(rng.random(size), axis=0),
    "constant": lambda rng, size: np.full(size, 0.1),
}


@pytest.mark.parametrize("metric", NUMERIC)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("width", [1, 3, 40])
def test_rounding_loses_no_neighbour(metric, shape, width):
    rng = np.random.default_rng(width)
    assert_exact(SHAPES[shape](rng, (1500, width)), SHAPES[shape](rng, (70, width)), metric, 5)


@pytest.mark.parametrize("metric", NUMERIC)
def test_queries_beyond_the_range_of_float32(metric):
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(60, 3)) * 10.0 ** np.arange(60)[:, None]
    assert_exact(rng.normal(size=(500, 3)), queries, metric, 3)


def test_more_ties_than_a_block_has_room_for():
    assert_exact(np.arange(20_000.0)[:, None], np.full((70, 1), -1.0), "matching", 3)


def test_a_tree_built_by_several_threads():
    rng = np.random.default_rng(0)
    assert_exact(rng.normal(size=(40_000, 4)), rng.normal(size=(100, 4)), "euclidean", 10)


def test_identical_rows_collapse_only_within_a_label():
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(5, size=(4000, 3)).astype(float), rng.integers(2, size=4000)
    firsts, groups = duplicates.collapse(rows, labels)
    assert len(firsts) == len(np.unique(np.column_stack([rows, labels]), axis=0))
    assert np.array_equal(rows[firsts][groups], rows)
    assert np.array_equal(labels[firsts][groups], labels)
    assert duplicates.are_common(rows)
    assert not duplicates.are_common(rng.random((4000, 3)))
