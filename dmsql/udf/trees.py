"""`dm_decision_tree`, `dm_regression_tree` and `dm_tree_tune`."""

import polars as pl

from dmsql.algorithms.trees.fitting import decision_tree, regression_tree
from dmsql.algorithms.trees.model import Tree
from dmsql.udf.entry import Entry, Like, model_table


def _tune(validation: pl.DataFrame, model: pl.DataFrame) -> Tree:
    return Tree._load(model).tune(validation)


def _stored(column: str) -> Like:
    return Like(f"(SELECT m.{column} FROM __dm_tree_model('__dm_given_model') AS m LIMIT 0)")


_CLASS = Like.column("target")

ENTRIES = [
    Entry(
        "dm_decision_tree",
        decision_tree,
        {"source": ["features", "target"]},
        model_table(Tree, prediction=_CLASS, label=_CLASS),
        "Grow a tree that predicts a class, for dm_tree_predict. "
        "Example: FROM dm_decision_tree('customers', ['age', 'region'], 'churned', max_depth := 4)",
    ),
    Entry(
        "dm_regression_tree",
        regression_tree,
        {"source": ["features", "target"]},
        model_table(Tree, prediction=pl.Float64, label=pl.String),
        "Grow a tree that predicts a number, for dm_tree_predict. "
        "Example: FROM dm_regression_tree('cars', ['age', 'fuel'], 'price', min_leaf := 10)",
    ),
    Entry(
        "dm_tree_tune",
        _tune,
        {"validation": None, "model": None},
        model_table(Tree, prediction=_stored("prediction"), label=_stored("label")),
        "The pruning of a tree that does best on validation rows. "
        "Example: FROM dm_tree_tune('validation', 'my_tree')",
    ),
]
