"""Tables on every engine: names, queries with the macros inlined, saving, and faults."""

import datetime
import logging
import math
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import adbc_driver_postgresql.dbapi
import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from dmsql.engines.inputs import source_of
from dmsql.engines.postgres import Postgres
from dmsql.syntax import column, fill
from tests import test_formulas
from tests.conftest import Sources, store

ROWS = pl.DataFrame({"id": [1, 2, 3], "x": [1.0, 2.0, 6.0]})
HOSTILE = ["it's", 'say "no"', "a\\b", "${env:HOME}", "$1 ? %s :x {0}", "é\n`--`", "'); DROP t; --"]


def run(connection, *statements):
    for statement in statements:
        if hasattr(connection, "adbc_connection"):
            with connection.cursor() as cursor:
                cursor.execute(statement)
        else:
            connection.sql(statement)


def status(connection):
    return connection.adbc_connection.get_option("adbc.postgresql.transaction_status")


@pytest.mark.parametrize("sample", [test_formulas.NUMBERS[0], test_formulas.WORDS[0]], ids=str)
def test_inlined_formulas_agree_with_the_macros(engine, bare, sample):
    frame = test_formulas.sample(*sample, rows=60)
    names = test_formulas.FORMULAS if sample[1] == pl.Float64 else test_formulas.ON_LABELS
    table = engine.put(frame)
    store(bare, **{table: frame})
    for group, key in [(test_formulas.AGGREGATES, "g"), (test_formulas.ROW_BY_ROW, "row")]:
        calls = [f", dm_{n}({', '.join(group[n])}) AS the_{n}" for n in names if n in group]
        sql = f"SELECT t.{key} {''.join(calls)} FROM {table} AS t {'GROUP BY g' * (key == 'g')}"
        inlined = dmsql.query(sql, engine.connection).pl().sort(key)
        assert_frame_equal(inlined, bare.sql(sql).pl().sort(key), rel_tol=1e-9, abs_tol=1e-12)


def test_inlined_distances_refuse_lists_that_do_not_pair_up(engine):
    table = engine.put(pl.DataFrame({"a": [[1.0, 2.0]], "b": [[1.0]], "off": [[99.0, 0.0]]}))
    for call, message in [
        ("dm_cosine(a, b)", "equal length"),
        ("dm_haversine(a, off)", "latitude"),
    ]:
        with pytest.raises(dmsql.EngineError, match=message):
            dmsql.query(f"SELECT {call} FROM {table}", engine.connection).pl()


def test_a_query_keeps_its_own_text_and_names(engine):
    table = engine.put(ROWS)
    rows = dmsql.query(
        f"SELECT id, 'dm_me(1)' AS note, DM_ZSCORE(x, per := id > 9) FROM {table}; -- dm_mae(",
        engine.connection,
    ).pl()
    assert rows.columns == ["id", "note", "DM_ZSCORE(x, per := id > 9)"]
    assert rows.sort("id").row(2) == (3, "dm_me(1)", pytest.approx(3 / math.sqrt(7)))
    for sql, message in [
        (f"SELECT dm_rmse(x) FROM {table}", r"dm_rmse takes \(actual, predicted\)"),
        (f"SELECT 1; DROP TABLE {table}", "exactly one query"),
        (f"SELECT dm_rmse(x, guess) FROM {table}", "guess"),
    ]:
        with pytest.raises(dmsql.Error, match=message):
            dmsql.query(sql, engine.connection)


def test_small_inputs_and_constants_arrive_unchanged(engine):
    small = pl.DataFrame(
        {
            "id": [2**62 + n for n in range(7)],
            "text": HOSTILE,
            "x": [0.1, 1e-300, math.inf, -math.inf, None, 2 / 3, 1e22],
            "flag": [True, False, None] + [True] * 4,
            "day": [datetime.date(2020, 1, 1)] * 7,
            "price": pl.Series([Decimal("1.25")] * 7, dtype=pl.Decimal(9, 2)),
            "items": [HOSTILE[:n] for n in range(7)],
        }
    )
    rows = source_of(engine(ROWS))
    everything = fill("SELECT * FROM small")
    assert_frame_equal(rows.query(everything, small=small).collect().sort("id"), small)
    assert rows.query(everything, small=small.clear()).count() == 0
    constants = rows.select({f"c{n}": fill(":v", v=text) for n, text in enumerate(HOSTILE)})
    assert list(constants.collect().row(0)) == HOSTILE


