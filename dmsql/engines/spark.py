"""Spark, through the user's SparkSession."""

import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import polars as pl
from sqlglot import exp
lazy from pyspark.sql.conversion import LocalDataToArrowConversion
lazy from pyspark.sql.pandas.types import to_arrow_schema

from dmsql.engines import warehouse_distances
from dmsql.engines.dialect import verbatim
from dmsql.engines.engine import Engine, log
from dmsql.engines.spark_jobs import Jobs
from dmsql.engines.warehouse import WarehouseDialect, draft_name, schema_of, to_frame
from dmsql.errors import EngineError, InvalidArgument
from dmsql.syntax import Node

_LABELS = "collect_list(__dm_label({0}))"
_SHARES = (
    f"transform(array_distinct({_LABELS}), __dm_v -> "
    f"size(filter({_LABELS}, __dm_w -> __dm_w = __dm_v)) / size({_LABELS}))"
)
_SUM = f"CASE WHEN size({_LABELS}) > 0 THEN aggregate({_SHARES}, 0D, (__dm_s, __dm_p) -> __dm_s +"
_TERMS = "transform({0}, (__dm_x, __dm_i) -> transform(array({1}[__dm_i]), __dm_y -> %s)[0])"
_ARRAYS = warehouse_distances.Arrays(
    total=f"aggregate({_TERMS}, 0D, (__dm_s, __dm_t) -> __dm_s + __dm_t)",
    largest=f"aggregate({_TERMS}, 0D, (__dm_s, __dm_t) -> greatest(__dm_s, __dm_t))",
    length="array_size(%s)",
    element="try_element_at(%s, %s)",
    fault="raise_error(%s)",
)
_ONCE = "spark_partition_id()"  # No filter moves past this.
_LONG_COLUMN = 3500  # Characters of SQL that compile to nearly too long a Java method.
_OWN_STAGE = "COALESCE(2147483647)"  # Merges no partitions, but no method reaches across it.
_MOST_ROWS = 10_000  # In a batch, which Ctrl-C waits for.
_EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"


class SparkDialect(WarehouseDialect):
    name = "spark"
    spellings: ClassVar[Mapping[str, str]] = {
        **WarehouseDialect.spellings,
        **warehouse_distances.spellings(_ARRAYS),
        "__dm_number": "nanvl(CAST({0} AS DOUBLE), NULL)",
        "__dm_is_finite": "abs({0}) < double('Infinity')",
        "__dm_label": (
            "CASE WHEN typeof({0}) IN ('float', 'double') AND CAST({0} AS STRING) = 'NaN' "
            "THEN NULL ELSE {0} END"
        ),
        "__dm_finite": (
            "CASE WHEN abs(__dm_number({0})) = double('Infinity') "
            "THEN raise_error('Cannot scale an infinite value.') ELSE __dm_number({0}) END"
        ),
        "__dm_unscalable": "raise_error(concat('Cannot scale values from ', {0}))",
        "__dm_holds": "size(array_except(array_compact({1}), {0})) = 0",
        "__dm_text": "collate(CAST({0} AS STRING), 'UTF8_BINARY')",
        "__dm_set_of": "collect_set({0})",
        "__dm_once": f"IF({_ONCE} >= 0, {{0}}, NULL)",
        "__dm_row_id": "monotonically_increasing_id()",
        "dm_entropy": f"{_SUM} abs(__dm_p * log2(__dm_p))) END",
        "dm_gini": f"1 - {_SUM} __dm_p * __dm_p) END",
        "__dm_text_number": "bigint(conv(substr(md5({0}), 1, 15), 16, 10))",
        "__dm_micros": f"double(datediff(MICROSECOND, {_EPOCH}, CAST({{0}} AS TIMESTAMP_NTZ)))",
        "__dm_utc_micros": "double(unix_micros({0}))",
        "__dm_from_micros": f"timestampadd(MICROSECOND, bigint({{0}}), {_EPOCH})",
        "__dm_from_utc_micros": "timestamp_micros(bigint({0}))",
    }

    def rewrite(self, node: Node) -> Node | None:
        match node:
            # Spark substitutes ${...} anywhere in a statement, before it parses it.
            case exp.Literal() if "${" in node.name:
                return verbatim(self.text(node).replace("${", "\\u0024{"))
            case exp.Identifier() if "${" in node.name:
                raise InvalidArgument(f"Spark SQL cannot name {node.name!r}. Rename it.")
            case exp.PercentileCont():  # sqlglot would pick the approximate one.
                return verbatim(f"percentile({self.text(node.this)}, {self.text(node.expression)})")
            # Spark's gives a BIGINT, which large values overflow.
            case exp.Floor() if not _is_cast_to_bigint(node):
                x = f"double({self.text(node.this)})"
                return verbatim(f"IF(abs({x}) < 4e15, double(floor({x})), {x})")
            case exp.Select() if any(map(_unnests_a_list, node.expressions)):
                return self._unpivoted(node)
            # A stage with too long a method runs slowly, so keep what follows out of it.
            case exp.Select() if any(map(_is_long_and_costly, node.expressions)):
                node.set("hint", exp.Hint(expressions=[verbatim(_OWN_STAGE)]))
        return super().rewrite(node)

    def unpack(self, records: str, fields: Mapping[str, Node]) -> str:
        shape = ", ".join(f"{name}: {self.text(kind)}" for name, kind in fields.items())
        return f"SELECT inline(from_json({records}, 'ARRAY<STRUCT<{shape}>>'))"

    def _unpivoted(self, select: exp.Select) -> Node:
        """Two unnests would multiply here, not go side by side, and even one would be slower."""
        names = ", ".join(self.quote(item.output_name) for item in select.expressions)
        unnests = [item.pop() for item in list(filter(_unnests_a_list, select.expressions))]
        rows = []
        for row, values in enumerate(zip(*(x.this.this.expressions for x in unnests), strict=True)):
            aliases = [f"__dm_{row}_{place}" for place in range(len(values))]
            for value, alias in zip(values, aliases, strict=True):
                select.append("expressions", exp.alias_(value, alias, copy=False))
            rows.append(f"({', '.join(aliases)})")
        unnested = ", ".join(self.quote(item.alias) for item in unnests)
        return verbatim(
            f"SELECT {names} FROM ({self.text(select)}) "
            f"UNPIVOT INCLUDE NULLS (({unnested}) FOR __dm_row IN ({', '.join(rows)}))"
        )


