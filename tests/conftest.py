"""Fixtures: the public data, a connection with the macros, and every kind of source."""

import json
import os
import shutil
import uuid
from pathlib import Path

import adbc_driver_postgresql.dbapi
import duckdb
import polars as pl
import pytest

import dmsql
from tests import warehouses

DATA = Path(os.environ.get("DMSQL_DATA", Path(__file__).parents[2] / "shared" / "data"))
LOCAL = ["frame", "lazy", "relation", "duckdb"]
WAREHOUSES = ["postgres", "spark"]
ENGINES = os.environ.get("DMSQL_ENGINES", "postgres spark").split()  # The warehouses to test on.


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
        self.kind, self.connection = kind, connection
        self.ordered = kind in LOCAL  # A warehouse needs an id, and its rows need sorting.

    def __call__(self, frame, memory=None):
        if self.kind in ("frame", "lazy"):
            rows = frame.lazy() if self.kind == "lazy" else frame
        elif self.kind == "relation":
            rows = self.connection.table(self.put(frame))
        else:
            return dmsql.table(self.put(frame), self.connection, memory=memory)
        return rows if memory is None else dmsql.table(rows, memory=memory)

    def put(self, frame):
        """The name of a new table on the connection."""
        name = f"rows_{uuid.uuid4().hex}"
        if self.kind in WAREHOUSES:
            getattr(warehouses, f"put_in_{self.kind}")(self.connection, name, frame)
        else:
            store(self.connection, **{name: frame})
        return name

    def evaluate(self, expression, frame):
        """The values of exported SQL, `model.to_sql(source.dialect)`, in the frame's order."""
        if self.kind in WAREHOUSES:
            name = self.put(frame.with_columns(place_=pl.int_range(pl.len())))
            rows = dmsql.query(f"SELECT place_, {expression} AS v FROM {name}", self.connection)
            return rows.pl().sort("place_")["v"]
        rows = frame.to_arrow()
        return self.connection.from_arrow(rows).query("t", f"SELECT {expression} FROM t").pl()[:, 0]

    @property
    def dialect(self):
        return self.kind if self.kind in WAREHOUSES else "duckdb"


@pytest.fixture(scope="session")
def postgres_uri():
    """A real server, in a temporary folder and on a local socket."""
    if not warehouses.postgres_programs():
        unavailable("PostgreSQL's initdb was not found. Install the server, as .ci/run does.")
    with warehouses.postgres_server() as uri:
        yield uri


@pytest.fixture
def postgres(postgres_uri):
    with adbc_driver_postgresql.dbapi.connect(postgres_uri) as connection:
        yield connection


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        unavailable("Spark needs Java 17, which was not found.")
    session = warehouses.spark_session("local[2]", tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Keep Spark to one worker, and leave out the warehouses that were not asked for."""
    unwanted = []
    for item in items:
        values = getattr(item, "callspec", None) and item.callspec.params.values()
        used = [*item.fixturenames, *(value for value in values or () if isinstance(value, str))]
        if "spark" in used:
            item.add_marker(pytest.mark.xdist_group("spark"))
        if any(name in used for name in WAREHOUSES if name not in ENGINES):
            unwanted.append(item)
    config.hook.pytest_deselected(items=unwanted)
    items[:] = [item for item in items if item not in unwanted]


def _sources(request):
    if request.param in WAREHOUSES:
        yield Sources(request.param, request.getfixturevalue(request.param))
    else:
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
