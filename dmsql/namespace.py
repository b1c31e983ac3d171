"""`df.dm.f(...)` is exactly `dmsql.f(df, ...)`, on a DataFrame and on a LazyFrame."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import polars as pl


class Namespace:
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame


def register(*functions: Callable[..., Any]) -> None:
    for function in functions:
        setattr(Namespace, function.__name__, _delegate(function))
    pl.api.register_dataframe_namespace("dm")(Namespace)
    pl.api.register_lazyframe_namespace("dm")(Namespace)


def _delegate(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def method(self: Namespace, *arguments: Any, **options: Any) -> Any:
        return function(self._frame, *arguments, **options)

    return method
