"""The aggregates behind the metrics tables."""

from functools import cache

from dmsql import syntax
from dmsql.syntax import Columns, fill

REGRESSION = ("me", "mae", "mape", "rmse", "sse", "r2")
COUNT = {"count": fill("count(*)")}
OUTCOMES = {**COUNT, "positives": fill("count(CASE WHEN is_positive THEN 1 END)")}


@cache
def regression_measures() -> Columns:
    """Of the columns `actual` and `predicted`: the metrics, and the largest size of a value."""
    sides = syntax.columns(["actual", "predicted"])
    tamed = {side: fill("__dm_tame(:x)", x=x) for side, x in sides.items()}
    return {
        "count": fill("count(__dm_error(:actual, :predicted))", **tamed),
        **{name: fill(f"dm_{name}(:actual, :predicted)", **tamed) for name in REGRESSION},
        **{f"largest_{side}": fill("max(abs(__dm_number(:x)))", x=x) for side, x in sides.items()},
    }
