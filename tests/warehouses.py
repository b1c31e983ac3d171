"""A real PostgreSQL and a real Spark for the tests, and a way to put a frame in each."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import polars as pl


def postgres_programs():
    """The folder that holds initdb. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return found and Path(found).resolve().parent


@contextmanager
def postgres_server():
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="dmsql-", dir="/tmp") as folder:  # A short socket path.
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [postgres_programs() / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=tester", "--no-sync", "--encoding=UTF8")
        run("pg_ctl", "-l", f"{folder}/log", "-o", f"-F -h '' -k {folder}", "--wait", "start")
        try:
            yield f"postgresql://tester@/postgres?host={folder}"
        finally:
            run("pg_ctl", "--mode=immediate", "stop")


def spark_session(master, folder):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",  # Nothing may depend on it.
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def spark_folder(session):
    return Path(session.conf.get("spark.sql.warehouse.dir").removeprefix("file:"))


def put_in_postgres(connection, name, frame):
    with connection.cursor() as cursor:
        cursor.adbc_ingest(name, _portable(frame).to_arrow(compat_level=pl.CompatLevel.oldest()))
    connection.commit()


def put_in_spark(session, name, frame):
    """By way of Parquet, which needs no Python workers."""
    path = spark_folder(session) / f"{name}.pq"
    _portable(frame).write_parquet(path)
    session.read.parquet(str(path)).createOrReplaceTempView(name)


def _portable(frame):
    """In types that every warehouse has."""

    def widen(dtype):
        if isinstance(dtype, pl.List):
            return pl.List(widen(dtype.inner))
        if dtype in (pl.Categorical, pl.Enum, pl.Null):
            return pl.String
        return pl.Int64 if dtype.is_unsigned_integer() or dtype == pl.Int8 else dtype

    return pl.DataFrame([values.cast(widen(values.dtype)) for values in frame])
