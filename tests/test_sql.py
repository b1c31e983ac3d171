"""The SQL interface as a whole: installing, what a fit can see, names, and the official client."""

import gc
import io
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from dmsql.engines import macros
from dmsql.udf import ENTRIES, inbox
from tests.conftest import store

CLIENT = Path(sys.executable).with_name("duckdb")
ROWS = pl.DataFrame(
    {
        "id": range(1, 13),
        "x": [1.0, 2, 3, 4, 9, 10, 11, 12, 30, 31, 33, 90],
        "y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8],
        "basket": [1, 1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 5],
        "item": list("abcababacbca"),
        "guess": list("abcabbbaccca"),
    },
    strict=False,
)
# Each macro that needs no Python, and the same call in Python. {t} and the columns get other names.
CALLS = {
    "normalize({t}, [{x}, {y}])": lambda t, c: t.dm.normalize([c["x"], c["y"]]),
    "frequent_itemsets({t}, {basket}, {item})": lambda t, c: t.dm.frequent_itemsets(
        c["basket"], c["item"]
    ),
    "association_rules({t}, {basket}, {item})": lambda t, c: t.dm.association_rules(
        c["basket"], c["item"]
    ),
    "remove_outliers({t}, [{x}])": lambda t, c: t.dm.remove_outliers([c["x"]]),
    "baskets({t}, [{item}], id := {id})": lambda t, c: t.dm.baskets([c["item"]], id=c["id"]),
    "distance_matrix({t}, [{x}, {y}], {id})": lambda t, c: t.dm.distance_matrix(
        [c["x"], c["y"]], id=c["id"]
    ),
    "cluster_quality({t}, [{x}], {basket})": lambda t, c: t.dm.cluster_quality(
        [c["x"]], c["basket"]
    ),
    "confusion_matrix({t}, {item}, {guess})": lambda t, c: t.dm.confusion_matrix(
        c["item"], c["guess"]
    ),
    "classification_metrics({t}, {item}, {guess})": lambda t, c: t.dm.classification_metrics(
        c["item"], c["guess"]
    ),
    "regression_metrics({t}, {x}, {y})": lambda t, c: t.dm.regression_metrics(c["x"], c["y"]),
    "transform({t}, 'a scaler')": lambda t, c: models(t, c)["a scaler"].transform(t),
    "kmeans_predict({t}, 'a kmeans')": lambda t, c: models(t, c)["a kmeans"].predict(t),
    "tree_predict({t}, 'a tree')": lambda t, c: models(t, c)["a tree"].predict(t),
    "tree_rules('a tree')": lambda t, c: models(t, c)["a tree"].rules(),
    "importances('a tree')": lambda t, c: models(t, c)["a tree"].importances,
}
FITS = {
    "a scaler": "scaler({t}, [{x}, {y}])",
    "a kmeans": "kmeans({t}, [{x}, {y}], k := 3)",
    "a tree": "decision_tree({t}, [{x}, {guess}], {item})",
}
NAMES = [
    ["rows", *ROWS.columns],
    ["source", "source", "columns", "features", "method", "model", "min_support"],
    ["model", "position", "format", "count", "k", "actual", "predicted"],
    ['it\'s a "table"', "the id", "x.y", 'say "y"', "panier d'été", "a*", "x_1"],
]


def models(frame, names):
    return {
        "a scaler": frame.dm.scaler([names["x"], names["y"]]),
        "a kmeans": frame.dm.kmeans([names["x"], names["y"]], k=3),
        "a tree": frame.dm.decision_tree([names["x"], names["guess"]], names["item"]),
    }


def put(connection, name, frame):
    connection.register("staged", frame.to_arrow())
    connection.sql(f"CREATE TABLE {dmsql.engines.dialect.Dialect().quote(name)} AS FROM staged")


