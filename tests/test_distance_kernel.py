"""The distance kernel against its definitions."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from dmsql.kernels import distances


def measured(metric, rows, numbers=0):
    code = distances.CODES[metric]
    points = distances.embed(code, np.array(rows, dtype=float))
    block, matrix = np.ascontiguousarray(points.T), np.empty((len(points), len(points)))
    for point, out in zip(points, matrix, strict=True):
        distances.measure(code, numbers, point, block, 0, out)
    return matrix


@pytest.mark.parametrize(
    ("metric", "scipy_name"),
    [
        ("euclidean", "euclidean"),
        ("manhattan", "cityblock"),
        ("chebyshev", "chebyshev"),
        ("cosine", "cosine"),
        ("matching", "hamming"),
        ("jaccard", "jaccard"),
    ],
)
def test_agrees_with_scipy_across_strips(metric, scipy_name):
    rows = np.random.default_rng(0).integers(-2, 3, (distances.STRIP + 9, 12)) * 0.7
    expected = cdist(rows, rows, scipy_name)
    np.testing.assert_allclose(measured(metric, rows), expected, rtol=1e-12, atol=1e-14)


def test_haversine_agrees_with_scikit_learn():
    places = np.random.default_rng(1).uniform([-90, -180], [90, 180], (200, 2))
    expected = haversine_distances(np.radians(places)) * distances.EARTH_RADIUS_KM
    np.testing.assert_allclose(measured("haversine", places), expected, rtol=1e-10)


def test_gower_averages_what_both_rows_have():
    rows = [[0.0, 0.5, 3], [1.0, np.nan, 7], [np.nan, 0.25, np.nan]]
    matrix = measured("gower", rows, numbers=2)
    np.testing.assert_equal(matrix[[0, 0, 1], [1, 2, 2]], [1, 0.25, np.nan])
