"""The formulas as Polars expressions: each macro `dm_x` is `x` here, and `__dm_x` is `_x`.

A string is a column name. The exceptions are values: `positive`, and the items in an itemset.
"""

from dmsql.expr import operands
from dmsql.expr.distances import (
    chebyshev,
    cosine,
    euclidean,
    haversine,
    jaccard,
    manhattan,
    matching,
    taxonomy,
)
from dmsql.expr.impurity import entropy, gini, ssd
from dmsql.expr.metrics import (
    accuracy,
    error,
    error_rate,
    f1,
    mae,
    mape,
    me,
    precision,
    r2,
    recall,
    rmse,
    sse,
)
from dmsql.expr.rules import (
    confidence,
    lift,
    support,
    support_count,
)
from dmsql.expr.scaling import minmax, zscore

__all__ = [
    "accuracy",
    "chebyshev",
    "confidence",
    "cosine",
    "entropy",
    "error_rate",
    "euclidean",
    "f1",
    "gini",
    "haversine",
    "jaccard",
    "lift",
    "mae",
    "manhattan",
    "mape",
    "matching",
    "me",
    "minmax",
    "precision",
    "r2",
    "recall",
    "rmse",
    "ssd",
    "sse",
    "support",
    "support_count",
    "taxonomy",
    "zscore",
]

# The internal macros that drivers use.
_number = operands.number
_text = operands.text
_is_finite = operands.is_finite
_is_infinite = operands.is_infinite
_filled_instant = operands.filled_instant
_tame = operands.tame
_micros = _utc_micros = operands.micros
_from_micros = operands.from_micros
_from_utc_micros = operands.from_utc_micros
_error = error
