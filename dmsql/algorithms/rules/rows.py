"""A table's basket and item columns, and the passage from items to codes and back."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from dmsql import kernels
from dmsql.arrays import Codes
from dmsql.engines.source import Source
from dmsql.errors import InvalidArgument
from dmsql.queries import rules as queries

if TYPE_CHECKING:
    from dmsql.kernels.sets import Sets


@dataclass(frozen=True)
class BasketRows:
    source: Source  # The columns `item` and, unless each row is a basket, `basket`.
    basket: str | None  # As the user's table spells it.
    dtype: pl.DataType  # Of one item.
    is_list: bool

    @classmethod
    def of(cls, source: Source, basket: str | None, item: str) -> BasketRows:
        item = source.column(item, "item")
        dtype = source.schema[item]
        is_list = isinstance(dtype, pl.List | pl.Array)
        inner: Any = dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype
        names = {"item": item}
        if basket is not None:
            names["basket"] = basket = source.column(basket, "basket")
        elif not is_list:
            raise InvalidArgument(
                f"basket can be None only if item is a list column, and {item!r} is not one."
            )
        if basket == item:
            raise InvalidArgument(f"basket and item must be two columns, but both are {item!r}.")
        for name, kind in [(item, inner), (basket, source.schema.get(basket or ""))]:
            if kind is not None and (kind.is_nested() or kind == pl.Object):
                raise InvalidArgument(f"{name!r} holds values of type {kind}. Use numbers or text.")
        columns = {role: source.plain(name) for role, name in names.items()}
        return cls(source.select(columns), basket, inner, is_list)

    @property
    def float_ids(self) -> bool:
        return self.basket is not None and self.source.schema["basket"].is_float()

    @property
    def gap_message(self) -> str:
        return (
            f"The basket column {self.basket!r} has gaps. "
            "Filter those rows out, or give them an id."
        )

    def long(self, source: Source) -> Source:
        rows = source.query(queries.long_rows(self.is_list, self.basket is not None))
        if self.is_list and self.dtype == pl.String:  # A list's items can have a collation too.
            return rows.with_columns({"item": rows.plain("item")})
        return rows

    def items(self, name: str, values: object) -> pl.Series:
        """The items that an argument lists, in a type that compares with the table's."""
        if isinstance(values, str) or not isinstance(values, Iterable):
            values = [values]
        with suppress(pl.exceptions.PolarsError, TypeError):
            given = plain(pl.Series(list(values), strict=False)).drop_nulls()
            items = given.cast(plain_type(self.dtype))
            if not (given.dtype.is_float() and items.dtype.is_integer() and (items != given).any()):
                return items
        raise InvalidArgument(
            f"{name} must hold items of the table's type, {self.dtype}, not {values!r:.200}."
        )


def plain_type(dtype: pl.DataType) -> pl.DataType:
    return pl.String() if dtype in (pl.Categorical, pl.Enum, pl.Null) else dtype


def plain(values: pl.Series) -> pl.Series:
    """Categories as text, NaN as missing, and -0.0 as 0.0, which Arrow would tell apart."""
    if values.dtype.is_float():
        return values.fill_nan(None).replace(0, 0)
    return values if values.dtype == (kind := plain_type(values.dtype)) else values.cast(kind)


def encode(values: pl.Series) -> tuple[Codes, pl.Series]:
    """Each value's place in a list of distinct values, which may hold others too. A gap is -1."""
    if values.dtype.is_integer() and not values.has_nulls() and values.dtype != pl.Int128:
        low, high = values.min(), values.max()
        if (
            isinstance(low, int)
            and isinstance(high, int)
            and high - low < min(len(values), 2**31 - 1)
        ):
            codes = np.empty(len(values), np.int32)
            numbers = values.to_numpy()
            wide = numbers.dtype if numbers.itemsize >= 4 else np.int32
            np.subtract(numbers, low, out=codes, dtype=wide, casting="unsafe")
            return codes, pl.Series(np.arange(high - low + 1, dtype=wide) + low).cast(values.dtype)
    encoded = _to_arrow(_portable(values)).dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy().copy(), pl.Series(encoded.dictionary)


def as_lists(sets: Sets, chosen: NDArray[Any], names: pl.Series) -> pl.Series:
    """The chosen sets as lists of names."""
    starts, codes = kernels.sets.take(sets, chosen)
    values = _portable(names).gather(pl.Series(codes.view(np.uint32)))
    lists = pl.Series(pa.LargeListArray.from_arrays(starts, _to_arrow(values)))
    return lists if values.dtype == names.dtype else lists.cast(pl.List(names.dtype))


def as_sets(lists: pl.Series, names: pl.Series | None = None) -> Sets:
    """A column of lists of codes, or of items that are among the sorted `names`."""
    starts = np.concatenate([[0], np.cumsum(lists.list.len().to_numpy(), dtype=np.int64)])
    codes = flatten(lists) if names is None else names.search_sorted(flatten(lists))
    return kernels.sets.Sets(starts, codes.to_numpy().astype(np.int32))


def flatten(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)


def prefix_tree(sets: Sets, width: int, stop_from: int) -> queries.PrefixTree:
    """Of sorted sets of codes under `width`. A walk may stop after `stop_from` items or more."""
    sizes, nodes, made, edges = sets.sizes, np.zeros(sets.total, np.int64), 1, {}
    for level in range(sizes.max(initial=0)):
        going = np.flatnonzero(sizes > level)
        taken = nodes[going] * width + sets.items[sets.starts[going] + level]
        steps, which = np.unique(taken, return_inverse=True)
        nodes[going] = made + which
        table = pl.DataFrame(
            {"step": steps, "node": np.arange(made, made + len(steps), dtype=np.int32)}
        )
        stop = pl.DataFrame([(-1, None)], table.schema, orient="row")
        edges[f"edges{level}"] = pl.concat([table, stop]) if level >= stop_from else table
        made += len(steps)
    return queries.PrefixTree(edges, width, nodes)


def _portable(values: pl.Series) -> pl.Series:
    """In a type that comes back from Arrow as it went."""
    return values.cast(pl.Decimal(38, 0)) if values.dtype == pl.Int128 else plain(values)


def _to_arrow(values: pl.Series) -> Any:
    return values.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
