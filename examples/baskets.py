"""From a till export (synthetic) to rules, sentences and recommendations."""

from pathlib import Path

import polars as pl

import dmsql

sales = dmsql.read_baskets(Path(__file__).with_name("baskets.csv"))
rules = sales.dm.association_rules(
    "basket", "item", min_support=0.02, max_consequent=1, redundant=False
)
print(*rules.head(3).dm.explain()["sentence"], sep="\n")

carts = pl.DataFrame({"cart": ["Ann", "Bo"], "items": [["tea", "scones"], ["pasta"]]})
print(carts.dm.recommend("cart", "items", rules, n=2))