def test_column_names_stay_names(source):
    names = [name for name in HOSTILE if "${" not in name] + ["a.b", "x0", "select", "*", "^x$"]
    frame = ROWS.select("id", *(pl.col("x").alias(name) for name in names[:-2]))
    frame = frame.hstack([ROWS["x"].alias(name) for name in names[-2:]])
    rows = source_of(dmsql.scaler(source(frame), names, method="minmax").transform(source(frame)))
    assert rows.filter(fill(":id = 2", id=column("id"))).collect().rows() == [(2, *[0.2] * 11)]


def test_views_and_qualified_names(engine):
    table, connection = engine.put(ROWS), engine.connection
    scope = "GLOBAL TEMP" if engine.kind == "spark" else ""
    schema = "global_temp" if engine.kind == "spark" else f"s_{table}"
    view = "Sales" if engine.kind == "spark" else f"{schema}.Sales"
    run(connection, *[f"CREATE SCHEMA {schema}"] * (not scope))
    run(connection, f"CREATE OR REPLACE {scope} VIEW {view} AS SELECT * FROM {table}")
    assert dmsql.scaler(dmsql.table(f"{schema}.SALES", connection), "x").stats["center"][0] == 3
    for name in ("nowhere", f"{table}; DROP TABLE {table}", f"(SELECT * FROM {table})"):
        with pytest.raises(dmsql.EngineError):
            dmsql.table(name, connection)
    assert dmsql.table(table, connection).pl().height == 3


def test_results_stay_in_the_engine_until_saved(engine, tmp_path):
    name = engine.put(ROWS)
    scaled = dmsql.normalize(dmsql.table(name, engine.connection), "x", method="minmax")
    expected = ROWS.with_columns(x=pl.Series([0.0, 0.2, 1.0]))
    assert_frame_equal(dmsql.query(scaled.sql, engine.connection).pl().sort("id"), expected)
    for target in (f"{name}_saved", tmp_path / "saved.parquet", tmp_path / "saved.csv"):
        scaled.save(target)
        with pytest.raises(dmsql.Error, match="exists"):
            dmsql.table(name, engine.connection).save(target)
        scaled.save(target, overwrite=True)
        saved = dmsql.table(target, engine.connection if isinstance(target, str) else None)
        assert_frame_equal(saved.pl().sort("id"), expected)


def test_a_table_is_replaced_only_by_a_whole_result(engine):
    con, rows = engine.connection, engine.put(ROWS)
    dmsql.table(rows, con).save(name := f"{rows}_kept", overwrite=True)
    failing = dmsql.query(f"SELECT CAST(concat('x', id) AS INTEGER) AS id FROM {rows}", con)
    with pytest.raises(dmsql.EngineError, match=r"x[123]"):
        failing.save(name, overwrite=True)
    dmsql.query(f"SELECT id + 1 AS id FROM {name}", con).save(name, overwrite=True)
    assert sorted(dmsql.table(name, con).pl()["id"]) == [2, 3, 4]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_view_is_never_replaced(engine, overwrite):
    con, name = engine.connection, f"{engine.put(ROWS)}_view"
    run(con, f"CREATE VIEW {name} AS SELECT 7 AS x")
    with pytest.raises(dmsql.EngineError, match=name):
        dmsql.query("SELECT 1 AS x", con).save(name, overwrite=overwrite)
    assert dmsql.table(name, con).pl().item() == 7


def test_queries_are_logged(engine, caplog):
    with caplog.at_level(logging.DEBUG, "dmsql"):
        dmsql.scaler(engine(ROWS, memory=0), "x")
    assert "STDDEV_SAMP" in caplog.text


