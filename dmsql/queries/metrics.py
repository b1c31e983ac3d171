"""The aggregates behind the metrics tables, over the columns `actual` and `predicted`."""

from functools import cache

from dmsql import syntax
from dmsql.syntax import Columns, fill

LARGEST = 1e150  # Past this, a square overflows.
COUNT = {"count": fill("count(*)")}


@cache
def regression_measures() -> Columns:
    """The metrics, and by column the number of values that they cannot be computed from."""
    sides = syntax.columns(["actual", "predicted"])
    tamed = {side: fill("__dm_tame(:x)", x=x) for side, x in sides.items()}
    measures = {"count": fill("count(__dm_error(:actual, :predicted))", **tamed)}
    for metric in ("me", "mae", "mape", "rmse", "sse", "r2"):
        measures[metric] = fill(f"dm_{metric}(:actual, :predicted)", **tamed)
    for side, x in sides.items():
        wild = "count(CASE WHEN abs(:x) >= :largest THEN 1 END)"
        measures[f"wild_{side}"] = fill(wild, x=x, largest=LARGEST)
    return measures
