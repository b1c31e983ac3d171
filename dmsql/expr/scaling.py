"""Scaling of a column by its own statistics. A gap stays a gap, and a constant becomes 0."""

import polars as pl

from dmsql.expr.operands import Operand, finite, number, operand, ratio


def zscore(x: Operand, per: Operand | None = None) -> pl.Expr:
    """Distance from the mean in sample standard deviations, overall or within each `per`."""
    values = number(x)
    statistics = values.mean(), values.std(), values.min(), values.max()
    return rescale(finite(x), *(_within(statistic, per) for statistic in statistics))


def minmax(x: Operand, per: Operand | None = None) -> pl.Expr:
    """Position from the minimum (0) to the maximum (1), overall or within each `per`."""
    low, high = _within(number(x).min(), per), _within(number(x).max(), per)
    return rescale(finite(x), low, high - low, low, high)


def rescale(x: pl.Expr, center: pl.Expr, spread: pl.Expr, low: pl.Expr, high: pl.Expr) -> pl.Expr:
    # Constancy is tested on the extremes: the computed deviation of equal values need not be 0.
    return pl.when(low == high).then(x - low).otherwise(ratio(x - center, spread))


def _within(statistic: pl.Expr, per: Operand | None) -> pl.Expr:
    return statistic if per is None else statistic.over(operand(per))
