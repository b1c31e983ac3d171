import json
import subprocess
import sys

import duckdb
import pytest

from dmsql import cli

QUERY = """CREATE TABLE t AS SELECT 'a,"é" Infinity' AS name, 'inf'::DOUBLE AS x, NULL AS gap;
    INSERT INTO t FROM t; SELECT *, dm_euclidean([0, 0], [3, 4]) AS d FROM t;"""


def run(capfd, *arguments):
    status = cli.main([str(argument) for argument in arguments])
    return status, *capfd.readouterr()


def test_formats(capfd):
    row = {"name": 'a,"é" Infinity', "x": "Infinity", "gap": None, "d": 5}
    assert json.loads(run(capfd, "run", "--format", "json", "-c", QUERY)[1]) == [row, row]
    lines = "name,x,gap,d\n" + '"a,""é"" Infinity",inf,,5.0\n' * 2
    assert run(capfd, "run", "--format", "csv", "-c", QUERY) == (0, lines, "")
    table = run(capfd, "run", "-c", "SELECT 1000 + i AS n FROM range(200) AS t(i)")[1]
    assert all(str(1000 + number) in table for number in range(200))


def test_a_script_runs_against_a_database(capfd, tmp_path):
    script, database = tmp_path / "my script.sql", tmp_path / "db.duckdb"
    script.write_bytes(("\ufeff-- Saved on Windows\n" + QUERY).replace("\n", "\r\n").encode())
    assert run(capfd, "run", "--database", database, script)[0] == 0
    assert run(capfd, "install", database) == (0, "", "")
    with duckdb.connect(database) as connection:
        assert connection.sql("SELECT dm_entropy(name), count(*) FROM t").fetchall() == [(0, 2)]


def test_macros_is_a_script(capfd):
    connection = duckdb.connect().execute(run(capfd, "macros")[1])
    assert connection.sql("SELECT dm_manhattan([0, 0], [3, 4])").fetchall() == [(7,)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "-c", "SELEC 1"], "syntax error"),
        (["run", "-c", "FROM dm_kmeans('nowhere', ['x'], k := 2)"], "nowhere"),
        (
            [
                "run",
                "--format",
                "csv",
                "-c",
                "WITH t AS (SELECT 1 x) FROM dm_kmeans('t', ['x'], k := 2)",
            ],
            "k",
        ),
        (["run", "nowhere.sql"], "nowhere.sql"),
        (["install", "no/such/folder.duckdb"], "folder.duckdb"),
    ],
)
def test_a_fault_is_one_message_on_standard_error(capfd, arguments, message):
    status, out, error = run(capfd, *arguments)
    assert (status, out, error.count("dmsql: ")) == (1, "", 1)
    assert message in error
    assert "Traceback" not in error


@pytest.mark.parametrize(("flag", "text"), [("--help", "macros"), ("--version", "dmsql 0.")])
def test_help_and_version(flag, text):
    done = subprocess.run([sys.executable, "-m", "dmsql", flag], capture_output=True, text=True)
    assert done.returncode == 0
    assert text in done.stdout
