"""Names that a warehouse would change in silence."""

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


def test_two_columns_of_one_name_are_refused(postgres):
    with pytest.raises(dmsql.InvalidData, match="two columns named 'sum'"):
        dmsql.query("SELECT sum(1), sum(2)", postgres).pl()
