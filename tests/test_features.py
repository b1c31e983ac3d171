"""What every fit learns about its columns."""

import datetime
import math

import numpy as np
import polars as pl
import pytest

import dmsql
from dmsql import features
from dmsql.engines.inputs import source_of

ROWS = pl.DataFrame(
    {
        "id": [1, 2, 3, 4, 5],
        "age": [20, None, 40, 30, 90],
        "member": [True, False, None, True, True],
        "joined": [datetime.date(1970, 1, day) for day in (1, 2, 3, 4, 11)],
        "town": ["b", "É", "a", None, "b"],
        "size": pl.Series(["s", "l", "s", "s", "l"], dtype=pl.Enum(["s", "l", "unused"])),
        "zip": [7.0, 7.0, math.nan, 12.0, 1.5],
    }
)
FEATURES = ROWS.columns[1:]


def learn(rows, names=FEATURES, **options):
    with features.learn(source_of(rows), names, caller="fit", **options) as training:
        return training.encoding, training.rows.collect()


@pytest.mark.parametrize("memory", [None, 0])
def test_every_kind_is_filled_then_scaled(source, memory):
    encoding, _ = learn(source(ROWS, memory), categorical=["zip"], scale="zscore", missing="impute")
    age, member, joined, town, size, code = encoding
    assert [each.fill for each in encoding] == [35, 1, 2, "b", "s", "7"]
    assert (age.center, age.scale) == pytest.approx((43, np.std([20, 35, 40, 30, 90], ddof=1)))
    assert (member.center, joined.center) == pytest.approx((0.8, 3.2))
    assert (town.categories, size.categories) == (("a", "b", "É"), ("l", "s"))
    assert code.categories == ("1.5", "12", "7")


@pytest.mark.parametrize(
    ("missing", "gappy"), [("keep", [1, None, 5]), ("impute", [1, 3, 5]), ("drop", [1, 5])]
)
def test_nan_stays_a_gap_in_rows_left_in_the_engine(engine, missing, gappy):
    rows = pl.DataFrame({"whole": [0.5, 1.5, 2.5], "gappy": [1.0, math.nan, 5.0]})
    _, learned = learn(engine(rows, memory=0), rows.columns, missing=missing)
    assert learned.sort(pl.nth(0))[:, 1].to_list() == gappy


@pytest.mark.parametrize("one_hot", [True, False])
def test_the_query_and_the_matrix_encode_alike(source, one_hot):
    encoding, _ = learn(ROWS.head(4), categorical=["zip"], scale="minmax", missing="keep")
    rows = source_of(source(ROWS))
    values = {**encoding.read(rows), "id": dmsql.syntax.column("id")}
    matrix = encoding.matrix(rows.select(values).collect().sort("id"), one_hot)
    encoded = dict(zip("abcdefghijk", encoding.encode(encoding.read(rows), one_hot), strict=False))
    in_engine = rows.select({**encoded, "id": values["id"]}).collect().sort("id").drop("id")
    np.testing.assert_array_equal(in_engine.to_numpy().T, matrix)
    unseen_code = [0, 0] if one_hot else [-1]
    assert matrix[-len(unseen_code) :, 4].tolist() == unseen_code
    assert np.isnan(matrix[-1, 2])


def test_gaps_are_counted_and_the_ways_out_named(local):
    message = "fit cannot use 3 of 5 rows: age has 1 gap, member has 1 gap, town has 1 gap"
    with pytest.raises(dmsql.MissingValues, match=rf'(?s){message}.*"impute".*"drop"'):
        learn(local(ROWS))
    assert learn(local(ROWS), missing="drop")[1]["x0"].to_list() == [20, 90]
    with pytest.raises(dmsql.MissingValues, match="never filled"):
        learn(local(ROWS), "joined", target="age", missing="impute")


def test_ambiguous_text_and_identifiers_are_refused_until_declared():
    rows = pl.DataFrame({"code": ["1", "2", "NA"] * 30, "name": [f"n{n}" for n in range(90)]})
    for name, message in [("code", "mostly numbers, though 'NA'"), ("name", "an identifier")]:
        with pytest.raises(dmsql.InvalidData, match=rf"{message}.*categorical=\['{name}'\]"):
            learn(rows, name)
        assert learn(rows, name, categorical=name)[0].features[0].is_category
    assert learn(rows.cast(pl.Categorical), "code")[0].features[0].categories == ("1", "2", "NA")


@pytest.mark.parametrize("code", [1e-7, 1e20, math.inf])
def test_a_float_that_engines_spell_differently_is_no_code(local, code):
    with pytest.raises(dmsql.InvalidData, match="'x' is no code"):
        learn(local(pl.DataFrame({"x": [code, 2.5]})), "x", categorical="x")


def test_limits_are_refused():
    many = pl.DataFrame({"n": range(features.MAX_CATEGORIES + 1)})
    with pytest.raises(dmsql.TooLarge, match="more than 100,000 different values"):
        learn(many, "n", categorical="n")
    with pytest.raises(dmsql.TooLarge, match="1,501 one-hot columns"):
        learn(many.head(1501), "n", categorical="n")[0].width()
    wide = pl.DataFrame(np.ones((2, features.MAX_WIDTH + 1)))
    with pytest.raises(dmsql.TooLarge, match="1,501 features"):
        learn(wide, wide.columns)


def test_names_match_exactly_before_they_ignore_case():
    rows = pl.DataFrame({"ab": [1, 2], "AB": [10, 30], "tags": [[1], [2]]})
    assert learn(rows, ["AB", "ab"])[1].row(0) == (10, 1)
    for names, options, message in [
        (["Ab"], {}, "Did you mean 'ab', 'AB'"),
        (["tags"], {}, "'tags' is List"),
        (["ab"], {"target": "ab"}, "among the features"),
        (["ab"], {"categorical": ["AB"]}, "which features does not"),
        (pl.col("ab") + 1, {}, "names or a selector"),
    ]:
        with pytest.raises(dmsql.Error, match=message):
            learn(rows, names, **options)
