"""Tell a penguin's sex from its measurements: split, fit, tune, choose a cutoff, test, score."""

from pathlib import Path

import polars as pl

import dmsql

penguins = dmsql.table(Path(__file__).with_name("penguins.csv")).pl()
known, unknown = penguins.drop_nulls("sex"), penguins.filter(pl.col("sex").is_null())
features = ["species", "bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]

train, validation, test = known.dm.split((0.6, 0.2, 0.2), stratify="sex")
model = train.dm.knn_classifier(features, "sex", missing="impute").tune(validation)
print(model)

curve = model.predict(validation, probabilities=True).dm.cutoff_curve(
    "sex", "p_female", positive="female"
)
cutoff = curve.filter(pl.col("recall") >= 0.95)["cutoff"].max()
print(f"A cutoff of {cutoff:.2f} finds 95% of the females among the validation rows.")

print(model.evaluate(test, positive="female", cutoff=cutoff))
print(model.predict(unknown, positive="female", cutoff=cutoff).select(*features, "prediction"))
