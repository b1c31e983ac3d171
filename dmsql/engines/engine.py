"""What dmsql needs from a database."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

import polars as pl

from dmsql.engines.dialect import Dialect

LOCAL_MEMORY = 2 * 10**9
WAREHOUSE_MEMORY = 256 * 10**6

log = logging.getLogger("dmsql")


class Engine(ABC):
    """Runs SQL in its own dialect. Every failure is a `dmsql.Error`."""

    dialect: ClassVar[Dialect]
    local: ClassVar[bool] = False  # In this process, with rows that have an order.

    @abstractmethod
    def describe(self, sql: str) -> dict[str, pl.DataType]:
        """The columns of a query, without running it."""

    @abstractmethod
    def fetch(self, sql: str) -> pl.DataFrame:
        """All the rows of a query."""

    @abstractmethod
    def batches(self, sql: str, rows: int) -> Iterator[pl.DataFrame]:
        """The rows of a query, at most `rows` at a time."""

    @abstractmethod
    def save(self, sql: str, name: Sequence[str], overwrite: bool) -> None:
        """Store the rows of a query as a table, whose name is in quoted parts."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[bool]:
        """Let the queries inside see one state of the data. Yields whether they really will."""

    def with_arrays(self, keys: int, sums: int) -> Engine | None:
        """This engine, if it can feed one scan to several GROUP BYs that need no hash table.

        Each groups by `n % k`, where k is at most `keys`. Together they keep `sums` sums.
        """
        return None

    def standalone(self, sql: str) -> str:
        """The query as the user could run it."""
        return sql
