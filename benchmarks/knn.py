"""k-NN against scikit-learn, pykdtree and faiss. Each side scales, indexes, searches and votes."""

import faiss
import numpy as np
import polars as pl
from pykdtree.kdtree import KDTree
from sklearn.neighbors import KNeighborsClassifier

import dmsql
from benchmarks import shapes
from benchmarks.job import DATA, Case, Family, Job

FEATURES = pl.exclude("y")


def _tables(points, queries, classes=2):
    """Training rows and rows to score. Identical rows share a class, since peers cut ties."""
    rows = points.with_columns(y=(pl.nth(0) * 7 + pl.nth(1)).floor().cast(int) % classes)
    held_out = pl.int_range(pl.len()).shuffle(seed=0) < queries
    return rows.filter(~held_out).rechunk(), rows.filter(held_out).rechunk()


def _synthetic(rows, width, kind, queries):
    return lambda: _tables(
        shapes.points(np.random.default_rng(0), rows + queries, width, kind), queries
    )


def _flights():
    names = ["dep_delay", "arr_delay", "air_time", "distance", "sched_dep_time", "month"]
    return _tables(pl.read_parquet(DATA / "flights.parquet").select(names).drop_nulls(), 100_000)


def _scaled(train, new):
    x, queries = (rows.drop("y").to_numpy().astype(np.float64, copy=False) for rows in (train, new))
    center, scale = x.mean(axis=0), x.std(axis=0, ddof=1)
    return (x - center) / scale, train["y"].to_numpy(), (queries - center) / scale


def _votes(labels, nearest):
    cast = labels[nearest].reshape(len(nearest), -1)
    classes = labels.max() + 1
    cells = (np.arange(len(cast))[:, None] * classes + cast).ravel()
    return np.bincount(cells, minlength=len(cast) * classes).reshape(-1, classes)


def _scikit_learn(tables, k=5):
    x, y, queries = _scaled(*tables)
    algorithm = "kd_tree" if x.shape[1] < 10 else "brute"
    return KNeighborsClassifier(k, algorithm=algorithm, n_jobs=-1).fit(x, y).predict_proba(queries)


def _pykdtree(tables, k=5):
    x, y, queries = _scaled(*tables)
    tree = KDTree(np.ascontiguousarray(x))
    return _votes(y, tree.query(np.ascontiguousarray(queries), k=k, sqr_dists=True)[1])


def _faiss(tables, k=5):
    x, y, queries = _scaled(*tables)
    index = faiss.IndexFlatL2(x.shape[1])
    index.add(np.ascontiguousarray(x, np.float32))
    return _votes(y, index.search(np.ascontiguousarray(queries, np.float32), k)[1])


def _ours(tables, k=5):
    return dmsql.knn_classifier(tables[0], FEATURES, "y", k=k).predict(tables[1])


def _agree(ours, votes):
    """Our class has the most votes. The peers round to float32, or cut ties at the k-th place."""
    won = votes[np.arange(len(votes)), ours["prediction"].to_numpy()]
    return np.mean(won == votes.max(axis=1)) > 0.995


def _job(name, make, peer, speedup):
    peers = {"scikit-learn": _scikit_learn, "pykdtree": _pykdtree, "faiss": _faiss}
    ours = {"frame": _ours}
    return Job(f"k-NN, {name}", make, ours, {peer: peers[peer]}, _agree, speedup, megabytes=1500)


def _tune(tables):
    return dmsql.knn_classifier(tables[0], FEATURES, "y").tune(tables[1]).tuning["accuracy"]


def _tune_by_loop(tables):
    x, y, queries = _scaled(*tables)
    models = (KNeighborsClassifier(k, algorithm="brute", n_jobs=-1) for k in range(1, 26))
    return [model.fit(x, y).score(queries, tables[1]["y"]) for model in models]


def _case(rows, rng):
    queries = max(min(rows // 10, 20_000), 300)
    points, shape = shapes.draw_points(rng, rows + queries, cells=4 * 10**7)
    k, classes = int(rng.choice([1, 5, 15, 50])), int(rng.choice([2, 5, 20]))
    train, new = _tables(points, queries, classes)
    name, peer = ("pykdtree", _pykdtree) if points.width < 10 else ("faiss", _faiss)
    unprunable = points.width > 50 or (points.width >= 10 and "no structure" in shape)
    return Case(
        f"{shape}, k={k}, {classes} classes, {queries:,} queries",
        train,
        lambda data: _ours((data, new), k),
        {name: lambda frame: peer((frame, new), k)},
        _agree,
        f"FROM dm_knn_classify('new', 't', {points.columns}, 'y', k := {k})",
        {"new": new},
        speedup=1 if unprunable else 2,
    )


JOBS = [
    _job(
        "100,000 x 12, 10,000 queries",
        _synthetic(100_000, 12, "no structure", 10_000),
        "scikit-learn",
        4,
    ),
    _job("1M x 3, 100,000 queries", _synthetic(1_000_000, 3, "blobs", 100_000), "pykdtree", 2),
    _job("flights, 6 features, 100,000 queries", _flights, "pykdtree", 2),
    _job(
        "100,000 x 30 in blobs, 10,000 queries",
        _synthetic(100_000, 30, "blobs", 10_000),
        "faiss",
        2,
    ),
    _job(
        "100,000 x 100, no structure, 5,000 queries",
        _synthetic(100_000, 100, "no structure", 5_000),
        "faiss",
        1,
    ),
    Job(
        "k-NN, tuning 25 values of k, 20,000 x 12, 5,000 queries",
        _synthetic(20_000, 12, "blobs", 5_000),
        {"frame": _tune},
        {"scikit-learn": _tune_by_loop},
        lambda ours, theirs: np.allclose(ours[::2], theirs[::2]),  # An even k can tie.
        speedup=10,
    ),
]
GRID = [Family("k-NN", _case, 100_000)]
