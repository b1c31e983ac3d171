"""Columns that an engine reads in its own way: collations, infinite dates, and text for gaps."""

import datetime
from zoneinfo import ZoneInfo

import adbc_driver_postgresql.dbapi
import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from dmsql.engines.cells import MARKS
from tests.conftest import Sources, collect, store
from tests.test_engines import run

SPELLINGS = pl.DataFrame(
    {
        "id": range(12),
        "basket": [*"ppPPqqQQrrRR"],
        "word": [*"aAaAaBbbAAAb"],
        "guess": [*"aaAAaBBbAaAb"],
        "x": [float(n * n % 7) for n in range(12)],
    }
)
NO_CASE = {
    "duckdb": "{} COLLATE NOCASE",
    "postgres": "{} COLLATE no_case",
    "citext": "CAST({} AS citext)",
    "spark": "collate({}, 'UTF8_LCASE')",
}


def ignoring_case(engine, how):
    """SPELLINGS as a query whose text ignores case."""
    if engine.kind == "postgres":
        run(
            engine.connection,
            "CREATE EXTENSION IF NOT EXISTS citext",
            "CREATE COLLATION IF NOT EXISTS no_case "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        )
        engine.connection.commit()
    texts = [f"{NO_CASE[how].format(name)} AS {name}" for name in ("basket", "word", "guess")]
    return f"SELECT id, x, {', '.join(texts)} FROM {engine.put(SPELLINGS)}"


def answers(rows):
    lookup = pl.DataFrame({"word": [*"aAbB"], "rank": range(4)})
    tree = dmsql.decision_tree(rows, "word", "guess", complexity=0)
    rules = dmsql.association_rules(rows, "basket", "word", min_confidence=0.1)
    return [
        rules,
        tree.nodes,
        tree.evaluate(rows),
        dmsql.imputer(rows, "word").stats,
        dmsql.cluster_quality(rows, "x", "word"),
        dmsql.cutoff_curve(rows, "word", "x", positive="a"),
        collect(dmsql.recommend(rows, "basket", "word", rules)).sort("basket", "rank"),
        collect(dmsql.translate(rows, "word", lookup)).select("id", "rank").sort("id"),
        collect(dmsql.split(rows, key="id", stratify="word")[0]).select("id").sort("id"),
    ]


def test_text_compares_by_its_bytes_past_the_budget(engine):
    rows = dmsql.query(ignoring_case(engine, engine.kind), engine.connection, memory=0)
    for found, expected in zip(answers(rows), answers(SPELLINGS), strict=True):
        assert_frame_equal(found, expected)


def test_citext_compares_by_its_bytes(postgres, postgres_uri):
    sql = ignoring_case(Sources("postgres", postgres), "citext")
    with adbc_driver_postgresql.dbapi.connect(postgres_uri) as con:  # Which then knows the type.
        rows = dmsql.query(sql, con, memory=0)
        for found, expected in zip(answers(rows), answers(SPELLINGS), strict=True):
            assert_frame_equal(found, expected)


def test_listed_items_compare_by_their_bytes(engine):
    gather = "collect_list" if engine.kind == "spark" else "array_agg"
    lists = f"SELECT {gather}(word) AS items FROM ({ignoring_case(engine, engine.kind)}) AS t"
    rows = dmsql.query(lists, engine.connection, memory=0)
    found = dmsql.frequent_itemsets(rows, None, "items", max_size=1)
    assert sorted(found["itemset"].to_list()) == [["A"], ["B"], ["a"], ["b"]]


@pytest.mark.parametrize(
    "call",
    [
        "dm_confusion_matrix('{}', 'word', 'guess')",
        "dm_classification_metrics('{}', 'word', 'guess')",
        "dm_cutoff_curve('{}', 'word', 'x', 'a')",
        "dm_split('{}', key := 'basket', stratify := 'word')",
        "dm_frequent_itemsets('{}', 'basket', 'word')",
        "dm_association_rules('{}', 'basket', 'word', min_confidence := 0.1)",
        "dm_tree_predict('{}', 'tree')",
        "dm_kmeans_predict('{}', 'clusters')",
        "dm_cluster_quality('{}', ['x'], 'word')",
    ],
)
def test_table_macros_compare_text_by_its_bytes(bare, call):
    tree = SPELLINGS.dm.decision_tree("word", "guess", complexity=0)
    clusters = SPELLINGS.dm.kmeans("word", k=4)
    store(bare, plain=SPELLINGS, tree=tree.to_frame(), clusters=clusters.to_frame())
    texts = ", ".join(f"{name} COLLATE NOCASE AS {name}" for name in ("basket", "word", "guess"))
    bare.sql(f"CREATE TABLE no_case AS SELECT * REPLACE ({texts}) FROM plain")
    found, expected = (bare.sql(f"FROM {call.format(t)}").pl() for t in ("no_case", "plain"))
    assert_frame_equal(found, expected)


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ"])
@pytest.mark.parametrize("end", ["infinity", "-infinity"])
def test_an_infinite_date_is_an_error_and_no_gap(con, kind, end):
    days = f"unnest(['2020-01-01', '2020-01-03', '{end}'])"
    con.sql(f"CREATE TABLE t AS SELECT CAST({days} AS {kind}) AS day")
    finite = con.sql("FROM t WHERE isfinite(day)")
    scaler, imputer = dmsql.scaler(finite, "day", method="minmax"), dmsql.imputer(finite, "day")
    store(con, scaler=scaler.to_frame(), imputer=imputer.to_frame())
    for rows in (dmsql.table("t", con), dmsql.table("t", con, memory=0), con.table("t").pl()):
        for call in (
            lambda rows: dmsql.imputer(rows, "day"),
            lambda rows: dmsql.split(rows, key="day"),
            scaler.transform,
            imputer.transform,
        ):
            with pytest.raises(dmsql.InvalidData, match="'day' has an infinite value"):
                call(rows)
    for call in [
        "dm_normalize('t', ['day'])",
        "dm_split('t', key := 'day')",
        "dm_transform('t', 'scaler')",
        "dm_transform('t', 'imputer')",
    ]:
        with pytest.raises(duckdb.Error, match="'day' has an infinite value"):
            con.sql(f"FROM {call}").fetchall()
    assert con.sql(f"SELECT {scaler.to_sql()[0]} FROM t").fetchall() == [(0,), (1,), (None,)]


