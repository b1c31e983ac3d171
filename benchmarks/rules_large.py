"""Rules on tables past their memory budget: in Parquet, and on Spark against MLlib."""

import polars as pl

import dmsql
from benchmarks import large
from benchmarks.job import DATA, Job

SUPPORT = 0.005


def _parquet(millions):
    """The synthetic T10I4D100K baskets again and again, half at a time, under new ids."""
    original = pl.read_parquet(DATA / "fimi_t10i4d100k.parquet").cast({"basket": pl.Int64})
    halves = original.with_columns(late=pl.col("basket") > 50_000).partition_by("late")

    def part(rng, first, count):
        return halves[first // count % 2].select(pl.col("basket") + first, "item")

    return large.parquet(millions * 10**6, part)


def _ours(table):
    return dmsql.association_rules(table, "basket", "item", min_support=SUPPORT, max_consequent=1)


def _mllib(given):
    from pyspark.ml.fpm import FPGrowth
    from pyspark.sql.functions import collect_set

    baskets = given[1].groupBy("basket").agg(collect_set("item").alias("items"))
    return FPGrowth(minSupport=SUPPORT, minConfidence=0.5).fit(baskets).associationRules.toArrow()


LARGE = [
    *(
        Job(
            f"Rules, {millions}M basket rows in Parquet, a budget of 256 MB",
            lambda millions=millions: large.on_duckdb(_parquet(millions)),
            {"Parquet": _ours},
            megabytes=2000,
        )
        for millions in (10, 100)
    ),
    Job(
        "Rules on Spark, 2M basket rows, a budget of 6 MB",
        lambda: large.on_spark(_parquet(2), "6MB"),
        {"Spark": lambda given: _ours(given[0])},
        {"MLlib": _mllib},
        lambda ours, theirs: sorted(ours["confidence"]) == sorted(theirs["confidence"].to_pylist()),
        speedup=2,
    ),
]
