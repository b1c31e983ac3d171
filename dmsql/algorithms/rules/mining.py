"""Frequent itemsets and association rules."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import arguments, kernels
from dmsql.algorithms.rules.apriori import Itemsets, apriori
from dmsql.algorithms.rules.rows import BasketRows, as_lists
from dmsql.algorithms.rules.search import MAX_RESULTS, SIDES, Search, limit, share
from dmsql.engines.inputs import Data, source_of
from dmsql.expr import rules as formulas

if TYPE_CHECKING:
    from dmsql.kernels.sets import Codes

_BLOCK = 2**15
MEASURES = {
    "count": pl.col("xy"),
    "support": formulas.support_from_counts("xy", "n"),
    "confidence": formulas.confidence_from_counts("xy", "x"),
    "lift": formulas.lift_from_counts("xy", "x", "y", "n"),
    "antecedent_support": formulas.support_from_counts("x", "n"),
    "consequent_support": formulas.support_from_counts("y", "n"),
    "leverage": formulas.leverage_from_counts("xy", "x", "y", "n"),
    "conviction": formulas.conviction_from_counts("xy", "x", "y", "n"),
}


def frequent_itemsets(
    data: Data,
    basket: str | None,
    item: str,
    *,
    min_support: float = 0.01,
    min_count: int | None = None,
    max_size: int | None = None,
    kind: str = "all",
    max_results: int = MAX_RESULTS,
) -> pl.DataFrame:
    """The sets of items that enough baskets hold: `itemset, count, support`, commonest first.

    `item` may be a list column, and `basket` then None. `min_count` replaces `min_support`.
    A "closed" set has no superset that is as common, and a "maximal" one none that is frequent.
    """
    search = Search.of(min_support, min_count, max_size, limit("max_results", max_results), kind)
    found = apriori(BasketRows.of(source_of(data), basket, item), search)
    sets = kernels.sets
    order = sets.order(
        [sets.descending(found.counts), *sets.dictionary_fields(found.sets, len(found.names))]
    )
    return _in_blocks(order, lambda rows: _describe_itemsets(rows, found))


def association_rules(
    data: Data,
    basket: str | None,
    item: str,
    *,
    min_support: float = 0.01,
    min_count: int | None = None,
    min_confidence: float = 0.5,
    min_lift: float | None = None,
    max_size: int | None = None,
    max_consequent: int | None = None,
    antecedent: Iterable[object] | None = None,
    consequent: Iterable[object] | None = None,
    exclude: Iterable[object] | None = None,
    redundant: bool = True,
    top: int | None = None,
    by: str = "lift",
    max_results: int = MAX_RESULTS,
) -> pl.DataFrame:
    """The rules `antecedent -> consequent` that pass the thresholds, best first by `by`.

    `antecedent` and `consequent` list the items allowed on a side, and `exclude` those allowed on
    neither. `redundant=False` drops a rule if part of its antecedent is at least as confident.
    """
    rows = BasketRows.of(source_of(data), basket, item)
    given = {"antecedent": antecedent, "consequent": consequent, "exclude": exclude}
    listed = {name: rows.items(name, items) for name, items in given.items() if items is not None}
    most, top = limit("max_results", max_results), limit("top", top)
    search = Search.of(min_support, min_count, max_size, max(most, MAX_RESULTS), "all", **listed)
    arguments.one_of("by", by, MEASURES)
    thresholds = (
        share("min_confidence", min_confidence),
        0.0 if min_lift is None else arguments.number("min_lift", min_lift),
        limit("max_consequent", max_consequent),
        arguments.flag("redundant", redundant),
    )

    found = _in_dictionary_order(apriori(rows, search))
    wanted = kernels.rules.Wanted(found.baskets, *thresholds)
    batches, steps = [np.empty((0, 3), np.int32)], 0
    advice = ", or ask for fewer rules with min_confidence, max_consequent or consequent"
    for batch, work in kernels.rules.derive(found.sets, found.counts, found.sides, wanted):
        batches, steps = [*batches, batch], steps + work
        if sum(map(len, batches)) > top:
            batches = [_best(np.concatenate(batches), found, by, top)]
        if sum(map(len, batches)) > most:
            raise search.too_many(most, "rules", advice)
        if steps > search.most_candidates:
            raise search.too_many(search.most_candidates, "candidate rules", advice)
    rules = _best(np.concatenate(batches), found, by, top)
    return _in_blocks(rules, lambda rows: _describe_rules(rows, found))


def _in_dictionary_order(found: Itemsets) -> Itemsets:
    order = kernels.sets.order(kernels.sets.dictionary_fields(found.sets, len(found.names)))
    return found._replace(
        sets=kernels.sets.take(found.sets, order), counts=found.counts.take(order)
    )


def _measure(rules: "Codes", found: Itemsets, names: Iterable[str]) -> pl.DataFrame:
    counts = dict(zip(["x", "y", "xy"], found.counts.take(rules.T), strict=True))
    frame = pl.DataFrame({**counts, "n": np.full(len(rules), float(found.baskets))})
    return frame.select(**{name: MEASURES[name] for name in names})


def _best(rules: "Codes", found: Itemsets, by: str, top: int) -> "Codes":
    """The first `top` by the measure, then by lift and count, then in dictionary order."""
    measures = _in_blocks(rules, lambda rows: _measure(rows, found, [by, "lift", "count"]))
    fields = [kernels.sets.descending(measure.to_numpy()) for measure in measures]
    if len(rules) > top:
        near = np.flatnonzero(fields[0] <= np.partition(fields[0], top - 1)[top - 1])
        rules, fields = rules.take(near, axis=0), [field.take(near) for field in fields]
    order = kernels.sets.order([*fields, *rules.T[:2].astype(np.uint64, order="C")])
    return rules.take(order[:top], axis=0)


def _describe_itemsets(rows: NDArray[Any], found: Itemsets) -> pl.DataFrame:
    counts = pl.DataFrame({"count": found.counts.take(rows)})
    measures = counts.with_columns(support=formulas.support_from_counts("count", found.baskets))
    return measures.insert_column(0, as_lists(found.sets, rows, found.names).alias("itemset"))


def _describe_rules(rules: "Codes", found: Itemsets) -> pl.DataFrame:
    sides = {
        side: as_lists(found.sets, rules[:, place], found.names) for place, side in enumerate(SIDES)
    }
    return pl.DataFrame(sides).hstack(_measure(rules, found, MEASURES))


def _in_blocks(rows: NDArray[Any], describe: Callable[[Any], pl.DataFrame]) -> pl.DataFrame:
    """On all cores, and with intermediate columns that stay in the cache."""
    blocks = [rows[start : start + _BLOCK] for start in range(0, max(len(rows), 1), _BLOCK)]
    return pl.concat(kernels.threads.map_tasks(describe, blocks), rechunk=False)