def test_an_infinite_date_is_an_error_on_postgres(postgres):
    rows = dmsql.query("SELECT unnest(ARRAY['2020-01-01', 'infinity']::date[]) AS d", postgres)
    with pytest.raises(dmsql.InvalidData, match="'d' has an infinite value"):
        dmsql.scaler(rows, "d")


def test_a_stratum_that_python_refuses_is_refused_in_sql(bare):
    bare.sql("CREATE TABLE t AS SELECT now() AS moment, [1] AS items")
    for name, message in [("moment", "cannot be categories"), ("items", "Cast it to a number")]:
        with pytest.raises(dmsql.InvalidData, match=message):
            dmsql.split(bare.table("t"), stratify=name)
        with pytest.raises(duckdb.Error, match=message):
            bare.sql(f"FROM dm_split('t', stratify := '{name}')").fetchall()


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_an_imputer_keeps_a_time_zone(unit):
    hours = [datetime.datetime(2024, 1, 1, hour, tzinfo=ZoneInfo("Asia/Tokyo")) for hour in (1, 3)]
    frame = pl.DataFrame({"at": [*hours, None]}, {"at": pl.Datetime(unit, "Asia/Tokyo")})
    expected = pl.DataFrame({"at": [*hours, hours[0].replace(hour=2)]}, frame.schema)
    imputer = frame.dm.imputer("at")
    assert_frame_equal(imputer.transform(frame), expected)
    assert_frame_equal(imputer.transform(frame.lazy()).collect(), expected)
    assert_frame_equal(frame.select(imputer.to_expr()), expected)


@pytest.mark.parametrize("gaps", [[None, None], ["NA", None]])
def test_a_text_column_of_gaps_scores_in_sql_as_in_python(bare, gaps):
    new = pl.DataFrame({"id": [1, 2], "x": pl.Series(gaps, dtype=pl.String)})
    store(bare, new=new, words=new.with_columns(x=pl.lit("7")))
    tree = SPELLINGS.dm.decision_tree(["id", "x"], "word", complexity=0)
    clusters = SPELLINGS.dm.kmeans(["id", "x"], k=2, missing="impute")
    for place, (macro, model, score) in enumerate(
        [
            ("dm_transform", SPELLINGS.dm.scaler("x"), "transform"),
            ("dm_transform", SPELLINGS.dm.imputer("x"), "transform"),
            ("dm_kmeans_predict", clusters, "predict"),
            ("dm_tree_predict", tree, "predict"),
        ]
    ):
        store(bare, **{f"m{place}": model.to_frame()})
        found = bare.sql(f"FROM {macro}('new', 'm{place}')").pl()
        assert_frame_equal(found, getattr(model, score)(new))
        with pytest.raises(duckdb.Error, match="'x' is VARCHAR here"):
            bare.sql(f"FROM {macro}('words', 'm{place}')").fetchall()


def test_table_macros_keep_the_order_of_many_rows(bare):
    bare.sql("CREATE TABLE t AS SELECT n, sin(n) / cos(n) AS x FROM range(400000) AS r(n)")
    store(bare, model=dmsql.scaler(bare.table("t"), "x").to_frame())
    for call in ["normalize('t', 'x')", "remove_outliers('t', 'x')", "transform('t', 'model')"]:
        assert bare.sql(f"FROM dm_{call}").pl()["n"].is_sorted()


def test_sql_knows_the_readers_marks_for_gaps(bare):
    store(bare, marks=pl.DataFrame({"mark": MARKS}))
    assert bare.sql("FROM marks WHERE __dm_is_word(mark)").fetchall() == []
