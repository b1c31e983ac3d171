"""Syntax trees as one engine's SQL text, with the macros inlined. This base is DuckDB's."""

import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import ClassVar

import polars as pl
import sqlglot
from sqlglot import exp
from sqlglot.generator import Generator

from dmsql import syntax
from dmsql.engines import macros
from dmsql.engines.inlining import inline_calls
from dmsql.errors import InvalidArgument
from dmsql.syntax import Node

_SLOT = re.compile(r"__dm_slot_(\d+)")
_PART = r'"((?:[^"]|"")+)"|`([^`]+)`|([^."`]+)'
_QUALIFIED = re.compile(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}")
_SQL_TYPES: dict[object, str] = {
    pl.Boolean: "BOOLEAN",
    pl.Int8: "SMALLINT",
    pl.UInt8: "SMALLINT",
    pl.Int16: "SMALLINT",
    pl.UInt16: "INTEGER",
    pl.Int32: "INTEGER",
    pl.UInt32: "BIGINT",
    pl.Int64: "BIGINT",
    pl.UInt64: "DECIMAL(20, 0)",
    pl.Int128: "DECIMAL(38, 0)",
    pl.Float32: "FLOAT",
    pl.Float64: "DOUBLE",
    pl.Date: "DATE",
    pl.Time: "TIME",
    pl.String: "VARCHAR",
    pl.Categorical: "VARCHAR",
    pl.Enum: "VARCHAR",
    pl.Null: "VARCHAR",
}


@dataclass(frozen=True)
class Dialect:
    """Another engine's dialect states only how it differs."""

    name: ClassVar[str] = "duckdb"
    folds_case: ClassVar[bool] = False  # Whether a name without quotes means its lower case.
    # Macros that this engine spells its own way. {0} is the first argument.
    spellings: ClassVar[Mapping[str, str]] = {"__dm_text": 'CAST({0} AS VARCHAR) COLLATE "binary"'}

    def render(self, tree: Node, tables: Mapping[str, str] | None = None) -> str:
        """`tables` gives the query that stands for each table the tree names."""
        root = exp.Tuple(expressions=[tree.copy()])
        for node in reversed(list(root.walk(bfs=False))):  # Children before their parents.
            if isinstance(node, exp.Table) and tables and node.name in tables:
                alias = exp.TableAlias(this=exp.to_identifier(node.alias_or_name))
                node.replace(exp.Subquery(this=verbatim(tables[node.name]), alias=alias))
            elif isinstance(node, exp.Anonymous) and self.knows(node.name):
                arguments = [self.text(argument) for argument in node.expressions]
                node.replace(verbatim(self.inline(node.name, arguments)))
            elif (rewritten := self.rewrite(node)) is not None:
                node.replace(rewritten)
        return self.text(root.expressions[0])

    def rewrite(self, node: Node) -> Node | None:
        """What replaces a node that sqlglot would get wrong for this engine."""
        if isinstance(node, exp.Ordered) and node.args.get("desc") is None:
            node.set("desc", False)  # Said aloud, because a session can reverse the default.
        if isinstance(node, exp.Literal) and "\0" in node.name:  # It would end the statement.
            pieces = (self.text(exp.Literal.string(piece)) for piece in node.name.split("\0"))
            return verbatim(f"({' || chr(0) || '.join(pieces)})")
        return None

    def text(self, node: Node) -> str:
        try:
            return _generator(self.name, threading.get_ident()).generate(node, copy=False)
        except sqlglot.UnsupportedError as error:
            raise InvalidArgument(f"This cannot be written in {self.name} SQL: {error}") from error

    def quote(self, name: str) -> str:
        return self.render(syntax.identifier(name))

    def constant(self, value: object) -> str:
        return self.render(syntax.literal(value))

    def expand(self, sql: str) -> str:
        """SQL in this dialect, with each call of a formula replaced by its definition."""
        return inline_calls(sql, self.name, self.knows, self.inline, self.quote)

    def knows(self, macro: str) -> bool:
        return macro in macros.formulas()

    def inline(self, macro: str, arguments: Sequence[str]) -> str:
        body = _body(self, macro, len(arguments))
        return f"({_SLOT.sub(lambda slot: f'({arguments[int(slot[1])]})', body)})"

    def table_names(self, name: str) -> list[tuple[str, ...]]:
        """What a name may mean, in quoted parts: as SQL reads it, then letter for letter."""
        exact = (self.quote(name),)
        if not _QUALIFIED.fullmatch(name):
            return [exact]
        parts = [
            quoted.replace('""', '"') or backticked or (bare.lower() if self.folds_case else bare)
            for quoted, backticked, bare in re.findall(_PART, name)
        ]
        return [tuple(map(self.quote, parts)), exact]

    def table_of(self, frame: pl.DataFrame) -> str:
        """A query that holds a small frame, so that nothing is written to the database.

        It travels as one JSON constant whose values are all text, which loses no digit.
        """
        names = [f"c{position}" for position in range(frame.width)]
        records = pl.DataFrame(
            [
                values.cast(pl.List(pl.String) if values.dtype == pl.List else pl.String).alias(
                    name
                )
                for name, values in zip(names, frame, strict=True)
            ]
        )
        fields = {name: sql_type(dtype) for name, dtype in records.schema.items()}
        typed = {
            values.name: exp.Cast(this=syntax.column(name), to=sql_type(values.dtype))
            for name, values in zip(names, frame, strict=True)
        }
        unpacked = self.unpack(self.constant(records.write_json()), fields)
        return self.render(syntax.fill("SELECT :typed FROM t", typed=typed), {"t": unpacked})

    def unpack(self, records: str, fields: Mapping[str, Node]) -> str:
        """A query with a row for each object of a JSON array."""
        shape = ", ".join(f'"{name}": "{self.text(kind)}"' for name, kind in fields.items())
        return f"SELECT unnest(from_json({records}, '[{{{shape}}}]'), max_depth := 2)"


