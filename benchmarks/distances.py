"""The distance matrix against SciPy's pdist, put into the same long table."""

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist

import dmsql
from benchmarks import shapes
from benchmarks.job import Case, Family, Job

SCIPY_NAMES = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "chebyshev": "chebyshev",
    "cosine": "cosine",
}


def with_scipy(frame, metric="euclidean"):
    a, b = np.triu_indices(frame.height, 1)
    a += 1
    b += 1
    distances = pdist(frame.to_numpy(order="c"), SCIPY_NAMES[metric])
    return pl.DataFrame({"a": a, "b": b, "distance": distances})


def agree(ours, theirs):
    close = np.allclose(ours["distance"], theirs["distance"], rtol=1e-9, atol=1e-12)
    return close and ours["a", "b"].equals(theirs["a", "b"])


def draw(rows, rng):
    frame, shape = shapes.draw_points(rng, rows)
    metric = str(rng.choice(list(SCIPY_NAMES)))
    return Case(
        f"{shape}, {metric}",
        frame,
        lambda data: dmsql.distance_matrix(data, frame.columns, metric=metric),
        {"SciPy": lambda frame: with_scipy(frame, metric)},
        agree,
        f"FROM dm_distance_matrix('t', {frame.columns}, metric := '{metric}')",
    )


JOBS = [
    Job(
        "Distance matrix, 5,000 x 20",
        lambda: shapes.points(np.random.default_rng(0), 5000, 20, "blobs"),
        {"frame": lambda frame: frame.dm.distance_matrix(frame.columns)},
        {"SciPy": with_scipy},
        agree,
        speedup=2,
    )
]

GRID = [Family("distance_matrix", draw, 600)]
