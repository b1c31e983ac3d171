"""Rules, segments and a tested prediction, on synthetic baskets and the Palmer penguins."""

from pathlib import Path

import polars as pl

import dmsql

HERE = Path(__file__).parent
pl.Config(tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True, float_precision=2)

print("What sells together?\n")
sales = dmsql.read_baskets(HERE / "baskets.csv")
rules = sales.dm.association_rules("basket", "item", min_support=0.03, max_size=2, top=4)
print(*rules.dm.explain()["sentence"], sep="\n")

print("\nWhich kinds of penguin are there?\n")
penguins = dmsql.table(HERE / "penguins.csv").pl()
sizes = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
print(penguins.dm.kmeans(sizes, k=3, missing="impute"))

print("\nWhich species is this one?\n")
train, test = penguins.dm.split(stratify="species")
tree = train.dm.decision_tree([*sizes, "island", "sex"], "species")
print(tree)
print(f"\nOn {len(test)} penguins that the tree never saw:")
print(tree.evaluate(test))
