"""Putting rules to use: in words, and as recommendations."""

import numpy as np
import polars as pl

from dmsql import arguments
from dmsql.algorithms.rules.rows import BasketRows, as_sets, flatten, plain_type, prefix_tree
from dmsql.algorithms.rules.search import SIDES
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Rows, Source
from dmsql.errors import InvalidArgument, InvalidData
from dmsql.queries import rules as queries
from dmsql.syntax import column

_MEASURES = ("confidence", "lift")


def explain(rules: Data) -> pl.DataFrame:
    """The rules, each with a `sentence` that says it in plain words."""
    frame = source_of(rules).collect()
    sentences = source_of(_read_rules(source_of(frame))).query(queries.sentences()).collect()
    return frame.with_columns(sentences)


def recommend(data: Data, basket: str | None, item: str, rules: Data, *, n: int = 3) -> Rows:
    """For each basket, the `n` best items that it lacks, by confidence and then lift.

    The result is `basket, rank, item, antecedent, confidence, lift`, in the order of the baskets'
    ids. A basket that no rule applies to has no rows.
    """
    n, source = arguments.whole_number("n", n), source_of(data)
    rows = BasketRows.of(source, basket, item)
    if basket is None:
        rows = BasketRows.of(rows.source.numbered("basket", instead="basket"), "basket", "item")
    given = _read_rules(source_of(rules))
    dtype = flatten(given["consequent"]).dtype if given.height else rows.dtype
    if (plain_type(dtype) == pl.String) != (plain_type(rows.dtype) == pl.String):
        raise InvalidArgument(
            f"The rules are about items of type {dtype}, but the baskets hold {rows.dtype}. "
            "Cast the item column to match."
        )
    offers = _offers(given.cast(dict.fromkeys(SIDES, pl.List(plain_type(dtype)))))

    names = pl.concat([flatten(offers["antecedent"]), offers["item"]]).unique().sort()
    codes = pl.DataFrame({"item": names, "code": np.arange(len(names), dtype=np.int32)})
    antecedents = as_sets(offers["antecedent"], names)
    tree = prefix_tree(antecedents, len(names), stop_from=1)
    links = offers.select(
        "offer",
        node=tree.nodes.astype(np.int32),
        code=names.search_sorted(offers["item"]).cast(pl.Int32),
    )

    checked = rows.source.refusing({rows.gap_message: queries.no_basket(rows.float_ids)})
    baskets = rows.long(checked).query(queries.coded(1), codes=codes)
    best = baskets.query(queries.best_offers(tree, n), offers=links, reasons=offers, **tree.edges)
    result = best.result()
    if isinstance(result, pl.DataFrame | pl.LazyFrame):  # SQL lacks some types, such as UInt8.
        types = {
            "basket": rows.source.schema["basket"],
            "item": dtype,
            "antecedent": pl.List(dtype),
        }
        return result.cast(pl.Schema(types))
    return result


def _read_rules(source: Source) -> pl.DataFrame:
    """The columns that say what a rule is, from any table that has them."""
    names = {name: source.column(name, "rules") for name in SIDES + _MEASURES}
    for name, found in names.items():
        dtype = source.schema[found]
        if not (dtype == pl.List if name in SIDES else dtype.is_numeric()):
            raise InvalidData(
                f"rules: {found!r} must hold {'lists of items' if name in SIDES else 'numbers'}, "
                f"not {dtype}. Pass a result of association_rules; Parquet keeps its lists."
            )
    rules = source.select({name: column(found) for name, found in names.items()}).collect()
    rules = rules.with_columns(pl.col(_MEASURES).cast(pl.Float64).fill_nan(None))
    sides = pl.col(SIDES).list
    gaps = pl.any_horizontal(
        pl.all().is_null(), sides.len() == 0, sides.len() > sides.drop_nulls().list.len()
    )
    if count := rules.select(gaps.sum()).item():
        raise InvalidData(f"{count:,} of the rules have a gap or an empty side. Filter them out.")
    return rules


def _offers(rules: pl.DataFrame) -> pl.DataFrame:
    """A row for each item that an antecedent suggests, numbered from the best."""
    antecedent = pl.col("antecedent").list
    offers = rules.select(antecedent.unique().list.sort(), *_MEASURES, item="consequent")
    keys = [*_MEASURES, "item", antecedent.len(), "antecedent"]
    offers = (
        offers.explode("item", empty_as_null=False)
        .sort(keys, descending=[True, True, False, False, False])
        .unique(["antecedent", "item"], keep="first", maintain_order=True)
        .with_columns(offer=pl.int_range(pl.len(), dtype=pl.Int32))
    )
    # An offer can never win if a better one for its item asks for one item less. On dense baskets
    # that is most of them.
    rest = antecedent.head(pl.col("place")).list.concat(antecedent.slice(pl.col("place") + 1))
    beaten = (
        offers.with_columns(place=pl.int_ranges(antecedent.len()))
        .explode("place", empty_as_null=False)
        .select(rest, "item", longer="offer")
        .join(offers, on=["antecedent", "item"])
        .filter(pl.col("offer") < pl.col("longer"))
    )
    return offers.filter(~pl.col("offer").is_in(beaten["longer"].implode()))
