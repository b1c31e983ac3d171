"""Classical data mining where the data already is."""

from dmsql import expr, namespace
from dmsql.algorithms.dendrogram import Dendrogram
from dmsql.algorithms.distances import distance_matrix
from dmsql.algorithms.hierarchical import hierarchical, linkage
from dmsql.algorithms.imputing import Imputer, imputer
from dmsql.algorithms.model import Model, load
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
    "distance_matrix",
    "expr",
    "hierarchical",
    "imputer",
    "install",
    "linkage",
    "load",
    "normalize",
    "scaler",
    "table",
]

# Every function whose first argument is a table.
namespace.register(
    distance_matrix,
    hierarchical,
    imputer,
    linkage,
    normalize,
    scaler,
)
