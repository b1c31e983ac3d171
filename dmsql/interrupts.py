"""Ctrl-C, or whatever another signal's handler raises, must leave a connection as it was.

Only the main thread gets those, so long work runs on another.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

_PATIENCE = 0.2  # Seconds for a query to end by itself. A cancel can abort the user's transaction.


def cancellable[T](work: Callable[[], T], cancel: Callable[[], object]) -> T:
    """Run a query or a kernel. After an interrupt, it has either ended or will never begin."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    try:
        threading.Thread(target=run).start()  # A pool loses a thread whose start is interrupted.
        while wait([outcome], 0.1).not_done:
            pass  # Importing Polars makes a wait with no end deaf to Ctrl-C.
        return outcome.result()
    finally:
        while not (outcome.cancel() or outcome.done()):
            with suppress(KeyboardInterrupt):  # Nothing can be undone on a busy connection.
                if wait([outcome], _PATIENCE).not_done:
                    cancel()  # Again and again: the query may not have reached the engine yet.


def uninterrupted[T](work: Callable[[], T]) -> T:
    """The same for a step that must not be cancelled."""
    return cancellable(work, lambda: None)


@contextmanager
def bracketed[T](begin: Callable[[], T], end: Callable[[T], object]) -> Iterator[T]:
    """Two short steps that no interrupt cuts in two. `end` runs once, on what `begin` gave."""
    opened: list[T] = []
    try:
        uninterrupted(lambda: opened.append(begin()))
        yield opened[0]
    finally:
        try:
            if opened:
                uninterrupted(lambda: end(opened.pop()))
        finally:
            if opened:  # The interrupt came before the thread had started.
                end(opened.pop())
