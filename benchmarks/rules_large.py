"""Rules on tables past their memory budget: in Parquet, and on Spark against MLlib."""

import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import duckdb

import dmsql
from benchmarks.job import DATA, Job

SUPPORT = 0.005


def _parquet(millions):
    """The synthetic T10I4D100K baskets again and again, each time under new ids."""
    folder, original = tempfile.TemporaryDirectory(), DATA / "fimi_t10i4d100k.parquet"
    original.stat()
    path = str(Path(folder.name) / "baskets.parquet")
    con = duckdb.connect(config={"memory_limit": "1GB", "temp_directory": f"{folder.name}/spill"})
    con.sql("SET enable_progress_bar = false")
    copies = "SELECT basket + range * 100000 AS basket, item FROM range(?), read_parquet(?)"
    con.sql(copies, params=[millions, str(original)]).write_parquet(path)
    return SimpleNamespace(folder=folder, path=path, table=dmsql.table(path, con, memory="256MB"))


def _on_spark(millions):
    from tests.warehouses import spark_session

    given = _parquet(millions)
    given.spark = spark_session("local[*]", given.folder.name)
    given.spark.read.parquet(given.path).createOrReplaceTempView("baskets")
    given.table = dmsql.table("baskets", given.spark, memory=3 * millions * 10**6)  # A quarter.
    return given


def _ours(given):
    return dmsql.association_rules(
        given.table, "basket", "item", min_support=SUPPORT, max_consequent=1
    )


def _mllib(given):
    from pyspark.ml.fpm import FPGrowth

    baskets = given.spark.sql("SELECT collect_set(item) AS items FROM baskets GROUP BY basket")
    return FPGrowth(minSupport=SUPPORT, minConfidence=0.5).fit(baskets).associationRules.toArrow()


LARGE = [
    *(
        Job(
            f"Rules, {millions}M basket rows in Parquet, 256MB budget",
            partial(_parquet, millions),
            {"Parquet": _ours},
            megabytes=2000,
        )
        for millions in (10, 100)
    ),
    Job(
        "Rules on Spark, 2M basket rows",
        partial(_on_spark, 2),
        {"Spark": _ours},
        {"MLlib": _mllib},
        lambda ours, theirs: sorted(ours["confidence"]) == sorted(theirs["confidence"].to_pylist()),
        speedup=2,
    ),
]
