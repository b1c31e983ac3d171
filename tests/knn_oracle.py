"""k-NN by its definition, one row at a time, and small tables full of ties to try it on."""

import math
import statistics
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from dmsql.algorithms.metric_space import METRICS, SCALED

__all__ = ["METRICS", "Oracle", "table"]


def table(metric, rows, rng, gaps=0.0):
    """Features that suit the metric, then `label` and `amount`."""

    def words(choices):
        return rng.choice(list(choices), rows)

    if metric == "haversine":
        columns = {"a": rng.integers(-3, 4, rows) * 20, "b": rng.integers(-3, 4, rows) * 50}
    elif metric == "taxonomy":
        columns = {"a": words("pqr"), "b": words("stu"), "c": words("vwxyz")}
    else:
        numbers = rng.integers(4, size=(2, rows))
        columns = {"a": words("pqr"), "b": numbers[0] * 0.1, "c": numbers[1]}
    frame = pl.DataFrame(columns)
    frame = frame.select(pl.when(pl.Series(rng.random(rows) >= gaps)).then(c) for c in columns)
    return frame.with_columns(label=words("xyyzz"), amount=rng.integers(100, size=rows))


class Oracle:
    def __init__(self, train, features, target, *, k, metric, weights):
        self.k, self.metric, self.weights = k, metric, weights
        self.rows, self.targets = train.select(features).rows(), train[target].to_list()
        self.columns = [train[name].drop_nulls().to_list() for name in features]
        self.points = [self.point(row) for row in self.rows]

    def point(self, row):
        if None in row and self.metric != "gower":
            return None
        if self.metric not in (*SCALED, "jaccard"):
            return row
        point = []
        for value, column in zip(row, self.columns, strict=True):
            if isinstance(value, str):
                point += [float(value == category) for category in sorted(set(column))]
            elif self.metric == "jaccard":
                point.append(value)
            else:
                point.append((value - statistics.fmean(column)) / np.std(column, ddof=1))
        return point

    def distance(self, a, b):
        pairs = list(zip(a, b, strict=True))
        match self.metric:
            case "euclidean":
                return math.dist(a, b)
            case "manhattan":
                return sum(abs(x - y) for x, y in pairs)
            case "chebyshev":
                return max(abs(x - y) for x, y in pairs)
            case "cosine":
                return 0 if a == b else 1 - np.dot(a, b) / math.hypot(*a) / math.hypot(*b)
            case "matching":
                return sum(x != y for x, y in pairs) / len(pairs)
            case "jaccard":
                either = sum(bool(x or y) for x, y in pairs)
                return sum(bool(x) != bool(y) for x, y in pairs) / max(either, 1)
            case "taxonomy":
                common = next((n for n, (x, y) in enumerate(pairs) if x != y), len(pairs))
                return 1 - common / len(pairs)
            case "haversine":
                (p, q), (r, s) = np.radians(a), np.radians(b)
                h = math.sin((p - r) / 2) ** 2
                h += math.cos(p) * math.cos(r) * math.sin((q - s) / 2) ** 2
                return 2 * 6371.0088 * math.asin(math.sqrt(min(h, 1)))
        terms = [
            x != y if isinstance(x, str) else abs(x - y) / (max(column) - min(column))
            for (x, y), column in zip(pairs, self.columns, strict=True)
            if None not in (x, y)
        ]
        return statistics.fmean(terms) if terms else None

    def voters(self, row):
        """(training row, distance, seat, weight) for each of the k nearest and their ties."""
        if (point := self.point(row)) is None:
            return []
        near = [(n, self.distance(point, other)) for n, other in enumerate(self.points)]
        near = sorted((each for each in near if each[1] is not None), key=lambda each: each[1])
        if not near:
            return []
        k = min(self.k, len(near))
        tied = [each for each in near if math.isclose(each[1], near[k - 1][1])]
        inside = [each for each in near[:k] if each not in tied]
        seats = [(*e, 1) for e in inside] + [(*e, (k - len(inside)) / len(tied)) for e in tied]
        if self.weights == "uniform":
            return [(n, d, seat, seat) for n, d, seat in seats]
        exact = [(n, d, seat, seat) for n, d, seat in seats if d == 0]
        return exact or [(n, d, seat, seat / d) for n, d, seat in seats]

    def mean(self, row):
        voters = self.voters(row)
        total = sum(weight for *_, weight in voters)
        return sum(self.targets[n] * weight for n, *_, weight in voters) / total if voters else None

    def vote(self, row, positive=None, cutoff=None):
        """The class, and each class's share."""
        voters, by_class = self.voters(row), defaultdict(list)
        if not voters:
            return None, dict.fromkeys(self.targets)
        for n, *rest in voters:
            by_class[self.targets[n]].append(rest)
        total = sum(weight for *_, weight in voters)
        shares = dict.fromkeys(self.targets, 0.0)
        shares |= {label: sum(w for *_, w in own) / total for label, own in by_class.items()}
        if positive is not None and round(shares[positive], 11) >= cutoff:
            return positive, shares

        def standing(label):
            distances, seats, _ = zip(*by_class[label], strict=True)
            mean = float(f"{np.average(distances, weights=seats):.10e}")
            return -round(shares[label], 11), mean, -Counter(self.targets)[label], label

        return min(set(by_class) - {positive}, key=standing), shares
