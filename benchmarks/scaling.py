"""Scaling and filling, against scikit-learn."""

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import dmsql
from benchmarks import shapes
from benchmarks.job import Case, Family


def _normalize(rows, rng):
    table, shape = shapes.draw_points(rng, rows, cells=5 * 10**7)
    method = str(rng.choice(["zscore", "minmax"]))
    peer = StandardScaler if method == "zscore" else MinMaxScaler
    correction = np.sqrt(rows / (rows - 1)) if method == "zscore" else 1  # It divides by n.
    return Case(
        f"{shape}, {method}",
        table,
        lambda data: dmsql.normalize(data, table.columns, method=method),
        {"scikit-learn": lambda frame: peer().fit_transform(frame.to_numpy())},
        lambda ours, theirs: np.allclose(ours.to_numpy() * correction, theirs),
        f"FROM dm_normalize('t', {table.columns}, method := '{method}')",
    )


def _impute(rows, rng):
    table, shape = shapes.draw_points(rng, rows, cells=2 * 10**7)
    table = table.select(
        pl.when(pl.Series(rng.random(rows) > 0.1)).then(name) for name in table.columns
    )
    return Case(
        shape,
        table,
        lambda data: dmsql.imputer(data, table.columns).transform(data),
        {"scikit-learn": lambda t: SimpleImputer(strategy="median").fit_transform(t.to_numpy())},
        lambda ours, theirs: np.allclose(ours.to_numpy(), theirs),
        f"WITH m AS (FROM dm_imputer('t', {table.columns})) FROM dm_transform('t', 'm')",
    )


GRID = [Family("normalize", _normalize, 500_000), Family("imputer", _impute, 200_000)]
