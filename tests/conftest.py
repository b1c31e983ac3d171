"""Fixtures: the public data, a connection with the macros, and every kind of source."""

import json
import os
from pathlib import Path

import duckdb
import polars as pl
import pytest

import dmsql

DATA = Path(os.environ.get("DMSQL_DATA", Path(__file__).parents[2] / "shared" / "data"))
LOCAL = ["frame", "lazy", "relation", "duckdb"]
WAREHOUSES = []


def unavailable(reason):
    """Skip on a user's machine, but never in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not (DATA / "reference.json").exists():
        unavailable(f"The public data is not in {DATA}. Point DMSQL_DATA at it.")
    return DATA


@pytest.fixture(scope="session")
def reference(data):
    """R's answers, by the id of the case."""
    return {case["id"]: case for case in json.loads((data / "reference.json").read_text())["cases"]}


@pytest.fixture(scope="session")
def penguins():
    return pl.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv", null_values="NA")


@pytest.fixture
def con():
    """A DuckDB connection after `dmsql.install`."""
    with duckdb.connect() as connection:
        dmsql.install(connection)
        yield connection


@pytest.fixture
def bare():
    """A DuckDB connection with only the macros that need no Python."""
    with duckdb.connect() as connection:
        connection.sql(dmsql.engines.macros.script())
        yield connection


def store(connection, **frames):
    """Create a DuckDB table from each frame."""
    for name, frame in frames.items():
        connection.from_arrow(frame.to_arrow()).create(name)


def collect(rows):
    """Any row-level result as a DataFrame."""
    if isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return rows.lazy().collect()
    return rows.pl()


class Sources:
    """`source(frame, memory=None)` puts a frame's rows in one kind of source."""

    def __init__(self, kind, connection):
        self.kind, self.connection, self.made = kind, connection, 0
        self.ordered = kind in LOCAL  # A warehouse needs an id, and its rows need sorting.

    def __call__(self, frame, memory=None):
        self.made += 1
        name = f"rows_{self.made}"
        if self.kind in ("frame", "lazy"):
            rows = frame.lazy() if self.kind == "lazy" else frame
        else:
            store(self.connection, **{name: frame})
            if self.kind == "duckdb":
                return dmsql.table(name, self.connection, memory=memory)
            rows = self.connection.table(name)
        return rows if memory is None else dmsql.table(rows, memory=memory)

    def evaluate(self, expression, frame):
        """The values of exported SQL, `model.to_sql(source.dialect)`, in the frame's order."""
        rows = frame.to_arrow()
        return self.connection.from_arrow(rows).query("t", f"SELECT {expression} FROM t").pl()[:, 0]

    @property
    def dialect(self):
        return self.kind if self.kind in WAREHOUSES else "duckdb"


def _sources(request):
    with duckdb.connect() as connection:
        yield Sources(request.param, connection)


@pytest.fixture(params=LOCAL)
def local(request):
    """Each kind of source in this process."""
    yield from _sources(request)


@pytest.fixture(params=LOCAL + WAREHOUSES)
def source(request):
    """Each kind of source, the warehouses too. A Spark query is slow, so use it sparingly."""
    yield from _sources(request)


@pytest.fixture(params=["duckdb", *WAREHOUSES])
def engine(request):
    """A Table on each engine."""
    yield from _sources(request)
