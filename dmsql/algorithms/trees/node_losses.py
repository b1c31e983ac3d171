"""What each node would get wrong on validation rows, were it a leaf."""

import numpy as np

from dmsql.algorithms.trees.nodes import Nodes
from dmsql.arrays import Floats, Ints
from dmsql.engines.source import Source
from dmsql.queries import trees as queries
from dmsql.syntax import Node


def wrong_classes(nodes: Nodes, placed: Source, actual: Node, classes: Ints) -> tuple[Floats, int]:
    """`placed` has each row's leaf, and `classes` each node's prediction. Also counts the rows."""
    cells = placed.select(queries.outcomes(actual))
    leaf, y, rows = cells.aggregate(queries.COUNT, [queries.LEAF, "y"]).drop_nulls()
    counts = np.zeros((len(nodes), nodes.groups.value.shape[1] + 1))  # A new class is the last.
    counts[leaf.to_numpy(), y.to_numpy()] = rows.to_numpy()
    for level in nodes.levels[:0:-1]:
        np.add.at(counts, nodes.parent[level], counts[level].copy())
    return counts.sum(axis=1) - counts[np.arange(len(nodes)), classes], int(counts[0].sum())


def squared_errors(nodes: Nodes, placed: Source, actual: Node) -> tuple[Floats, int]:
    """`placed` has each row's leaf and its mean. Also counts the rows."""
    found = placed.select(queries.errors(actual)).aggregate(queries.MOMENTS, [queries.LEAF])
    sums, means = np.zeros((len(nodes), 3)), nodes.groups.value[:, 0]
    sums[found[queries.LEAF].to_numpy()] = found.drop(queries.LEAF).fill_null(0).to_numpy()
    for level in nodes.levels[:0:-1]:  # Each child's errors, measured from its parent's mean.
        rows, errors, squares = sums[level].T
        shift = means[level] - means[nodes.parent[level]]
        squares = squares + (2 * errors + rows * shift) * shift
        np.add.at(
            sums, nodes.parent[level], np.column_stack([rows, errors + rows * shift, squares])
        )
    return np.maximum(sums[:, 2], 0), int(sums[0, 0])
