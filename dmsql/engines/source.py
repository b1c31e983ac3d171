"""Rows wherever they live, behind the few operations that drivers need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

import polars as pl

from dmsql import syntax
from dmsql.errors import InvalidArgument, InvalidData, UnknownColumn
from dmsql.syntax import Columns, Node

type Names = str | pl.Expr | Iterable[str]  # Column names, or a Polars selector.
type Rows = Any  # A frame, a relation or a Table: whichever kind the input was.
type Schema = Mapping[str, pl.DataType]
type Derivation = Callable[[Source], Source]
type Computation = Callable[[pl.DataFrame], pl.DataFrame]

NO_QUERY = "These rows are a frame in Python, so there is no SQL for them. Use .pl()."


@dataclass(frozen=True)
class Origin:
    """What the user passed, which every source derived from it remembers."""

    kind: Literal["frame", "lazy", "relation", "table"]
    memory: int
    local: bool = True  # False for a warehouse, whose rows have no order.
    connected: bool = False  # Whether there is a user's database to save a table in.
    doubts: Mapping[str, str] | None = None  # By column of a file: why it cannot be read.
    skipped: int = 0  # For a batch: the rows before it.


class Source(ABC):
    """Immutable. Deriving a source costs no query, and keeps the order of the rows."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    @property
    def memory(self) -> int:
        """The bytes of rows that a driver may hold in Python."""
        return self.origin.memory

    @property
    def local(self) -> bool:
        return self.origin.local

    @property
    def held(self) -> bool:
        """Whether these are the rows that `hold` found to fit the budget."""
        return False

    @property
    @abstractmethod
    def at_hand(self) -> bool:
        """Whether Python would go through these rows sooner than a query: a frame, or a few."""

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    def column(self, name: object, argument: str = "column") -> str:
        """The table's own spelling of a name: matched exactly, or else ignoring case."""
        if not isinstance(name, str):
            raise InvalidArgument(f"{argument} must be the name of a column, not {name!r}.")
        alike = [name]
        if name not in self.schema:
            alike = [known for known in self.schema if known.casefold() == name.casefold()]
        if len(alike) != 1:
            nearest = alike or get_close_matches(name, self.schema)
            hint = "Did you mean" if nearest else "It has"
            raise UnknownColumn(
                f"{argument}: the table has no column {name!r}. "
                f"{hint} {listing(nearest or list(self.schema))}{'?' if nearest else '.'}"
            )
        found = alike[0]
        if self.origin.doubts and found in self.origin.doubts:
            raise InvalidData(self.origin.doubts[found])
        return found

    def columns(self, names: Names, argument: str = "columns") -> list[str]:
        """At least one column, none of them twice."""
        if isinstance(names, pl.Expr):
            if not names.meta.is_column_selection():
                raise InvalidArgument(f"{argument} must be names or a selector, not {names}.")
            try:
                names = pl.LazyFrame(schema=self.schema).select(names).collect_schema().names()
            except pl.exceptions.ColumnNotFoundError as error:
                raise UnknownColumn(f"{argument}: {str(error).splitlines()[0]}") from error
        elif isinstance(names, str) or not isinstance(names, Iterable):
            names = [names]
        found = [self.column(name, argument) for name in names]
        if not found:
            raise InvalidArgument(f"{argument} must name at least one column.")
        if len(set(found)) < len(found):
            raise InvalidArgument(f"{argument} names {max(found, key=found.count)!r} twice.")
        return found

    def plain(self, name: str) -> Node:
        """A column in which text compares by its bytes, whatever collation the table gives it."""
        x = syntax.column(name)
        return syntax.fill("__dm_text(:x)", x=x) if self.schema[name] == pl.String else x

    def require_new(self, names: Iterable[str], advice: str = "Rename it first.") -> None:
        """Refuse to overwrite a column. Case counts for nothing, as in SQL."""
        taken = {known.casefold(): known for known in self.schema}
        for name in names:
            if not isinstance(name, str) or not name:
                raise InvalidArgument(f"A new column needs a name, not {name!r}.")
            if name.casefold() in taken:
                raise InvalidArgument(
                    f"The table already has a column {taken[name.casefold()]!r}. {advice}"
                )

    @abstractmethod
    def select(self, columns: Columns) -> Source: ...

    @abstractmethod
    def only(self, names: Sequence[str]) -> Source:
        """`select`, of columns as they are."""

    def with_columns(self, columns: Columns) -> Source:
        """Replace columns in place, and add new ones at the end."""
        return self.select({**syntax.columns(self.schema), **columns})

    def appended(self, columns: Columns) -> Source:
        """Add columns whose names are known to be new, which spares a look at the schema."""
        return self.with_columns(columns)

    @abstractmethod
    def cast(self, types: Schema) -> Source:
        """Give columns a type that a tree cannot name, such as an Enum, or the engine's nearest."""

    @abstractmethod
    def filter(self, condition: Node) -> Source: ...

    @abstractmethod
    def numbered(self, name: str, instead: str = "id") -> Source:
        """Add the row numbers, from 1. On a warehouse, ask for the argument `instead`."""

    @abstractmethod
    def steady(self) -> Source:
        """The rows in the same order at every reading, even after a join or a grouping."""

    @abstractmethod
    def looked_up(self, key: Node, lookup: pl.DataFrame) -> Source:
        """Add the other columns of the lookup's row whose first column equals the key."""

    def mapped(self, derive: Derivation, light: bool = False) -> Source:
        """`derive(self)`, for rows that go to the user. It must work batch by batch too.

        Fetched from DuckDB, the batches come bare and Polars derives, which is faster. A `light`
        derivation costs DuckDB little but its planning, so only rows at hand take that way.
        """
        return derive(self)

    def deferred(self, derive: Callable[[], Source], schema: Schema) -> Source:
        """Rows that take a pass over these to derive. A lazy frame puts that off until it runs."""
        return derive()

    @abstractmethod
    def aggregate(
        self, measures: Columns, by: Sequence[str] = (), limit: int | None = None
    ) -> pl.DataFrame:
        """The `by` columns and the measures, for at most `limit` groups in no special order."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def query(self, tree: Node, **inputs: pl.DataFrame) -> Source:
        """A query over these rows, as the table `__dm_rows`, and over the named small frames.

        Select what the query needs from a frame first: DuckDB cannot take every name and type.
        """

    def with_arrays(self, keys: int, sums: int) -> Source | None:
        """These rows on `Engine.with_arrays`."""
        return None

    @abstractmethod
    def collect(self) -> pl.DataFrame: ...

    @abstractmethod
    def batches(self, rows: int) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def hold(self, row_bytes: int | None = None) -> AbstractContextManager[Source]:
        """These rows for several passes: in Python if they fit the budget, else in one snapshot.

        With no `row_bytes`, they come to Python whatever their size.
        """

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Source]:
        """These rows in one state for all the passes inside, or an error if their count moves."""

    @contextmanager
    def hold_selected(self, columns: Columns, row_bytes: int | None) -> Iterator[Source]:
        """`select`, then `hold`. Local rows come bare, since Polars reads their values sooner."""
        if self.local and (names := syntax.names_in(columns.values())):
            with self.only(names).hold(row_bytes) as rows:
                yield rows.select(columns)
        else:
            with self.select(columns).hold(row_bytes) as rows:
                yield rows

    def hold_if_local(self, columns: Columns, row_bytes: int) -> AbstractContextManager[Source]:
        """The same, for a few passes: a warehouse reduces its rows sooner than it can send them."""
        if self.local:
            return self.hold_selected(columns, row_bytes)
        return self.select(columns).snapshot()

    @abstractmethod
    def refusing(self, faults: Mapping[str, Node]) -> Source:
        """The same rows, or `InvalidData` with the message of a condition that some row meets."""

    @abstractmethod
    def computed(
        self, inputs: Columns, function: Computation, schema: Schema, query: Callable[[], Source]
    ) -> Source:
        """Add the columns that `function` gives for each batch of the inputs.

        `query` gives the same in SQL. It serves a warehouse, and `Table.sql`.
        """

    @abstractmethod
    def replaced_by(self, frame: pl.DataFrame) -> Source:
        """Other rows, computed in Python, as a source of the same kind."""

    @abstractmethod
    def result(self) -> Rows:
        """The rows, as the kind of object that the user passed."""

    def standalone(self) -> str:
        """The query behind these rows, as the user could run it."""
        raise InvalidData(NO_QUERY)

    def save(self, name: str, overwrite: bool) -> None:
        """Store these rows as a table on their connection."""
        raise InvalidData(NO_QUERY)

    @contextmanager
    def _same_count(self, before: int) -> Iterator[Source]:
        yield self
        if (after := self.count()) != before:
            raise InvalidData(
                f"The table went from {before:,} to {after:,} rows between two passes. "
                "Run again when nothing is writing to it, or on a copy."
            )

    def _refuse_now(self, faults: Mapping[str, Node]) -> None:
        if faults:
            counts = {
                f"fault{position}": syntax.fill("count(CASE WHEN :met THEN 1 END)", met=condition)
                for position, condition in enumerate(faults.values())
            }
            for message, count in zip(faults, self.aggregate(counts).row(0), strict=True):
                if count:
                    raise InvalidData(message)


def listing(values: Sequence[object], most: int = 12) -> str:
    """Values for a message."""
    more = f" and {len(values) - most:,} more" * (len(values) > most)
    return ", ".join(map(repr, values[:most])) + more
