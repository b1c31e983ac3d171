"""Ctrl-C, at any moment, stops the query and leaves the connection as it was."""

import itertools
import os
import signal
import subprocess
import sys
import threading

import duckdb
import pytest

import dmsql
from dmsql.engines.inputs import source_of
from dmsql.interrupts import cancellable
from tests.conftest import store
from tests.test_engines import ROWS, run, status
from tests.test_tree_splits import smooth
from tests.warehouses import put_in_postgres

ENDLESS = {
    "duckdb": "SELECT i FROM range(1000000000000) AS t(i) WHERE sin(i) + cos(i) > 2",
    # The first rows arrive, so that a stream has begun.
    "postgres": "SELECT pg_sleep(i / 9000 * 9999)::text AS s FROM generate_series(1, 9000) AS i",
    "spark": "SELECT id FROM range(1000000000000) WHERE sin(id) + cos(id) > 2",
}


@pytest.mark.parametrize("into", ["frame", "file", "table"])
def test_ctrl_c_cancels_the_running_query(engine, request, tmp_path, into):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    rows = dmsql.query(ENDLESS[engine.kind], engine.connection)
    name = tmp_path / "rows.parquet" if into == "file" else "never_finished"
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        rows.pl() if into == "frame" else rows.save(name)
    # A job that still ran would hold all of Spark's cores.
    assert dmsql.query("SELECT max(1) AS one", engine.connection).pl().item() == 1
    with pytest.raises(dmsql.Error):
        dmsql.table(name, engine.connection)


@pytest.mark.parametrize(
    "call",
    [
        f"dmsql.query({ENDLESS['duckdb']!r}, duckdb.connect()).pl()",
        "dmsql.frequent_itemsets(rows, None, 'items', min_support=0.05, **options)",
    ],
)
def test_ctrl_c_reaches_a_plain_script(call):
    """There, the handler is as the imports have left it."""
    script = f"""if True:
        import os, random, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
        import dmsql, duckdb, polars
        rows = polars.DataFrame({{"items": [random.sample(range(80), 60) for _ in range(20_000)]}})
        options = {{"kind": "maximal", "max_results": 2**31}}
        dmsql.frequent_itemsets(rows, None, "items", min_support=0.7, **options)  # To compile.
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        {call}"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert ended.stderr.endswith(b"KeyboardInterrupt\n")


def test_postgres_stops_a_stream_that_is_given_up(postgres):
    endless = dmsql.query("SELECT generate_series(1, 1000000000000) AS i", postgres)
    batches = source_of(endless).batches(3)
    assert next(batches)["i"].to_list() == [1, 2, 3]
    batches.close()
    assert status(postgres) == "idle"


def test_spark_runs_in_the_users_job_group(spark):
    context, jobs = spark.sparkContext, []
    for group in ("theirs", None):
        context.setLocalProperty("spark.jobGroup.id", group)
        dmsql.query("SELECT sum(id) AS s FROM range(9)", spark).pl()
        context._jsc.sc().listenerBus().waitUntilEmpty()
        jobs.append(len(context.statusTracker().getJobIdsForGroup("theirs")))
    assert jobs[0] == jobs[1] > 0
    assert not context.getJobTags()


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
def test_a_query_is_cancelled_until_it_has_ended(monkeypatch, interrupt):
    """The first cancel comes before the query reaches the engine. The second meets a new Ctrl-C."""
    start, steps, tries = threading.Thread.start, [], itertools.count(1)
    started, cancelled = threading.Event(), threading.Event()

    def interrupted(thread):
        start(thread)
        started.wait()
        raise interrupt

    def work():
        started.set()
        steps.append("cancelled" if cancelled.wait(30) else "finished")

    def cancel():
        if (number := next(tries)) == 2:
            raise KeyboardInterrupt
        if number == 3:
            cancelled.set()

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(interrupt):
        cancellable(work, cancel)
    assert steps == ["cancelled"]


def interrupted_at_each_step(monkeypatch, call):
    """Yields after each `call`, with Ctrl-C just before or just after one step goes to a thread."""
    start, main = threading.Thread.start, threading.main_thread()
    for moment in itertools.count():
        moments = itertools.count()

        def starting(thread, moments=moments, moment=moment):
            is_step = threading.current_thread() is main and "(run)" in thread.name
            for action in (lambda: start(thread), lambda: None):
                if is_step and next(moments) == moment:
                    raise KeyboardInterrupt
                action()

        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", starting)
            try:
                call()
            except KeyboardInterrupt:
                pass
            else:
                assert 6 <= next(moments) <= moment  # So none was swallowed.
                return
        yield


def test_duckdb_is_left_with_no_transaction_and_its_setting(monkeypatch):
    con = duckdb.connect()
    store(con, t=smooth(70_000, 2, 1))
    table = dmsql.table("t", con, memory=0)
    state = "SELECT txid_current(), current_setting('perfect_ht_threshold')"
    for _ in interrupted_at_each_step(
        monkeypatch, lambda: dmsql.decision_tree(table, ["a", "b"], "y", max_depth=2)
    ):
        (first, bits), (second, _) = (con.sql(state).fetchall()[0] for _ in range(2))
        assert (bits, first < second) == (12, True)


@pytest.mark.parametrize("expected", ["idle", "intrans"])
def test_postgres_is_left_in_its_state(monkeypatch, postgres, expected):
    put_in_postgres(postgres, name := f"interrupted_{expected}", ROWS)
    table = dmsql.table(name, postgres, memory=0)
    run(postgres, *["SET jit = on"] * (expected == "intrans"))
    for _ in interrupted_at_each_step(monkeypatch, lambda: dmsql.scaler(table, "x")):
        assert status(postgres) == expected
    assert postgres.execute("SELECT current_setting('jit')").fetchall() == [("on",)]
