"""The one thread pool that kernels run on. `NUMBA_NUM_THREADS` sets its size."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import numba


def count() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)


def map_tasks[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Results in the order of the tasks, or the error of the first that fails.

    The caller takes tasks too, so that short work never waits for a thread to wake.
    """
    pending = deque(enumerate(tasks))
    if len(pending) <= 1 or count() == 1:
        return [function(task) for _, task in pending]
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        with suppress(IndexError):  # None is left.
            while not errors:
                place, task = pending.popleft()
                try:
                    results[place] = function(task)
                except Exception as error:
                    errors[place] = error

    helpers = [_pool(count() - 1).submit(work) for _ in range(min(count(), len(pending)) - 1)]
    try:
        work()
    finally:
        pending.clear()  # After Ctrl-C, the helpers stop too.
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[place] for place in range(len(results))]


def map_blocks[R](function: Callable[[int, int], R], total: int, size: int) -> list[R]:
    """Call `function(start, stop)` on each block of `range(total)`.

    The size is the caller's and not one a thread, so that sums do not depend on the thread count.
    """
    return map_tasks(lambda start: function(start, min(start + size, total)), range(0, total, size))


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="dmsql")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.
