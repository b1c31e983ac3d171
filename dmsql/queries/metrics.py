"""The aggregates behind the metrics tables."""

from functools import cache

from dmsql import syntax
from dmsql.syntax import Columns, fill

REGRESSION = ("me", "mae", "mape", "rmse", "sse", "r2")
COUNT = {"count": fill("count(*)")}
OUTCOMES = {**COUNT, "positives": fill("count(CASE WHEN is_positive THEN 1 END)")}

_SCORED = fill("CASE WHEN __dm_number(predicted) IS NOT NULL THEN __dm_number(actual) END")


@cache
def regression_measures() -> Columns:
    """Of the columns `actual` and `predicted`: all but R2, and the largest size of a value."""
    sides = syntax.columns(["actual", "predicted"])
    tamed = {side: fill("__dm_tame(:x)", x=x) for side, x in sides.items()}
    return {
        "count": fill("count(__dm_error(:actual, :predicted))", **tamed),
        **{name: fill(f"dm_{name}(:actual, :predicted)", **tamed) for name in REGRESSION[:-1]},
        **{f"largest_{side}": fill("max(abs(__dm_number(:x)))", x=x) for side, x in sides.items()},
        "origin": fill("min(:x)", x=_SCORED),
    }


def variance(origin: float) -> Columns:
    """Of the actual values. Taken from one of them, it keeps its digits, and a constant's is 0."""
    return {"variance": fill("var_pop(:x - :origin)", x=_SCORED, origin=origin)}
