"""Growing: every split is the best there is, wherever the rows are."""

import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dmsql
from dmsql.algorithms.trees import held_rows
from tests.tree_oracle import FEATURES, check_tree, loss, splits, synthetic

KINDS = [("entropy", 2), ("gini", 2), ("entropy", 4), ("gini", 3), ("ssd", 0)]


def fit(rows, features, criterion, **options):
    options = {"complexity": 0, "max_depth": None} | options
    if criterion == "ssd":
        return dmsql.regression_tree(rows, features, "y", **options)
    return dmsql.decision_tree(rows, features, "y", criterion=criterion, **options)


def assert_same(tree, other):
    assert_frame_equal(tree.nodes, other.nodes, rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("criterion", "classes"), KINDS)
def test_every_split_is_the_best(seed, criterion, classes):
    rows = synthetic(seed, [15, 40, 90, 200][seed % 4], classes, gaps=0.15 * (seed > 1))
    options = {"min_leaf": [1, 4, 1, 9, 2][seed % 5], "max_depth": [None, 6, 3][seed % 3]}
    check_tree(fit(rows, FEATURES, criterion, **options), rows, FEATURES, criterion, **options)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize(("criterion", "classes"), [("entropy", 2), ("ssd", 0)])
def test_subsets_are_exact_where_min_leaf_bars_the_ranking(seed, criterion, classes):
    rows = synthetic(seed, 40, classes, categories=8)
    options = {"min_leaf": 5 + seed % 15, "max_depth": 1}
    check_tree(fit(rows, ["kind"], criterion, **options), rows, ["kind"], criterion, **options)


def test_many_categories_and_classes_do_as_well_as_any_class_ranking():
    rows = synthetic(0, 2000, 4, categories=30, gaps=0)
    nodes = fit(rows, ["kind"], "entropy", max_depth=1).nodes
    found = (nodes["impurity"] * nodes["count"])[1:].sum()
    candidates = []
    for label in range(4):
        shares = rows.group_by("kind").agg((pl.col("y") == label).mean()).sort("y")
        ranked = rows.join(shares.with_columns(rank=pl.col("y").rank("dense")).drop("y"), on="kind")
        candidates += [after for after, *_ in splits(ranked.to_dicts(), ["rank"], "entropy", 1)]
    assert found <= min(candidates) + 1e-9 < loss(rows["y"].to_list(), "entropy")


