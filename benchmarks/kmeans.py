"""k-means, its scoring, the elbow and cluster quality, against scikit-learn."""

import duckdb
import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score, silhouette_score

import dmsql
from benchmarks import large, shapes
from benchmarks.job import Case, Family, Job
from dmsql.engines import macros

KS = [2, 3, 5, 8, 12, 20, 40]
CELLS = 5 * 10**7


def _units(table):
    return table.mean().to_numpy(), table.std().to_numpy()


def _zscores(table, units=None):
    points = table.to_numpy(order="c", writable=True)
    center, scale = units or _units(table)
    points -= center
    points /= scale
    return points


def _start(table, k):
    return table.unique(maintain_order=True).sample(k, seed=0)


def _from_start(table, start, max_iter):
    units = _units(table)
    model = KMeans(len(start), init=_zscores(start, units), tol=0, max_iter=max_iter, copy_x=False)
    return model.fit(_zscores(table, units))


def _default(table, k, starts):
    return KMeans(k, n_init=starts, random_state=0, copy_x=False).fit(_zscores(table))


def _same_wss(ours, theirs):
    # Where it stops at max_iter, scikit-learn assigns the rows once more.
    return np.isclose(ours.wss, theirs.inertia_, rtol=1e-9 if ours.converged else 1e-4)


def _no_worse(ours, theirs):
    return ours.wss <= 1.005 * theirs.inertia_


def _million(kind="blobs"):
    return shapes.points(np.random.default_rng(0), 1_000_000, 10, kind)


def _elbow_loop(table):
    points = _zscores(table)
    return [KMeans(k, random_state=0).fit(points).inertia_ for k in range(1, 11)]


def _elbow_no_worse(ours, theirs):
    return (ours["wss"].to_numpy() <= 1.005 * np.array(theirs)).all()


def _stored():
    table, con = _million(), duckdb.connect()
    con.from_arrow(table.to_arrow()).create("t")
    model = dmsql.kmeans(table, table.columns, k=8)
    con.from_arrow(model.to_frame().to_arrow()).create("m")
    con.sql(macros.script())
    return con


def _same_start_job(kind):
    return Job(
        f"k-means, 1M x 10, k=8, the same start, {kind}",
        lambda: (table := _million(kind), _start(table, 8)),
        {"frame": lambda given: dmsql.kmeans(given[0], given[0].columns, k=8, init=given[1])},
        {"scikit-learn": lambda given: _from_start(*given, max_iter=300)},
        _same_wss,
        speedup=2,
        megabytes=1500,
    )


JOBS = [
    _same_start_job("blobs"),
    _same_start_job("no structure"),
    Job(
        "k-means, 1M x 10, k=8, defaults",
        _million,
        {"frame": lambda table: dmsql.kmeans(table, table.columns, k=8)},
        {"scikit-learn, one start": lambda table: _default(table, 8, 1)},
        _no_worse,
        speedup=2,
    ),
    Job(
        "elbow, 1M x 10, ten values of k",
        _million,
        {"frame": lambda table: dmsql.elbow(table, table.columns)},
        {"scikit-learn": _elbow_loop},
        _elbow_no_worse,
        speedup=5,
    ),
    Job(
        "k-means scoring with no Python, 1M x 10, k=8",
        _stored,
        {"sql": lambda con: con.sql("FROM dm_kmeans_predict('t', 'm')").pl()},
        seconds=1,
    ),
]


FEATURES = [f"f{position}" for position in range(10)]


def _blobs(rng, first, count):
    centers = np.random.default_rng(0).normal(scale=4, size=(8, len(FEATURES)))
    points = centers[rng.integers(8, size=count)] + rng.normal(size=(count, len(FEATURES)))
    return pl.DataFrame(points, FEATURES, orient="row")


def _on_spark(given):
    return dmsql.kmeans(given[0], FEATURES, k=8)


def _mllib(given):
    from pyspark.ml import clustering, feature

    vectors = feature.VectorAssembler(inputCols=FEATURES, outputCol="raw").transform(given[1])
    scaled = feature.StandardScaler(inputCol="raw", outputCol="features").fit(vectors)
    return clustering.KMeans(k=8, seed=0).fit(scaled.transform(vectors)).summary.trainingCost


