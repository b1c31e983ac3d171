"""Synthetic tables of the kinds that flatter or trouble an algorithm."""

import numpy as np
import polars as pl

KINDS = ["blobs", "heavy tails", "no structure", "duplicates", "sorted"]
WIDTHS = [2, 3, 5, 8, 12, 20, 35, 50, 100]


def points(rng, rows, width, kind, groups=8):
    """A frame with the columns f0, f1, ..."""
    if kind == "no structure":
        values = rng.random((width, rows))
    else:
        centers = rng.normal(scale=4, size=(width, groups))
        noise = rng.standard_t(3, (width, rows)) if kind == "heavy tails" else None
        values = centers[:, rng.integers(groups, size=rows)]
        values += rng.normal(size=(width, rows)) if noise is None else noise
    if kind == "duplicates":
        values = values[:, rng.integers(max(rows // 20, 50), size=rows)]
    if kind == "sorted":
        values = values[:, np.argsort(values[0])]
    return pl.DataFrame({f"f{position}": column for position, column in enumerate(values)})


def draw_points(rng, rows, widths=WIDTHS, cells=10**8):
    """A frame of a random width and kind, with at most `cells` values, and a description."""
    width = int(rng.choice([w for w in widths if w * rows <= cells] or widths[:1]))
    kind = str(rng.choice(KINDS))
    return points(rng, rows, width, kind), f"{width} wide, {kind}"