class Spark(Engine):
    dialect = SparkDialect()

    def __init__(self, session: Any) -> None:
        self._session = session

    def describe(self, sql: str) -> dict[str, pl.DataType]:
        schema = self._run(f"SELECT * FROM ({sql})", lambda rows: rows.schema)
        return schema_of(to_arrow_schema(schema, timezone="UTC").empty_table())

    def fetch(self, sql: str) -> pl.DataFrame:
        log.debug("%s", sql)
        return _in_utc(self._run(sql, lambda rows: rows.toArrow()))

    def batches(self, sql: str, rows: int) -> Iterator[pl.DataFrame]:
        log.debug("%s", sql)
        jobs = Jobs(self._session)
        query = jobs.run(lambda: self._session.sql(sql))
        stream = jobs.run(query.toLocalIterator)
        while batch := jobs.run(lambda: list(itertools.islice(stream, min(rows, _MOST_ROWS)))):
            # A row's instants come in the local time of this machine, and with no zone.
            yield _in_utc(LocalDataToArrowConversion.convert(batch, query.schema, False))

    def save(self, sql: str, name: Sequence[str], overwrite: bool) -> None:
        table = ".".join(name)
        kind = self._kind_of(table)
        if kind in ("VIEW", "TEMPORARY"):
            raise EngineError(f"Spark: {table} exists, and is a view. Save under another name.")
        if overwrite and kind:
            self._replace(sql, table, ".".join([*name[:-1], draft_name()]))
        else:
            self._write(sql, table, "error")

    def _replace(self, sql: str, table: str, draft: str) -> None:
        """Spark drops the old table before it runs the query. Not every catalog can rename."""
        try:
            # Empty at first, since a table that fails to be created leaves its folder behind.
            self._write(f"SELECT * FROM ({sql}) LIMIT 0", draft, "error")
            self._write(sql, draft, "append")
            self._write(f"SELECT * FROM {draft}", table, "overwrite")
        finally:
            if self._kind_of(table):
                self._run(f"DROP TABLE IF EXISTS {draft}", lambda _: None)
            elif error := sys.exception():
                error.add_note(f"Spark has dropped {table}. The new rows are in {draft}.")

    def snapshot(self) -> AbstractContextManager[bool]:
        return nullcontext(False)

    def _run(self, sql: str, action: Callable[[Any], Any]) -> Any:
        return Jobs(self._session).run(lambda: action(self._session.sql(sql)))

    def _kind_of(self, table: str) -> Any:
        """None if there is no such table."""
        catalog = self._session.catalog
        return Jobs(self._session).run(
            lambda: catalog.getTable(table).tableType if catalog.tableExists(table) else None
        )

    def _write(self, sql: str, table: str, mode: str) -> None:
        self._run(sql, lambda rows: rows.write.saveAsTable(table, mode=mode))


def _in_utc(rows: Any) -> pl.DataFrame:
    return to_frame(rows).with_columns(
        pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC")
    )


def _unnests_a_list(item: Node) -> bool:
    return isinstance(item.this, exp.Explode) and isinstance(item.this.this, exp.Array)


def _is_long_and_costly(item: Node) -> bool:
    sql = item.this.name if isinstance(item.this, exp.Var) else ""  # A macro, inlined by now.
    return len(sql) > _LONG_COLUMN and _ONCE in sql


def _is_cast_to_bigint(node: Node) -> bool:
    return isinstance(node.parent, exp.Cast) and node.parent.is_type("bigint")
