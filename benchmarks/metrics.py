"""The metrics tables, against scikit-learn."""

from functools import partial

import numpy as np
import polars as pl
from sklearn import metrics

import dmsql
from benchmarks.job import Case, Family, Job


def _classes(rows, rng, name="classification_metrics", classes=None):
    count = classes or int(rng.choice([2, 5, 30]))
    actual = rng.integers(count, size=rows)
    guess = np.where(rng.random(rows) < 0.8, actual, rng.integers(count, size=rows))
    if name == "confusion_matrix":
        peer, column, pick = metrics.confusion_matrix, "count", np.ravel
    else:
        peer = partial(metrics.precision_recall_fscore_support, average=None)
        column, pick = "f1", lambda found: found[2]
    return Case(
        f"{count} classes",
        pl.DataFrame({"y": actual, "guess": guess}),
        lambda data: getattr(dmsql, name)(data, "y", "guess"),
        {"scikit-learn": lambda frame: peer(*_arrays(frame))},
        lambda ours, theirs: np.allclose(ours[column], pick(theirs)),
        f"FROM dm_{name}('t', 'y', 'guess')",
    )


def _amounts(rows, rng):
    actual = rng.lognormal(3, 1, rows)
    scores = {
        "mae": metrics.mean_absolute_error,
        "mape": lambda *pair: 100 * metrics.mean_absolute_percentage_error(*pair),
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
    }
    return Case(
        "heavy tails",
        pl.DataFrame({"y": actual, "guess": actual + rng.normal(size=rows)}),
        lambda data: dmsql.regression_metrics(data, "y", "guess"),
        {"scikit-learn": lambda frame: [score(*_arrays(frame)) for score in scores.values()]},
        lambda ours, theirs: np.allclose(ours.select(list(scores)).row(0), theirs, rtol=1e-9),
        "FROM dm_regression_metrics('t', 'y', 'guess')",
    )


def _probabilities(rows, rng, digits=None):
    digits = digits or int(rng.choice([2, 15]))
    probability = rng.beta(1, 3, rows).round(digits)
    return Case(
        f"{digits} digits",
        pl.DataFrame({"y": rng.random(rows) < probability, "p": probability}),
        lambda data: dmsql.cutoff_curve(data, "y", "p", positive=True),
        {"scikit-learn": lambda frame: metrics.precision_recall_curve(*_arrays(frame))},
        lambda ours, theirs: np.allclose(ours["precision"], theirs[0][:-1]),
        "FROM dm_cutoff_curve('t', 'y', 'p', positive := true)",
    )


def _arrays(frame):
    return [values.to_numpy() for values in frame]


def _job(name, draw):
    case = draw(10, np.random.default_rng(0))
    return Job(
        f"{name}, 10M rows",
        lambda: draw(10**7, np.random.default_rng(0)).table,
        {"df.dm": case.ours},
        case.peers,
        case.agree,
        speedup=5,
    )


_confusion = partial(_classes, name="confusion_matrix")

JOBS = [
    _job("Confusion matrix", partial(_confusion, classes=5)),
    _job("Classification metrics", partial(_classes, classes=5)),
    _job("Regression metrics", _amounts),
    _job("Cutoff curve", partial(_probabilities, digits=15)),
]
GRID = [
    Family("confusion_matrix", _confusion, 1_000_000),
    Family("classification_metrics", _classes, 1_000_000),
    Family("regression_metrics", _amounts, 1_000_000),
    Family("cutoff_curve", _probabilities, 500_000),
]
