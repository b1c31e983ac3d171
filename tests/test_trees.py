"""The fitted tree: pruning, tuning, words, scoring, storage and bad input."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from tests.conftest import collect
from tests.tree_oracle import FEATURES, Branch, goes_left, synthetic

BODY = ["island", "bill_length_mm", "flipper_length_mm", "sex"]


def grow(rows, classes, **options):
    fit = rows.dm.decision_tree if classes else rows.dm.regression_tree
    return fit(FEATURES, "y", **{"complexity": 0} | options)


def strangers(classes):
    """Rows to score, with categories that training never saw and gaps where it saw none."""
    rows = synthetic(99, 300, classes, categories=7)
    return rows.with_columns(pl.when(pl.int_range(300) % 9 > 0).then("few"), row=pl.int_range(300))


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("seed", range(6))
def test_pruning_finds_the_cheapest_subtree(seed, classes):
    rows = synthetic(seed, 60, classes)
    root = Branch.of(grow(rows, classes, max_depth=4), regression=not classes)
    for complexity in (0.004, 0.02, 0.04, 0.07, 0.5):
        costs = [(loss + complexity * root.loss * n, n) for loss, n in root.prunings()]
        cheapest = min(costs)[0]
        nodes = grow(rows, classes, max_depth=4, complexity=complexity).nodes.filter("is_leaf")
        loss = (nodes["impurity"] * (nodes["count"] if classes else 1)).sum()
        assert loss + complexity * root.loss * len(nodes) == pytest.approx(cheapest)
        assert len(nodes) == max(n for cost, n in costs if cost <= cheapest + 1e-9)


def test_a_subtree_that_exactly_pays_for_its_splits_stays():
    rows = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    sizes = [len(rows.dm.decision_tree(["a", "b"], "y", complexity=c).nodes) for c in (1 / 3, 0.34)]
    assert sizes == [7, 1]


@pytest.mark.parametrize(("rows", "complexity"), [(100, 0.01), (2000, 0.0025)])
def test_the_default_complexity_shrinks_with_the_rows(rows, complexity):
    frame = synthetic(1, rows, 2)
    default = frame.dm.decision_tree(FEATURES, "y")
    assert_frame_equal(default.nodes, grow(frame, 2, complexity=complexity).nodes)
    assert len(default.nodes) < len(grow(frame, 2).nodes)


@pytest.mark.parametrize("classes", [0, 3])
def test_tuning_scores_each_pruning_as_a_refit_would(classes):
    rows, validation = synthetic(2, 150, classes), strangers(classes)
    validation = validation.with_columns(
        pl.when(pl.col("row") > 5).then(pl.col("y") + (pl.col("row") < 9) * 7)
    )
    tuned = grow(rows, classes, max_depth=5).tune(validation)
    for complexity, leaves, score, chosen in tuned.tuning.rows():
        refit = grow(rows, classes, max_depth=5, complexity=complexity)
        errors = (refit.predict(validation)["prediction"] - validation["y"]).drop_nulls()
        assert leaves == refit.nodes["is_leaf"].sum()
        assert score == pytest.approx(
            (errors == 0).mean() if classes else (errors**2).mean() ** 0.5
        )
        assert chosen == refit.nodes.equals(tuned.nodes)
    scores = tuned.tuning[:, 2] * (1 if classes else -1)
    assert tuned.tuning["chosen"].arg_max() == scores.arg_max()
    assert tuned.tuning["leaves"].is_sorted()
    assert tuned.tuning["leaves"][0] == 1


@pytest.mark.parametrize("classes", [0, 3])
def test_each_source_scores_and_tunes_alike(source, classes):
    tree, rows = grow(synthetic(4, 300, classes), classes, max_depth=5), strangers(classes)
    options = {"probabilities": True, "positive": 1, "cutoff": 0.3} if classes else {}
    scored = collect(tree.predict(source(rows), **options))
    assert_frame_equal(
        scored if source.ordered else scored.sort("row"), tree.predict(rows, **options)
    )
    assert_frame_equal(tree.tune(source(rows)).tuning, tree.tune(rows).tuning)


@pytest.mark.parametrize("classes", [0, 3])
def test_predictions_and_exports_follow_the_nodes(engine, classes):
    tree, rows = grow(synthetic(4, 300, classes), classes, max_depth=6), strangers(classes)
    nodes, expected = tree.nodes.to_dicts(), []
    for row in rows.to_dicts():
        node = nodes[0]
        while not node["is_leaf"]:
            children = [child for child in nodes if child["parent"] == node["node"]]
            node = children[not goes_left(node, row[node["feature"]])]
        expected.append(node["prediction"])
    assert tree.predict(rows)["prediction"].to_list() == expected
    assert rows.select(tree.to_expr())["prediction"].to_list() == expected
    assert engine.evaluate(tree.to_sql(engine.dialect), rows).to_list() == expected


def test_a_very_deep_tree_prints_stores_and_exports(con):
    rows = pl.select(x=pl.int_range(1100)).with_columns(y=pl.col("x") % 2)
    tree = dmsql.load(rows.dm.decision_tree(["x"], "y", max_depth=None, complexity=0).to_frame())
    assert tree.nodes["depth"].max() == 1099
    assert len(repr(tree).splitlines()) < 130
    assert len(tree.to_text().splitlines()) == 1 + len(tree.nodes)
    assert con.sql(f"SELECT count(*) FROM rows WHERE y = {tree.to_sql()}").fetchall() == [(1100,)]
    assert rows.select(tree.to_expr()).to_series().to_list() == rows["y"].to_list()


def test_gaps_and_new_categories_follow_the_larger_side():
    rows = pl.DataFrame({"x": [1, 2, 3], "kind": ["a", "b", "b"], "y": ["few", "most", "most"]})
    new = pl.DataFrame({"x": [None, float("nan")], "kind": [None, "z"]})
    for feature in ("x", "kind"):
        assert set(rows.dm.decision_tree([feature], "y").predict(new)["prediction"]) == {"most"}


@pytest.mark.parametrize(("rest", "winner"), [("b", "b"), ("c", "a")])
def test_a_tied_leaf_takes_the_commoner_class_and_then_the_first(rest, winner):
    rows = pl.DataFrame({"x": [1, 1, 2, 2], "y": ["b", "a", rest, rest]})
    assert rows.dm.decision_tree(["x"], "y").predict(rows)["prediction"][0] == winner


def test_a_tree_prints_as_an_outline(penguins):
    assert repr(penguins.dm.decision_tree(BODY, "species", max_depth=2)).splitlines() == [
        "Tree for species, by entropy: 4 leaves, depth 2",
        "all rows: Adelie (44% of 344 rows)",
        "|- flipper_length_mm < 206.5: Adelie (70% of 213 rows)",
        "|  |- (bill_length_mm < 43.35 or missing): Adelie (97% of 150 rows)",
        "|  `- bill_length_mm >= 43.35: Chinstrap (92% of 63 rows)",
        "`- (flipper_length_mm >= 206.5 or missing): Gentoo (94% of 131 rows)",
        "   |- island in ('Dream', 'Torgersen'): Chinstrap (62% of 8 rows)",
        "   `- island not in ('Dream', 'Torgersen'): Gentoo (100% of 123 rows)",
    ]


def test_rules_merge_the_conditions_on_a_feature():
    rows = pl.DataFrame({"x": [1, 2, 3, None], "kind": ["a", "b", "c", None], "y": [0, 5, 50, 5]})
    assert rows.dm.regression_tree(["x"], "y", complexity=0).rules()["rule"].to_list() == [
        "x >= 2.5",
        "x < 1.5",
        "(1.5 <= x < 2.5 or missing)",
    ]
    assert rows.dm.regression_tree(["kind"], "y", complexity=0).rules()["rule"].to_list() == [
        "kind = 'c'",
        "kind = 'a'",
        "(kind not in ('a', 'c') or missing)",
    ]


@pytest.mark.parametrize(
    ("x", "rule"),
    [
        ([datetime.date(2024, 2, 28), datetime.date(2024, 2, 29)], "x < 2024-02-29"),
        ([datetime.datetime(2024, 1, 1, hour) for hour in (8, 9)], "x < 2024-01-01 08:30:00"),
        ([False, True], "x is false"),
    ],
)
def test_values_are_worded_in_their_own_type(x, rule):
    tree = pl.DataFrame({"x": x, "y": ["A", "B"]}).dm.decision_tree(["x"], "y")
    assert tree.rules().row(0) == (2, rule, 1, "A", 1.0)


def test_importances_share_out_the_impurity_removed():
    rows = pl.DataFrame({"idle": 0, "a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": [0, 1, 3, 4]})
    importances = rows.dm.regression_tree(["idle", "a", "b"], "y").importances
    assert importances.rows() == [("b", 0.9), ("a", 0.1), ("idle", 0)]


def test_a_stored_tree_of_format_1_still_scores(penguins):
    stored = dmsql.load(Path(__file__).parent / "stored" / "format_1" / "tree.parquet")
    fresh = penguins.dm.decision_tree(BODY, "species", max_depth=3)
    assert_frame_equal(stored.predict(penguins), fresh.predict(penguins))


@pytest.mark.parametrize(
    ("name", "target", "features"),
    [
        ("titanic.csv", "survived", ["pclass", "sex", "age", "fare", "embarked"]),
        ("flights.parquet", "arr_delay", ["dep_delay", "carrier", "dest", "tailnum", "month"]),
    ],
)
def test_real_tables_need_no_preparing(data, name, target, features):
    rows = dmsql.table(data / name).pl()
    train, validation, test = (rows[start::3] for start in range(3))
    classify = name == "titanic.csv"
    fit = dmsql.decision_tree if classify else dmsql.regression_tree
    tree = fit(train, features, target, complexity=0, missing="drop").tune(validation)
    errors = tree.predict(test)["prediction"] - test[target]
    assert errors.null_count() == test[target].null_count()
    assert errors.abs().mean() < (0.25 if classify else 15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "ssd"}, "criterion must be one of 'entropy', 'gini'"),
        ({"max_depth": -1}, "max_depth must be a whole number"),
        ({"min_leaf": 0}, "min_leaf must be a whole number"),
        ({"complexity": -0.1}, "complexity must be a number"),
        ({"missing": "impute"}, "missing must be one of 'error', 'drop'"),
        ({"features": ["species"]}, "'species' is among the features"),
        ({"features": ["iland"]}, "Did you mean 'island'"),
        ({"target": "sex"}, "sex has 11 gaps"),
        ({"target": "bill_depth_mm", "missing": "drop"}, "looks continuous"),
    ],
)
def test_bad_options_are_named(penguins, options, message):
    with pytest.raises(dmsql.Error, match=message):
        penguins.dm.decision_tree(**{"features": ["island"], "target": "species"} | options)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1.0, np.inf], [1, 2], "'x' has an infinite value"),
        ([1, 2], ["a", "b"], "the target 'y' is text"),
        ([1, 2], [0.0, 1e200], "Change its unit"),
        ([f"c{n}" for n in range(65_001)] * 2, 1, "'x' has 65,001 categories"),
    ],
)
def test_bad_rows_are_named(x, y, message):
    with pytest.raises(dmsql.Error, match=message):
        pl.DataFrame({"x": x, "y": y}).dm.regression_tree(["x"], "y")


def test_a_tree_too_large_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(dmsql.algorithms.trees.growth, "MAX_SUMS", 100)
    with pytest.raises(dmsql.TooLarge, match="Lower max_depth"):
        grow(synthetic(0, 200, 3), 3)


def test_a_lone_leaf_exports_a_value_for_each_row():
    rows = pl.DataFrame({"x": [1, None], "y": "only"})
    tree = rows.dm.decision_tree(["x"], "y")
    assert tree.rules().row(0) == (1, "all rows", 2, "only", 1.0)
    assert rows.select(tree.to_expr())["prediction"].to_list() == ["only"] * 2


@pytest.mark.parametrize("memory", [10**9, 40_000])
def test_growing_leaves_the_users_target_in_its_order(memory):
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    frame, before = pl.DataFrame({"x": x, "y": y}), y.tolist()
    dmsql.regression_tree(dmsql.table(frame, memory=memory), "x", "y", complexity=0, max_depth=5)
    assert frame["y"].to_list() == y.tolist() == before
