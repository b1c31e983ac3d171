"""A progress bar for long work, on a terminal or in a notebook. Anywhere else, silence."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

lazy from tqdm import tqdm

_DELAY = 2.0  # Seconds of work before a bar appears.


class Bar(Protocol):
    def update(self, n: float = 1, /) -> object: ...


class _Silent:
    def update(self, n: float = 1, /) -> None:
        pass


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def bar(name: str, total: float | None = None) -> Iterator[Bar]:
    if not is_watched():
        yield _Silent()
        return
    with tqdm(desc=name, total=total, delay=_DELAY, leave=False, unit="") as shown:
        yield shown
