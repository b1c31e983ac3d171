"""A family of cases as jobs: one a size, through every interface."""

import tempfile
import zlib
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import dmsql
from benchmarks.job import Job

INTERFACES = ["frame", "lazy", "DuckDB", "Parquet", "SQL"]


def sizes(family):
    return [1000, family.rows, 10 * family.rows]


def draw(family, rows, seed):
    return family.draw(rows, np.random.default_rng([seed, rows, zlib.crc32(family.name.encode())]))


def job(family, rows, case):
    folder = tempfile.TemporaryDirectory()
    path, con = Path(folder.name) / "t.parquet", duckdb.connect()

    def make():
        case.table.write_parquet(path)
        con.sql("SET enable_progress_bar = false")
        dmsql.install(con)
        for name, frame in {"t": case.table, **case.extra}.items():
            con.from_arrow(frame).create(name)
        return folder  # Which keeps it from being deleted.

    ours = {
        "frame": lambda _: _collected(case.ours(case.table)),
        "lazy": lambda _: _collected(case.ours(case.table.lazy())),
        "DuckDB": lambda _: _collected(case.ours(dmsql.table("t", con))),
        "Parquet": lambda _: _collected(case.ours(path)),
    }
    if case.sql:
        ours["SQL"] = lambda _: con.sql(case.sql).to_arrow_table()
    return Job(
        f"{family.name}, {rows:,} rows, {case.shape}",
        make,
        ours,
        {name: lambda _, peer=peer: peer(case.table) for name, peer in case.peers.items()},
        case.agree,
        speedup=case.speedup if rows > 1000 else None,
        seconds=None if rows > 1000 else 0.05,
        compare_interfaces=False,
        reading={
            "DuckDB": lambda _: con.table("t").pl(),
            "Parquet": lambda _: con.read_parquet(str(path)).pl(),
        },
        spread=1.5 if rows == max(sizes(family)) else None,
    )


def _collected(result):
    if isinstance(result, tuple):
        return tuple(map(_collected, result))
    if isinstance(result, pl.LazyFrame):
        return result.collect()
    return result.pl() if isinstance(result, dmsql.Table) else result
