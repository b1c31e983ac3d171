"""Classical data mining where the data already is."""

from dmsql import expr, namespace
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
    "expr",
    "imputer",
    "install",
    "load",
    "normalize",
    "scaler",
    "table",
]

# Every function whose first argument is a table.
namespace.register(
    imputer,
    normalize,
    scaler,
)
