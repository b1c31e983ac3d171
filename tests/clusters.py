"""Synthetic clusters, and k-means by brute force."""

import numpy as np
import polars as pl
import pytest

MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def frame(points):
    points = np.asarray(points, float).reshape(len(points), -1)
    return pl.DataFrame({f"f{j}": points[:, j] for j in range(points.shape[1])})


def blobs(rows, width, k, seed=0, apart=4.0):
    random = np.random.default_rng(seed)
    centres = apart * random.normal(size=(k, width))
    return frame(centres[random.integers(k, size=rows)] + random.normal(size=(rows, width)))


def zscores(rows):
    points = rows.to_numpy().astype(float)
    return (points - points.mean(axis=0)) / points.std(axis=0, ddof=1)


def shuffled(rows):
    return rows[np.random.default_rng(1).permutation(rows.height)]


def nearest(points, centroids):
    """The first of the centroids that are nearest, to within rounding."""
    distances = np.square(points[:, None] - centroids).sum(axis=2)
    return (distances <= distances.min(axis=1, keepdims=True) * (1 + 1e-12)).argmax(axis=1)


def brute_lloyd(points, centroids):
    """The labels, the centroids and the number of iterations."""
    labels, iterations = None, 1
    while not np.array_equal(labels, labels := nearest(points, centroids)):
        centroids = np.array([points[labels == c].mean(axis=0) for c in range(len(centroids))])
        iterations += 1
    return labels, centroids, iterations


def assert_same_fit(ours, theirs):
    assert (ours.iterations, ours.converged) == (theirs.iterations, theirs.converged)
    assert ours.centroids["size"].equals(theirs.centroids["size"])
    assert (ours.wss, ours.bss) == pytest.approx((theirs.wss, theirs.bss), rel=1e-9)
    means = [model.to_frame()["mean"].drop_nulls().to_numpy() for model in (ours, theirs)]
    np.testing.assert_allclose(*means, rtol=1e-9, atol=1e-9)
