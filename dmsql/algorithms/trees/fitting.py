"""Classification and regression trees (CART) with exact splits."""

import math

import numpy as np
import polars as pl

from dmsql import arguments, progress, syntax
from dmsql import features as feature_rules
from dmsql.algorithms.target import Target
from dmsql.algorithms.trees.engine_rows import EngineRows
from dmsql.algorithms.trees.growth import Growth, Rows, assemble, summarize
from dmsql.algorithms.trees.held_rows import HeldRows
from dmsql.algorithms.trees.layout import Layout
from dmsql.algorithms.trees.model import Tree
from dmsql.algorithms.trees.nodes import Groups, weakest
from dmsql.algorithms.trees.search import Search
from dmsql.arrays import Ints
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names
from dmsql.errors import InvalidData, TooLarge
from dmsql.features import TARGET, Training
from dmsql.queries import tree_histograms as queries

MAX_CATEGORIES = 65_000  # A code has 16 bits.
MAX_CELLS = 20_000_000  # Categories times classes: one node's histograms.
_LONGEST_CASE = 50  # An engine codes more categories than this sooner by a join.
_LARGEST = 1e140  # Past this, sums of squares overflow.


def decision_tree(
    data: Data,
    features: Names,
    target: str,
    *,
    criterion: str = "entropy",
    max_depth: int | None = 12,
    min_leaf: int = 1,
    complexity: float | None = None,
    missing: str = "error",
    categorical: Names | None = None,
) -> Tree:
    """A tree that predicts a class. Each split lowers the entropy, or the Gini impurity, most.

    A subtree stays only if it removes the share `complexity` of the root's impurity for each
    split in it: by default 5 / rows, at most 0.01. Gaps in features are taken as they are, so
    `missing` is about the target alone.
    """
    arguments.one_of("criterion", criterion, ("entropy", "gini"))
    return _fit(
        data, features, target, criterion, max_depth, min_leaf, complexity, missing, categorical
    )


def regression_tree(
    data: Data,
    features: Names,
    target: str,
    *,
    max_depth: int | None = 12,
    min_leaf: int = 1,
    complexity: float | None = None,
    missing: str = "error",
    categorical: Names | None = None,
) -> Tree:
    """A tree that predicts a number. Each split lowers the sum of squared deviations most.

    The options are those of `decision_tree`.
    """
    return _fit(
        data, features, target, "ssd", max_depth, min_leaf, complexity, missing, categorical
    )


def _fit(
    data: Data,
    features: Names,
    target: str,
    criterion: str,
    max_depth: int | None,
    min_leaf: int,
    complexity: float | None,
    missing: str,
    categorical: Names | None,
) -> Tree:
    depth = math.inf if max_depth is None else arguments.whole_number("max_depth", max_depth, 0)
    min_leaf = arguments.whole_number("min_leaf", min_leaf)
    complexity = None if complexity is None else arguments.number("complexity", complexity)
    source, classify = source_of(data), criterion != "ssd"
    with feature_rules.learn(
        source,
        features,
        caller="decision_tree" if classify else "regression_tree",
        categorical=categorical,
        missing="keep",
        target=target,
        numeric_target=not classify,
        missing_target=arguments.one_of("missing", missing, ("error", "drop")),
    ) as training:
        goal = Target.learn(training.rows, source.column(target), classify)
        categories = np.array([_codes(feature) for feature in training.encoding])
        _check_limits(training, goal, categories)
        search = Search(criterion, min_leaf, len(goal.counts), categories)
        complexity = min(5 / training.count, 0.01) if complexity is None else complexity
        rows = _rows(search, training, goal)
        root = _root(search, training, goal, rows)
        with progress.bar("tree", max_depth and max_depth * training.count) as bar:
            levels = Growth(search, weakest(complexity) * root.loss[0], bar).grow(rows, root, depth)
    gaps = [training.count - training.profiles[x].count for x in training.encoding.columns]
    nodes = assemble(levels).pruned(complexity)
    return Tree(training.encoding, tuple(gaps), criterion, nodes, target=goal)


def _codes(feature: feature_rules.Feature) -> int:
    """0 marks a number, so a category column that is all gaps counts one."""
    return 0 if feature.categories is None else max(len(feature.categories), 1)


def _rows(search: Search, training: Training, goal: Target) -> Rows:
    encoding, rows = training.encoding, training.rows
    if rows.held:
        frame = rows.collect()
        y = goal.codes(frame[TARGET]) if search.classes else frame[TARGET].to_numpy()
        return HeldRows(search, encoding.matrix(frame, one_hot=False), y, np.array([len(y)]))
    coded = dict(zip(encoding.columns, encoding.encode(one_hot=False), strict=True))
    coded[TARGET] = goal.code(syntax.column(TARGET))
    lookups = {
        name: pl.DataFrame({"category": feature.categories, "code": np.arange(float(size))})
        for name, feature, size in zip(encoding.columns, encoding, search.categories, strict=True)
        if size > _LONGEST_CASE
    }
    rows = rows.query(queries.looked_up(coded, list(lookups)), **lookups)
    profiles = [training.profiles[name] for name in encoding.columns]
    return EngineRows(search, rows, Layout.sampled(rows, training.count, search, profiles))


def _root(search: Search, training: Training, goal: Target, rows: Rows) -> Groups:
    # A regression's sums are not known yet, so `summarize` measures them.
    sums = [training.count, *(goal.counts if search.classes else [0, 0, math.nan])]
    profile = training.profiles[TARGET]
    return summarize(
        search, rows, np.array([sums], float), np.array([profile.low / 2 + profile.high / 2])
    )


def _check_limits(training: Training, goal: Target, categories: Ints) -> None:
    name, most = training.encoding.names[categories.argmax()], categories.max()
    if most > MAX_CATEGORIES or categories.sum() * len(goal.counts) > MAX_CELLS:
        raise TooLarge(
            f"The feature {name!r} has {most:,} categories. A tree takes {MAX_CATEGORIES:,} in a "
            f"feature, and {MAX_CELLS:,} pairs of a category and a class in all. "
            "Group the rare ones."
        )
    low, high = training.profiles[TARGET].low, training.profiles[TARGET].high
    if max(-low, high) > _LARGEST or 0 < high - low < 1 / _LARGEST:
        raise InvalidData(
            f"The target {goal.name!r} runs from {low:g} to {high:g}, whose squares float64 cannot "
            "hold. Change its unit."
        )
