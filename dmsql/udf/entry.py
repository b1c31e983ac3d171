"""A table macro that calls a Python driver: its SQL side and its Python side.

DuckDB has no table functions in Python, and a function cannot query its own connection. So the
macro gathers the columns it needs into lists, passes them to one call of a scalar function, and
unnests the answer. That way a fit sees all that its caller sees.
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
from dmsql.errors import Error, InvalidData

ROW = "__dm_row"

_quoted, _constant = Dialect().quote, Dialect().constant


@dataclass(frozen=True)
class Like:
    """A result column with a type of the user's. It travels as text, and is cast to this type."""

    sql: str  # An expression of the type, over the macro's parameters. It is never evaluated.
    is_list: bool = False

    @classmethod
    def column(cls, parameter: str, table: str = "source") -> "Like":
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
    # A query that expands `__dm_result`, the numbered rows of an answer too large to cross whole.
    expands: str | None = None

    @property
    def return_type(self) -> str:
        fields = (f"{_quoted(n)} {Dialect().text(sql_type(t))}" for n, t in self._sent.items())
        return f"STRUCT(fault VARCHAR, answer STRUCT({', '.join(fields)})[])"

    def definition(self, callback: str) -> str:
        """The statements that create the macro and its comment."""
        parameters = ", ".join(map(_declared, self._parameters.values()))
        options = [name for name in self._parameters if name not in self.tables]
        packed = ", ".join(f"{_constant(name)}: {_quoted(name)}" for name in options) or "'_': 0"
        # Joined, because a scalar subquery would copy each list value by value.
        lists = ", ".join(f"__dm_{table}_lists" for table in self.tables)
        gathered = ", ".join(f"__dm_{table}_packed" for table in self.tables)
        steps = [self._gather(table, names) for table, names in self.tables.items()]
        names = [f"__dm_new_{n}" if self.appends else name for n, name in enumerate(self.result, 1)]
        columns = ", ".join(map(self._received, self.result, names))
        last = f"SELECT {columns} FROM __dm_answer"
        if self.expands:
            last = f", __dm_result AS (SELECT {ROW}, {columns} FROM __dm_answer) {self.expands}"
        if self.appends:
            last = f""", __dm_beside AS (
                SELECT __dm_rows.* EXCLUDE ({ROW}), {columns}
                FROM __dm_source_rows AS __dm_rows RIGHT JOIN __dm_answer USING ({ROW})
                ORDER BY {ROW} ASC)
            FROM __dm_added('__dm_given_source', '__dm_beside', {self.appends})"""
        return f"""
            CREATE OR REPLACE TEMP MACRO {self.name}({parameters}) AS TABLE
            WITH {", ".join(steps)},
            __dm_call AS MATERIALIZED (
                SELECT {callback}({{{packed}}}, {gathered}) AS __dm_r FROM {lists}),
            __dm_answer AS (
                SELECT
                    unnest(CASE WHEN __dm_r.fault IS NULL THEN __dm_r.answer
                        ELSE error(__dm_r.fault) END) AS __dm_cells,
                    generate_subscripts(__dm_r.answer, 1) AS {ROW}
                FROM __dm_call)
            {last};
            COMMENT ON MACRO TABLE {self.name} IS {_constant(self.comment)};"""

    @cached_property
    def serve(self) -> Callable[..., Any]:
        """The scalar function. It is kept for good: DuckDB may outlive the connection's copy."""

        def serve(options: Any, *tables: Any) -> Any:
            calls = range(len(options))  # Several, if an option comes from an outer query's rows.
            return pa.concat_arrays(
                [self._answer(options[n].as_py(), [t.slice(n, 1) for t in tables]) for n in calls]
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

    def _gather(self, table: str, names: Sequence[str] | None) -> str:
        wanted = "*"
        if names is not None:
            wanted = " || ".join([f"['{ROW}']", *(f"__dm_names({_quoted(n)})" for n in names)])
        kept = "MATERIALIZED" if self.appends and table == "source" else "NOT MATERIALIZED"
        return f"""
            __dm_given_{table} AS NOT MATERIALIZED (
                FROM query_table(__dm_table_name({_quoted(table)}))),
            __dm_{table}_rows AS {kept} (
                SELECT *, row_number() OVER () AS {ROW} FROM __dm_given_{table}),
            __dm_{table}_lists AS (
                SELECT struct_pack(UNPACK(COLUMNS(*))) AS __dm_{table}_packed
                FROM (SELECT list(COLUMNS({wanted})) FROM __dm_{table}_rows))"""

    def _received(self, name: str, alias: str) -> str:
        value, kind = f"__dm_cells.{_quoted(name)}", self.result[name]
        value = f"cast_to_type({value}, {kind.sql})" if isinstance(kind, Like) else value
        return f"{value} AS {_quoted(alias)}"

    def _answer(self, options: Mapping[str, Any], tables: Sequence[Any]) -> Any:
        fault, answer = None, pl.DataFrame(schema=self._sent)
        try:
            given = {name: _plain(value) for name, value in options.items()}
            given |= zip(self.tables, map(_frame, tables), strict=True)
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


def _frame(lists: Any) -> pl.DataFrame:
    columns = lists.combine_chunks().flatten() if hasattr(lists, "chunks") else lists.flatten()
    names = [field.name for field in lists.type]
    for name, values in zip(names, columns, strict=True):
        if any(foreign in str(values.type) for foreign in ("interval", "union")):
            raise InvalidData(f"Polars has no type for the column {name!r}. Cast it first.")
    frame = pl.DataFrame(pa.table([values.flatten() for values in columns], names))
    return (frame if frame[ROW].is_sorted() else frame.sort(ROW)).drop(ROW)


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
