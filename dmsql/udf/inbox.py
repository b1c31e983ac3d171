"""Rows on their way from a query to a driver.

A query sends them a vector at a time, under a ticket, and then calls the driver with that ticket.
Gathering them in SQL, as lists, would need no state here, but would take three copies of them.
"""

import threading
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from dmsql.errors import InvalidData

ROW = "__dm_row"

_VECTORS = 64  # Are joined into a block as they come, so that the next reuse their memory.


class _Delivery:
    """The rows of one ticket. Each thread sends long runs of them, but in any order."""

    def __init__(self) -> None:
        self._blocks: list[pa.StructArray] = []
        self._vectors: dict[int, list[pa.StructArray]] = defaultdict(list)  # By thread.

    def add(self, rows: pa.StructArray) -> None:
        vectors = self._vectors[threading.get_ident()]
        vectors.append(rows)
        if len(vectors) == _VECTORS:
            self._blocks.append(pa.concat_arrays(vectors))
            vectors.clear()

    def in_order(self) -> list[pl.DataFrame]:
        rest = [pa.concat_arrays(vectors) for vectors in self._vectors.values() if vectors]
        runs = []
        for block in self._blocks + rest:
            numbers, frame = block.field(ROW).to_numpy(), _frame(block)
            edges = [0, *(np.flatnonzero(np.diff(numbers) != 1) + 1).tolist(), len(numbers)]
            runs += [(numbers[start], frame[start:stop]) for start, stop in pairwise(edges)]
        return [frame for _, frame in sorted(runs, key=lambda run: run[0])]


# By connection: its latest query, and that query's tickets. One that fails leaves its rows behind,
# until the connection's next fit or its end.
_waiting: dict[int, tuple[int, dict[int, _Delivery]]] = {}
_LOCK = threading.Lock()


def receive(*sent: Any) -> Any:
    """The scalar function that a query sends its rows to, as structs."""
    sender, query = sent[0][0].as_py(), sent[1][0].as_py()
    tickets, rows = sent[2].to_numpy(), sent[3].chunk(0)
    with _LOCK:
        if sender not in _waiting or _waiting[sender][0] != query:
            _waiting[sender] = query, {}
        deliveries = _waiting[sender][1]
    several = tickets.min() < tickets.max()  # If an option comes from an outer query's rows.
    for ticket in np.unique(tickets) if several else tickets[:1]:
        delivery = deliveries.setdefault(int(ticket), _Delivery())
        delivery.add(rows.filter(tickets == ticket) if several else rows)
    return pa.nulls(len(rows), pa.bool_())


def redeem(receipt: pa.StructScalar) -> pl.DataFrame:
    """The table that was sent. The receipt has a sample row, for the types of an empty one."""
    if not (count := receipt["count"].as_py()):
        return _frame(pa.nulls(0, receipt["sample"].type))
    _, deliveries = _waiting[receipt["sender"].as_py()]
    runs = deliveries.pop(receipt["ticket"].as_py(), _Delivery()).in_order()
    if sum(map(len, runs)) != count:
        raise InvalidData("This query repeats a fit but not its reading. Store the fit in a table.")
    return pl.concat(runs)


def discard(sender: int) -> None:
    _waiting.pop(sender, None)


def _frame(rows: pa.StructArray) -> pl.DataFrame:
    for field in rows.type:
        if any(foreign in str(field.type) for foreign in ("interval", "union")):
            raise InvalidData(f"Polars has no type for the column {field.name!r}. Cast it first.")
    return pl.DataFrame(pa.Table.from_struct_array(rows).drop_columns(ROW))
