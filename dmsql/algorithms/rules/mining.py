"""Frequent itemsets and association rules."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import arguments, kernels
from dmsql.algorithms.rules.apriori import Itemsets, apriori
from dmsql.algorithms.rules.rows import BasketRows, as_lists
from dmsql.algorithms.rules.search import MAX_RESULTS, SIDES, Search, limit, share
from dmsql.arrays import Codes
from dmsql.engines.inputs import Data, source_of

if TYPE_CHECKING:
    from dmsql.kernels.rules import Wanted


_BLOCK = 2**16
_FEWER_RULES = ", or ask for fewer rules with min_confidence, max_consequent or consequent"
_TIES = ("lift", "count")
MEASURES = (  # In the order of the kernel that computes them.
    "count",
    "support",
    "confidence",
    "lift",
    "antecedent_support",
    "consequent_support",
    "leverage",
    "conviction",
)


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
    by_items = kernels.ordering.dictionary_fields(found.sets, len(found.names))
    order = kernels.ordering.order([kernels.ordering.descending(found.counts), *by_items])
    return pl.concat(_in_blocks(order, lambda block: _describe_itemsets(block, found)))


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
    held = [np.empty((3, 0), np.int32)]
    for batch in _derive(found, kernels.rules.Wanted(found.baskets, *thresholds), search):
        held.append(batch)
        total = sum(rules.shape[1] for rules in held)
        if min(total, top) > most:
            raise search.too_many(most, "rules", _FEWER_RULES)
        if total > top:
            held = [_best(np.hstack(held), found, by, top)]
    rules = _best(np.hstack(held), found, by, top)
    return pl.concat(_in_blocks(rules, lambda block: _describe_rules(block, found)))


def _in_dictionary_order(found: Itemsets) -> Itemsets:
    order = kernels.ordering.order(kernels.ordering.dictionary_fields(found.sets, len(found.names)))
    return found._replace(
        sets=kernels.sets.take(found.sets, order), counts=found.counts.take(order)
    )


def _derive(found: Itemsets, wanted: Wanted, search: Search) -> Iterator[Codes]:
    """The rules in batches, for as long as the work stays within its limit."""
    steps = len(found.sets.items) // 2  # Linking each set to its parts comes first.
    batches = kernels.rules.derive(found.sets, found.counts, found.sides, wanted)
    while steps <= search.most_candidates:
        if (derived := next(batches, None)) is None:
            return
        yield derived[0]
        steps += derived[1]
    raise search.too_many(search.most_candidates, "candidate rules", _FEWER_RULES)


def _measure(rules: Codes, found: Itemsets) -> dict[str, NDArray[Any]]:
    values = kernels.rule_measures.measure(found.counts.take(rules), found.baskets)
    return dict(zip(MEASURES, values, strict=True))


def _best(rules: Codes, found: Itemsets, by: str, top: int) -> Codes:
    """The first `top` by the measure, then by lift and count, then in dictionary order."""
    ordering = kernels.ordering

    def first(part: Codes) -> Codes:
        measures = _measure(part, found)
        fields = [ordering.descending(measures[name]) for name in dict.fromkeys([by, *_TIES])]
        return part.take(ordering.order([*fields, *part[:2].astype(np.uint64)])[:top], axis=1)

    if top < _BLOCK:  # The best of all are among the best of each block.
        rules = np.hstack(_in_blocks(rules, first))
    leading = np.concatenate(_in_blocks(rules, lambda block: _measure(block, found)[by]))
    parts = ordering.parts(ordering.descending(leading))
    ordered = kernels.threads.map_tasks(lambda part: first(rules.take(part, axis=1)), parts)
    return np.hstack(ordered)[:, :top]


def _describe_itemsets(chosen: NDArray[Any], found: Itemsets) -> pl.DataFrame:
    itemsets, counts = as_lists(found.sets, chosen, found.names), found.counts.take(chosen)
    return pl.DataFrame({"itemset": itemsets, "count": counts, "support": counts / found.baskets})


def _describe_rules(rules: Codes, found: Itemsets) -> pl.DataFrame:
    sides = [as_lists(found.sets, rules[at], found.names).alias(SIDES[at]) for at in range(2)]
    measures = [
        pl.Series(name, values, nan_to_null=name == "conviction")
        for name, values in _measure(rules, found).items()
    ]
    return pl.DataFrame([*sides, *measures])


def _in_blocks[T](columns: NDArray[Any], work: Callable[[NDArray[Any]], T]) -> list[T]:
    """On all cores, and with intermediate results that stay in the cache."""
    total = max(columns.shape[-1], 1)  # With no columns, there is still an empty result.
    return kernels.threads.map_blocks(lambda a, b: work(columns[..., a:b]), total, _BLOCK)