def _parquet_job(millions):
    return Job(
        f"k-means, {millions}M x 10 in Parquet, k=8, a budget of 256 MB",
        lambda: large.on_duckdb(large.parquet(millions * 10**6, _blobs)),
        {"duckdb": lambda table: dmsql.kmeans(table, FEATURES, k=8)},
        megabytes=2000,
    )


LARGE = [
    _parquet_job(5),
    _parquet_job(50),
    Job(
        "k-means on Spark, 4M x 10, k=8, a budget of 64 MB",
        lambda: large.on_spark(large.parquet(4_000_000, _blobs), "64MB", _on_spark, _mllib),
        {"spark": _on_spark},
        {"MLlib": _mllib},
        lambda ours, theirs: ours.wss <= 1.005 * theirs,
        speedup=2,
    ),
]


def _draw(rows, rng):
    table, shape = shapes.draw_points(rng, rows, cells=CELLS)
    k = int(rng.choice(KS))
    return table, k, f"{shape}, k={k}"


def _same_start(rows, rng):
    table, k, shape = _draw(rows, rng)
    start = _start(table.head(100_000), k)
    return Case(
        shape,
        table,
        lambda data: dmsql.kmeans(data, table.columns, k=k, init=start),
        {"scikit-learn": lambda frame: _from_start(frame, start, max_iter=300)},
        _same_wss,
        f"FROM dm_kmeans('t', {table.columns}, k := {k}, init := (SELECT list(s) FROM start AS s))",
        {"start": start},
    )


def _defaults(rows, rng):
    table, k, shape = _draw(rows, rng)
    starts = 1 if rows >= 500_000 else 10
    return Case(
        shape,
        table,
        lambda data: dmsql.kmeans(data, table.columns, k=k),
        {f"scikit-learn, n_init={starts}": lambda frame: _default(frame, k, starts)},
        _no_worse,
        f"FROM dm_kmeans('t', {table.columns}, k := {k})",
        speedup=2 if starts == 1 else 3,
    )


def _scoring(rows, rng):
    table, k, shape = _draw(rows, rng)
    few = table.sample(1000, seed=0)
    model = dmsql.kmeans(few, table.columns, k=k, restarts=1)
    units = _units(few)
    peer = _from_start(few, model.centroids[table.columns], max_iter=1)
    return Case(
        shape,
        table,
        model.predict,
        {"scikit-learn": lambda frame: peer.predict(_zscores(frame, units))},
        lambda ours, theirs: (ours["cluster"].to_numpy() == theirs + 1).all(),
        "FROM dm_kmeans_predict('t', 'm')",
        {"m": model.to_frame()},
    )


def _elbow(rows, rng):
    table, shape = shapes.draw_points(rng, rows, cells=10**7)
    return Case(
        shape,
        table,
        lambda data: dmsql.elbow(data, table.columns),
        {"scikit-learn": _elbow_loop},
        _elbow_no_worse,
        f"FROM dm_elbow('t', {table.columns})",
    )


def _quality(rows, rng):
    table, k, shape = _draw(rows, rng)
    model = dmsql.kmeans(table.sample(1000, seed=0), table.columns, k=k, restarts=1)

    def peer(frame):
        points, labels = _zscores(frame.drop("cluster")), frame["cluster"].to_numpy()
        width = silhouette_score(points, labels, sample_size=min(rows, 5000), random_state=0)
        return calinski_harabasz_score(points, labels), width

    def agree(ours, theirs):
        wss, bss, _, width = ours.row(0)
        ratio = bss / (k - 1) / (wss / (rows - k))
        return np.isclose(ratio, theirs[0]) and abs(width - theirs[1]) < 0.03

    return Case(
        shape,
        model.predict(table),
        lambda data: dmsql.cluster_quality(data, table.columns, "cluster"),
        {"scikit-learn": peer},
        agree,
        f"FROM dm_cluster_quality('t', {table.columns}, 'cluster')",
    )


GRID = [
    Family("kmeans, the same start", _same_start, 100_000),
    Family("kmeans, defaults", _defaults, 100_000),
    Family("KMeans.predict", _scoring, 200_000),
    Family("elbow", _elbow, 100_000),
    Family("cluster_quality", _quality, 100_000),
]
