"""Synthetic tables too large for the budget: as Parquet on a limited DuckDB, and on Spark."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import duckdb
import numpy as np

import dmsql
from tests.warehouses import spark_session

_PART = 500_000  # Rows of one file.


def parquet(rows, make):
    """A folder, removed at exit, of the frames that `make(rng, first, count)` gives."""
    folder = Path(tempfile.mkdtemp(prefix="dmsql-bench-"))
    atexit.register(shutil.rmtree, folder)
    for first in range(0, rows, _PART):
        part = make(np.random.default_rng(first), first, min(_PART, rows - first))
        part.write_parquet(folder / f"{first:012}.parquet", compression="uncompressed")
    return folder


def on_duckdb(folder, memory="256MB"):
    con = duckdb.connect(config={"memory_limit": "1GB", "temp_directory": str(folder / "spill")})
    con.sql("SET enable_progress_bar = false")
    return dmsql.table(folder / "*.parquet", con, memory=memory)


def on_spark(folder, memory, *contenders):
    """The rows as dmsql's table, and as Spark's frame. Each contender runs once, to warm Java."""
    session = spark_session(f"local[{os.cpu_count()}]", folder / "_warehouse")
    frame = session.read.parquet(str(folder))
    frame.createOrReplaceTempView("t")
    given = dmsql.table("t", session, memory=memory), frame
    for contender in contenders:
        contender(given)
    return given
