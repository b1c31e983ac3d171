"""`dm_knn_classify`, `dm_knn_regress` and `dm_knn_tuning`: a fit and its use in one call."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import polars as pl

from dmsql import arguments
from dmsql.algorithms.knn.fitting import knn_classifier, knn_regressor
from dmsql.algorithms.knn.model import KS
from dmsql.engines.inputs import source_of
from dmsql.errors import ContinuousTarget
from dmsql.udf.entry import Entry, Like

type Function = Callable[..., pl.DataFrame]

_PREDICTION = "__dm_prediction"
_TUNING = {"k": pl.Int64, "accuracy": pl.Float64, "rmse": pl.Float64, "chosen": pl.Boolean}


def _with_options_of(fit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` as those of the fit, for the macro to declare."""

    def declare(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        taken = {"id", *signature.parameters}
        options = [p for p in inspect.signature(fit).parameters.values() if p.name not in taken]
        function.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
        return function

    return declare


@_with_options_of(knn_classifier)
def _classify(
    data: pl.DataFrame,
    train: pl.DataFrame,
    features: list[str],
    target: str,
    *,
    probabilities: bool = False,
    positive: object = None,
    cutoff: float | None = None,
    name: str = "prediction",
    **options: Any,
) -> pl.DataFrame:
    """SQL fixes its columns before it sees a class, so the probabilities come as one map."""
    model = knn_classifier(train, features, target, **options)
    labels = model.target.labels
    assert labels is not None
    texts = labels.cast(pl.String).to_list()
    if positive is not None and str(positive) in texts:  # To SQL, '1' is as good as 1.
        positive = labels[texts.index(str(positive))]
    request = model._request(_PREDICTION, probabilities, positive, cutoff)
    request = replace(
        request, probabilities={f"__dm_{n}": n for n in request.probabilities.values()}
    )
    scored = model._score(source_of(data), request).collect()
    prediction, shares = pl.col(_PREDICTION), [pl.col(each) for each in request.probabilities]
    if not shares:
        return scored.select(prediction=prediction, probability=None, probabilities=None)
    pairs = [pl.struct(key=pl.lit(t), value=s) for t, s in zip(texts, shares, strict=True)]
    return scored.select(
        prediction=prediction,
        probability=pl.max_horizontal(shares)
        if request.positive is None
        else shares[request.positive],
        probabilities=pl.when(prediction.is_not_null()).then(pl.concat_list(pairs)),
    )


@_with_options_of(knn_regressor)
def _regress(
    data: pl.DataFrame,
    train: pl.DataFrame,
    features: list[str],
    target: str,
    *,
    name: str = "prediction",
    **options: Any,
) -> pl.DataFrame:
    scored = knn_regressor(train, features, target, **options).predict(data, name=_PREDICTION)
    return pl.DataFrame({"prediction": scored[_PREDICTION]})


@_with_options_of(knn_classifier)
def _tuning(
    data: pl.DataFrame,
    train: pl.DataFrame,
    features: list[str],
    target: str,
    *,
    k: Iterable[int] = KS,
    by: str | None = None,
    **options: Any,
) -> pl.DataFrame:
    """With no `by`, the target counts as classes unless it looks continuous."""
    model = None
    if arguments.one_of("by", by, ("accuracy", "rmse", None)) != "rmse":
        with nullcontext() if by else suppress(ContinuousTarget):
            model = knn_classifier(train, features, target, k=1, **options)
    if model is None:
        del options["ties"], options["seed"]
        model = knn_regressor(train, features, target, k=1, **options)
    tuning = model.tune(data, k=k).tuning
    assert tuning is not None
    return pl.concat([pl.DataFrame(schema=_TUNING), tuning], how="diagonal")


_TRAIN = {"train": ["features", "target"]}

ENTRIES = [
    Entry(
        "dm_knn_classify",
        _classify,
        {"source": ["features"], **_TRAIN},
        {
            "prediction": Like.column("target", "train"),
            "probability": pl.Float64,
            "probabilities": pl.Map(pl.String, pl.Float64),
        },
        "The rows plus the class that their k nearest training rows vote for. "
        "Example: FROM dm_knn_classify('new_customers', 'customers', ['age', 'income'], 'bought')",
        appends="if(probabilities, [name, 'probability', 'probabilities'], [name])",
    ),
    Entry(
        "dm_knn_regress",
        _regress,
        {"source": ["features"], **_TRAIN},
        {"prediction": pl.Float64},
        "The rows plus the mean target of their k nearest training rows. "
        "Example: FROM dm_knn_regress('for_sale', 'sold', ['age', 'km'], 'price', k := 7)",
        appends="[name]",
    ),
    Entry(
        "dm_knn_tuning",
        _tuning,
        {"source": ["features", "target"], **_TRAIN},
        _TUNING,
        "The accuracy or RMSE of each k on validation rows, with the best one chosen. "
        "Example: FROM dm_knn_tuning('validation', 'train', ['age', 'income'], 'bought')",
    ),
]