@pytest.mark.parametrize("names", NAMES, ids=lambda names: names[0])
@pytest.mark.parametrize("fixture", ["bare", "con"])
def test_users_names_never_collide_with_ours(request, fixture, names):
    connection, (table, *columns) = request.getfixturevalue(fixture), names
    connection.sql(f"SET default_order = '{'DESC' if table == 'source' else 'ASC'}'")
    renamed = dict(zip(ROWS.columns, columns, strict=True))
    frame = ROWS.rename(renamed)
    texts = {key: "'" + n.replace("'", "''") + "'" for key, n in {"t": table, **renamed}.items()}
    put(connection, table, frame)
    for name, model in models(frame, renamed).items():
        if fixture == "con":
            connection.sql(f'CREATE TABLE "{name}" AS FROM dm_{FITS[name].format(**texts)}')
        else:
            put(connection, name, model.to_frame())
    for call, in_python in CALLS.items():
        in_sql = connection.sql(f"FROM dm_{call.format(**texts)}").pl()
        assert_frame_equal(in_sql, in_python(frame, renamed), check_dtypes=False, rel_tol=1e-9)


@pytest.mark.parametrize("way", ["script", "file"])
def test_the_official_client_gives_pythons_rows(tmp_path, way):
    names = {name: name for name in ROWS.columns}
    with duckdb.connect(tmp_path / "db.duckdb") as connection:
        for name, model in models(ROWS, names).items():
            put(connection, name, model.to_frame())
        store(connection, t=ROWS)
        if way == "file":
            dmsql.install(connection)
            dmsql.install(connection, persistent=True)
    texts = {key: f"'{key}'" for key in ["t", *names]}
    copies = (f"COPY (FROM dm_{c.format(**texts)}) TO '{n}.parquet';" for n, c in enumerate(CALLS))
    script = macros.script() * (way == "script") + "\n".join(copies)
    script += "SELECT count(*) - count(comment) AS n FROM duckdb_functions()"
    script += " WHERE function_name ^@ 'dm_';"
    command = [CLIENT, "-bail", "-csv", "db.duckdb"]
    done = subprocess.run(command, input=script.encode(), cwd=tmp_path, capture_output=True)
    assert (done.stderr, pl.read_csv(io.BytesIO(done.stdout)).item()) == (b"", 0)
    for number, in_python in enumerate(CALLS.values()):
        in_client = pl.read_parquet(tmp_path / f"{number}.parquet")
        assert_frame_equal(in_client, in_python(ROWS, names), check_dtypes=False, rel_tol=1e-9)


def test_a_fit_sees_all_that_its_caller_sees(con, tmp_path):
    ROWS.write_parquet(path := tmp_path / "rows.parquet")
    con.register("registered", ROWS)
    con.sql("BEGIN; CREATE TEMP TABLE uncommitted AS FROM registered")
    con.sql("CREATE SCHEMA s; CREATE VIEW s.v AS FROM uncommitted")
    for name in ("registered", "uncommitted", "s.v", "cte", path):
        fitted = con.sql(f"WITH cte AS (FROM s.v) FROM dm_scaler('{name}', 'x')").pl()
        assert dmsql.load(fitted).stats["center"][0] == pytest.approx(ROWS["x"].mean())


def test_a_fault_in_a_fit_is_one_plain_message(con):
    store(con, t=ROWS, m=ROWS.dm.scaler("x").to_frame())
    for call, message in [
        ("kmeans('t', ['x'], k := 0)", "k must be"),
        ("kmeans('t', ['x'])", "k must be"),
        ("kmeans('t', ['nope'], k := 2)", "nope"),
        ("kmeans('nowhere', ['x'], k := 2)", "nowhere"),
        ("kmeans('t', ['x'], k := 2, scaling := 'z')", "scale := 'zscore'"),
        ("scaler('t', ['x'], method := 'z')", "'zscore', 'minmax', not 'z'"),
        ("tree_tune('t', 'm')", "not a scaler model"),
        ("scaler('t', [])", "empty set of columns"),
    ]:
        with pytest.raises(duckdb.Error, match=message) as caught:
            con.sql(f"FROM dm_{call}").fetchall()
        assert "Python" not in str(caught.value)


