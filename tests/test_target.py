"""Class labels keep their type and order, and shares of the vote become a class."""

import datetime
import decimal

import numpy as np
import polars as pl
import pytest

import dmsql
from dmsql import syntax
from dmsql.algorithms.predictor import Request, tuning_table
from dmsql.algorithms.target import Target
from dmsql.engines.inputs import source_of
from tests.conftest import collect

LABELS = {
    "text": pl.Series(["it's", "b"]),
    "enum": pl.Series(["z", "a"], dtype=pl.Enum(["z", "unused", "a"])),
    "categorical": pl.Series(["z", "a"], dtype=pl.Categorical),
    "boolean": pl.Series([True, False]),
    "narrow": pl.Series([100, -3], dtype=pl.Int8),
    "wide": pl.Series([2**62 + 1, 2**62]),
    "float": pl.Series([10.0, 2.0], dtype=pl.Float32),
    "decimal": pl.Series([decimal.Decimal("10.0"), decimal.Decimal("2.0")]),
    "date": pl.Series([datetime.date(2024, 3, 1), datetime.date(1960, 1, 1)]),
}


def learn(values):
    return Target.learn(source_of(pl.DataFrame({"y": values})), "y", classify=True)


@pytest.mark.parametrize("kind", LABELS)
def test_labels_become_codes_and_come_back(local, kind):
    values = LABELS[kind].gather([0, 1, 0])
    target = learn(values)
    assert target.codes(values).tolist() == [1, 0, 1]
    assert target.precedence.tolist() == [1, 0]

    rows = source_of(local(pl.DataFrame({"y": values.extend_constant(None, 1)})))
    coded = rows.select({"code": target.read(rows)})
    assert coded.collect()["code"].to_list() == [1, 0, 1, None]
    back = coded.select({"y": target.label(syntax.column("code"))}).cast({"y": values.dtype})
    assert back.collect()["y"].to_list() == [*values, None]
    if local.kind in ("frame", "lazy"):
        assert back.schema["y"] == values.dtype


def test_validation_labels_may_be_unseen_or_narrower(local):
    rows = source_of(local(pl.DataFrame({"y": pl.Series([7, 1], dtype=pl.UInt8)})))
    codes = rows.select({"code": learn([-5, 1, 1000]).read(rows)})
    assert codes.collect()["code"].to_list() == [-1, 1]
    with pytest.raises(dmsql.InvalidData, match="'y' is UInt8 here, but was String"):
        learn(["a"]).read(rows)


@pytest.mark.parametrize("values", [[0.5, 1.0], list(range(60)), [1.0, float("inf")]])
def test_a_continuous_target_is_refused(values):
    with pytest.raises(dmsql.InvalidData, match=r"'y' looks continuous.*regress"):
        learn(values)


def test_the_limit_on_classes():
    assert len(learn(list(range(60)) * 10).labels) == 60
    with pytest.raises(dmsql.TooLarge, match="more than 1,000 classes"):
        learn([f"c{n}" for n in range(1001)])


def test_ties_go_by_cost_and_then_by_precedence():
    shares = np.array([[0.1 + 0.2, 0.3, 0.3]] * 2)
    costs = np.array([[2.0, 1.0, 2.0], [1.0, 1.0, 1.0]])
    assert Request().decide(shares, np.array([2, 0, 1]), costs).tolist() == [1, 2]


def test_the_positive_class_wins_from_its_cutoff_and_never_below():
    shares = np.array([[0.1, 0.7 - 1e-16, 0.2], [0.1, 0.6, 0.3]])
    assert Request(positive=1, cutoff=0.7).decide(shares, np.arange(3)).tolist() == [1, 2]


def test_tuning_chooses_the_first_among_equals():
    table = tuning_table(Target("y"), {"k": [1, 2, 3]}, np.array([16, 4, 4 - 1e-14]), rows=4)
    assert table.head(2).rows() == [(1, 2.0, False), (2, 1.0, True)]
    assert table.columns == ["k", "rmse", "chosen"]


def test_classes_that_differ_only_in_case_keep_their_columns_or_are_refused(local):
    rows = pl.DataFrame({"x": [1, 2, 3], "y": ["a", "A", "a"]})
    tree = dmsql.decision_tree(rows, ["x"], "y", complexity=0)
    assert collect(tree.predict(local(rows)))["prediction"].to_list() == ["a", "A", "a"]
    if local.kind in ("frame", "lazy"):
        scored = collect(tree.predict(local(rows), probabilities=True))
        assert scored.select("p_a", "p_A").rows() == [(1, 0), (0, 1), (1, 0)]
    else:
        with pytest.raises(dmsql.InvalidArgument, match="'p_A' and 'p_a' differ only in case"):
            tree.predict(local(rows), probabilities=True)


def test_amounts_are_refused_as_classes():
    with pytest.raises(dmsql.ContinuousTarget, match="regression_tree"):
        learn([0.5, 1.5])
