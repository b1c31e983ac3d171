"""Checks of the options that users pass."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from dmsql.errors import InvalidArgument


def one_of[T](name: str, value: T, choices: Collection[T]) -> T:
    if value not in list(choices):
        raise InvalidArgument(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
        )
    return value


def flag(name: str, value: object) -> bool:
    return bool(one_of(name, value, (True, False)))


def whole_number(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    """`value` as an int from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InvalidArgument(f"{name} must be a whole number {_span(low, high)}, not {value!r}.")
    return int(value)


def number(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`, both included."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not (math.isfinite(value) and low <= float(value) <= high)
    ):
        raise InvalidArgument(f"{name} must be a number {_span(low, high)}, not {value!r}.")
    # A float32 0.07 means 0.07, though its bits say a little more.
    return float(str(value) if isinstance(value, np.floating) else value)


def _span(low: float, high: float) -> str:
    return f"of {low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
