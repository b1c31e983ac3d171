"""Market baskets by brute force, straight from the definitions."""

import math
import random
from collections import Counter
from fractions import Fraction
from itertools import combinations

import polars as pl


def random_baskets(seed):
    """Synthetic: dense or sparse, with repeated items, empty baskets and equal baskets."""
    rng = random.Random(seed)
    items = rng.sample(range(-5, 300), rng.choice([3, 7, 9, 90]))
    weights = [rng.random() ** 2 + 0.02 for _ in items]
    longest, count = (4, 700) if len(items) > 9 else (10, rng.choice([1, 8, 40, 600]))
    baskets = [rng.choices(items, weights, k=rng.randint(0, longest)) for _ in range(count)]
    baskets = [basket + [1000] * (items[0] in basket) for basket in baskets] + [items[:2]]
    return [[f"é{item}" for item in basket] for basket in baskets] if seed % 2 else baskets


def long(baskets, seed=None):
    rows = [(number, item) for number, basket in enumerate(baskets, 1) for item in basket or [None]]
    frame = pl.DataFrame(rows, ["basket", "item"], orient="row", infer_schema_length=None)
    return frame if seed is None else frame.sample(fraction=1, shuffle=True, seed=seed)


def parts(items, largest):
    return (part for size in range(1, largest + 1) for part in combinations(items, size))


def counts(baskets):
    distinct = (sorted(set(basket)) for basket in baskets)
    return Counter(part for basket in distinct for part in parts(basket, len(basket)))


def itemsets(baskets, min_count, max_size=None, kind="all"):
    frequent = {items: count for items, count in counts(baskets).items() if count >= min_count}
    beaten = {
        part
        for items, count in frequent.items()
        for part in parts(items, len(items) - 1)
        if kind == "maximal" or (kind == "closed" and frequent[part] == count)
    }
    rows = [
        (list(items), count, count / len(baskets))
        for items, count in frequent.items()
        if items not in beaten and len(items) <= (max_size or math.inf)
    ]
    return sorted(rows, key=lambda row: (-row[1], row[0]))


def rules(baskets, min_count, min_confidence=0.5, min_lift=0, max_size=None, **options):
    count, n, found = counts(baskets), len(baskets), []
    for both, xy, support in itemsets(baskets, min_count, max_size):
        for x in parts(both, len(both) - 1):
            y = tuple(item for item in both if item not in x)
            confidence, expected = Fraction(xy, count[x]), Fraction(count[y], n)
            simpler = (
                Fraction(count[tuple(sorted(part + y))], count[part])
                for part in parts(x, len(x) - 1)
            )
            if (
                confidence >= Fraction(str(min_confidence))
                and confidence / expected >= Fraction(str(min_lift))
                and len(y) <= options.get("max_consequent", math.inf)
                and set(x) <= set(options.get("antecedent", x))
                and set(y) <= set(options.get("consequent", y))
                and not set(both) & set(options.get("exclude", ()))
                and (options.get("redundant", True) or max(simpler, default=0) < confidence)
            ):
                certain = None if expected == 1 else math.inf
                found.append(
                    {
                        "antecedent": list(x),
                        "consequent": list(y),
                        "count": xy,
                        "support": support,
                        "confidence": float(confidence),
                        "lift": float(confidence / expected),
                        "antecedent_support": count[x] / n,
                        "consequent_support": count[y] / n,
                        "leverage": float(Fraction(xy, n) - Fraction(count[x], n) * expected),
                        "conviction": certain
                        if confidence == 1
                        else float((1 - expected) / (1 - confidence)),
                    }
                )

    def badness(rule):
        measure = rule[options.get("by", "lift")]
        worst = math.inf if measure is None else -measure
        return worst, -rule["lift"], -rule["count"], rule["antecedent"], rule["consequent"]

    return sorted(found, key=badness)[: options.get("top")]


def recommendations(baskets, given, n):
    rows = []
    for number, basket in enumerate(baskets, 1):
        offers = sorted(
            (-rule["confidence"], -rule["lift"], item, len(rule["antecedent"]), rule["antecedent"])
            for rule in given
            if set(rule["antecedent"]) <= set(basket)
            for item in set(rule["consequent"]) - set(basket)
        )
        best = {}
        for confidence, lift, item, _, antecedent in offers:
            best.setdefault(item, (item, antecedent, -confidence, -lift))
        rows += [(number, rank, *offer) for rank, offer in enumerate(best.values(), 1) if rank <= n]
    return rows