@pytest.mark.parametrize("fixture", ["bare", "con"])
def test_a_macro_reads_a_view_over_other_macros(request, fixture):
    connection, names = request.getfixturevalue(fixture), {name: name for name in ROWS.columns}
    store(connection, t=ROWS, s=ROWS.dm.scaler("x").to_frame())
    for name, model in models(ROWS, names).items():
        put(connection, name, model.to_frame())
    chain = ["split('t')", "normalize('v0', ['y'])", "transform('v1', 's')"]
    chain += ["kmeans_predict('v2', 'a kmeans')", "tree_predict('v3', 'a tree')"]
    for number, call in enumerate(chain):
        connection.sql(f"CREATE VIEW v{number} AS FROM dm_{call}")
    connection.sql("CREATE TABLE stored AS FROM v4")
    for call in CALLS:
        if not call.startswith(("normalize", "transform", "kmeans", "tree_predict")):
            texts = {key: f"'{key}'" for key in names}
            found, expected = (
                connection.sql(f"FROM dm_{call.format(t=table, **texts)}").pl()
                for table in ("'v4'", "'stored'")
            )
            assert_frame_equal(found, expected)


def test_a_fit_runs_once_and_gets_a_long_table_in_order(con, monkeypatch):
    seen, redeem = [], inbox.redeem
    monkeypatch.setattr(inbox, "redeem", lambda receipt: seen.append(redeem(receipt)) or seen[-1])
    con.sql("CREATE TABLE t AS SELECT range AS x FROM range(1000000)")
    con.sql("CREATE VIEW odd AS FROM t WHERE x % 2 = 1")
    con.sql("CREATE VIEW few AS FROM t LIMIT 9")
    for query, expected in [
        ("SELECT center, scale FROM dm_scaler('t', 'x') WHERE part = 'feature'", range(10**6)),
        ("SELECT count(*) FROM dm_scaler('odd', 'x')", range(1, 10**6, 2)),
        ("FROM dm_distance_matrix('few', 'x') WHERE a > 1 AND distance > 2", range(9)),
    ]:
        con.sql(query).fetchall()
        assert [rows["x"].to_list() for rows in seen] == [list(expected)]
        seen.clear()


def test_an_option_may_come_from_an_outer_query(con):
    store(con, t=ROWS)
    sums = "SELECT n, (SELECT sum(wss) FROM dm_kmeans('t', ['x'], k := n)) FROM range(2, 4) AS r(n)"
    expected = {k: ROWS.dm.kmeans("x", k=k).wss for k in (2, 3)}
    assert dict(con.sql(sums).fetchall()) == pytest.approx(expected)


@pytest.mark.parametrize("lossless", [False, True])
def test_every_call_in_one_query_gets_its_own_rows(con, lossless):
    con.sql(f"SET arrow_lossless_conversion = {lossless}")
    con.sql("CREATE TABLE t AS SELECT range AS x FROM range(5001)")
    con.sql("CREATE TABLE few AS SELECT 2 * x AS x FROM t LIMIT 3")
    center = "(SELECT max(center) FROM dm_scaler('{}', 'x', method := {}))".format
    both = f"SELECT {center('t', repr('zscore'))}, {center('few', repr('zscore'))}"
    con.sql(f"PREPARE twice AS {both}")
    for query in (both, "EXECUTE twice", "EXECUTE twice"):
        assert con.sql(query).fetchall() == [(2500, 2)]
    for table, mean in [("t", 2500), ("few", 2)]:
        each = center(table, "if(n % 2 = 0, 'zscore', 'minmax')")
        found = con.sql(f"SELECT {each} FROM range(6) AS r(n) ORDER BY n").fetchall()
        assert found == [(mean,), (0,)] * 3
    for method in ("'zscore'", "if(n < 9, 'zscore', '')"):
        rounds = f"SELECT 0e0 UNION ALL SELECT n + {center('few', method)} FROM r WHERE n < 5"
        found = con.sql(f"WITH RECURSIVE r(n) AS ({rounds}) FROM r").fetchall()
        assert found == [(0,), (2,), (4,), (6,)]


def test_a_fit_reads_its_options_once_and_draws_no_random_number(con):
    store(con, t=ROWS)
    con.sql("CREATE SEQUENCE ks START 2")
    assert dmsql.load(con.sql("FROM dm_kmeans('t', 'x', k := nextval('ks'))").pl()).k == 2
    centers = []
    for center in ("avg(x) FROM s", "max(center) FROM dm_scaler('s', 'x')"):
        con.sql("SELECT setseed(0.1)").fetchall()
        centers += con.sql(
            f"WITH s AS (SELECT random() x FROM range(9)) SELECT {center}"
        ).fetchall()
    assert centers[0] == pytest.approx(centers[1])


