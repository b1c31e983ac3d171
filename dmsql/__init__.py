"""Classical data mining where the data already is."""

import importlib
from typing import TYPE_CHECKING

from dmsql import expr, namespace
from dmsql.algorithms.cleaning import remove_outliers, translate
from dmsql.algorithms.cutoffs import cutoff_curve
from dmsql.algorithms.hierarchical.dendrogram import Dendrogram
from dmsql.algorithms.hierarchical.distance_matrix import distance_matrix
from dmsql.algorithms.hierarchical.fitting import hierarchical, linkage
from dmsql.algorithms.imputing import Imputer, imputer
from dmsql.algorithms.kmeans.elbow import elbow
from dmsql.algorithms.kmeans.fitting import kmeans
from dmsql.algorithms.kmeans.model import KMeans
from dmsql.algorithms.kmeans.quality import cluster_quality
from dmsql.algorithms.knn.fitting import knn_classifier, knn_regressor
from dmsql.algorithms.knn.model import KNN
from dmsql.algorithms.metrics import classification_metrics, confusion_matrix, regression_metrics
from dmsql.algorithms.model import Model, load
from dmsql.algorithms.rules.baskets import baskets, read_baskets
from dmsql.algorithms.rules.mining import association_rules, frequent_itemsets
from dmsql.algorithms.rules.recommend import explain, recommend
from dmsql.algorithms.scaling import Scaler, normalize, scaler
from dmsql.algorithms.split import split
from dmsql.algorithms.trees.fitting import decision_tree, regression_tree
from dmsql.algorithms.trees.model import Tree
from dmsql.engines.inputs import query, table
from dmsql.engines.table import Table
from dmsql.errors import (
    ContinuousTarget,
    EngineError,
    Error,
    InvalidArgument,
    InvalidData,
    InvalidModel,
    MissingValues,
    TooLarge,
    UnknownColumn,
)
from dmsql.udf import install

if TYPE_CHECKING:
    from dmsql import plot as plot
else:  # A lazy import would make help(dmsql) fail without the extra.

    def __getattr__(name: str) -> object:
        if name == "plot":  # Altair is an extra, and slow to import.
            return importlib.import_module("dmsql.plot")
        raise AttributeError(f"module 'dmsql' has no attribute {name!r}")


__all__ = [
    "KNN",
    "ContinuousTarget",
    "Dendrogram",
    "EngineError",
    "Error",
    "Imputer",
    "InvalidArgument",
    "InvalidData",
    "InvalidModel",
    "KMeans",
    "MissingValues",
    "Model",
    "Scaler",
    "Table",
    "TooLarge",
    "Tree",
    "UnknownColumn",
    "association_rules",
    "baskets",
    "classification_metrics",
    "cluster_quality",
    "confusion_matrix",
    "cutoff_curve",
    "decision_tree",
    "distance_matrix",
    "elbow",
    "explain",
    "expr",
    "frequent_itemsets",
    "hierarchical",
    "imputer",
    "install",
    "kmeans",
    "knn_classifier",
    "knn_regressor",
    "linkage",
    "load",
    "normalize",
    "query",
    "read_baskets",
    "recommend",
    "regression_metrics",
    "regression_tree",
    "remove_outliers",
    "scaler",
    "split",
    "table",
    "translate",
]

# Every function whose first argument is a table.
namespace.register(
    association_rules,
    baskets,
    classification_metrics,
    cluster_quality,
    confusion_matrix,
    cutoff_curve,
    decision_tree,
    distance_matrix,
    elbow,
    explain,
    frequent_itemsets,
    hierarchical,
    imputer,
    kmeans,
    knn_classifier,
    knn_regressor,
    linkage,
    normalize,
    recommend,
    regression_metrics,
    regression_tree,
    remove_outliers,
    scaler,
    split,
    translate,
)
