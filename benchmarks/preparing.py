"""Splitting, removing outliers and translating, against scikit-learn, SciPy and pandas."""

import numpy as np
import polars as pl
from scipy import stats
from sklearn.model_selection import GroupShuffleSplit, train_test_split

import dmsql
from benchmarks import shapes
from benchmarks.job import Case, Family, Job


def _labelled(table, rng):
    rows = table.height
    return table.with_columns(y=rng.integers(3, size=rows), key=rng.integers(rows // 5, size=rows))


def _peer(key=None, stratify=None):
    def split(frame):
        if key:
            splitter = GroupShuffleSplit(1, test_size=0.3, random_state=0)
            return [frame[rows] for rows in next(splitter.split(frame, groups=frame[key]))]
        labels = frame[stratify].to_numpy() if stratify else None
        return train_test_split(frame, test_size=0.3, random_state=0, stratify=labels)

    return {"scikit-learn": split}


def _same_sizes(ours, theirs):
    """The shuffles differ, and scikit-learn takes its share of the keys, not of the rows."""
    return np.allclose([*map(len, ours)], [*map(len, theirs)], rtol=5 / len(ours[0]) ** 0.5)


def _split(rows, rng):
    table, shape = shapes.draw_points(rng, rows, cells=5 * 10**7)
    options = [{}, {"stratify": "y"}, {"key": "key"}][rng.integers(3)]
    named = "".join(f", {name} := '{column}'" for name, column in options.items())
    return Case(
        ", ".join([shape, *options]),
        _labelled(table, rng),
        lambda data: dmsql.split(data, **options),
        _peer(**options),
        _same_sizes,
        f"FROM dm_split('t'{named})",
    )


def _split_job(name, **options):
    def make():
        rng = np.random.default_rng(0)
        return _labelled(shapes.points(rng, 10**6, 10, "blobs"), rng)

    ours = {"df.dm": lambda frame: frame.dm.split(**options)}
    return Job(f"{name}, 1M x 12", make, ours, _peer(**options), _same_sizes, speedup=2)


def _outliers(rows, rng):
    table, shape = shapes.draw_points(rng, rows, cells=2 * 10**7)

    def peer(frame):
        values = frame.to_numpy()
        low, high = stats.quantile(values, np.array([[0.25], [0.75]]), axis=0)
        reach = 1.5 * (high - low)
        return frame.filter(((values >= low - reach) & (values <= high + reach)).all(axis=1))

    return Case(
        shape,
        table,
        lambda data: dmsql.remove_outliers(data, table.columns),
        {"SciPy": peer},
        lambda ours, theirs: ours.equals(theirs),
        f"FROM dm_remove_outliers('t', {table.columns})",
    )


def _translate(rows, rng):
    size = int(rng.choice([5, 200, 5000]))
    names = pl.Series([f"city {number}" for number in range(size)])
    lookup = pl.DataFrame({"city": names, "x": rng.random(size), "y": rng.random(size)})
    return Case(
        f"{size} values",
        pl.DataFrame({"city": names.gather(rng.integers(size, size=rows))}),
        lambda data: dmsql.translate(data, "city", lookup),
        {"pandas": lambda frame: frame.to_pandas().merge(lookup.to_pandas(), "left", "city")},
        lambda ours, theirs: np.array_equal(ours["x"], theirs["x"]),
    )


JOBS = [
    _split_job("Split"),
    _split_job("Stratified split", stratify="y"),
    _split_job("Split by key", key="key"),
]
GRID = [
    Family("split", _split, 500_000),
    Family("remove_outliers", _outliers, 200_000),
    Family("translate", _translate, 500_000),
]
