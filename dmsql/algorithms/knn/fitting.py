"""k nearest neighbours: a row gets the class, or the mean, of the training rows most like it."""

from typing import Any

from dmsql import arguments
from dmsql.algorithms import metric_space
from dmsql.algorithms.knn.model import ID, KNN, WEIGHTS, checked_k, identified
from dmsql.algorithms.knn.voters import Voters
from dmsql.algorithms.target import Target
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names
from dmsql.features import TARGET
from dmsql.syntax import fill


def knn_classifier(
    data: Data,
    features: Names,
    target: str,
    *,
    k: int = 5,
    weights: str = "uniform",
    metric: str = "euclidean",
    scale: str | None = "zscore",
    missing: str = "error",
    id: str | None = None,
    categorical: Names | None = None,
    ties: str = "nearest",
    seed: int = 0,
) -> KNN:
    """Predict a class by a vote of the k nearest rows.

    A tied vote goes to the class whose voters are nearer, or with `ties="random"` to one drawn
    from `seed`. `id` names the rows in `neighbors`.
    """
    by_lot = arguments.one_of("ties", ties, ("nearest", "random")) == "random"
    seed = arguments.whole_number("seed", seed, 0, 2**63 - 1)
    options = {"metric": metric, "scale": scale, "missing": missing, "categorical": categorical}
    return _fit(data, features, target, True, k, weights, id, seed if by_lot else None, options)


def knn_regressor(
    data: Data,
    features: Names,
    target: str,
    *,
    k: int = 5,
    weights: str = "uniform",
    metric: str = "euclidean",
    scale: str | None = "zscore",
    missing: str = "error",
    id: str | None = None,
    categorical: Names | None = None,
) -> KNN:
    """Predict a number as the mean of the k nearest rows. `id` names the rows in `neighbors`."""
    options = {"metric": metric, "scale": scale, "missing": missing, "categorical": categorical}
    return _fit(data, features, target, False, k, weights, id, None, options)


def _fit(
    data: Data,
    features: Names,
    target: str,
    classify: bool,
    k: int,
    weights: str,
    id: str | None,
    seed: int | None,
    options: dict[str, Any],
) -> KNN:
    arguments.whole_number("k", k)
    by_distance = arguments.one_of("weights", weights, WEIGHTS) == "distance"
    source = source_of(data)
    features, target = source.columns(features, "features"), source.column(target, "target")
    id = None if id is None else source.column(id, "id")
    # Only `neighbors` needs ids, so a warehouse table may do without.
    source, ids = (
        identified(source, id) if id or source.local else (source, fill("CAST(NULL AS BIGINT)"))
    )
    with metric_space.learn(
        source,
        features,
        caller="knn_classifier" if classify else "knn_regressor",
        target=target,
        numeric_target=not classify,
        carry={ID: ids},
        hold="always",
        **options,
    ) as (space, training):
        goal, rows = Target.learn(training.rows, target, classify), training.rows.collect()
    voters = Voters(space, goal, rows.drop(TARGET, ID), rows[TARGET], by_distance, seed)
    return KNN(checked_k(k, voters.rows), voters, rows[ID], id, target=goal)
