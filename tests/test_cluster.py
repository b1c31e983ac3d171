"""Spark with executors in processes of their own, which have no dmsql."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import dmsql
from tests import test_models, warehouses


def test_separate_executors_give_the_local_answers(spark):
    # A process can hold one Spark context, so this one runs in another.
    command = [sys.executable, "-m", "tests.test_cluster"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.returncode == 0, done.stderr[-3000:]


def main(folder):
    session = warehouses.spark_session("local-cluster[2,1,1024]", folder)
    rows = test_models.TRAIN
    warehouses.put_in_spark(session, "rows", rows)
    session.table("rows").repartition(4).createOrReplaceTempView("spread")
    table = dmsql.table("spread", session, memory=0)
    for fit in [
        lambda data: dmsql.kmeans(data, ["price"], k=2),
        lambda data: dmsql.regression_tree(data, ["amount"], "price", max_depth=1),
    ]:
        scored = fit(table).predict(table).pl().sort("id")
        assert_frame_equal(scored, fit(rows).predict(rows), rel_tol=1e-9)
    itemsets = [dmsql.frequent_itemsets(data, "label", 'the "town"') for data in (table, rows)]
    assert_frame_equal(*itemsets)
    session.stop()
    with pytest.raises(dmsql.EngineError, match="has been stopped"):
        table.pl()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
