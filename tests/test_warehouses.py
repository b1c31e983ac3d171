"""The names, types and faults that are peculiar to a warehouse."""

import threading
import time

import adbc_driver_postgresql.dbapi
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from tests.conftest import Sources
from tests.test_engines import run
from tests.warehouses import spark_folder


def test_postgres_refuses_a_new_name_that_it_would_cut_short(postgres):
    rows, long = pl.DataFrame({"x": [1, 2], "y": ["é" * 31, "b"]}), "é" * 32
    tree, table = dmsql.decision_tree(rows, ["x"], "y"), Sources("postgres", postgres)(rows)
    assert tree.predict(table, name=long[1:] + "e").pl().columns[-1] == long[1:] + "e"
    for call in (
        lambda: tree.predict(table, name=long),
        lambda: tree.predict(table, probabilities=True),
        lambda: tree.predict(table).save(long),
    ):
        with pytest.raises(dmsql.InvalidArgument, match="63 bytes"):
            call()


def test_spark_keeps_its_settings(spark):
    chosen, other = dmsql.engines.spark_jobs.SETTINGS
    spark.conf.set(chosen, "9000")
    try:
        assert dmsql.query("SELECT 1 AS x", spark).pl().item() == 1
        with pytest.raises(dmsql.EngineError, match="Disk full"):
            dmsql.query("SELECT raise_error('Disk full') AS x", spark).pl()
        assert [spark.conf.get(name, None) for name in (chosen, other)] == ["9000", None]
    finally:
        spark.conf.unset(chosen)


def test_spark_keeps_a_draft_only_if_it_is_the_last_copy(monkeypatch, spark):
    def drafts():
        return [each.name for each in spark.catalog.listTables(pattern="dmsql_draft*")]

    def failing(engine, sql, table, mode):
        write(
            engine, "SELECT 1 / id AS x FROM range(1)" if mode == "overwrite" else sql, table, mode
        )

    write = dmsql.engines.spark.Spark._write
    for x in (1, 2):
        dmsql.query(f"SELECT {x} AS x", spark).save("default.`replaced`", overwrite=True)
    with pytest.raises(dmsql.EngineError, match="DIVIDE_BY_ZERO"):
        dmsql.query("SELECT 1 / id AS x FROM range(9)", spark).save("replaced", overwrite=True)
    folder = spark_folder(spark)
    assert (spark.table("replaced").first().x, drafts(), [*folder.glob("dmsql*")]) == (2, [], [])
    monkeypatch.setattr(dmsql.engines.spark.Spark, "_write", failing)
    with pytest.raises(dmsql.EngineError, match="The new rows are in dmsql_draft"):
        dmsql.query("SELECT 3 AS x", spark).save("replaced", overwrite=True)
    assert [spark.table(name).first().x for name in drafts()] == [3]
    spark.sql(f"DROP TABLE {drafts()[0]}")


def test_postgres_replaces_no_table_but_the_one_it_would_create(postgres):
    run(
        postgres,
        "CREATE SCHEMA mine",
        "CREATE TABLE public.orders AS SELECT 5 AS x",
        "CREATE TABLE whole (x INTEGER) PARTITION BY LIST (x)",
        "CREATE TABLE part PARTITION OF whole DEFAULT",
        "SET search_path = mine, public",
    )
    rows = dmsql.query("SELECT 1 AS x", postgres)
    rows.save("orders", overwrite=True)
    found = [dmsql.table(f"{schema}.orders", postgres).pl().item() for schema in ("mine", "public")]
    assert found == [1, 5]
    with pytest.raises(dmsql.EngineError, match="out of whole"):
        rows.save("public.part", overwrite=True)


def test_postgres_saves_do_not_wait_for_each_other(postgres, postgres_uri):
    with adbc_driver_postgresql.dbapi.connect(postgres_uri) as other:
        for name, con in [("unfinished", other), ("meanwhile", postgres)]:
            run(con, "SET lock_timeout = '5s'")  # Which opens a transaction.
            dmsql.query("SELECT 1 AS x", con).save(name, overwrite=True)
    assert dmsql.table("meanwhile", postgres).pl().item() == 1


def test_postgres_says_why_it_hung_up_on_a_save(postgres):
    rows = dmsql.query("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(9)::text", postgres)
    with pytest.raises(dmsql.EngineError, match="administrator command"):
        rows.save("never_made")


def test_spark_streams_instants_whatever_this_machines_zone(monkeypatch, spark, tmp_path):
    rows = dmsql.query(  # Through the hour that New York has twice.
        "SELECT t, array(t) AS ts, parse_json('1') AS v, map(1, t) AS m FROM "
        "(SELECT timestamp_seconds(1730610000 + 1800 * id) AS t FROM range(5))",
        spark,
    )
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "America/New_York")
            time.tzset()
            rows.save(tmp_path / "rows.parquet")
    finally:
        time.tzset()
    saved = pl.read_parquet(tmp_path / "rows.parquet")
    assert saved["t"].dt.epoch("s").to_list() == list(range(1730610000, 1730619000, 1800))
    assert_frame_equal(saved, rows.pl())


def test_spark_says_why_a_job_was_cancelled(spark):
    context, over = spark.sparkContext, threading.Event()

    def cancel():
        while not over.wait(0.2):
            context.cancelAllJobs()

    (thread := threading.Thread(target=cancel)).start()
    try:
        with pytest.raises(dmsql.EngineError, match="cancel"):
            dmsql.query("SELECT sum(sin(id)) AS s FROM range(1000000000000)", spark).pl()
    finally:
        over.set()
        thread.join()


def test_two_columns_of_one_name_are_refused(postgres):
    with pytest.raises(dmsql.InvalidData, match="two columns named 'sum'"):
        dmsql.query("SELECT sum(1), sum(2)", postgres).pl()


def test_types_that_arrow_lacks_arrive_as_text_and_numbers(postgres_uri, postgres):
    with postgres.cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS citext")
    postgres.commit()
    values = "CAST('Té' AS citext) AS a, CAST(ARRAY['b', NULL] AS citext[]) AS b, ARRAY[1.5] AS c"
    with adbc_driver_postgresql.dbapi.connect(postgres_uri) as knowing_the_type:
        rows = dmsql.query(f"SELECT {values}", knowing_the_type).pl()
    assert rows.rows() == [("Té", ["b", None], [1.5])]
