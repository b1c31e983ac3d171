"""How the formulas read their operands: in float64, with NaN missing like null."""

import math
from collections.abc import Callable

import polars as pl

from dmsql.errors import InvalidArgument, InvalidData

type Operand = str | pl.Expr | float


def column(name: str) -> pl.Expr:
    """The column of exactly this name, which `pl.col` might take for a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.selectors.by_name(name).as_expr()
    return pl.col(name)


def operand(value: Operand) -> pl.Expr:
    """A string is a column name, and any other plain value a constant."""
    if isinstance(value, str):
        return column(value)
    return constant(value)


def constant(value: object) -> pl.Expr:
    return value if isinstance(value, pl.Expr) else pl.lit(value)


def double(x: Operand) -> pl.Expr:
    return operand(x).cast(pl.Float64)


def nan() -> pl.Expr:
    return pl.lit(float("nan"))


def number(x: Operand) -> pl.Expr:
    return double(x).fill_nan(None)


def text(x: Operand) -> pl.Expr:
    return operand(x).cast(pl.String)


def is_finite(x: Operand) -> pl.Expr:
    return operand(x).is_finite()


def is_infinite(x: Operand) -> pl.Expr:
    return operand(x).is_infinite()


def refuse_infinite(values: pl.Series) -> None:
    if values.is_infinite().any():
        raise InvalidData(
            "Cannot scale or measure an infinite value. Filter it out, or make it NULL."
        )


def checked(
    values: pl.Expr, check: Callable[[pl.Series], None], dtype: pl.DataType | None = None
) -> pl.Expr:
    """The same values, shown to `check` batch by batch, since an expression cannot raise."""

    def inspect(batch: pl.Series) -> pl.Series:
        check(batch)
        return batch

    return values.map_batches(inspect, return_dtype=dtype or pl.self_dtype(), is_elementwise=True)


def label(x: Operand) -> pl.Expr:
    """A value of any type, which keeps that type."""
    return operand(x).pipe_with_dtype(
        lambda values, dtype: values.fill_nan(None) if dtype.is_float() else values
    )


def equal(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    """Whether two labels are the same value, even if they are stored as different types."""

    def compare(operands: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        (left, left_type), (right, right_type) = operands
        if left_type == right_type or pl.Null in (left_type, right_type):
            return left == right
        if is_text(left_type) and is_text(right_type):
            return left.cast(pl.String) == right.cast(pl.String)
        if is_text(left_type) or is_text(right_type):
            raise InvalidArgument(
                f"Cannot compare {left_type} labels with {right_type} labels. Cast one of them."
            )
        if left_type.is_float() or right_type.is_float():
            return double(left) == double(right)
        return left == right

    return pl.pipe_with_dtype([a, b], compare)


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def ratio(numerator: Operand, denominator: Operand) -> pl.Expr:
    """Null for a denominator of 0."""
    bottom = double(denominator)
    return quotient(numerator, pl.when(bottom != 0).then(bottom))


def quotient(numerator: Operand, denominator: Operand) -> pl.Expr:
    """Correctly rounded. Polars divides by a scalar through its reciprocal: 49 / 49 < 1."""
    top = double(numerator)
    return top / (double(denominator) + top.is_null())


def tame(x: Operand) -> pl.Expr:
    """Polars never raises on overflow, so there is nothing to guard against."""
    return operand(x)


def micros(x: Operand) -> pl.Expr:
    """Microseconds since 1970, of a date or a timestamp."""

    def count(moments: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        # Polars has no infinite date. DuckDB's arrives as the largest integer, or its negative.
        ticks, most = moments.to_physical(), 2**31 - 1 if dtype == pl.Date else 2**63 - 1
        finite = moments.dt.epoch("us").cast(pl.Float64)
        return pl.when(ticks.abs() == most).then(double(ticks) * math.inf).otherwise(finite)

    return operand(x).pipe_with_dtype(count)


def filled_instant(x: Operand, fill: Operand) -> pl.Expr:
    """Gaps filled with an instant, in the column's own time zone and unit."""
    return operand(x).fill_null(operand(fill).cast(pl.dtype_of(operand(x))))


def from_micros(x: Operand) -> pl.Expr:
    return operand(x).cast(pl.Int64).cast(pl.Datetime("us"))


def from_utc_micros(x: Operand) -> pl.Expr:
    return from_micros(x).dt.replace_time_zone("UTC")
