"""The decorators that turn a Python loop into machine code on its first call."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from dmsql import progress

# Numba's cache watches only a kernel's own file, not the code it calls. So that an upgrade never
# runs stale machine code, each cached kernel is filed under a digest of them all.
_SOURCES = (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:12]

# Once glibc has freed a block this large, it reuses smaller ones rather than mapping fresh pages
# for each, which is up to a quarter of a kernel's time. The block itself is never touched.
np.empty(30 * 2**20, np.uint8)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile once, cache on disk, and run without the GIL."""
    return _cached(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A small step that is compiled into each kernel that calls it."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))


def leaf[F: Callable[..., Any]](function: F) -> F:
    """A kernel that allocates nothing. It counts no references, so array views cost nothing."""
    return _cached(function, _nrt=False, forceinline=True, no_cfunc_wrapper=True)


def _cached[F: Callable[..., Any]](function: F, **options: bool) -> F:
    function.__qualname__ += f"_{_DIGEST}"
    return cast(F, numba.njit(function, nogil=True, cache=True, error_model="numpy", **options))


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once why a first call is slow."""

    told = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].__module__.startswith(__package__)
        if ours and not self.told and progress.is_watched():
            self.told = True
            print("dmsql is compiling. This takes some seconds, the first time.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