def test_the_users_duckdb_is_left_as_it_was():
    con = duckdb.connect()
    state = (
        "SELECT (SELECT count(*) FROM duckdb_views()), (SELECT count(*) FROM duckdb_functions())"
    )
    before = con.sql(state).fetchall()
    run(con, "BEGIN", "CREATE TABLE t AS SELECT 1.5 AS x, 'inf'::DOUBLE AS y, INTERVAL 1 DAY AS z")
    for rows in (dmsql.table("t", con, memory=0), con.table("t")):
        assert dmsql.imputer(rows, "x").stats["fill"][0] == 1.5
        for name in ("y", "z", "nowhere"):
            with pytest.raises(dmsql.Error, match=f"'{name}'"):
                dmsql.imputer(rows, name)
    assert con.sql(state).fetchall() == before
    assert len(con.table("t")) == 1
    con.rollback()
    assert con.sql("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize("autocommit", [False, True])
def test_the_users_postgres_transaction_survives_any_fault(postgres, postgres_uri, autocommit):
    with adbc_driver_postgresql.dbapi.connect(postgres_uri, autocommit=autocommit) as con:
        assert dmsql.query("SELECT 1 AS one", con).pl().item() == 1
        with pytest.raises(dmsql.EngineError, match="does not exist"):
            dmsql.table("nowhere", con)
        assert status(con) == "idle"

        run(con, *["BEGIN"] * autocommit, "CREATE TEMP TABLE t AS SELECT 0 AS x", "SET jit = on")
        run(con, "SET statement_timeout = '500ms'")
        assert dmsql.imputer(dmsql.table("t", con, memory=0), "x").stats["fill"][0] == 0
        for call, message in [
            (lambda: dmsql.table("nowhere", con), "does not exist"),
            (lambda: dmsql.query("SELECT 1 / x AS y FROM t", con).pl(), "division by zero"),
            (lambda: dmsql.query("SELECT pg_sleep(9)::text AS y", con).pl(), "statement timeout"),
            (lambda: dmsql.table("t", con).save("nowhere.t"), "does not exist"),
        ]:
            with pytest.raises(dmsql.EngineError, match=message):
                call()
            assert status(con) == "intrans"
        assert con.execute("SELECT x, current_setting('jit') FROM t").fetchall() == [(0, "on")]


def test_postgres_needs_only_the_right_to_read(postgres, postgres_uri):
    run(
        postgres,
        "CREATE ROLE reader LOGIN PASSWORD 'hunter2'",
        "CREATE TABLE open AS SELECT 1.5::numeric(4, 2) AS x, gen_random_uuid() AS u, 2.5 AS y",
        "CREATE TABLE closed AS SELECT 1 AS x",
        "GRANT SELECT ON open TO reader",
    )
    postgres.commit()
    uri = postgres_uri.replace("tester", "reader:hunter2")
    with adbc_driver_postgresql.dbapi.connect(uri) as con:
        rows = dmsql.table("open", con, memory=0)
        assert dict(rows.schema) == {"x": pl.Decimal(4, 2), "u": pl.String, "y": pl.Float64}
        assert dmsql.imputer(rows, ["x", "y"]).stats["fill"].to_list() == [1.5, 2.5]
        for call in (lambda: dmsql.table("closed", con), lambda: rows.save("copy")):
            with pytest.raises(dmsql.EngineError, match="permission denied"):
                call()
        run(
            postgres,
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'reader'",
        )
        with pytest.raises(dmsql.EngineError, match="connection") as caught:
            rows.pl()
        assert "hunter2" not in str(caught.value)


def test_a_fit_sees_one_state_of_the_table_or_says_so(engine, request):
    name = f"{engine.put(ROWS)}_growing"
    dmsql.table(name.removesuffix("_growing"), engine.connection).save(name)
    if engine.kind == "postgres":
        uri = request.getfixturevalue("postgres_uri")
        writer = adbc_driver_postgresql.dbapi.connect(uri, autocommit=True)
        request.addfinalizer(writer.close)
    else:
        writer = engine.connection.cursor() if engine.kind == "duckdb" else engine.connection

    def total_after_a_write():
        with source_of(dmsql.table(name, engine.connection, memory=0)).hold(8) as rows:
            run(writer, f"INSERT INTO {name} VALUES (4, 100)")
            return rows.aggregate({"total": fill("sum(x)")}).item()

    if engine.kind == "spark":
        with pytest.raises(dmsql.InvalidData, match="from 3 to 4 rows"):
            total_after_a_write()
    else:
        assert total_after_a_write() == 9


@pytest.mark.parametrize(
    ("memory", "size"), [("256MB", 256e6), ("1.5 gib", 1.5 * 2**30), ("10", 10), (0, 0), (1e6, 1e6)]
)
def test_memory_is_bytes_or_a_size(memory, size):
    assert source_of(dmsql.table(ROWS, memory=memory)).memory == size


def test_every_kind_of_input_gives_its_own_kind_of_result(tmp_path):
    ROWS.write_parquet(path := tmp_path / "rows [é].parquet")
    expected = ROWS.dm.normalize("x")
    for rows, kind in [
        (ROWS.lazy(), pl.LazyFrame),
        (ROWS.to_arrow(), pl.DataFrame),
        (ROWS.to_pandas(), pl.DataFrame),
        (duckdb.from_arrow(ROWS), duckdb.DuckDBPyRelation),
        (path, dmsql.Table),
        (str(tmp_path / "*.parquet"), dmsql.Table),
        (dmsql.table(ROWS), dmsql.Table),
    ]:
        result = dmsql.normalize(rows, "x")
        assert isinstance(result, kind)
        assert_frame_equal(source_of(result).collect(), expected)
    for call, message in [
        (lambda: dmsql.normalize([1, 2], "x"), "not list"),
        (lambda: dmsql.normalize("sales", "x"), r"dmsql.table\(name, con\)"),
        (lambda: dmsql.normalize(tmp_path, "x"), "is a folder"),
        (lambda: dmsql.table("sales", "postgresql://"), 'the extra "postgres"'),
        (lambda: dmsql.table(ROWS, memory="plenty"), "256MB"),
        (lambda: dmsql.table(ROWS).save("copy"), "no database"),
    ]:
        with pytest.raises(dmsql.InvalidArgument, match=message):
            call()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Only Unix forks.")
def test_a_process_can_fork_after_a_query():
    """Starting Spark does."""
    dmsql.table(Path(__file__).parents[1] / "examples" / "penguins.csv").pl()
    assert subprocess.run(["true"], preexec_fn=lambda: None).returncode == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: dmsql.regression_metrics(rows, "x", "id").rows(),
        lambda rows: dmsql.split(rows, key="id", stratify="x")[0].sql,
    ],
    ids=["regression_metrics", "split"],
)
def test_passes_see_one_state_while_another_session_writes(
    postgres, postgres_uri, monkeypatch, call
):
    name = Sources("postgres", postgres).put(ROWS)
    rows = dmsql.table(name, postgres)
    expected, fetch = call(rows), Postgres.fetch

    def fetch_then_write(engine, sql):
        found = fetch(engine, sql)
        run(writer, f"INSERT INTO {name} SELECT max(id) + 1, 100 FROM {name}")
        return found

    with adbc_driver_postgresql.dbapi.connect(postgres_uri, autocommit=True) as writer:
        monkeypatch.setattr(Postgres, "fetch", fetch_then_write)
        assert call(rows) == expected


