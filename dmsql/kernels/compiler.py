"""The decorators that turn a Python loop into machine code on its first call."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile once, cache on disk, and run without the GIL."""
    return cast(F, numba.njit(function, nogil=True, cache=True, error_model="numpy"))


def inlined(function: F) -> F:
    """A small step that is compiled into each kernel that calls it."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))


def leaf(function: F) -> F:
    """A kernel that allocates nothing. It counts no references, so array views cost nothing."""
    options = {"nogil": True, "cache": True, "error_model": "numpy", "_nrt": False}
    return cast(F, numba.njit(function, forceinline=True, no_cfunc_wrapper=True, **options))
