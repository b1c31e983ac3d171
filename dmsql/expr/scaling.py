"""Scaling of a column by its own statistics. A gap stays a gap, and a constant becomes 0."""

import polars as pl

from dmsql.errors import InvalidData
from dmsql.expr.operands import Operand, checked, double, number, operand, quotient


def zscore(x: Operand, per: Operand | None = None) -> pl.Expr:
    """Distance from the mean in sample standard deviations, overall or within each `per`."""
    return _rescale(x, number(x).mean(), number(x).std(), per)


def minmax(x: Operand, per: Operand | None = None) -> pl.Expr:
    """Position from the minimum (0) to the maximum (1), overall or within each `per`."""
    return _rescale(x, number(x).min(), number(x).max() - number(x).min(), per)


def _rescale(x: Operand, center: pl.Expr, spread: pl.Expr, per: Operand | None) -> pl.Expr:
    # Constancy is tested on the extremes: the computed deviation of equal values need not be 0.
    low, high = number(x).min(), number(x).max()
    center = pl.when(low == high).then(low).otherwise(center)
    sound = pl.when((spread > 0) & spread.is_finite()).then(spread).otherwise(0.0)
    spread = pl.when(low == high).then(1.0).otherwise(sound)
    if per is not None:
        center, spread = center.over(operand(per)), spread.over(operand(per))
    scaled = pl.when(number(x).is_not_null()).then(quotient(double(x) - center, spread))
    return checked(scaled, _refuse_unscalable, pl.Float64())


def _refuse_unscalable(scaled: pl.Series) -> None:
    if not scaled.is_finite().all():
        raise InvalidData(
            "Cannot scale an infinite value, or values whose spread float64 cannot hold. "
            "Filter them out, or change their unit."
        )
