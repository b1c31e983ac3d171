"""Predict a penguin's weight: tune k-NN and a tree, keep the better, and test it once."""

from pathlib import Path

import dmsql

penguins = dmsql.table(Path(__file__).with_name("penguins.csv")).pl().drop_nulls("body_mass_g")
features = ["species", "sex", "bill_length_mm", "bill_depth_mm", "flipper_length_mm"]

train, validation, test = penguins.dm.split((0.6, 0.2, 0.2))
knn = train.dm.knn_regressor(features, "body_mass_g", missing="impute").tune(validation)
tree = train.dm.regression_tree(features, "body_mass_g", complexity=0).tune(validation)

model = min(knn, tree, key=lambda each: each.tuning["rmse"].min())
print(model)
print(model.evaluate(test))
print(model.predict(test).select("species", "sex", "body_mass_g", "prediction").head())
