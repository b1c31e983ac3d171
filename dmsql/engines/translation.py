"""Syntax trees as Polars expressions, with SQL's meaning. A macro becomes its twin in `expr`."""

import operator
from collections.abc import Callable
from typing import Any

import polars as pl
from sqlglot import exp

from dmsql import expr
from dmsql.expr import operands
from dmsql.syntax import Node

_TYPES: dict[str, Any] = {
    "BOOLEAN": pl.Boolean,
    "SMALLINT": pl.Int16,
    "INT": pl.Int32,
    "BIGINT": pl.Int64,
    "FLOAT": pl.Float32,
    "DOUBLE": pl.Float64,
    "TEXT": pl.String,
    "VARCHAR": pl.String,
    "DATE": pl.Date,
}

# Nodes whose operands are passed on in order.
_OPERATIONS: dict[type[Node], Callable[..., pl.Expr]] = {
    exp.Paren: lambda x: x,
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operands.quotient,
    exp.Mod: operator.mod,  # Of numbers that are not negative.
    exp.Neg: operator.neg,
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.NullSafeEQ: pl.Expr.eq_missing,
    exp.NullSafeNEQ: pl.Expr.ne_missing,
    exp.Is: pl.Expr.eq_missing,
    exp.And: operator.and_,
    exp.BitwiseAnd: operator.and_,
    exp.Or: operator.or_,
    exp.Not: operator.invert,
    exp.Between: pl.Expr.is_between,
    exp.DPipe: lambda a, b: pl.concat_str(a, b),
    exp.Abs: pl.Expr.abs,
    exp.ArraySize: lambda x: x.pipe_with_dtype(_length),
    exp.Floor: pl.Expr.floor,
    exp.Sqrt: pl.Expr.sqrt,
    exp.Ln: pl.Expr.log,
    exp.Pow: pl.Expr.pow,
    exp.Coalesce: pl.coalesce,
    exp.Nullif: lambda a, b: pl.when(a.ne_missing(b)).then(a),
    exp.Least: pl.min_horizontal,
    exp.Greatest: pl.max_horizontal,
    exp.Min: pl.Expr.min,
    exp.Max: pl.Expr.max,
    exp.Avg: pl.Expr.mean,
    exp.StddevSamp: pl.Expr.std,
    exp.VariancePop: lambda x: x.var(ddof=0),
    exp.Sum: lambda x: pl.when(x.count() > 0).then(x.sum()),
}


def to_polars(node: Node) -> pl.Expr:
    match node:
        case exp.Column():
            return operands.column(node.name)
        case exp.Literal() | exp.Boolean() | exp.Null():
            return pl.lit(_value(node))
        case exp.Cast():
            return _cast(node)
        case exp.Case():
            return _case(node)
        case exp.Is(expression=exp.Null()):
            return to_polars(node.this).is_null()
        case exp.In():
            values = pl.select(pl.concat_list(map(to_polars, node.expressions)))
            return to_polars(node.this).is_in(values.item().to_list())
        case exp.Count(this=exp.Star()):
            return pl.len().cast(pl.Int64)
        case exp.Count(this=exp.Distinct()):
            return to_polars(node.this.expressions[0]).drop_nulls().n_unique().cast(pl.Int64)
        case exp.Count():
            return to_polars(node.this).count().cast(pl.Int64)
        case exp.PercentileCont():
            return to_polars(node.this).quantile(to_polars(node.expression), "linear")
        case exp.Window():
            return to_polars(node.this).over(list(map(to_polars, node.args["partition_by"])))
        case exp.Anonymous():
            twin: Callable[..., pl.Expr] = getattr(
                expr, node.name.removeprefix("dm_").removeprefix("__dm")
            )
            return twin(*map(to_polars, node.expressions))
    return _OPERATIONS[type(node)](*map(to_polars, _operands(node)))


def _operands(node: Node) -> list[Node]:
    values = [node.args.get(role) for role in node.arg_types]
    flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in flat if isinstance(item, exp.Expr)]


def _value(node: Node) -> object:
    value = node.to_py()
    return value if isinstance(value, str | int | None) else float(value)


def _cast(node: exp.Cast) -> pl.Expr:
    kind = node.to.this.name
    if kind == "DOUBLE" and node.this.is_string:
        return pl.lit(float(node.this.name), pl.Float64)
    value = to_polars(node.this)
    if kind == "DECIMAL":
        return value.cast(pl.Decimal(*(int(size.name) for size in node.to.expressions)))
    if kind.startswith("TIMESTAMP"):
        return value.str.to_datetime(time_zone="UTC" if kind == "TIMESTAMPTZ" else None)
    if kind == "DATE" and node.this.is_string:
        return value.str.to_date()
    return value.cast(_TYPES[kind])


def _case(node: exp.Case) -> pl.Expr:
    default = to_polars(node.args.get("default") or exp.Null())
    branches = [(branch.this, branch.args["true"]) for branch in node.args["ifs"]]
    subject = None if node.this is None else to_polars(node.this)
    if subject is not None and all(isinstance(n, exp.Literal) for pair in branches for n in pair):
        lookup = {_value(when): _value(then) for when, then in branches}
        return subject.replace_strict(lookup, default=default)
    chain: Any = pl
    for when, then in branches:
        condition = to_polars(when) if subject is None else subject == to_polars(when)
        chain = chain.when(condition).then(to_polars(then))
    result: pl.Expr = chain.otherwise(default)
    return result


def _length(lists: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return (lists.arr if isinstance(dtype, pl.Array) else lists.list).len().cast(pl.Int64)
