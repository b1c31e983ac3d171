"""The conditions of a tree, in words."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dmsql.algorithms.trees.nodes import Nodes
from dmsql.engines.source import listing
from dmsql.features import Feature

ROOT = "all rows"


class Condition(NamedTuple):
    """The values of one feature that reach a node."""

    feature: Feature
    gaps: bool  # Whether gaps do. Never said of a feature that had none in training.
    low: float = -math.inf
    high: float = math.inf
    only: frozenset[float] | None = None  # Codes of categories.
    never: frozenset[float] = frozenset()

    def __and__(self, other: Condition) -> Condition:
        limits = [only for only in (self.only, other.only) if only is not None]
        never = self.never | other.never
        only = frozenset.intersection(*limits) - never if limits else None
        bounds = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.feature, self.gaps and other.gaps, *bounds, only, never)

    def text(self, most: int | None = None) -> str:
        """`most` cuts a long list of categories short."""
        name = self.feature.name
        if self.low == math.inf or self.only == frozenset():
            return f"{name} is missing"
        test = self._of_category(most) if self.feature.is_category else self._of_number()
        return f"({test} or missing)" if self.gaps else test or f"{name} is not missing"

    def _of_category(self, most: int | None) -> str:
        categories, negated = self.feature.categories or (), self.only is None
        values = [categories[int(code)] for code in sorted(self.only or self.never)]
        if len(values) > 1:
            return (
                f"{self.feature.name} {'not ' * negated}in ({listing(values, most or len(values))})"
            )
        return f"{self.feature.name} {'!' * negated}= {values[0]!r}" if values else ""

    def _of_number(self) -> str:
        name, has_low, has_high = self.feature.name, self.low > -math.inf, self.high < math.inf
        if self.feature.type == "boolean" and (has_low or has_high):
            return f"{name} is {'true' if has_low else 'false'}"
        if has_low and has_high:
            return f"{self._value(self.low)} <= {name} < {self._value(self.high)}"
        if has_low:
            return f"{name} >= {self._value(self.low)}"
        return f"{name} < {self._value(self.high)}" if has_high else ""

    def _value(self, threshold: float) -> str:
        # Dates under a threshold are those before the first whole day at or after it.
        value = self.feature.original(
            math.ceil(threshold) if self.feature.type == "date" else threshold
        )
        return f"{value:.15g}" if isinstance(value, float) else str(value)


def branches(nodes: Nodes, features: Sequence[Feature], gaps: Sequence[int]) -> Iterator[Condition]:
    """The condition on the way into each node after the root."""
    splits = nodes.splits[nodes.inner]
    for position, threshold, gaps_left, members in zip(
        splits.feature.tolist(),
        splits.threshold.tolist(),
        splits.gaps_left.tolist(),
        splits.members,
        strict=True,
    ):
        feature, had_gaps = features[position], gaps[position] > 0
        left, right = had_gaps and gaps_left, had_gaps and not gaps_left
        if members is None:
            yield Condition(feature, left, high=threshold)
            yield Condition(feature, right, low=threshold)
        else:
            codes = frozenset(members.tolist())
            yield Condition(feature, left, only=codes)
            yield Condition(feature, right, never=codes)


def rules(nodes: Nodes, conditions: Sequence[Condition]) -> list[str]:
    """For each leaf, all the conditions on its path, with one for each feature."""
    lefts = np.where(nodes.is_leaf, 0, nodes.left).tolist()
    found = [ROOT] * len(nodes)
    merged: dict[str, Condition] = {}  # By feature, on the path to the node in hand.
    texts: dict[str, str] = {}
    # Depth first. After a subtree comes what its feature's condition and text were before it.
    pending: list[int | tuple[str, Condition | None, str]] = [2, 1] if lefts[0] else []
    while pending:
        step = pending.pop()
        if isinstance(step, tuple):
            name, before, text = step
            if before:
                merged[name], texts[name] = before, text
            else:
                del merged[name], texts[name]
            continue
        condition = conditions[step - 1]
        before = merged.get(name := condition.feature.name)
        pending.append((name, before, texts.get(name, "")))
        merged[name] = condition & before if before else condition
        texts[name] = merged[name].text()
        if lefts[step]:
            pending += [lefts[step] + 1, lefts[step]]
        else:
            found[step] = " and ".join(texts.values())
    return list(compress(found, nodes.is_leaf))


def outline(nodes: Nodes, lines: Sequence[str]) -> Iterator[str]:
    """The lines of the first nodes, depth first, each under its parent."""
    pending = [(0, "", "")]
    while pending:
        node, own, below = pending.pop()
        left = int(nodes.left[node])
        hidden = not nodes.is_leaf[node] and left >= len(lines)
        yield own + lines[node] + " ..." * hidden
        if not (nodes.is_leaf[node] or hidden):
            pending += [
                (left + 1, below + "`- ", below + "   "),
                (left, below + "|- ", below + "|  "),
            ]