@pytest.mark.parametrize("memory", [None, "1MB", 0])
def test_a_table_gives_the_same_rows_fetched_saved_and_as_sql(memory):
    """Fetching derives them in Polars, a batch at a time, and the other two in DuckDB."""
    con = duckdb.connect()
    con.sql("CREATE TABLE t AS SELECT n, n % 3 AS y, tan(n) AS x FROM range(25000) AS r(n)")
    frame, lookup = con.table("t").pl(), pl.DataFrame({"y": [0, 1, 2], "rank": [5, 6, 7]})
    tree = frame.head(99).dm.decision_tree("x", "y", complexity=0, max_depth=3)
    for call in [
        lambda rows: dmsql.split(rows, stratify="y")[1],
        lambda rows: dmsql.split(dmsql.split(rows, key="n")[0], seed=1)[1],
        lambda rows: dmsql.remove_outliers(rows, "x"),
        lambda rows: dmsql.translate(rows, "y", lookup),
        lambda rows: dmsql.normalize(tree.predict(rows), "x"),
    ]:
        result, expected = call(dmsql.table("t", con, memory=memory)), call(frame)
        assert_frame_equal(result.pl(), expected)
        assert result.schema == expected.schema
        assert_frame_equal(con.sql(result.sql).pl(), expected)
        result.save("saved", overwrite=True)
        assert_frame_equal(con.table("saved").pl(), expected)


def test_rows_that_the_planner_takes_for_few_keep_to_the_budget():
    rows = source_of(dmsql.query("SELECT unnest(range(200000)) AS n", memory="1MB"))
    assert rows.at_hand
    with rows.hold(8) as pinned:
        assert (pinned.held, pinned.count()) == (False, 200_000)


def test_a_column_with_no_name_keeps_its_place():
    frame = pl.DataFrame({"": [1, 2, 3], "x": [1.0, 2.0, 6.0]})
    assert [part.columns for part in frame.dm.split()] == [["", "x"]] * 2
