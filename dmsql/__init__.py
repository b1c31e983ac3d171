"""Classical data mining where the data already is."""

import importlib
from typing import TYPE_CHECKING

from dmsql import expr, namespace
from dmsql.algorithms.baskets import baskets, read_baskets
from dmsql.algorithms.cleaning import remove_outliers, translate
from dmsql.algorithms.cluster_quality import cluster_quality
from dmsql.algorithms.cutoffs import cutoff_curve
from dmsql.algorithms.dendrogram import Dendrogram
from dmsql.algorithms.distances import distance_matrix
from dmsql.algorithms.elbow import elbow
from dmsql.algorithms.hierarchical import hierarchical, linkage
from dmsql.algorithms.imputing import Imputer, imputer
from dmsql.algorithms.kmeans import kmeans
from dmsql.algorithms.kmeans_model import KMeans
from dmsql.algorithms.knn import knn_classifier, knn_regressor
from dmsql.algorithms.knn_model import KNN
from dmsql.algorithms.metrics import classification_metrics, confusion_matrix, regression_metrics
from dmsql.algorithms.model import Model, load
from dmsql.algorithms.recommend import explain, recommend
from dmsql.algorithms.rules import association_rules, frequent_itemsets
from dmsql.algorithms.scaling import Scaler, normalize, scaler
from dmsql.algorithms.split import split
from dmsql.algorithms.tree_model import Tree
from dmsql.algorithms.trees import decision_tree, regression_tree
from dmsql.engines.inputs import query, table
from dmsql.engines.table import Table
from dmsql.errors import (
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
else:

    def __getattr__(name: str) -> object:
        if name == "plot":  # Altair is an extra, and slow to import.
            return importlib.import_module("dmsql.plot")
        raise AttributeError(f"module 'dmsql' has no attribute {name!r}")


__all__ = [
    "KNN",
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
