"""How mixed a column is. Gaps are left out, and no values give null."""

import polars as pl

from dmsql.expr import operands
from dmsql.expr.operands import Operand, number, ratio


def entropy(label: Operand) -> pl.Expr:
    """Entropy of the labels in bits: 0 for one class, 1 for two equal ones."""
    counts = _class_counts(label)
    return pl.when(counts.len() > 0).then(counts.entropy(base=2).abs())


def gini(label: Operand) -> pl.Expr:
    """Gini impurity: the chance that two labels drawn with replacement differ."""
    counts = _class_counts(label)
    return -ratio((counts**2).sum(), counts.sum() ** 2) + 1


def ssd(y: Operand) -> pl.Expr:
    """Sum of the squared deviations from the mean."""
    values = number(y)
    spread = number(values.var(ddof=0) * values.count())
    return (
        pl.when(values.min().ne_missing(values.max()))
        .then(spread)
        .when(values.count() > 0)
        .then(0.0)
    )


def _class_counts(label: Operand) -> pl.Expr:
    return operands.label(label).drop_nulls().unique_counts().cast(pl.Float64)