def verbatim(sql: str) -> Node:
    """Text that is already in the engine's dialect."""
    return exp.Var(this=sql)


def sql_type(dtype: pl.DataType) -> Node:
    if isinstance(dtype, pl.List):
        inner = sql_type(dtype.inner)  # type: ignore[arg-type]
        return exp.DataType(this=exp.DataType.Type.ARRAY, expressions=[inner], nested=True)
    if isinstance(dtype, pl.Map):
        parts = [sql_type(dtype.key), sql_type(dtype.value)]  # type: ignore[arg-type]
        return exp.DataType(this=exp.DataType.Type.MAP, expressions=parts, nested=True)
    if isinstance(dtype, pl.Decimal):
        name = f"DECIMAL({dtype.precision}, {dtype.scale})"
    elif isinstance(dtype, pl.Datetime):
        name = "TIMESTAMPTZ" if dtype.time_zone else "TIMESTAMP"
    elif dtype.base_type() in _SQL_TYPES:
        name = _SQL_TYPES[dtype.base_type()]
    else:
        raise InvalidArgument(f"Values of type {dtype} cannot be sent to SQL. Cast them to text.")
    return exp.DataType.build(name, dialect="duckdb")


@lru_cache(maxsize=64)
def _generator(dialect: str, thread: int) -> Generator:
    """One for each thread, because it keeps state, and making one costs more than using it."""
    strict = sqlglot.ErrorLevel.IMMEDIATE
    return sqlglot.Dialect.get_or_raise(dialect).generator(comments=False, unsupported_level=strict)


@cache
def _body(dialect: Dialect, macro: str, arity: int) -> str:
    """A macro in this dialect, with a numbered slot for each argument."""
    slots = [f"__dm_slot_{position}" for position in range(arity)]
    overloads = {len(formula.parameters): formula for formula in macros.formulas()[macro]}
    if arity not in overloads:
        expected = " or ".join(f"({', '.join(each.parameters)})" for each in overloads.values())
        raise InvalidArgument(f"{macro} takes {expected}, not {arity} arguments.")
    if macro in dialect.spellings:
        return dialect.expand(dialect.spellings[macro].format(*slots))
    slot_of = dict(zip(overloads[arity].parameters, slots, strict=True))
    tree = sqlglot.parse_one(overloads[arity].body, read="duckdb")
    for name in tree.find_all(exp.Identifier):
        name.set("this", slot_of.get(name.name, name.name))
    return dialect.render(tree)
