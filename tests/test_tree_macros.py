"""Trees from SQL: the macros give Python's rows."""

import datetime

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from tests.conftest import store
from tests.test_trees import grow, strangers
from tests.tree_oracle import FEATURES, synthetic


@pytest.mark.parametrize("depth", [0, 6])
@pytest.mark.parametrize("classes", [0, 3])
def test_macros_read_a_python_tree(bare, classes, depth):
    tree, rows = grow(synthetic(4, 300, classes), classes, max_depth=depth), strangers(classes)
    store(bare, new=rows, m=tree.to_frame().sample(fraction=1, shuffle=True, seed=0))
    assert_frame_equal(bare.sql("FROM dm_tree_predict('new', 'm')").pl(), tree.predict(rows))
    assert_frame_equal(bare.sql("FROM dm_tree_rules('m')").pl(), tree.rules())
    assert_frame_equal(bare.sql("FROM dm_importances('m')").pl(), tree.importances)


@pytest.mark.parametrize(
    ("classes", "options"),
    [(3, {}), (3, {"positive": 2}), (3, {"positive": 0, "cutoff": 0.25}), (2, {"cutoff": 0.75})],
)
def test_cutoffs_and_probabilities(bare, classes, options):
    tree, rows = grow(synthetic(6, 300, classes), classes, min_leaf=4), strangers(classes)
    store(bare, new=rows, m=tree.to_frame())
    settings = "".join(f", {name} := {value}" for name, value in options.items())
    scored = bare.sql(
        "SELECT guess, probability, map_values(probabilities) AS shares FROM "
        f"dm_tree_predict('new', 'm', name := 'guess', probabilities := true{settings})"
    ).pl()
    expected = tree.predict(rows, probabilities=True, **options)
    shares = expected.select(pl.concat_list(pl.selectors.starts_with("p_"))).to_series()
    meant = options.get("positive", 1) if options else expected["prediction"]
    assert scored["guess"].to_list() == expected["prediction"].to_list()
    assert scored["shares"].to_list() == shares.to_list()
    assert scored["probability"].to_list() == shares.list.get(meant).to_list()


@pytest.mark.parametrize("classes", [0, 3])
def test_fits_from_sql_are_pythons(con, classes):
    rows, validation = synthetic(8, 200, classes), strangers(classes)
    store(con, train=rows, validation=validation)
    macro = "dm_decision_tree" if classes else "dm_regression_tree"
    con.sql(
        f"CREATE TABLE m AS FROM {macro}('train', {FEATURES}, 'y', "
        "complexity := 0, max_depth := NULL)"
    )
    tree = grow(rows, classes, max_depth=None)
    assert_frame_equal(dmsql.load(con.table("m")).to_frame(), tree.to_frame())
    tuned = dmsql.load(con.sql("FROM dm_tree_tune('validation', 'm')"))
    assert_frame_equal(tuned.to_frame(), tree.tune(validation).to_frame())


@pytest.mark.parametrize(
    "labels",
    [[False, True], ["it's", 'a "b"; --'], [datetime.date(2024, 1, day) for day in (1, 2)]],
)
def test_names_and_values_stay_text(con, labels):
    names = ["source", "model", "na\"me'; --", "positive", "größe.cm", "threshold"]
    values = [[1.5, 2.5], ["x'", "y"], labels, [7, 8], [0, 1], [None, 1]]
    rows = pl.DataFrame(dict(zip(names, values, strict=True))).with_columns(name=pl.Series(labels))
    store(con, source=rows)
    for feature in names:
        con.execute(
            "CREATE OR REPLACE TABLE model AS FROM dm_decision_tree('source', [$1], 'name')",
            [feature],
        )
        scored = con.sql("FROM dm_tree_predict('source', 'model', name := 'a \"b\"')").pl()
        assert_frame_equal(scored, rows.with_columns(pl.col("name").alias('a "b"')))
        exported = dmsql.load(con.table("model")).to_sql()
        assert con.sql(f"SELECT {exported} FROM source").pl()[:, 0].to_list() == labels


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("'narrow', 'm'", "no column 'twin'"),
        ("'endless', 'm'", "'twin' has an infinite value"),
        ("'new', 'm', positive := 9", "positive is '9', which must be a class"),
        ("'new', 'm', cutoff := 0.2", "cutoff needs positive"),
        ("'new', 'm', positive := 1, cutoff := 2", "cutoff must be a number from 0 to 1"),
        ("'new', 'numbers', probabilities := true", "are for classifiers"),
        ("'new', 'm', name := 'Few'", "already has a column"),
        ("'new', 'scaler'", "needs a tree model"),
    ],
)
def test_bad_calls_are_named(bare, call, message):
    rows = synthetic(1, 50, 3)
    models = {"m": grow(rows, 3), "numbers": grow(rows, 0), "scaler": rows.dm.scaler(["few"])}
    endless = rows.with_columns(twin=float("inf"))
    store(bare, new=rows, narrow=rows.drop("twin"), endless=endless)
    store(bare, **{name: model.to_frame() for name, model in models.items()})
    with pytest.raises(duckdb.Error, match=message):
        bare.sql(f"FROM dm_tree_predict({call})").fetchall()


@pytest.mark.parametrize(
    "damage",
    [{"feature": "gone"}, {"feature": None}, {"gaps_left": None}, {"parent": 3}, {"count": 0}],
)
def test_a_damaged_tree_is_refused(bare, damage):
    rows = synthetic(1, 50, 3)
    root = (pl.col("part") == "node") & (pl.col("position") == 1)
    damaged = (
        grow(rows, 3)
        .to_frame()
        .with_columns(
            pl.when(root).then(pl.lit(value)).otherwise(name).alias(name)
            for name, value in damage.items()
        )
    )
    store(bare, new=rows, m=damaged)
    with pytest.raises(dmsql.InvalidModel, match="damaged"):
        dmsql.load(damaged)
    with pytest.raises(duckdb.Error, match="damaged"):
        bare.sql("FROM dm_tree_predict('new', 'm')").fetchall()


def test_columns_of_nothing_but_gaps_score_as_in_python(bare):
    nothing = pl.Series([None] * 3, dtype=pl.String)
    train = pl.DataFrame({"x": [1, 2, None], "unknown": nothing, "y": ["a", "b", "b"]})
    tree = dmsql.decision_tree(train, ["x", "unknown"], "y", complexity=0)
    rows = pl.DataFrame({"x": nothing, "unknown": ["new", None, "words"]})
    store(bare, new=rows, m=tree.to_frame())
    scored = bare.sql("FROM dm_tree_predict('new', 'm')").pl()
    assert scored["prediction"].to_list() == tree.predict(rows)["prediction"].to_list() == ["b"] * 3
