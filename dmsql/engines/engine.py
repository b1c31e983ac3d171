"""What dmsql needs from a database."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from typing import ClassVar, TypeVar

import polars as pl

from dmsql.engines.dialect import Dialect

LOCAL_MEMORY = 2 * 10**9
WAREHOUSE_MEMORY = 256 * 10**6

T = TypeVar("T")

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

    def with_arrays(self, keys: int, sums: int) -> "Engine | None":
        """This engine, if it can feed one scan to several GROUP BYs that need no hash table.

        Each groups by `n % k`, where k is at most `keys`. Together they keep `sums` sums.
        """
        return None

    def standalone(self, sql: str) -> str:
        """The query as the user could run it."""
        return sql


def cancellable(work: Callable[[], T], cancel: Callable[[], object]) -> T:
    """Run a query on a thread of its own, so that Ctrl-C reaches this one and can cancel it."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    try:
        threading.Thread(target=run).start()  # A pool loses a thread whose start is interrupted.
        return outcome.result()
    except KeyboardInterrupt:
        while not (outcome.cancel() or outcome.done()):
            cancel()  # Again and again, since the query may not have reached the engine yet.
            wait([outcome], timeout=0.1)
        raise
