"""From the penguins as saved, gaps and all, to named segments."""

from pathlib import Path

import polars as pl

import dmsql

penguins = dmsql.table(Path(__file__).with_name("penguins.csv")).pl()
features = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]

choices = penguins.dm.elbow(features, missing="impute")
model = penguins.dm.kmeans(features, k=choices.filter("chosen")["k"].item(), missing="impute")
print(model)

names = {1: "small, short bill", 2: "heavy, long flippers", 3: "long, deep bill"}
named = model.predict(penguins).with_columns(segment=pl.col("cluster").replace_strict(names))
print(named.group_by("segment", "species").len().sort("segment", "species"))
