"""A tree's nodes as a table, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from dmsql.algorithms.model import require
from dmsql.algorithms.target import Target
from dmsql.algorithms.trees.nodes import Groups, Nodes, Splits, named
from dmsql.algorithms.trees.search import class_loss
from dmsql.features import Encoding

# The "node" part of a stored model. A node's number is its position.
LAYOUT: Mapping[str, Any] = {
    "parent": pl.Int64,
    "depth": pl.Int64,
    "feature": pl.String,
    "threshold": pl.Float64,
    "categories": pl.List(pl.String),
    "gaps_left": pl.Boolean,
    "count": pl.Int64,
    "impurity": pl.Float64,
    "prediction": None,
    "class_counts": pl.List(pl.Int64),
    "rule": pl.String,  # At a leaf. Kept so that SQL needs no second way to word it.
}


def node_table(nodes: Nodes, encoding: Encoding, target: Target) -> pl.DataFrame:
    """The columns of `LAYOUT` but for `prediction` and `rule`."""
    groups, splits, features = nodes.groups, nodes.splits, encoding.features
    categories = [
        None if members is None else named(features[feature], members)
        for feature, members in zip(splits.feature.tolist(), splits.members, strict=True)
    ]
    inner, regression = pl.Series(~nodes.is_leaf), target.labels is None
    counts = pl.lit(None) if regression else pl.Series(groups.value.astype(np.int64))
    return pl.select(
        parent=pl.Series(nodes.parent + 1).replace(0, None),
        depth=pl.Series(nodes.depth),
        feature=pl.Series([*encoding.names, None]).gather(splits.feature),
        threshold=pl.Series(splits.threshold, nan_to_null=True),
        categories=pl.Series(categories, dtype=LAYOUT["categories"]),
        gaps_left=pl.when(inner).then(pl.Series(splits.gaps_left)),
        count=pl.Series(groups.count),
        impurity=pl.Series(groups.loss if regression else groups.loss / groups.count),
        class_counts=counts.cast(LAYOUT["class_counts"]),
    )


def read_nodes(table: pl.DataFrame, encoding: Encoding, target: Target, criterion: str) -> Nodes:
    nodes = Nodes(_groups(table, target, criterion), _splits(table, encoding))
    parents = table["parent"].fill_null(0).to_numpy() - 1
    require(
        np.array_equal(parents, nodes.parent) and (parents < np.arange(len(nodes))).all(),
        "its nodes do not form a tree",
    )
    return nodes


def _groups(table: pl.DataFrame, target: Target, criterion: str) -> Groups:
    count = table["count"].fill_null(0).to_numpy()
    require(len(count) and (count > 0).all(), "a node has no count")
    if target.labels is None:
        mean, loss = (
            table[name].cast(pl.Float64).to_numpy() for name in ("prediction", "impurity")
        )
        require(np.isfinite([mean, loss]).all(), "a node has no prediction or no impurity")
        return Groups(count, mean[:, None], loss)
    counts = table["class_counts"].list.to_array(len(target.labels)).to_numpy().astype(float)
    require((counts >= 0).all() and (counts.sum(axis=1) == count).all(), "a node's counts disagree")
    return Groups(count, counts, class_loss(criterion, counts))


def _splits(table: pl.DataFrame, encoding: Encoding) -> Splits:
    splits = Splits.none(table.height)
    positions = {name: position for position, name in enumerate(encoding.names)}
    codes = [{name: code for code, name in enumerate(f.categories or ())} for f in encoding]
    inner = table.with_row_index().drop_nulls("feature")
    for node, name, threshold, categories, gaps_left in inner.select(
        "index", "feature", "threshold", "categories", "gaps_left"
    ).rows():
        require(name in positions, f"a node splits on the unknown feature {name!r}")
        position = positions[name]
        if encoding.features[position].is_category:
            complete = categories is not None and set(categories) <= codes[position].keys()
        else:
            complete = threshold is not None and not np.isnan(threshold)
        require(complete and gaps_left is not None, f"the split of node {node + 1} is incomplete")
        splits.feature[node], splits.gaps_left[node] = position, gaps_left
        if encoding.features[position].is_category:
            splits.members[node] = np.sort([float(codes[position][each]) for each in categories])
        else:
            splits.threshold[node] = threshold
    return splits
