"""The measures of rules. Each divides once, as its macro does, so the two agree to the last bit."""

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels.compiler import leaf


def measure(counts: Ints, baskets: int) -> list[Ints | Floats]:
    """From the counts of the antecedents, the consequents and both. An undefined measure is NaN."""
    values = [np.empty(counts.shape[1]) for _ in range(7)]
    _measure(counts, float(baskets), *values)
    return [counts[2].copy(), *values]


@leaf
def _measure(
    counts: Ints,
    n: float,
    support: Floats,
    confidence: Floats,
    lift: Floats,
    antecedent_support: Floats,
    consequent_support: Floats,
    leverage: Floats,
    conviction: Floats,
) -> None:
    for rule in range(counts.shape[1]):
        x, y, xy = float(counts[0, rule]), float(counts[1, rule]), float(counts[2, rule])
        support[rule], antecedent_support[rule], consequent_support[rule] = xy / n, x / n, y / n
        confidence[rule] = xy / x
        lift[rule] = xy * n / (x * y)
        leverage[rule] = (xy * n - x * y) / (n * n)
        conviction[rule] = x * (n - y) / (n * (x - xy))
