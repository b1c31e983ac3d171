"""The two mining macros, moved onto the driver."""

import polars as pl

from dmsql.algorithms.rules.mining import MEASURES, association_rules, frequent_itemsets
from dmsql.udf.entry import Entry, Like

# Going two deep unnests a list column and leaves any other.
_ITEMS = Like(
    "(SELECT [__dm_one] FROM (SELECT unnest([__dm_items], max_depth := 2) AS __dm_one "
    'FROM (SELECT COLUMNS(["item"]) AS __dm_items FROM __dm_source_rows LIMIT 0)))',
    is_list=True,
)
_TABLES = {"source": ["basket", "item"]}

ENTRIES = [
    Entry(
        "dm_frequent_itemsets",
        frequent_itemsets,
        _TABLES,
        {"itemset": _ITEMS, "count": pl.Int64, "support": pl.Float64},
        "The sets of items that at least min_support of the baskets hold, commonest first. "
        "Example: FROM dm_frequent_itemsets('sales', 'basket', 'item', kind := 'closed')",
    ),
    Entry(
        "dm_association_rules",
        association_rules,
        _TABLES,
        {"antecedent": _ITEMS, "consequent": _ITEMS}
        | {name: pl.Int64 if name == "count" else pl.Float64 for name in MEASURES},
        "Rules antecedent -> consequent that pass the thresholds, best first. "
        "Example: FROM dm_association_rules('sales', 'basket', 'item', consequent := ['jam'])",
    ),
]
