"""Rows in a Polars frame. Expressions run in Polars, and queries on in-process DuckDB."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property

import polars as pl
from polars.io.plugins import register_io_source
from sqlglot import exp

from dmsql.engines import sql_source
from dmsql.engines.duckdb import BASE, DuckDB
from dmsql.engines.source import Computation, Origin, Rows, Schema, Source
from dmsql.engines.table import Table
from dmsql.engines.translation import to_polars
from dmsql.errors import EngineError, InvalidData
from dmsql.expr.operands import column
from dmsql.syntax import Columns, Node

_OUTPUT = "__dm_output"
_REORDERS = re.compile(r"JOIN|maintain_order: false|SORT BY|shuffle|sample")  # In a plan.


class FrameSource(Source):
    def __init__(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        origin: Origin,
        held: bool = False,
        is_finite: dict[str, bool] | None = None,
    ) -> None:
        super().__init__(origin)
        self.frame, self._held = frame, held
        self._is_finite = {} if is_finite is None else is_finite  # By column, once it is known.

    @property
    def held(self) -> bool:
        return self._held

    @property
    def at_hand(self) -> bool:
        return True

    @cached_property
    def schema(self) -> Schema:
        with _reporting():
            return self.frame.collect_schema()

    def select(self, columns: Columns) -> Source:
        unchanged = self._unchanged(columns)  # Planning takes far longer than fetching these does.
        rest = {name: node for name, node in columns.items() if name not in unchanged}
        if not unchanged:  # Unlike select, with_columns gives a constant the length of the frame.
            return self.with_columns(rest).only(list(rest))
        frame = self.collect()
        found = {name: frame[source] for name, source in unchanged.items()}
        if rest:
            found |= self.select(rest).collect().to_dict()
        return self._derive(pl.DataFrame({name: found[name] for name in columns}))

    def only(self, names: Sequence[str]) -> Source:
        if isinstance(self.frame, pl.LazyFrame):
            return self._derive(self.frame.select(pl.selectors.by_name(names)))
        frame = pl.DataFrame({name: self.frame.get_column(name) for name in names})
        return FrameSource(frame, self.origin, self._held, self._is_finite)

    def with_columns(self, columns: Columns) -> Source:
        with _reporting():
            return self._derive(self.frame.with_columns(_named(columns)))

    def cast(self, types: Schema) -> Source:
        typed = [column(name).cast(dtype) for name, dtype in types.items()]
        with _reporting():
            return self._derive(self.frame.with_columns(typed))

    def filter(self, condition: Node) -> Source:
        with _reporting():
            return self._derive(self.frame.filter(to_polars(condition)))

    def numbered(self, name: str, instead: str = "id") -> Source:
        numbered = self.frame.with_row_index(name, offset=self.origin.skipped + 1)
        return self._derive(numbered.select(*map(column, self.schema), column(name).cast(pl.Int64)))

    def steady(self) -> Source:
        if isinstance(self.frame, pl.LazyFrame):
            with _reporting():
                if _REORDERS.search(self.frame.explain(optimized=False)):
                    return self._derive(self.frame.collect())
        return self

    def looked_up(self, key: Node, lookup: pl.DataFrame) -> Source:
        rows = self.frame.lazy().with_columns(to_polars(key).alias(_OUTPUT))
        lookup = lookup.rename({lookup.columns[0]: _OUTPUT})
        joined = rows.join(lookup.lazy(), _OUTPUT, "left", maintain_order="left").drop(_OUTPUT)
        return self._derive(joined if isinstance(self.frame, pl.LazyFrame) else _collect(joined))

    def deferred(self, derive: Callable[[], Source], schema: Schema) -> Source:
        if self.origin.kind != "lazy":
            return derive()

        def stream(
            names: list[str] | None, condition: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            rows = derive().result()
            rows = rows if limit is None else rows.head(limit)
            if names:  # With none, as for a count, a selection would have no rows.
                rows = rows.select(pl.selectors.by_name(names))
            yield from (rows if condition is None else rows.filter(condition)).collect_batches()

        return self._derive(register_io_source(stream, schema=schema))

    def aggregate(
        self, measures: Columns, by: Sequence[str] = (), limit: int | None = None
    ) -> pl.DataFrame:
        with _reporting():
            if not by:
                return _collect(self.frame.select(_named(measures)))
            groups = self.frame.lazy().group_by(map(column, by)).agg(_named(measures))
            return _collect(groups if limit is None else groups.head(limit))

    def count(self) -> int:
        if isinstance(self.frame, pl.DataFrame):
            return self.frame.height
        return int(_collect(self.frame.select(pl.len())).item())

    def query(self, tree: Node, **inputs: pl.DataFrame) -> Source:
        engine = DuckDB.over_frame(self.frame)
        return sql_source.SqlSource(engine, BASE, self.origin).query(tree, **inputs)

    def collect(self) -> pl.DataFrame:
        return _collect(self.frame)

    def batches(self, rows: int) -> Iterator[pl.DataFrame]:
        with _reporting():
            if isinstance(self.frame, pl.DataFrame):
                yield from self.frame.iter_slices(rows)
            else:
                yield from self.frame.collect_batches(chunk_size=rows)

    @contextmanager
    def hold(self, row_bytes: int | None = None) -> Iterator[Source]:
        if row_bytes is None or (count := self.count()) * row_bytes <= self.memory:
            known = self._is_finite if isinstance(self.frame, pl.DataFrame) else None
            yield FrameSource(self.collect(), self.origin, held=True, is_finite=known)
        else:
            with self._same_count(count):
                yield FrameSource(self.frame, self.origin)

    def snapshot(self) -> AbstractContextManager[Source]:
        return self._same_count(self.count())

    def refusing(self, faults: Mapping[str, Node]) -> Source:
        if isinstance(self.frame, pl.DataFrame) or not faults:
            cleared = self._on_finite_floats(faults, "__dm_is_infinite")
            self._refuse_now({text: x for text, x in faults.items() if text not in cleared})
            return self

        def inspect(met: pl.Series) -> pl.Series:
            for message, flags in zip(faults, met.struct.unnest(), strict=True):
                if flags.any():
                    raise InvalidData(message)
            return met.is_not_null()

        met = pl.struct(_named({str(n): x for n, x in enumerate(faults.values())}))
        check = met.map_batches(inspect, return_dtype=pl.Boolean, is_elementwise=True)
        return self._derive(self.frame.filter(check))

    def computed(
        self, inputs: Columns, function: Computation, schema: Schema, query: Callable[[], Source]
    ) -> Source:
        if isinstance(self.frame, pl.DataFrame):
            return self._derive(self.frame.hstack(function(self.select(inputs).collect())))
        outputs = pl.struct(_named(inputs)).map_batches(
            lambda batch: function(batch.struct.unnest()).to_struct(),
            return_dtype=pl.Struct(schema),
            is_elementwise=True,
        )
        return self._derive(self.frame.with_columns(outputs.alias(_OUTPUT)).unnest(_OUTPUT))

    def replaced_by(self, frame: pl.DataFrame) -> Source:
        return FrameSource(frame, self.origin)

    def result(self) -> Rows:
        if self.origin.kind == "table":
            return Table(self)
        return self.frame.lazy() if self.origin.kind == "lazy" else self.collect()

    def _unchanged(self, columns: Columns) -> dict[str, str]:
        """For each expression that would give just a column of a DataFrame, that column's name."""
        if isinstance(self.frame, pl.LazyFrame):
            return {}
        bare = {name: node.name for name, node in columns.items() if isinstance(node, exp.Column)}
        return bare | self._on_finite_floats(columns, "__dm_number")

    def _on_finite_floats(self, nodes: Columns, macro: str) -> dict[str, str]:
        """The nodes that apply the macro to float64 with no NaN or infinity, and their columns.

        A finite sum shows that far sooner than a test of each value.
        """
        if isinstance(self.frame, pl.LazyFrame):
            return {}
        named = {key: _argument(node, macro) for key, node in nodes.items()}
        floats = {key: x for key, x in named.items() if x and self.schema[x] == pl.Float64}
        if unknown := set(floats.values()) - set(self._is_finite):
            sums = self.frame.select(pl.selectors.by_name(unknown).sum()).row(0, named=True)
            self._is_finite |= {name: math.isfinite(total) for name, total in sums.items()}
        return {key: name for key, name in floats.items() if self._is_finite[name]}

    def _derive(self, frame: pl.DataFrame | pl.LazyFrame) -> Source:
        return FrameSource(frame, self.origin, self._held)


def _named(columns: Columns) -> list[pl.Expr]:
    return [to_polars(node).alias(name) for name, node in columns.items()]


def _argument(node: Node, macro: str) -> str | None:
    """The name of a column, if the node is just that macro of it."""
    match node:
        case exp.Anonymous(this=name, expressions=[exp.Column() as x]) if name == macro:
            return x.name
    return None


def _collect(frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    with _reporting():
        return frame if isinstance(frame, pl.DataFrame) else frame.collect()


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise EngineError(str(error).partition("\n\n")[0]) from error
