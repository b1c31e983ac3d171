"""Every method of merging against the textbook algorithm, ties included, and against SciPy."""

from itertools import combinations

import numba
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist

from dmsql.kernels import distances, hierarchical

LINKAGES = ["single", "complete", "average", "centroid", "ward"]
SCIPY_METRICS = {"manhattan": "cityblock", "matching": "hamming"}


def textbook(points, linkage, metric="euclidean"):
    """Merge the nearest two clusters, each time measured afresh from their rows."""
    matrix = cdist(points, points, SCIPY_METRICS.get(metric, metric))

    def height_and_rows(a, b):
        between = matrix[np.ix_(a, b)]
        if linkage == "single":
            nearest = np.argwhere(between <= between.min() * (1 + 1e-12))
            return between.min(), min(sorted([a[i], b[j]]) for i, j in nearest)
        apart = np.linalg.norm(points[a].mean(axis=0) - points[b].mean(axis=0))
        weight = np.sqrt(2 * len(a) * len(b) / (len(a) + len(b)))
        heights = {"complete": between.max(), "average": between.mean(), "centroid": apart}
        return heights.get(linkage, weight * apart), sorted([min(a), min(b)])

    clusters, known, merges = {row: [row] for row in range(len(points))}, {}, []
    while len(clusters) > 1:
        for a, b in combinations(clusters, 2):
            if (a, b) not in known:
                height, rows = height_and_rows(clusters[a], clusters[b])
                known[a, b] = round(height, 10), rows, height
        a, b = min(combinations(clusters, 2), key=known.get)
        merged = clusters[len(points) + len(merges)] = clusters.pop(a) + clusters.pop(b)
        merges.append([a, b, known[a, b][2], len(merged)])
    return np.array(merges)


def of_points(points, linkage, metric="euclidean"):
    code, done = distances.CODES[metric], []
    rows = hierarchical.distinct(distances.embed(code, points))
    merges = hierarchical.of_points(rows, code, 0, linkage, done.append)
    assert sum(done) == len(points) - 1
    return np.column_stack(merges)


def of_pairs(points, linkage, metric="euclidean"):
    matrix = cdist(points, points, SCIPY_METRICS.get(metric, metric))
    pairs = matrix[np.tril_indices(len(points), -1)]
    return np.column_stack(hierarchical.of_pairs(pairs, len(points), linkage, lambda done: None))


def assert_same(merges, expected, atol=0):
    np.testing.assert_array_equal(merges[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(merges[:, 2], expected[:, 2], rtol=1e-9, atol=atol)


def on_a_grid(seed):
    """Ties and repeats everywhere, with rounding noise in the distances."""
    random = np.random.default_rng(seed)
    shape = random.integers(2, 90), random.integers(1, 5)
    return random.integers(0, random.integers(2, 12), shape) * 0.1 + 0.3


@pytest.mark.parametrize("linkage", LINKAGES)
def test_ties_follow_the_rule(linkage):
    for points in [np.eye(20), np.arange(99.0)[:, None], *map(on_a_grid, range(12))]:
        expected = textbook(points, linkage)
        assert_same(of_points(points, linkage), expected, atol=1e-13)
        assert_same(of_pairs(points, linkage), expected, atol=1e-13)


@pytest.mark.parametrize("linkage", LINKAGES[:3])
@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "matching", "jaccard"])
def test_ties_follow_the_rule_in_other_metrics(linkage, metric):
    for seed in range(3):
        points = np.random.default_rng(seed).integers(0, 3, (40, 5)) * 0.7
        assert_same(of_points(points, linkage, metric), textbook(points, linkage, metric))


def shaped(shape, rows):
    random = np.random.default_rng(5)
    if shape == "heavy tails":
        return random.standard_cauchy((rows, 3))
    if shape == "one absurd value":
        return np.vstack([random.normal(size=(rows - 1, 3)), [[1e36, 0, 0]]])
    if shape == "near clumps":  # At the very limit of float32.
        return random.normal(size=(rows, 2)) + random.normal(size=(4, 2)).repeat(rows // 4, 0) * 1e6
    if shape == "wide":
        return random.normal(size=(rows, 40))
    if shape == "widening gaps":
        return np.cumsum(np.sort(random.random(rows)))[:, None]
    # Clumps so tight, and so far apart, that float32 cannot tell their points from each other.
    return random.normal(size=(rows, 2)) + random.normal(size=(4, 2)).repeat(rows // 4, 0) * 1e9


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize(
    "shape",
    ["heavy tails", "wide", "widening gaps", "near clumps", "far clumps", "one absurd value"],
)
def test_agrees_with_scipy(linkage, shape):
    points = shaped(shape, 1200)
    expected = hierarchy.linkage(points, linkage)
    assert_same(of_points(points, linkage), expected)
    assert_same(of_pairs(points, linkage), expected)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_many_leaves_on_any_number_of_threads(linkage, monkeypatch):
    points = np.random.default_rng(2).normal(size=(4500, 4))
    merges = of_points(points, linkage)
    assert_same(merges, hierarchy.linkage(points, linkage))
    for threads in (1, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        np.testing.assert_array_equal(of_points(points, linkage), merges)


def test_ward_on_many_features_counts_repeated_rows():
    points = np.random.default_rng(4).normal(size=(300, 20))
    points = np.vstack([points, points[:50]])
    expected = hierarchy.linkage(points, "ward")[:, 2]
    np.testing.assert_allclose(of_points(points, "ward")[:, 2], expected)


@pytest.mark.parametrize("linkage", LINKAGES[:3])
def test_cosine_agrees_with_scipy(linkage):
    points = np.random.default_rng(3).normal(size=(300, 5))
    expected = hierarchy.linkage(pdist(points, "cosine"), linkage)
    assert_same(of_points(points, linkage, "cosine"), expected)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_points_and_pairs_break_ties_alike_on_many_leaves(linkage):
    points = np.random.default_rng(6).integers(0, 12, (1500, 3)) * 1.0
    assert_same(of_points(points, linkage), of_pairs(points, linkage))


def test_more_rows_than_one_tile_of_groups_holds():
    values = np.random.default_rng(7).permutation(10**6)[:300_000] * 1.0
    heights = of_points(values[:, None], "single")[:, 2]
    np.testing.assert_array_equal(heights, np.sort(np.diff(np.sort(values))))
