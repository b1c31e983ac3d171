"""Work on the user's SparkSession: off the main thread, cancellable, and with its errors told."""

import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

lazy from py4j.protocol import Py4JError
lazy from pyspark import inheritable_thread_target
lazy from pyspark.errors import PySparkException

from dmsql.errors import EngineError
from dmsql.interrupts import cancellable

SETTINGS = {
    # Java only interprets a longer method, which makes a pass five times as slow.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Groups past the first 2 ** 16 would go to a slower table, and a deep tree has many.
    "spark.sql.codegen.aggregate.fastHashMap.capacityBit": "19",
}
# With a new thread for each result, glibc would keep the freed memory of many.
_THREADS = ThreadPoolExecutor(64, thread_name_prefix="dmsql-spark")


class Jobs:
    """Jobs under one tag, by which Ctrl-C cancels them.

    PySpark's own handler fails on a thread that waits for Java, and a notebook replaces it.
    """

    def __init__(self, session: Any) -> None:
        self._session, tag = session, f"dmsql-{uuid.uuid4()}"
        # A session's tags reach across threads only under Spark Connect, which has no context.
        context = getattr(session, "sparkContext", None)
        if context and context._jsc is None:  # There is no public way.
            raise EngineError("Spark: this session has been stopped.")
        self._tag = partial(context.addJobTag if context else session.addTag, tag)
        self._cancel = partial(context.cancelJobsWithTag if context else session.interruptTag, tag)

    def run[T](self, work: Callable[[], T]) -> T:
        def tagged() -> T:
            self._tag()
            try:
                with self._tuned():
                    return work()
            finally:
                self._session.clearTags()  # This thread's, which will serve other work.

        with _reporting():
            in_users_group: Callable[[], T] = inheritable_thread_target(self._session)(tagged)
            return cancellable(lambda: _THREADS.submit(in_users_group).result(), self._cancel)

    @contextmanager
    def _tuned(self) -> Iterator[None]:
        """With those of the settings that the user has not chosen."""
        settings = self._session.conf
        with ExitStack() as afterwards:
            for name, value in SETTINGS.items():
                if settings.get(name, None) is None:
                    afterwards.callback(settings.unset, name)
                    settings.set(name, value)
            yield


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError, OSError) as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # It came while py4j was talking.
            raise KeyboardInterrupt from None
        message = str(error)
        if "thrown in awaitResult" in message:
            message = message.partition("\nCaused by: ")[2] or message
        # What follows the message is the query plan, and then Java's stack.
        message = message.partition("\n\tat ")[0].partition(";\n")[0]
        raise EngineError(f"Spark: {message.strip()[:500]}") from None
