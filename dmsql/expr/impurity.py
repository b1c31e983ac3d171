"""How mixed a column is. Gaps are left out, and no values give null."""

import polars as pl

from dmsql.expr import operands
from dmsql.expr.operands import Operand, number, ratio


def entropy(label: Operand) -> pl.Expr:
    """Entropy of the labels in bits: 0 for one class, 1 for two equal ones."""
    return _of_class_counts(label, pl.element().entropy(base=2).abs())


def gini(label: Operand) -> pl.Expr:
    """Gini impurity: the chance that two labels drawn with replacement differ."""
    counts = pl.element()
    return _of_class_counts(label, -ratio((counts * counts).sum(), counts.sum() ** 2) + 1)


def ssd(y: Operand) -> pl.Expr:
    """Sum of the squared deviations from the mean."""
    values = number(y)
    spread = number((values - values.min()).var(ddof=0) * values.count())
    return (
        pl.when(values.min().ne_missing(values.max()))
        .then(spread)
        .when(values.count() > 0)
        .then(0.0)
    )


def _of_class_counts(label: Operand, impurity: pl.Expr) -> pl.Expr:
    counts = operands.label(label).drop_nulls().unique_counts().cast(pl.Float64).implode()
    return counts.list.agg(pl.when(pl.element().len() > 0).then(impurity))
