"""Trees against scikit-learn's exact tree and one binned LightGBM tree, on synthetic tables."""

from functools import cache

import duckdb
import lightgbm
import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dmsql
from benchmarks import large, shapes
from benchmarks.job import Case, Family, Job

DEPTH = 10
FEATURES = pl.exclude("y")


def with_target(frame, rng, classes, signal=True):
    """A noisy function of the first features. They are rounded as scikit-learn rounds them."""
    frame = frame.cast(pl.Float32).cast(pl.Float64)
    a, b, c, d = (frame[:, j % frame.width].to_numpy() for j in range(4))
    a, b, c, d = ((x - x.mean()) / x.std() for x in (a, b, c, d))
    y = signal * (a + b * c + np.sin(2 * d)) + rng.normal(size=frame.height)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return frame.with_columns(y=y)


def usual(classes=2, rows=10**6, seed=0):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({f"f{j}": rng.normal(size=rows) for j in range(20)})
    return with_target(frame, rng, classes)


def mixed(frame):
    """Every fourth feature as 30 categories, and a tenth of all the values missing."""
    rng, names = np.random.default_rng(1), frame.columns[:-1]
    frame = frame.with_columns(
        pl.format("c{}", (pl.col(name) * 5 + 15).clip(0, 29).cast(pl.Int8)).alias(name)
        for name in names[::4]
    )
    return frame.with_columns(
        pl.when(pl.Series(rng.random(frame.height) > 0.1)).then(name) for name in names
    )


def ours(criterion):
    options = {"max_depth": DEPTH, "complexity": 0}
    if criterion == "ssd":
        return lambda data: dmsql.regression_tree(data, FEATURES, "y", **options)
    return lambda data: dmsql.decision_tree(data, FEATURES, "y", criterion=criterion, **options)


def scikit_learn(criterion):
    def fit(frame):
        model = DecisionTreeClassifier(criterion=criterion, max_depth=DEPTH)
        model = DecisionTreeRegressor(max_depth=DEPTH) if criterion == "ssd" else model
        return model.fit(frame.drop("y").cast(pl.Float32).to_numpy(), frame["y"].to_numpy())

    return fit


def binned(frame):
    """Least squares, which on two classes is Gini."""
    options = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "learning_rate": 1, "verbose": -1}
    options |= {"min_data_in_leaf": 1, "force_col_wise": True}
    rows = lightgbm.Dataset(frame.drop("y").to_numpy(), frame["y"].to_numpy())
    return lightgbm.train(options, rows, num_boost_round=1)


def agree(tree, other):
    """The same impurity as the exact peer, whose ties fall at random; near the binned one's."""
    nodes, regression = tree.nodes, tree.criterion == "ssd"
    loss = nodes["impurity"] * (1 if regression else nodes["count"])
    left = loss.filter(nodes["is_leaf"]).sum()
    if isinstance(other, lightgbm.Booster):
        removed = other.feature_importance("gain").sum() * (1 if regression else 2)
        theirs = loss[0] - removed
    else:
        theirs = (other.tree_.impurity * other.tree_.n_node_samples)[other.tree_.feature < 0].sum()
    exact = not isinstance(other, lightgbm.Booster)
    return abs(left - theirs) <= loss[0] * (
        0.1 if nodes["count"][0] <= 1000 else 0.002 if exact else 0.03
    )


def draw(rows, rng):
    frame, shape = shapes.draw_points(rng, rows, cells=6 * 10**7)
    affordable = frame.height * frame.width <= 10**7  # Beyond this scikit-learn takes minutes.
    kinds = [("gini", 2), ("ssd", 0), *[("entropy", 2), ("gini", 4), ("entropy", 10)] * affordable]
    criterion, classes = kinds[rng.integers(len(kinds))]
    peers = {"scikit-learn": scikit_learn(criterion)} if affordable else {}
    if (criterion, classes) in kinds[:2]:
        peers["LightGBM"] = binned
    call = "dm_regression_tree(" if criterion == "ssd" else "dm_decision_tree("
    call += f"'t', {frame.columns}, 'y', max_depth := {DEPTH}, complexity := 0"
    return Case(
        f"{shape}, {f'{classes} classes, {criterion}' if classes else 'regression'}",
        with_target(frame, rng, classes, signal="no structure" not in shape),
        ours(criterion),
        peers,
        agree,
        f"FROM {call}{f', criterion := {criterion!r}' if classes else ''})",
        speedup=0.5 if "LightGBM" in peers else 25,
    )