def test_an_enum_of_digits_is_a_category_to_a_fit(con):
    con.sql("CREATE TABLE t AS SELECT (1 + range % 2)::TEXT::ENUM('1', '2') AS x FROM range(5)")
    model = dmsql.load(con.sql("FROM dm_imputer('t', 'x')").pl())
    assert model.transform(pl.DataFrame({"x": ["2", None]}))["x"].to_list() == ["2", "1"]


def test_the_rows_of_a_failed_fit_are_let_go():
    gc.collect()
    before, connection = len(inbox._waiting), duckdb.connect()
    dmsql.install(connection)
    connection.sql("CREATE VIEW t AS SELECT if(range < 9e4, 1, error('late')) x FROM range(99999)")
    connection.sql("CREATE VIEW few AS SELECT 3 AS x")
    for _ in range(2):
        assert dmsql.load(connection.sql("FROM dm_scaler('few', 'x')")).stats["center"][0] == 3
        unneeded = "FROM (FROM few WHERE x * x = 2) JOIN dm_scaler('few', 'x') ON x = center"
        assert (connection.sql(unneeded).fetchall(), len(inbox._waiting)) == ([], before)
        with pytest.raises(duckdb.Error, match="late"):
            connection.sql("FROM dm_scaler('t', 'x')").fetchall()
        assert len(inbox._waiting) == before + 1
    del connection
    gc.collect()
    assert len(inbox._waiting) == before


def test_a_cut_names_its_column(bare):
    model = ROWS.dm.hierarchical("x", id="id")
    store(bare, m=model.to_frame())
    in_sql = bare.sql("FROM dm_cut('m', k := 3, name := 'kind')").pl()
    assert_frame_equal(in_sql, model.cut(k=3, name="kind"), check_dtypes=False)


def test_install_leaves_the_transaction_and_the_file_alone(tmp_path):
    with duckdb.connect(tmp_path / "db.duckdb") as connection:
        connection.sql("CREATE TABLE t AS SELECT 1 AS x; BEGIN; INSERT INTO t VALUES (3)")
        dmsql.install(connection)
        dmsql.install(connection)
        assert dmsql.load(connection.sql("FROM dm_scaler('t', 'x')")).stats["center"][0] == 2
        connection.rollback()
        dmsql.install(connection)
        assert dmsql.load(connection.sql("FROM dm_scaler('t', 'x')")).stats["center"][0] == 1
    with duckdb.connect(tmp_path / "db.duckdb", read_only=True) as connection:
        with pytest.raises(duckdb.CatalogException):
            connection.sql("SELECT dm_me(1, 2)")
        with pytest.raises(dmsql.InvalidArgument, match="read-only"):
            dmsql.install(connection, persistent=True)
        dmsql.install(connection)
        assert len(connection.sql("FROM dm_scaler('t', 'x')").fetchall()) == 2


def test_a_fit_outlives_the_cursor_that_first_installed_it():
    with duckdb.connect() as connection:
        with connection.cursor() as first:
            dmsql.install(first)
        dmsql.install(connection)
        store(connection, t=ROWS)
        assert len(connection.sql("FROM dm_scaler('t', 'x')").fetchall()) == 2


def test_every_macro_explains_itself_and_is_in_the_reference(con):
    catalog = con.sql(
        "SELECT function_name, comment FROM duckdb_functions() WHERE function_name ^@ 'dm_'"
    ).fetchall()
    assert {entry.name for entry in ENTRIES} < {name for name, _ in catalog}
    assert [name for name, comment in catalog if f"{name}(" not in (comment or "")] == []
    reference = (Path(__file__).parents[1] / "docs" / "reference.md").read_text()
    assert set(re.findall(r"\bdm_\w+", reference)) == {name for name, _ in catalog}
    assert [name for name in dmsql.__all__ if not re.search(rf"\b{name}\b", reference)] == []


def test_mining_an_empty_table_shows_no_internal_name(bare):
    store(bare, t=ROWS.clear())
    with pytest.raises(duckdb.Error, match="The table has no rows"):
        bare.sql("FROM dm_frequent_itemsets('t', 'basket', 'item')").fetchall()
