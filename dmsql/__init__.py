"""Classical data mining where the data already is."""

from dmsql import expr, namespace
from dmsql.algorithms.baskets import baskets, read_baskets
from dmsql.algorithms.dendrogram import Dendrogram
from dmsql.algorithms.distances import distance_matrix
from dmsql.algorithms.hierarchical import hierarchical, linkage
from dmsql.algorithms.imputing import Imputer, imputer
from dmsql.algorithms.metrics import classification_metrics, confusion_matrix, regression_metrics
from dmsql.algorithms.model import Model, load
from dmsql.algorithms.recommend import explain, recommend
from dmsql.algorithms.rules import association_rules, frequent_itemsets
from dmsql.algorithms.scaling import Scaler, normalize, scaler
from dmsql.engines.inputs import table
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

__all__ = [
    "Dendrogram",
    "EngineError",
    "Error",
    "Imputer",
    "InvalidArgument",
    "InvalidData",
    "InvalidModel",
    "MissingValues",
    "Model",
    "Scaler",
    "Table",
    "TooLarge",
    "UnknownColumn",
    "association_rules",
    "baskets",
    "classification_metrics",
    "confusion_matrix",
    "distance_matrix",
    "explain",
    "expr",
    "frequent_itemsets",
    "hierarchical",
    "imputer",
    "install",
    "linkage",
    "load",
    "normalize",
    "read_baskets",
    "recommend",
    "regression_metrics",
    "scaler",
    "table",
]

# Every function whose first argument is a table.
namespace.register(
    association_rules,
    baskets,
    distance_matrix,
    explain,
    frequent_itemsets,
    hierarchical,
    classification_metrics,
    confusion_matrix,
    imputer,
    linkage,
    normalize,
    recommend,
    regression_metrics,
    scaler,
)