def draw_scoring(rows, rng):
    frame, shape = shapes.draw_points(rng, rows, cells=10**8)
    frame = with_target(frame, rng, 0)
    training = frame.gather_every(max(rows // 20_000, 1))
    tree, peer = ours("ssd")(training), scikit_learn("ssd")(training)
    return Case(
        shape,
        frame,
        tree.predict,
        {"scikit-learn": scoring(peer)},
        same_error,
        "FROM dm_tree_predict('t', 'm')",
        {"m": tree.to_frame()},
    )


def scoring(peer):
    return lambda frame: peer.predict(frame.drop("y").cast(pl.Float32).to_numpy())


def same_error(scored, theirs):
    """Ties fall differently, so the two trees differ in their smallest leaves."""
    errors = (scored["prediction"] - scored["y"]).abs(), (scored["y"] - theirs).abs()
    return np.isclose(errors[0].mean(), errors[1].mean(), rtol=0.05)


@cache
def fitted():
    frame = usual()
    training = frame.head(50_000)
    return frame, ours("entropy")(training), scikit_learn("entropy")(training)


def without_python():
    frame, tree, _ = fitted()
    con = duckdb.connect()
    con.sql(dmsql.engines.macros.script())
    con.from_arrow(frame).create("t")
    con.from_arrow(tree.to_frame()).create("m")
    return con


def to_tune():
    frame = usual()
    return frame, ours("entropy")(frame), usual(rows=500_000, seed=1)


JOBS = [
    Job(
        "tree, 1M x 20, depth 10",
        usual,
        {"frame": ours("entropy")},
        {"scikit-learn": scikit_learn("entropy")},
        agree,
        speedup=25,
        megabytes=1500,
    ),
    Job(
        "tree, 1M x 20, depth 10, against a binned tree",
        usual,
        {"frame": ours("gini")},
        {"LightGBM": binned},
        agree,
        speedup=2,
    ),
    Job(
        "regression tree, 1M x 20, depth 10, against a binned tree",
        lambda: usual(classes=0),
        {"frame": ours("ssd")},
        {"LightGBM": binned},
        agree,
        speedup=2,
    ),
    Job(
        "tree with categories and gaps, 1M x 20, against our numeric tree",
        lambda: (frame := usual(), mixed(frame)),
        {"frame": lambda given: ours("entropy")(given[1])},
        {"numbers alone": lambda given: ours("entropy")(given[0])},
        speedup=1 / 1.5,
    ),
    Job(
        "tuning a tree on 500,000 rows, against growing it",
        to_tune,
        {"frame": lambda given: given[1].tune(given[2])},
        {"growing": lambda given: ours("entropy")(given[0])},
        speedup=1,
    ),
    Job(
        "scoring 1M x 20 by a tree",
        fitted,
        {"frame": lambda given: given[1].predict(given[0])},
        {"scikit-learn": lambda given: scoring(given[2])(given[0])},
        same_error,
        speedup=2,
    ),
    Job(
        "scoring 1M x 20 by a tree, with no Python",
        without_python,
        {"SQL": lambda con: con.sql("SELECT prediction FROM dm_tree_predict('t', 'm')").pl()},
        seconds=1,
    ),
]
GRID = [Family("tree", draw, 500_000), Family("tree scoring", draw_scoring, 500_000)]


WIDE = [f"f{position}" for position in range(10)]


def part(rng, first, count):
    return with_target(pl.DataFrame({name: rng.normal(size=count) for name in WIDE}), rng, 2)


def shallow(table):
    return dmsql.decision_tree(table, WIDE, "y", max_depth=6, complexity=0)


def shallow_on_spark(given):
    return shallow(given[0])


def mllib(given):
    from pyspark.ml import classification, feature

    vectors = feature.VectorAssembler(inputCols=WIDE, outputCol="features").transform(given[1])
    tree = classification.DecisionTreeClassifier(labelCol="y", maxDepth=6, impurity="entropy")
    return tree.fit(vectors)


def same_leading_feature(ours, theirs):
    return ours.importances["feature"][0] == WIDE[theirs.featureImportances.toArray().argmax()]


LARGE = [
    *(
        Job(
            f"tree, {millions}M x 10 in Parquet, depth 6, a budget of {megabytes} MB",
            lambda rows=millions * 10**6, memory=megabytes * 10**6: large.on_duckdb(
                large.parquet(rows, part), memory
            ),
            {"duckdb": shallow},
            megabytes=2000,
        )
        for millions, megabytes in [(5, 26), (5, 256), (20, 256), (50, 256)]
    ),
    *(
        Job(
            f"tree on Spark, {millions}M x 10, depth 6, a budget of {megabytes} MB",
            lambda rows=millions * 10**6, memory=megabytes * 10**6: large.on_spark(
                large.parquet(rows, part), memory, shallow_on_spark, mllib
            ),
            {"spark": shallow_on_spark},
            {"MLlib": mllib},
            same_leading_feature,
            speedup=1,
            rounds=3,
        )
        # Over four times the budget. The last is too far over it for any node to be fetched.
        for millions, megabytes in [(2, 40), (4, 64), (12, 256), (12, 32)]
    ),
]
