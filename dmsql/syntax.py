"""Expressions and queries as syntax trees, so that no user's name or value is pasted into SQL.

>>> fill(":x * :rate", x=fill(":price + 1", price=column("net price")), rate=2).sql()
'("net price" + 1) * 2'

Trees are written in DuckDB's dialect and may call the macros. They share nodes: never change one.
"""

import datetime
import decimal
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from dmsql.errors import InvalidArgument

type Node = exp.Expr
type Columns = Mapping[str, Node]

ROWS = "__dm_rows"  # The table that a source's own rows go by in a query.

_SLOT = re.compile(r"(?<![\w:']):(\w+)")
_OPERATORS = (exp.Binary, exp.Neg, exp.Not, exp.In, exp.Between)


def identifier(name: str) -> Node:
    return exp.Identifier(this=name, quoted=True)


def column(name: str, table: str | None = None) -> Node:
    """`table` is an alias from a template, never a user's name."""
    return exp.Column(this=identifier(name), table=table and exp.to_identifier(table))


def columns(names: Iterable[str], table: str | None = None) -> dict[str, Node]:
    return {name: column(name, table) for name in names}


def names_in(nodes: Iterable[Node]) -> list[str]:
    """The columns that the expressions read."""
    return list({found.name: None for node in nodes for found in node.find_all(exp.Column)})


def literal(value: object) -> Node:
    """A Python value as a constant. A node stays as it is."""
    match value:
        case exp.Expr():
            return value
        case np.generic():
            return literal(value.item())
        case None:
            return exp.Null()
        case bool():
            return exp.Boolean(this=value)
        case int():
            return exp.Literal.number(value)
        case float():  # A bare 0.1 is a decimal to every engine.
            return _typed(repr(value).replace("inf", "Infinity").replace("nan", "NaN"), "DOUBLE")
        case str():
            return exp.Literal.string(value)
        case decimal.Decimal():
            digits = f"{value:f}"
            return _typed(digits, f"DECIMAL(38, {len(digits.partition('.')[2])})")
        case datetime.datetime():
            return _typed(value.isoformat(" "), "TIMESTAMPTZ" if value.tzinfo else "TIMESTAMP")
        case datetime.date():
            return _typed(value.isoformat(), "DATE")
    raise InvalidArgument(f"{value!r} cannot be used in a query. Pass a number, text or a date.")


def fill(template: str, /, **parts: object) -> Node:
    """The template with each `:name` replaced by its part.

    A part is a node, a plain value, a list of either (spliced in, with commas), or a mapping of
    names to nodes (spliced in as `node AS name`).
    """
    return _filled(_parse(template), parts)[0]


def case(
    branches: Iterable[tuple[object, object]], default: object = None, of: Node | None = None
) -> Node:
    """`CASE [of] WHEN ... THEN ... ELSE default END`."""
    ifs = [exp.If(this=literal(when), true=literal(then)) for when, then in branches]
    if not ifs:
        return literal(default)
    return exp.Case(this=of, ifs=ifs, default=None if default is None else literal(default))


def with_steps(steps: Mapping[str, Node], last: Node) -> Node:
    """`WITH name AS (step), ... last`. The names are ours, never a user's."""
    named = [
        exp.CTE(this=step, alias=exp.TableAlias(this=exp.to_identifier(name)))
        for name, step in steps.items()
    ]
    return type(last)(**last.args, with_=exp.With(expressions=named))


def union_all(queries: Sequence[Node]) -> Node:
    return reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), queries)


def total(terms: Sequence[Node]) -> Node:
    return _balanced(exp.Add, terms, 0.0)


def all_of(conditions: Sequence[Node]) -> Node:
    return _balanced(exp.And, conditions, True)


def any_of(conditions: Sequence[Node]) -> Node:
    return _balanced(exp.Or, conditions, False)


def _balanced(operator: Callable[..., Node], nodes: Sequence[Node], empty: object) -> Node:
    """Joined in halves, because engines cap the depth of an expression."""
    if len(nodes) <= 1:
        return nodes[0] if nodes else literal(empty)
    left, right = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
    return operator(
        this=_operand(_balanced(operator, left, empty)),
        expression=_operand(_balanced(operator, right, empty)),
    )


def _operand(node: Node) -> Node:
    return exp.Paren(this=node) if isinstance(node, _OPERATORS) else node


def _filled(node: Node, parts: Mapping[str, object]) -> list[Node]:
    """A copy of a template's node, or the nodes that take the place of a slot."""
    if isinstance(node, exp.Placeholder):
        part = parts[node.this]
        if isinstance(part, Mapping):
            return [exp.Alias(this=literal(x), alias=identifier(name)) for name, x in part.items()]
        if isinstance(part, list | tuple):
            return [literal(item) for item in part]
        return [_operand(literal(part)) if isinstance(node.parent, _OPERATORS) else literal(part)]
    arguments: dict[str, Any] = {}
    more: list[Node] = []
    for role, value in node.args.items():
        if isinstance(value, exp.Expr):
            value, *rest = _filled(value, parts)
            more += rest
        elif isinstance(value, list) and value and isinstance(value[0], exp.Expr):
            value = [filled for item in value for filled in _filled(item, parts)]
        arguments[role] = value
    if isinstance(node, exp.Ordered):
        return [exp.Ordered(**{**arguments, "this": key}) for key in [arguments["this"], *more]]
    if more:  # The first argument of a function such as least was a list.
        arguments["expressions"] = more + (arguments.get("expressions") or [])
    return [type(node)(**arguments)]


def _typed(text: str, sql_type: str) -> Node:
    return exp.Cast(this=exp.Literal.string(text), to=_parse_type(sql_type))


@lru_cache(maxsize=1024)
def _parse(template: str) -> Node:
    # Parsed as columns first, because DuckDB's grammar has other uses for a colon.
    tree = sqlglot.parse_one(_SLOT.sub(r'__dm_part."\1"', template), read="duckdb")
    return tree.transform(
        lambda node: (
            exp.Placeholder(this=node.name)
            if isinstance(node, exp.Column) and node.table == "__dm_part"
            else node
        )
    )


@lru_cache(maxsize=64)
def _parse_type(name: str) -> Node:
    return exp.DataType.build(name, dialect="duckdb")
