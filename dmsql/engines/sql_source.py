"""Rows that a query gives on some engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property

import polars as pl
from sqlglot import exp

from dmsql import syntax
from dmsql.engines import frame_source
from dmsql.engines.dialect import sql_type
from dmsql.engines.duckdb import BASE, DuckDB
from dmsql.engines.engine import Engine
from dmsql.engines.source import Computation, Derivation, Origin, Rows, Schema, Source
from dmsql.engines.table import Table
from dmsql.errors import InvalidArgument
from dmsql.syntax import ROWS, Columns, Node, fill

_POSITION = "__dm_position"
_VALUE_BYTES = 16  # Of a value on its way through Python, with what is made from it.
_FEW_ROWS = 30_000  # Fetching a column of so many takes as long as planning a formula on it.
_SMALLEST_BATCH = 2048
_BATCH_VALUES = 2**22  # So few that each batch reuses the memory of the last.


class SqlSource(Source):
    def __init__(self, engine: Engine, sql: str, origin: Origin) -> None:
        super().__init__(origin)
        self.engine, self.sql = engine, sql
        self._count: int | None = None

    @cached_property
    def schema(self) -> Schema:
        return self.engine.describe(self.sql)

    @cached_property
    def at_hand(self) -> bool:
        if not isinstance(self.engine, DuckDB) or self.memory < _FEW_ROWS * _VALUE_BYTES:
            return False
        return self.engine.estimate(self.sql) <= _FEW_ROWS

    def select(self, columns: Columns) -> Source:
        tree = fill(f"SELECT :columns FROM {ROWS}", columns=columns)
        windows = tree.find_all(exp.Window)
        if any(window.args.get("partition_by") for window in windows):
            return self._in_order(tree)
        return self.query(tree)

    def only(self, names: Sequence[str]) -> Source:
        if "schema" in vars(self) and list(names) == list(self.schema):  # If it is known by now.
            return self
        listed = ", ".join(map(self.engine.dialect.quote, names))
        return SqlSource(self.engine, f"SELECT {listed} FROM ({self.sql}) AS {ROWS}", self.origin)

    def appended(self, columns: Columns) -> Source:
        return self.query(fill(f"SELECT *, :columns FROM {ROWS}", columns=columns))

    def cast(self, types: Schema) -> Source:
        return self.with_columns(
            {name: exp.Cast(this=syntax.column(name), to=sql_type(types[name])) for name in types}
        )

    def filter(self, condition: Node) -> Source:
        return self.query(fill(f"SELECT * FROM {ROWS} WHERE :condition", condition=condition))

    def numbered(self, name: str, instead: str = "id") -> Source:
        if not self.local:
            raise InvalidArgument(
                f"The rows of a warehouse table have no order to number them by. "
                f"Pass {instead}= with a column that identifies a row."
            )
        return self.appended({name: fill("row_number() OVER ()")})

    def steady(self) -> Source:
        if not isinstance(self.engine, DuckDB) or (copy := self.engine.steadied(self.sql)) is None:
            return self
        return SqlSource(DuckDB.over(copy, self.standalone), BASE, self.origin)

    def looked_up(self, key: Node, lookup: pl.DataFrame) -> Source:
        added = {name: f"__dm_{position}" for position, name in enumerate(lookup.columns)}
        columns = syntax.columns(self.schema, ROWS)
        columns |= {name: syntax.column(added[name]) for name in lookup.columns[1:]}
        join = f"SELECT :columns FROM {ROWS} LEFT JOIN lookup ON :key = __dm_0"
        tree = fill(join, columns=columns, key=key)
        return self._in_order(tree, lookup=lookup.rename(added))

    def mapped(self, derive: Derivation, light: bool = False) -> Source:
        in_polars = self.origin.kind == "table" and (self.at_hand if light else self.local)
        return _Mapped(self, derive) if in_polars else derive(self)

    def aggregate(
        self, measures: Columns, by: Sequence[str] = (), limit: int | None = None
    ) -> pl.DataFrame:
        keys = syntax.columns(by)
        tree = fill(f"SELECT :columns FROM {ROWS}", columns={**keys, **measures})
        if keys:
            tree.set("group", exp.Group(expressions=list(keys.values())))
        if limit is not None:
            tree.set("limit", exp.Limit(expression=syntax.literal(limit)))
        return self.query(tree).collect()

    def count(self) -> int:
        if self._count is None:
            return int(self.aggregate({"count": fill("count(*)")}).item())
        return self._count

    def query(self, tree: Node, **inputs: pl.DataFrame) -> Source:
        dialect = self.engine.dialect
        tables = {ROWS: self.sql} | {name: dialect.table_of(rows) for name, rows in inputs.items()}
        return SqlSource(self.engine, dialect.render(tree, tables), self.origin)

    def with_arrays(self, keys: int, sums: int) -> Source | None:
        engine = self.engine.with_arrays(keys, sums)
        return None if engine is None else SqlSource(engine, self.sql, self.origin)

    def collect(self) -> pl.DataFrame:
        return self.engine.fetch(self.sql)

    def batches(self, rows: int) -> Iterator[pl.DataFrame]:
        return self.engine.batches(self.sql, rows)

    @contextmanager
    def hold(self, row_bytes: int | None = None) -> Iterator[Source]:
        frame = self._if_few(row_bytes) if row_bytes is not None else self.collect()
        if frame is None:
            with self.engine.snapshot() as steady:
                pinned = SqlSource(self.engine, self.sql, self.origin)
                pinned._count = count = self.count()
                if count * (row_bytes or 0) > self.memory:
                    with nullcontext() if steady else self._same_count(count):
                        yield pinned
                    return
            frame = self.collect()
        yield frame_source.FrameSource(frame, self.origin, held=True)

    @contextmanager
    def snapshot(self) -> Iterator[Source]:
        with (
            self.engine.snapshot() as steady,
            nullcontext() if steady else self._same_count(self.count()),
        ):
            yield self

    def refusing(self, faults: Mapping[str, Node]) -> Source:
        # Now, and by counting: an error raised inside a query would abort the user's transaction.
        if faults and self.at_hand:
            names = syntax.names_in(faults.values())
            for batch in self.only(names).batches(self._batch_rows(len(names))):
                frame_source.FrameSource(batch, self.origin).refusing(faults)
        elif faults and self.filter(syntax.any_of(list(faults.values()))).count():
            self._refuse_now(faults)  # After one filter, which statistics can often settle unread.
        return self

    def computed(
        self, inputs: Columns, function: Computation, schema: Schema, query: Callable[[], Source]
    ) -> Source:
        if not isinstance(self.engine, DuckDB):
            return query()
        engine = self.engine

        def derive(rows: Source) -> Source:
            if rows.held:
                return rows.computed(inputs, function, schema, query)
            copy = engine.steadied(self.sql, against_writes=True)
            relation = engine.relation(self.sql) if copy is None else copy
            values = SqlSource(DuckDB.over(relation), BASE, self.origin).select(inputs)
            blocks = values.batches(self._batch_rows(len(inputs)))
            outputs = pl.concat([pl.DataFrame(schema=schema), *map(function, blocks)])
            joined = DuckDB.over(engine.beside(relation, outputs), lambda: query().standalone())
            return SqlSource(joined, BASE, self.origin)

        return _Mapped(self, derive, query)

    def replaced_by(self, frame: pl.DataFrame) -> Source:
        if isinstance(self.engine, DuckDB):
            relation = self.engine.beside(None, frame)
            engine = DuckDB.over(relation, lambda: self.engine.dialect.table_of(frame))
            return SqlSource(engine, BASE, self.origin)
        return SqlSource(self.engine, self.engine.dialect.table_of(frame), self.origin)

    def result(self) -> Rows:
        if self.origin.kind == "table":
            return Table(self)
        if self.origin.kind == "relation" and isinstance(self.engine, DuckDB):
            return self.engine.relation(self.sql)
        if self.origin.kind == "lazy":
            return pl.defer(self.collect, schema=self.schema)
        return self.collect()

    def standalone(self) -> str:
        return self.engine.standalone(self.sql)

    def save(self, name: str, overwrite: bool) -> None:
        self.engine.save(self.sql, self.engine.dialect.table_names(name)[0], overwrite)

    def _if_few(self, row_bytes: int) -> pl.DataFrame | None:
        """The rows, if they look few and prove to fit. That takes one query, and counting five."""
        if not self.at_hand:
            return None
        most = min(self.memory // row_bytes, 2**60)
        frame = self.engine.fetch(f"SELECT * FROM ({self.sql}) LIMIT {most + 1}")
        return frame if frame.height <= most else None

    def _batch_rows(self, width: int) -> int:
        values = min(self.memory // _VALUE_BYTES, _BATCH_VALUES)
        return max(values // width, _SMALLEST_BATCH)

    def _in_order(self, tree: Node, **inputs: pl.DataFrame) -> Source:
        """A query that gives a row for each row, but would lose their order."""
        if not self.local:
            return self.query(tree, **inputs)
        tree.set("order", fill(f"SELECT 1 ORDER BY {_POSITION}").args["order"])
        return self.numbered(_POSITION).query(tree, **inputs)


class _Mapped(SqlSource):
    """Rows derived from DuckDB's: by Polars if they are fetched, and else by a query.

    `portable` is given where that query joins what Python computed. It is the same in plain SQL.
    """

    def __init__(
        self, parent: SqlSource, derive: Derivation, portable: Callable[[], Source] | None = None
    ) -> None:
        Source.__init__(self, parent.origin)
        self._parent, self._derive, self._portable = parent, derive, portable
        self._count = None

    @cached_property
    def _query(self) -> SqlSource:
        rows = self._derive(self._parent)
        assert isinstance(rows, SqlSource)
        return rows

    @cached_property
    def engine(self) -> Engine:  # type: ignore[override]
        return self._query.engine

    @cached_property
    def sql(self) -> str:  # type: ignore[override]
        return self._query.sql

    @cached_property
    def schema(self) -> Schema:
        return self._derived(pl.DataFrame(schema=self._parent.schema)).schema

    def collect(self) -> pl.DataFrame:
        batches = list(self.batches(self._batch_rows(len(self._parent.schema))))
        return pl.concat(batches) if batches else pl.DataFrame(schema=self.schema)

    def batches(self, rows: int) -> Iterator[pl.DataFrame]:
        if self._portable is not None and "_query" in vars(self):  # Computed already.
            yield from self._query.batches(rows)
            return
        skipped = 0
        for batch in self._parent.batches(rows):
            yield self._derived(batch, skipped)
            skipped += batch.height

    def standalone(self) -> str:
        return (self._query if self._portable is None else self._portable()).standalone()

    def _derived(self, batch: pl.DataFrame, skipped: int = 0) -> pl.DataFrame:
        origin = replace(self.origin, skipped=skipped)
        return self._derive(frame_source.FrameSource(batch, origin, held=True)).collect()