def smooth(rows, classes, noise, seed=0):
    """Values that float32 holds exactly, since scikit-learn rounds to it."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    y = x[:, 0] + x[:, 1] * x[:, 2] + noise * random.normal(size=rows)
    x[:, 1], x[:, 3] = np.exp(3 * x[:, 1].round(3)), np.maximum(x[:, 3], 0.5)
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    return pl.DataFrame(x.astype(np.float32), list("abcd")).with_columns(y=y)


@pytest.mark.parametrize("noise", [1, 1000])
@pytest.mark.parametrize(("criterion", "classes"), KINDS)
def test_large_nodes_agree_with_scikit_learn(criterion, classes, noise):
    rows = smooth(70_000, classes, noise)
    options = {"max_depth": 3, "min_samples_leaf": 3}
    peer = DecisionTreeClassifier(criterion=criterion, **options)
    peer = (peer if classes else DecisionTreeRegressor(**options)).fit(rows.drop("y"), rows["y"])
    nodes = fit(rows, list("abcd"), criterion, max_depth=3, min_leaf=3).nodes
    ours = (nodes["impurity"] * (nodes["count"] if classes else 1)).filter(nodes["is_leaf"])
    theirs = (peer.tree_.impurity * peer.tree_.n_node_samples)[peer.tree_.feature < 0]
    assert ours.sum() == pytest.approx(theirs.sum(), rel=1e-9)


@pytest.mark.parametrize(("criterion", "classes"), [("entropy", 3), ("ssd", 0)])
def test_row_order_threads_and_room_change_nothing(monkeypatch, criterion, classes):
    rows = synthetic(3, 3000, classes)
    expected = fit(rows, FEATURES, criterion)
    monkeypatch.setattr(held_rows, "THREADED_VALUES", 100)
    monkeypatch.setattr(held_rows, "MOST_SUMS", 2000)
    for threads in (1, 5):
        monkeypatch.setattr(dmsql.kernels.threads, "count", lambda threads=threads: threads)
        shuffled = rows.sample(fraction=1, shuffle=True, seed=threads)
        assert_same(fit(shuffled, FEATURES, criterion), expected)


@pytest.mark.parametrize("case", ["tree_bank_entropy", "tree_bank_gini", "regtree_toyota"])
def test_r_agrees(data, reference, case):
    params, expected = reference[case]["params"], reference[case]["expected"]
    criterion = {"information": "entropy", "gini": "gini", "anova": "ssd"}[params["criterion"]]
    rows = pl.read_csv(data / reference[case]["file"]).with_row_index("row", 1)
    rows = rows.rename({"Price" if criterion == "ssd" else "Personal Loan": "y"})
    is_training = (pl.col("row") % 5).is_in([1, 2, 3])
    tree = fit(rows.filter(is_training), params["columns"], criterion, max_depth=3, min_leaf=10)

    theirs, numbers = {node["node"]: node for node in expected["nodes"]}, {}
    for node in tree.nodes.to_dicts():
        number = 1
        if node["parent"]:  # R puts the side that it names first.
            above = numbers[node["parent"]]
            number = 2 * above + (node["node"] % 2 == (theirs[above]["left"] == "<"))
        numbers[node["node"]], peer = number, theirs[number]
        assert (node["count"], node["feature"]) == (peer["n"], peer.get("feature"))
        assert node["is_leaf"] or node["threshold"] == pytest.approx(peer["threshold"], rel=1e-9)
        if criterion == "ssd":
            own = node["prediction"], node["impurity"]
            assert own == pytest.approx((peer["mean"], peer["ssd"]), rel=1e-9)
    assert len(numbers) == len(theirs)

    test = rows.filter(~is_training)
    if criterion == "ssd":
        errors = tree.predict(test)["prediction"] - test["y"]
        assert math.sqrt((errors**2).mean()) == pytest.approx(expected["test"]["rmse"], rel=1e-9)
        return
    for options, answer in [({}, expected), ({"cutoff": 0.25}, expected["cutoff_025"])]:
        scored = tree.predict(test, **options)
        cells = [[len(scored.filter(y=a, prediction=b)) for b in (0, 1)] for a in (0, 1)]
        assert cells == answer["confusion"]


@pytest.fixture(params=[None, 0])
def budgeted(request):
    return lambda **columns: dmsql.table(pl.DataFrame(columns), memory=request.param)


@pytest.mark.parametrize(
    "x",
    [
        [1700000001, 1700000002],
        [1e-9, 2e-9],
        [1.0, math.nextafter(1, 2)],
        [0.0, 5e-324],
        [-1.7e308, 1.7e308],
        [1.6e308, 1.7e308],
    ],
)
def test_one_split_separates_close_values(budgeted, con, x):
    tree = fit(budgeted(x=x, y=["A", "B"]), ["x"], "entropy")
    rows = pl.DataFrame({"x": x})
    assert tree.nodes["impurity"].to_list() == [1, 0, 0]
    assert tree.predict(rows)["prediction"].to_list() == ["A", "B"]
    assert con.sql(f"SELECT {tree.to_sql()} FROM rows").fetchall() == [("A",), ("B",)]


@pytest.mark.parametrize(
    ("y", "ssd"), [([1e-9, 1e-9, 5e-9, 5e-9], 16e-18), ([1e9, 1e9, 1e9 + 1, 1e9 + 1], 1)]
)
def test_the_unit_of_the_target_changes_nothing(budgeted, y, ssd):
    nodes = dmsql.regression_tree(budgeted(x=[1, 2, 3, 4], y=y), ["x"], "y").nodes
    assert nodes["threshold"].to_list() == [2.5, None, None]
    assert nodes["impurity"].to_list() == pytest.approx([ssd, 0, 0], rel=1e-9, abs=0)
    assert nodes["prediction"][1:].to_list() == [y[0], y[2]]


def test_a_small_spread_far_from_the_mean_keeps_its_digits(budgeted):
    y = [1e-3, 1e-3, 2e-3, 4e-3, 1e15, 1e15 + 1]
    tree = fit(budgeted(x=range(6), y=y), ["x"], "ssd")
    check_tree(tree, pl.DataFrame({"x": range(6), "y": y}), ["x"], "ssd")


def test_gaps_learn_their_side(budgeted):
    nodes = dmsql.regression_tree(budgeted(x=[1, 2, 8, None], y=[4, 4, 10, 4]), ["x"], "y").nodes
    assert nodes.select("threshold", "gaps_left").row(0) == (5, True)
    assert nodes["count"].to_list() == [4, 3, 1]


@pytest.mark.parametrize("value", [1.0, "a"])
def test_gaps_alone_can_make_a_split(budgeted, value):
    tree = fit(budgeted(x=[value, value, None], y=["A", "A", "B"]), ["x"], "gini")
    rules = dict(tree.rules().select("prediction", "rule").rows())
    assert rules == {"A": "x is not missing", "B": "x is missing"}


def test_exclusive_or_is_learned_though_the_first_split_gains_nothing(budgeted):
    columns = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]}
    tree = fit(budgeted(**columns), ["a", "b"], "entropy")
    assert tree.predict(pl.DataFrame(columns))["prediction"].to_list() == columns["y"]


def test_features_that_are_all_gaps_are_never_used(budgeted):
    nothing = {"n": pl.Series([None] * 3, dtype=pl.Float64), "t": pl.Series([None] * 3, dtype=str)}
    tree = fit(budgeted(**nothing, x=[1, 2, 3], y=[0, 0, 1]), ["n", "t", "x"], "gini")
    assert tree.nodes["feature"].to_list() == ["x", None, None]


def test_rows_that_change_between_passes_are_refused(con):
    con.sql("CREATE VIEW fickle AS SELECT random() AS x, i % 2 AS y FROM range(5000) AS rows(i)")
    with pytest.raises(dmsql.InvalidData, match="changed between two passes"):
        fit(dmsql.table("fickle", con, memory=0), ["x"], "gini")
