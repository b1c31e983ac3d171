"""A table macro that calls a Python driver: its SQL side and its Python side.

DuckDB has no table functions in Python, and a function cannot query its own connection. So the
macro sends the columns it needs to the `inbox`, makes one call of a scalar function, and unnests
the answer. That way a fit sees all that its caller sees.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa

from dmsql.algorithms.model import Model
from dmsql.engines.dialect import Dialect, sql_type
from dmsql.errors import Error
from dmsql.udf import inbox
from dmsql.udf.inbox import ROW

_quoted, _constant = Dialect().quote, Dialect().constant


@dataclass(frozen=True)
class Like:
    """A result column with a type of the user's. It travels as text, and is cast to this type."""

    sql: str  # An expression of the type, over the macro's parameters. It is never evaluated.
    is_list: bool = False

    @classmethod
    def column(cls, parameter: str, table: str = "source") -> Like:
        """The type of the column that a parameter names, or of a row number if it is NULL."""
        name = f"coalesce({_quoted(parameter)}, '{ROW}')"
        return cls(f"(SELECT COLUMNS([{name}]) FROM __dm_{table}_rows LIMIT 0)")


@dataclass(frozen=True)
class Entry:
    """The macro takes the function's parameters and defaults, with `data` called `source`."""

    name: str
    function: Callable[..., pl.DataFrame | Model]
    # By parameter that names a table: the parameters that name its columns, or None for them all.
    tables: Mapping[str, Sequence[str] | None]
    result: Mapping[str, Any]  # By column: a Polars type or a Like.
    comment: str
    # If the function gives a row to go beside each of the source's: SQL for the new columns' names.
    appends: str | None = None
    # If the answer is too large to send as the result's rows: a query that makes those from
    # `__dm_returned`, whose one row has it as the list `__dm_answer`.
    unpacks: str | None = None

    @property
    def return_type(self) -> str:
        fields = (f"{_quoted(n)} {Dialect().text(sql_type(t))}" for n, t in self._sent.items())
        return f"STRUCT(fault VARCHAR, answer STRUCT({', '.join(fields)})[])"

    def definition(self, callback: str, issue: str, receive: str, sender: int) -> str:
        """The statements that create the macro and its comment.

        They call `serve` and the inbox's functions by these names, and as this sender.
        """
        parameters = ", ".join(map(_declared, self._parameters.values()))
        options = [name for name in self._parameters if name not in self.tables]
        packed = ", ".join(f"{_constant(name)}: {_quoted(name)}" for name in options) or "'_': 0"
        ticket = f"{issue}({sender}, current_query_id())"
        steps = [f"__dm_options AS MATERIALIZED (SELECT {{{packed}}} AS __dm_option_values)"]
        steps += [self._send(table, ticket, receive) for table in self.tables]
        sent = ", ".join(f"__dm_{table}_sent" for table in self.tables)
        receipts = ", ".join(f"__dm_{table}_receipt" for table in self.tables)
        # Materializing makes the call even if a join needs none of it, which empties the inbox.
        # It also copies the answer, so a few rows with a huge answer go without.
        kept = "NOT MATERIALIZED" if self.unpacks else "MATERIALIZED"
        return f"""
            CREATE OR REPLACE TEMP MACRO {self.name}({parameters}) AS TABLE
            WITH {", ".join(steps)},
            __dm_call AS {kept} (
                SELECT {callback}(__dm_option_values, {receipts}) AS __dm_r
                FROM __dm_options, {sent}),
            __dm_returned AS (
                SELECT __dm_r.answer AS __dm_answer FROM __dm_call
                WHERE CASE WHEN __dm_r.fault IS NULL THEN true ELSE error(__dm_r.fault) END)
            {self.unpacks or self._unpacked()};
            COMMENT ON MACRO TABLE {self.name} IS {_constant(self.comment)};"""

    @cached_property
    def serve(self) -> Callable[..., Any]:
        """The scalar function. It is kept for good: DuckDB may outlive the connection's copy."""

        def serve(options: Any, *tables: Any) -> Any:
            calls = range(len(options))  # Several, if an option comes from an outer query's rows.
            return pa.concat_arrays(
                [self._answer(options[n].as_py(), [t[n] for t in tables]) for n in calls]
            )

        return serve

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        found = inspect.signature(self.function).parameters.values()
        renamed = (each.replace(name="source") if each.name == "data" else each for each in found)
        return {each.name: each for each in renamed}

    @cached_property
    def _sent(self) -> dict[str, pl.DataType]:
        text = {False: pl.String(), True: pl.List(pl.String)}
        types = {n: text[t.is_list] if isinstance(t, Like) else t for n, t in self.result.items()}
        return dict(pl.Schema(types))

    def _send(self, table: str, ticket: str, receive: str) -> str:
        """Steps that send a table's rows to the inbox, and end in a receipt for them.

        A ticket is drawn for each row of options, since each is a call. The receipt counts what
        `receive` gives only so that it runs. An ENUM goes as text, or else every vector would carry
        all its values.
        """
        wanted, names = "*", self.tables[table]
        if names is not None:
            wanted = " || ".join([f"['{ROW}']", *(f"__dm_names({_quoted(n)})" for n in names)])
        kept = "MATERIALIZED" if self.appends and table == "source" else "NOT MATERIALIZED"
        return f"""
            __dm_given_{table} AS NOT MATERIALIZED (
                FROM query_table(__dm_table_name({_quoted(table)}))),
            __dm_{table}_rows AS {kept} (
                SELECT *, row_number() OVER () AS {ROW} FROM __dm_given_{table}),
            __dm_{table}_ticket AS MATERIALIZED (SELECT {ticket} AS __dm_ticket FROM __dm_options),
            __dm_{table}_sent AS (
                SELECT {{'ticket': __dm_ticket, 'sample': __dm_sample, 'count': __dm_count}}
                    AS __dm_{table}_receipt
                FROM __dm_{table}_ticket, (
                    SELECT
                        first(__dm_typed) AS __dm_sample,
                        count({receive}(__dm_ticket, __dm_cells)) AS __dm_count
                    FROM (
                        SELECT
                            struct_pack(UNPACK(COLUMNS({wanted}))) AS __dm_typed,
                            struct_pack(UNPACK(__dm_bytewise(COLUMNS({wanted})))) AS __dm_cells
                        FROM __dm_{table}_rows), __dm_{table}_ticket))"""

    def _unpacked(self) -> str:
        names = [f"__dm_new_{n}" if self.appends else name for n, name in enumerate(self.result, 1)]
        columns = ", ".join(map(self._received, self.result, names, strict=True))
        cells = "SELECT unnest(__dm_answer) AS __dm_cells{} FROM __dm_returned"
        if not self.appends:
            return f"SELECT {columns} FROM ({cells.format('')})"
        numbered = cells.format(f", generate_subscripts(__dm_answer, 1) AS {ROW}")
        return f""", __dm_beside AS (
                SELECT __dm_rows.* EXCLUDE ({ROW}), {columns}
                FROM __dm_source_rows AS __dm_rows RIGHT JOIN ({numbered}) USING ({ROW})
                ORDER BY {ROW} ASC)
            FROM __dm_added('__dm_given_source', '__dm_beside', {self.appends})"""

    def _received(self, name: str, alias: str) -> str:
        value, kind = f"__dm_cells.{_quoted(name)}", self.result[name]
        value = f"cast_to_type({value}, {kind.sql})" if isinstance(kind, Like) else value
        return f"{value} AS {_quoted(alias)}"

    def _answer(self, options: Mapping[str, Any], tables: Sequence[Any]) -> Any:
        fault, answer = None, pl.DataFrame(schema=self._sent)
        try:
            given = {name: _plain(value) for name, value in options.items()}
            given |= zip(self.tables, map(inbox.redeem, tables), strict=True)
            answer = self._call(given)
        except Error as error:
            fault = str(error)
        cells = answer.rechunk().to_struct().to_arrow(compat_level=pl.CompatLevel.oldest())
        rows = pa.LargeListArray.from_arrays([0, len(cells)], cells)
        return pa.StructArray.from_arrays([pa.array([fault], "str"), rows], ["fault", "answer"])

    def _call(self, given: Mapping[str, Any]) -> pl.DataFrame:
        own_names = inspect.signature(self.function).parameters
        answer = self.function(
            **dict(zip(own_names, map(given.get, self._parameters), strict=True))
        )
        frame = answer.to_frame() if isinstance(answer, Model) else answer
        return frame.select(list(self._sent)).cast(dict(self._sent))  # type: ignore[arg-type]


def model_table(model: type[Model], **own_types: object) -> dict[str, Any]:
    """The result of a fit. Each column that has a type of the user's needs its Like."""
    return {name: dtype or own_types[name] for name, dtype in model._columns().items()}


def _plain(value: Any) -> Any:
    """To DuckDB, 0.01 is a decimal."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return float(value) if value.as_tuple().exponent else int(value)
    return value


def _declared(parameter: inspect.Parameter) -> str:
    name, default = _quoted(parameter.name), parameter.default
    if default is parameter.empty:
        return f"{name} := NULL" if parameter.kind is parameter.KEYWORD_ONLY else name
    if isinstance(default, range | tuple | list):
        return f"{name} := [{', '.join(map(_constant, default))}]"
    return f"{name} := {_constant(default)}"
