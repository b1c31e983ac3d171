"""Trees by brute force, straight from the definitions."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np
import polars as pl


def loss(targets, criterion):
    if criterion == "ssd":
        mean = math.fsum(targets) / len(targets)
        return math.fsum((y - mean) ** 2 for y in targets) if len(set(targets)) > 1 else 0.0
    n, counts = len(targets), Counter(targets).values()
    if criterion == "gini":
        return n - sum(count * count for count in counts) / n
    return sum(count * math.log2(n / count) for count in counts)


def left_sides(values):
    """Every set of values that a split can send left, in the order that ties are settled."""
    known = sorted({value for value in values if value is not None})
    gaps = [{None}] if None in values else []
    if known and isinstance(known[0], str):
        rest = [*known[1:], *[None] * len(gaps)]
        for size in range(1, len(rest) + 1):
            yield from map(set, combinations(rest, size))
        return
    for size in range(1, len(known) + 1):
        for extra in [*gaps, set()]:
            yield {*known[:size], *extra}


def splits(rows, features, criterion, min_leaf):
    """Each allowed split as (loss after it, feature, values that go left)."""
    for feature in features:
        for chosen in left_sides([row[feature] for row in rows]):
            left = [row["y"] for row in rows if row[feature] in chosen]
            right = [row["y"] for row in rows if row[feature] not in chosen]
            if min(len(left), len(right)) >= min_leaf:
                yield loss(left, criterion) + loss(right, criterion), feature, chosen


def goes_left(node, value):
    if value is None:
        return node["gaps_left"]
    if node["threshold"] is None:
        return value in node["categories"]
    return value < node["threshold"]


def check_tree(tree, data, features, criterion, *, max_depth=None, min_leaf=1):
    """Every node holds what it says, and is split as well as it can be."""
    nodes = tree.nodes.to_dicts()
    reaching = {1: data.to_dicts()}
    for node in nodes:
        rows = reaching[node["node"]]
        own = loss([row["y"] for row in rows], criterion)
        assert node["count"] == len(rows)
        assert math.isclose(node["impurity"] * (1 if criterion == "ssd" else len(rows)), own)
        allowed = list(splits(rows, features, criterion, min_leaf))
        assert node["is_leaf"] == (not allowed or own == 0 or node["depth"] == max_depth)
        if node["is_leaf"]:
            continue
        best = min(after for after, _, _ in allowed)
        winners = [split[1:] for split in allowed if split[0] <= best + 1e-10 * own]
        feature, first = winners[0]
        assert node["feature"] == feature
        values = {row[feature] for row in rows}
        sent = {value for value in values if goes_left(node, value)}
        left, right = (child for child in nodes if child["parent"] == node["node"])
        if node["threshold"] is None:
            assert (feature, sent) in winners or (feature, values - sent) in winners
            assert left["count"] <= right["count"]
        else:
            assert sent == first
            known = [*sorted(values - {None}), math.inf]
            assert node["threshold"] in [(a + b) / 2 for a, b in pairwise(known)]
            assert None in values or node["gaps_left"] == (left["count"] >= right["count"])
        reaching[left["node"]] = [row for row in rows if row[feature] in sent]
        reaching[right["node"]] = [row for row in rows if row[feature] not in sent]


@dataclass
class Branch:
    node: int
    loss: float
    children: list = field(default_factory=list)

    @classmethod
    def of(cls, tree, regression):
        branches = {}
        for node in tree.nodes.to_dicts():
            total = node["impurity"] * (1 if regression else node["count"])
            branches[node["node"]] = cls(node["node"], total)
            if node["parent"]:
                branches[node["parent"]].children.append(branches[node["node"]])
        return branches[1]

    def prunings(self):
        """(loss, leaves) of every subtree that keeps this node."""
        yield self.loss, 1
        if self.children:
            rights = list(self.children[1].prunings())
            for left_loss, left_leaves in self.children[0].prunings():
                for right_loss, right_leaves in rights:
                    yield left_loss + right_loss, left_leaves + right_leaves


def synthetic(seed, rows, classes, *, categories=5, gaps=0.15):
    """Ties, categories and gaps, and a target that depends a little on each."""
    random = np.random.default_rng(seed)
    few, smooth = random.integers(0, 4, rows), random.standard_cauchy(rows).round(2)
    kind = np.minimum(random.geometric(2 / categories, rows), categories) - 1
    signal = few / 2 + np.tanh(smooth) + random.normal(size=categories)[kind]
    y = (signal * random.choice([0, 1, 1]) + random.normal(size=rows)).round()
    columns = {
        "few": few,
        "kind": [f"k{code}" for code in kind],
        "smooth": smooth,
        "twin": few * 2.0,
    }
    frame = pl.DataFrame(columns).with_columns(
        pl.when(pl.Series(random.random(rows) >= gaps)).then(name) for name in ("kind", "smooth")
    )
    return frame.with_columns(y=(y % classes).astype(int) if classes else y / 10)


FEATURES = ["few", "kind", "smooth", "twin"]
