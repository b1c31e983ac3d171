"""The one thread pool that kernels run on. `NUMBA_NUM_THREADS` sets its size."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")


def count() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)


def map_tasks(function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Results in the order of the tasks. A task must not map tasks of its own."""
    tasks = list(tasks)
    if len(tasks) <= 1 or count() == 1:
        return [function(task) for task in tasks]
    return list(_pool(count()).map(function, tasks))


def map_blocks(function: Callable[[int, int], R], total: int, size: int) -> list[R]:
    """Call `function(start, stop)` on each block of `range(total)`.

    The size is the caller's and not one a thread, so that sums do not depend on the thread count.
    """
    return map_tasks(lambda start: function(start, min(start + size, total)), range(0, total, size))


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="dmsql")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.
