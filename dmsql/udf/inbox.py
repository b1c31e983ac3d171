"""Rows on their way from a query to a driver.

A query is issued a ticket, sends its rows under it a vector at a time, and calls the driver, which
redeems it. Gathering the rows in SQL, as lists, would need no state here, but three copies of them.

A query that stops halfway leaves its rows behind, until the next fit from the same `sender`, which
is a number for one `install`, or until that connection is garbage.
"""

import threading
from collections import defaultdict
from itertools import count, pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from dmsql.errors import InvalidData

ROW = "__dm_row"

_VECTORS = 64  # In a block. Joining them as they come frees their memory for the next.


class _Delivery:
    """The rows of one ticket. Each thread sends long runs of them, but in any order."""

    def __init__(self, sender: int, query: int) -> None:
        self.sender, self.query = sender, query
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


_TICKETS = count()
_waiting: dict[int, _Delivery] = {}  # By ticket.


def issue(senders: Any, queries: Any) -> Any:
    """The scalar function that gives tickets: several, if an option comes from an outer query."""
    sender, query = senders[0].as_py(), queries[0].as_py()
    discard(sender, but=query)
    issued = {next(_TICKETS): _Delivery(sender, query) for _ in senders}
    _waiting.update(issued)
    return pa.array(list(issued), pa.int64())


def receive(tickets: Any, cells: Any) -> Any:
    """The scalar function that takes rows, as structs. Its answer means nothing."""
    tickets, rows = tickets.to_numpy(), cells.chunk(0)
    if tickets.min() == tickets.max():
        _waiting[tickets[0]].add(rows)
    else:
        for ticket in np.unique(tickets):
            _waiting[ticket].add(rows.filter(tickets == ticket))
    return pa.nulls(len(rows), pa.bool_())


def redeem(receipt: pa.StructScalar) -> pl.DataFrame:
    """The table that was sent, in the types of the receipt's sample row."""
    delivery, types = _waiting.pop(receipt["ticket"].as_py()), receipt["sample"].type
    for field in types:
        if any(foreign in str(field.type) for foreign in ("interval", "union")):
            raise InvalidData(f"Polars has no type for the column {field.name!r}. Cast it first.")
    runs, empty = delivery.in_order(), _frame(pa.nulls(0, types))
    flat = {name: dtype for name, dtype in empty.schema.items() if not dtype.is_nested()}
    return pl.concat(runs).cast(pl.Schema(flat)) if runs else empty


def discard(sender: int, but: int | None = None) -> None:
    """Let go of the rows of a sender's queries, but for one."""
    for ticket, delivery in _waiting.copy().items():
        if delivery.sender == sender and delivery.query != but:
            _waiting.pop(ticket, None)


def _frame(rows: pa.StructArray) -> pl.DataFrame:
    return pl.DataFrame(pa.Table.from_struct_array(rows).drop_columns(ROW))
