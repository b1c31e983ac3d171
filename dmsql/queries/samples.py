"""Samples that depend on the rows' values alone, so that no row order or engine changes them."""

import math
from collections.abc import Sequence

from dmsql import syntax
from dmsql.syntax import ROWS, Node, column, fill

KEY = "__dm_key"  # Spread evenly from 0 to 1. A row is drawn if this is below its chance.
CHANCE = "__dm_chance"
COPIES = "__dm_copies"

_PRIME = 2**31 - 1
_MULTIPLIER = 1_327_217_885  # The prime over the golden ratio, which parts neighbours best.


def key(values: Sequence[Node], magnitudes: Sequence[float], seed: int) -> Node:
    """A hash of numbers, given the most that each can be. `__dm_sample_key` is its twin in SQL.

    Each engine has its own hash and its own text for a double, but all multiply alike. The terms
    are whole and add up to less than 2^53, so their sum is exact in any order.
    """
    terms = [
        fill("floor(:x * :factor)", x=value, factor=_factor(position, magnitude))
        for position, (value, magnitude) in enumerate(zip(values, magnitudes, strict=True), 1)
    ]
    return fill(
        "CAST((CAST(:sum AS BIGINT) + :offset) % :prime * :multiplier % :prime AS DOUBLE) * :unit",
        sum=syntax.total(terms),
        offset=2**52 + seed % _PRIME,
        prime=_PRIME,
        multiplier=_MULTIPLIER,
        unit=1 / _PRIME,
    )


def _factor(position: int, magnitude: float) -> float:
    irregular = 1000 * math.sqrt(math.sqrt(position + 0.5))
    return (1 + irregular % 1) * 2.0**40 / max(magnitude, 1e-200)


def by_copies(names: Sequence[str], limit: int) -> Node:
    """The distinct rows that are drawn when each has the chances of all its copies."""
    return fill(
        f"SELECT :values, :measures FROM {ROWS} GROUP BY :values "
        "HAVING min(:key) < count(*) * min(:chance) LIMIT :limit",
        values=list(map(column, names)),
        measures={
            COPIES: fill("count(*)"),
            CHANCE: fill("count(*) * min(:chance)", chance=column(CHANCE)),
        },
        key=column(KEY),
        chance=column(CHANCE),
        limit=limit,
    )


def with_chances(group: str) -> Node:
    """The rows with their group's chance, from the input `__dm_chances`."""
    return fill(
        f"SELECT r.*, :chance FROM {ROWS} AS r JOIN __dm_chances AS c ON :own = :listed",
        chance=column(CHANCE, "c"),
        own=column(group, "r"),
        listed=column(group, "c"),
    )
