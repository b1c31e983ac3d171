"""Hierarchical clustering against fastcluster and quitefastmst, scaling included on both sides."""

from functools import partial

import fastcluster
import numpy as np
import polars as pl
import quitefastmst

import dmsql
from benchmarks import shapes
from benchmarks.job import Case, Family, Job

LINKAGES = ["ward", "centroid", "average", "complete", "single"]


def scaled(frame):
    rows = frame.to_numpy(order="c")
    return (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)


def ours(linkage):
    return lambda data: dmsql.hierarchical(data, pl.all(), linkage=linkage)


def peers(linkage):
    """Each gives the heights of its merges."""
    if linkage == "single":
        return {"quitefastmst": lambda frame: quitefastmst.mst_euclid(scaled(frame))[0]}
    found = {"fastcluster": lambda frame: fastcluster.linkage(scaled(frame), linkage)[:, 2]}
    if linkage in ("ward", "centroid"):
        vector = partial(fastcluster.linkage_vector, method=linkage)
        found["fastcluster, no pairs"] = lambda frame: vector(scaled(frame))[:, 2]
    return found


def agree(tree, heights):
    # The peers merge repeated rows at heights of rounding noise, and not at 0.
    return np.allclose(np.sort(tree.merges["height"]), np.sort(heights), rtol=1e-9, atol=1e-7)


def table(rows, kind):
    return lambda: shapes.points(np.random.default_rng(0), rows, 10, kind)


def draw(linkage, rows, rng):
    frame, shape = shapes.draw_points(rng, rows, cells=2 * 10**6)
    sql = f"FROM dm_hierarchical('t', {frame.columns}, linkage := '{linkage}')"
    pairs = 4 * rows**2 if linkage in ("average", "complete") else 0
    return Case(shape, frame, ours(linkage), peers(linkage), agree, sql, spare_bytes=pairs)


def draw_distances(rows, rng):
    frame, shape = shapes.draw_points(rng, rows)

    def from_table(pairs):
        return fastcluster.linkage(pairs.sort("a", "b")["distance"].to_numpy(), "average")[:, 2]

    return Case(
        shape,
        dmsql.distance_matrix(frame, frame.columns),
        dmsql.linkage,
        {"fastcluster": from_table},
        agree,
        "FROM dm_linkage('t')",
        spare_bytes=4 * rows**2,
    )


JOBS = [
    *(
        Job(
            f"{linkage.capitalize()} linkage, 20,000 x 10",
            table(20_000, "no structure"),
            {"frame": ours(linkage)},
            peers(linkage),
            agree,
            speedup=2,
            megabytes=1500 if linkage == "ward" else None,
        )
        for linkage in LINKAGES
    ),
    Job(
        "Ward linkage, 100,000 x 10",
        table(100_000, "no structure"),
        {"frame": ours("ward")},
        megabytes=500,
    ),
]

GRID = [
    *(
        Family(
            f"{linkage} linkage", partial(draw, linkage), 10_000 if linkage == "single" else 2000
        )
        for linkage in LINKAGES
    ),
    Family("linkage of given distances", draw_distances, 600),
]
