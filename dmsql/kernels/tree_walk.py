"""Send rows down splits."""

from typing import NamedTuple

import numpy as np

from dmsql.arrays import Flags, Floats, Ints
from dmsql.kernels.compiler import leaf
from dmsql.kernels.tree_rows import Coded, Positions, Spans


class Routes(NamedTuple):
    """The split of each node."""

    feature: Ints
    threshold: Floats  # NaN in a split by category.
    gaps_left: Flags
    starts: Ints  # Where each node's part of `members` begins, and the last one ends.
    members: Floats  # The codes of the categories that go left, in order.


@leaf
def goes_left(routes: Routes, node: int | np.uint64, value: float) -> bool:
    gap_left = (value != value) & routes.gaps_left[node]
    if len(routes.members) == 0 or routes.starts[node] == routes.starts[1:][node]:
        return bool((value < routes.threshold[node]) | gap_left)
    at, count = routes.starts[node], routes.starts[1:][node] - routes.starts[node]
    while count > 1:
        half = count >> 1
        at += half * (routes.members[np.uint64(at + half)] <= value)
        count -= half
    return bool((routes.members[np.uint64(at)] == value) | gap_left)


@leaf
def partition(held: Coded, spans: Spans, routes: Routes, order: Positions) -> None:
    """The order that puts each node's left rows first."""
    for node in range(len(spans.starts)):
        start, stop, feature = spans.starts[node], spans.stops[node], routes.feature[node]
        codes, origins = held.codes[feature][start:stop], order[start:stop]
        lows, highs, threshold = held.lows[feature], held.highs[feature], routes.threshold[node]
        left, right = 0, len(codes) - 1
        for i in range(len(codes)):
            value = highs[codes[i]] if codes[i] else np.nan
            unsettled = (lows[codes[i]] < threshold) != (highs[codes[i]] < threshold)
            if unsettled:
                value = held.values[feature, held.rows[start + i]]
            went = goes_left(routes, node, value)
            origins[np.uint64(left)] = origins[np.uint64(right)] = i  # One is overwritten later.
            left, right = left + went, right + went - 1


@leaf
def walk(routes: Routes, rights: Ints, values: Floats, nodes: Ints) -> None:
    """Move each row's node from the root to its leaf, which sends every row right, to itself.

    A block of rows steps together and with no branch, so that their waits for memory overlap.
    """
    for start in range(0, len(nodes), 256):
        part, block, moved = nodes[start : start + 256], values[:, start:], 1
        while moved:
            moved = 0
            for i in range(len(part)):
                node = np.uint64(part[i])
                value = block[np.uint64(routes.feature[node]), i]
                part[i] = rights[node] - goes_left(routes, node, value)
                moved |= part[i] ^ np.int64(node)
