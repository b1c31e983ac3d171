"""The names and types that are peculiar to a warehouse."""

import adbc_driver_postgresql.dbapi
import polars as pl
import pytest

import dmsql
from tests.conftest import Sources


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
    chosen, other = dmsql.engines.spark._SETTINGS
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
    assert (spark.table("replaced").first().x, drafts()) == (2, [])
    monkeypatch.setattr(dmsql.engines.spark.Spark, "_write", failing)
    with pytest.raises(dmsql.EngineError, match="The new rows are in dmsql_draft"):
        dmsql.query("SELECT 3 AS x", spark).save("replaced", overwrite=True)
    assert [spark.table(name).first().x for name in drafts()] == [3]
    spark.sql(f"DROP TABLE {drafts()[0]}")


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
