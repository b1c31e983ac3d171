"""A tree as flat arrays, and its pruning."""

import heapq
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dmsql import kernels
from dmsql.algorithms.predictor import TOLERANCE
from dmsql.arrays import Flags, Floats, Ints
from dmsql.features import Feature
from dmsql.queries import trees as queries
from dmsql.syntax import Node

if TYPE_CHECKING:
    from dmsql.kernels.tree_walk import Routes


NOISE = 1e-14
"""A share of the root's impurity that is only rounding."""


@dataclass(frozen=True)
class Columns:
    """Arrays of one length."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass(frozen=True)
class Groups(Columns):
    """The training rows that reach some nodes."""

    count: Ints
    value: Floats  # A row a node: the count of each class, or the mean alone.
    loss: Floats  # The impurity summed over the rows.


@dataclass(frozen=True)
class Splits(Columns):
    feature: Ints  # -1 for no split.
    threshold: Floats  # NaN unless the feature is a number.
    gaps_left: Flags
    members: NDArray[np.object_]  # Sorted codes of the categories that go left, or None.

    @classmethod
    def none(cls, size: int) -> Self:
        nothing = np.full(size, None, object)
        return cls(np.full(size, -1), np.full(size, np.nan), np.zeros(size, bool), nothing)

    def spread(self, places: Ints, size: int) -> Self:
        """These splits at `places`, among `size` nodes that are otherwise leaves."""
        return self.none(0).with_rows(places, self, more=size)

    def with_rows(self, places: Ints, rows: Self, more: int) -> Self:
        """These splits and `more` leaves after them, with `rows` put at `places`."""
        longer = self.concat([self, self.none(more)])
        for field in fields(self):
            getattr(longer, field.name)[places] = getattr(rows, field.name)
        return longer

    def route(
        self,
        values: Sequence[Node],
        results: Mapping[int, object],
        features: Sequence[Feature] | None = None,
        gapless: Container[int] = (),
        otherwise: object = None,
    ) -> Node:
        """A whole tree as an expression. With `features`, categories are text and not codes."""
        inner = np.flatnonzero(self.feature >= 0).tolist()

        def goes(node: int, left: bool) -> Node:
            feature = self.feature[node]
            gaps = self.gaps_left[node] == left and feature not in gapless
            if self.members[node] is None:
                return queries.below(values[feature], self.threshold[node], left=left, gaps=gaps)
            codes = self.members[node]
            members = named(features[feature], codes) if features else codes.tolist()
            return queries.among(values[feature], members, left=left, gaps=gaps)

        lefts = {node: 2 * k + 1 for k, node in enumerate(inner)}
        return queries.cascade(lefts, goes, results, otherwise)

    def routes(self) -> Routes:
        """The splits as the kernels take them."""
        subsets = np.flatnonzero(np.isnan(self.threshold) & (self.feature >= 0))
        sizes = np.zeros(len(self) + 1, np.int64)
        sizes[subsets + 1] = [len(members) for members in self.members[subsets]]
        members = np.cumsum(sizes), np.concatenate([np.empty(0), *self.members[subsets]])
        return kernels.tree_walk.Routes(self.feature, self.threshold, self.gaps_left, *members)


@dataclass(frozen=True)
class Nodes:
    """Level by level and left to right, so that the k-th split has children 2k + 1 and 2k + 2."""

    groups: Groups
    splits: Splits

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def is_leaf(self) -> Flags:
        return self.splits.feature < 0

    @cached_property
    def inner(self) -> Ints:
        return np.flatnonzero(~self.is_leaf)

    @cached_property
    def left(self) -> Ints:
        """The left child of each inner node. The right one is next to it."""
        return 2 * np.cumsum(~self.is_leaf) - 1

    @cached_property
    def parent(self) -> Ints:
        return np.concatenate([[-1], np.repeat(self.inner, 2)])

    @cached_property
    def levels(self) -> list[slice]:
        levels = [slice(0, 1)]
        while (stop := levels[-1].stop) < len(self):
            levels.append(slice(stop, int(self.left[stop - 1]) + 2))
        return levels

    @cached_property
    def depth(self) -> Ints:
        return np.repeat(np.arange(len(self.levels)), [s.stop - s.start for s in self.levels])

    def gains(self, loss: Floats) -> Floats:
        """How much of a loss each split removes; 0 at a leaf."""
        gains = np.zeros(len(self))
        gains[self.inner] = loss[self.inner] - loss[1::2] - loss[2::2]
        return gains

    @cached_property
    def strength(self) -> Floats:
        """The highest complexity at which each split stays; -inf at a leaf.

        A split is as strong as the best mean gain of a subtree from it. That subtree is found by
        taking in the strongest blocks of splits below for as long as they raise the mean.
        """
        gains = np.maximum(self.gains(self.groups.loss), 0).tolist()
        lefts = self.left.tolist()
        strength = np.full(len(self), -np.inf)
        below: dict[int, list[tuple[float, float, int]]] = {}
        for node in self.inner[::-1].tolist():
            sides = below.pop(lefts[node], []), below.pop(lefts[node] + 1, [])
            fewer, blocks = sorted(sides, key=len)
            for block in fewer:
                heapq.heappush(blocks, block)
            gain, splits = gains[node], 1
            while blocks and -blocks[0][0] > gain / splits:
                _, more_gain, more_splits = heapq.heappop(blocks)
                gain, splits = gain + more_gain, splits + more_splits
            heapq.heappush(blocks, (-gain / splits, gain, splits))
            below[node], strength[node] = blocks, gain / splits / self.groups.loss[0]
        for level in self.levels[1:]:
            strength[level] = np.minimum(strength[level], strength[self.parent[level]])
        return strength

    def prunings(self, loss: Floats) -> tuple[Floats, Ints, Floats]:
        """From the root alone to the whole tree: a complexity that gives each, its number of
        splits, and its leaves' sum of `loss`."""
        order = self.inner[np.argsort(-self.strength[self.inner], kind="stable")]
        strength = np.where(self.strength[order] > NOISE, self.strength[order], 0)
        splits = np.flatnonzero(np.append(strength[1:], -1) < weakest(strength)) + 1
        # Summed from the whole tree back, since the losses there can be far below the root's.
        lost = np.append(np.cumsum(self.gains(loss)[order][::-1])[::-1], 0)
        above_all = 2 * strength.max(initial=0) or 1.0
        complexities, splits = np.append(above_all, strength[splits - 1]), np.append(0, splits)
        return complexities, splits, np.maximum(loss[self.is_leaf].sum() + lost[splits], 0)

    def pruned(self, complexity: float) -> Nodes:
        """Only the subtrees that remove this share of the root's impurity for each split."""
        if complexity == 0:
            return self
        stays = self.strength >= weakest(complexity)
        reached = np.concatenate([[True], stays[self.parent[1:]]])
        places = np.flatnonzero(stays[reached])
        splits = self.splits[stays].spread(places, int(reached.sum()))
        return replace(self, groups=self.groups[reached], splits=splits)


def named(feature: Feature, codes: Floats) -> list[str]:
    return [(feature.categories or ())[int(code)] for code in codes.tolist()]


def weakest(complexity: Any) -> Any:
    """The least strength that counts as reaching `complexity`, rounding allowed for."""
    return complexity * (1 - TOLERANCE) - NOISE
