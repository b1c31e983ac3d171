"""Grow a tree level by level."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol

import numpy as np

from dmsql.algorithms.trees.nodes import Groups, Nodes, Splits
from dmsql.algorithms.trees.search import Search, class_loss
from dmsql.arrays import Floats, Ints
from dmsql.errors import TooLarge
from dmsql.progress import Bar

MAX_SUMS = 10**8


class Rows(Protocol):
    """The training rows, wherever they are, and the open node that each has reached."""

    def keep(self, nodes: Ints) -> None:
        """Close the other nodes."""

    def fitting(self, groups: Groups, depth: float) -> Sequence[tuple[Ints, Callable[[], Rows]]]:
        """Once it is time to bring the rows into memory: sets of nodes, and how to fetch each."""

    def divide(self, groups: Groups, last: bool) -> tuple[Splits, Floats]:
        """Replace each node by its children, and return what `Search.best_splits` does."""

    def describe(self, nodes: Ints, centers: Floats) -> Floats:
        """Each node's sum of residuals, sum of their squares, and least and greatest target."""


type Level = tuple[Groups, Splits]


@dataclass(frozen=True)
class Growth:
    search: Search
    least_loss: float  # A node with less could pay for no split.
    bar: Bar  # Counts each row once a level.

    def grow(self, rows: Rows, groups: Groups, depth: float) -> list[Level]:
        """`groups` and the levels under them, at most `depth` of those."""
        levels: list[Level] = []
        size = 0
        while len(nodes := self._worth_splitting(groups)) and len(levels) < depth:
            rows.keep(nodes)
            open_groups, remaining = groups[nodes], depth - len(levels)
            if loads := rows.fitting(open_groups, remaining):
                forests = [
                    self.grow(fetch(), open_groups[load], remaining) for load, fetch in loads
                ]
                (_, splits), *below = _interleaved(forests, [load for load, _ in loads])
                return [*levels, (groups, splits.spread(nodes, len(groups))), *below]
            splits, sides = rows.divide(open_groups, last=remaining == 1)
            self.bar.update(int(open_groups.count.sum()))
            levels.append((groups, splits.spread(nodes, len(groups))))
            size += sides.size
            _check_size(size)
            parents = nodes[splits.feature >= 0]
            groups = summarize(self.search, rows, sides, np.repeat(groups.value[parents, 0], 2))
        return [*levels, (groups, Splits.none(len(groups)))]

    def _worth_splitting(self, groups: Groups) -> Ints:
        impure = (groups.loss > 0) & (groups.loss >= self.least_loss)
        return np.flatnonzero(impure & (groups.count >= 2 * self.search.min_leaf))


def _check_size(sums: int) -> None:
    if sums > MAX_SUMS:
        raise TooLarge(
            f"The tree has grown past {MAX_SUMS:,} nodes times classes. "
            "Lower max_depth, or raise min_leaf or complexity."
        )


def summarize(search: Search, rows: Rows, sums: Floats, centers: Floats) -> Groups:
    """The open nodes, from their sums. A regression's are of residuals from `centers`."""
    count = sums[:, 0].astype(np.int64)
    if search.classes:
        return Groups(count, sums[:, 1:], class_loss(search.criterion, sums[:, 1:]))
    mean = centers + sums[:, 1] / count
    loss = sums[:, 3] - sums[:, 1] * (sums[:, 1] / count)
    # Rows that lie far from the center, for their spread, lose digits: measure those again.
    blurred = np.flatnonzero(~(loss >= 1e-3 * sums[:, 3]))
    while len(blurred):
        residuals, squares, least, greatest = rows.describe(blurred, mean[blurred]).T
        shift = residuals / count[blurred]
        mean[blurred] = np.clip(mean[blurred] + shift, least, greatest)
        loss[blurred] = np.where(least < greatest, squares - residuals * shift, 0)
        blurred = blurred[(least < greatest) & (loss[blurred] < 1e-3 * squares)]
    return Groups(count, mean[:, None], loss)


def assemble(levels: list[Level]) -> Nodes:
    return Nodes(*_side_by_side(levels))


def _interleaved(forests: list[list[Level]], roots: list[Ints]) -> Iterator[Level]:
    """The levels of several forests as one, with the trees in the order of their `roots`."""
    root_of = np.concatenate(roots)
    for parts in zip_longest(*forests):
        groups, splits = _side_by_side([level for level in parts if level])
        order = np.argsort(root_of, kind="stable")
        yield groups[order], splits[order]
        root_of = np.repeat(root_of[splits.feature >= 0], 2)


def _side_by_side(parts: list[Level]) -> Level:
    groups, splits = zip(*parts, strict=True)
    return Groups.concat(groups), Splits.concat(splits)
