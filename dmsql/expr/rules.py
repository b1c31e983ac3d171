"""The measures of a rule X -> Y, over a list column of baskets."""

from collections.abc import Collection

import polars as pl

from dmsql.expr.operands import Operand, double, operand, ratio

# The items themselves, or a list column of them.
type Itemset = str | pl.Expr | Collection[object]


def support_count(items: Operand, x: Itemset) -> pl.Expr:
    """Number of baskets that hold every item of `x`."""
    return _holds(items, x).sum().cast(pl.Int64)


def support(items: Operand, x: Itemset) -> pl.Expr:
    """Share of the baskets that hold every item of `x`."""
    return ratio(support_count(items, x), operand(items).len())


def confidence(items: Operand, x: Itemset, y: Itemset) -> pl.Expr:
    """Among the baskets that hold `x`, the share that also hold `y`."""
    return ratio(_count_both(items, x, y), support_count(items, x))


def lift(items: Operand, x: Itemset, y: Itemset) -> pl.Expr:
    """Confidence of `x` -> `y` over the support of `y`. Above 1, `x` makes `y` more likely."""
    apart = double(support_count(items, x)) * double(support_count(items, y))
    return ratio(double(_count_both(items, x, y)) * double(operand(items).len()), apart)


def _count_both(items: Operand, x: Itemset, y: Itemset) -> pl.Expr:
    return (_holds(items, x) & _holds(items, y)).sum()


def _holds(items: Operand, x: Itemset) -> pl.Expr:
    def test(baskets: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if isinstance(dtype, pl.Array):
            baskets = baskets.arr.to_list()
        if isinstance(getattr(dtype, "inner", None), pl.Enum):
            baskets = baskets.cast(pl.List(pl.String))  # An unknown item is absent, not an error.
        if isinstance(x, str | pl.Expr):
            wanted = operand(x).list.drop_nulls().cast(pl.dtype_of(baskets))
            return pl.concat_list(baskets, wanted).list.n_unique() == baskets.list.n_unique()
        held = [baskets.list.contains(pl.lit(item)) for item in x if item is not None]
        return pl.all_horizontal(baskets.is_not_null(), *held)

    return operand(items).pipe_with_dtype(test)
