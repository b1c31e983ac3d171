"""One contract for every model."""

import dataclasses
import datetime
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import dmsql
from tests.conftest import collect, store

STORED = Path(__file__).parent / "stored"
FEATURES = ["amount", "member", "joined", 'the "town"']
NUMERIC = FEATURES[:3]


def sample(rows, seed):
    random = np.random.default_rng(seed)
    amount = random.normal(size=rows)
    frame = pl.DataFrame(
        {
            "id": range(rows),
            "amount": amount,
            "member": random.random(rows) < 0.4,
            "joined": pl.Series(random.integers(18_000, 19_000, rows), dtype=pl.Int32).cast(
                pl.Date
            ),
            'the "town"': random.choice(["it's", "${x}", "Ås", "\\"][: 3 + seed], rows),
            "label": random.choice(
                [datetime.date(2020, 1, day) for day in (1, 2, 3)], rows
            ).tolist(),
            "price": amount + random.normal(size=rows),
        }
    )
    kept = (pl.when(pl.Series(random.random(rows) > 0.1)).then(name) for name in FEATURES)
    return frame.with_columns(kept)


TRAIN, NEW = sample(80, 0), sample(40, 1)  # NEW has a category that TRAIN lacks.
FITS = {
    "scaler": lambda rows: dmsql.scaler(rows, NUMERIC),
    "imputer": lambda rows: dmsql.imputer(rows, FEATURES),
    "kmeans": lambda rows, k=3: dmsql.kmeans(rows, FEATURES, k=k, missing="impute"),
    "knn_classifier": lambda rows, k=3: dmsql.knn_classifier(
        rows, FEATURES, "label", k=k, missing="impute", id="id"
    ),
    "knn_regressor": lambda rows, k=3: dmsql.knn_regressor(
        rows, FEATURES, "price", k=k, metric="gower", id="id"
    ),
    "decision_tree": lambda rows: dmsql.decision_tree(rows, FEATURES, "label", max_depth=4),
    "regression_tree": lambda rows: dmsql.regression_tree(rows, FEATURES, "price", max_depth=4),
    "hierarchical": lambda rows: dmsql.hierarchical(rows, FEATURES, id="id", missing="impute"),
}
SCORING = [name for name in FITS if name != "hierarchical"]
MACROS = {"scaler": "transform", "imputer": "transform", "kmeans": "kmeans_predict"}
MACROS |= {"decision_tree": "tree_predict", "regression_tree": "tree_predict"}


def use(model, rows=NEW):
    if isinstance(model, dmsql.Dendrogram):
        return model.cut(k=3)
    return collect(model.transform(rows) if hasattr(model, "transform") else model.predict(rows))


@pytest.mark.parametrize("name", FITS)
def test_a_round_trip_keeps_the_whole_model(name, tmp_path, bare):
    model = FITS[name](TRAIN)
    model.save(path := tmp_path / "modèle [1].parquet")
    store(bare, m=model.to_frame().sample(fraction=1, shuffle=True, seed=0))
    copies = [
        dmsql.load(path),
        dmsql.load(dmsql.table("m", bare)),
        pickle.loads(pickle.dumps(model)),
    ]
    for copy in copies:
        assert_frame_equal(copy.to_frame(), model.to_frame(), check_exact=True)
        assert_frame_equal(use(copy), use(model), check_exact=True)
        assert repr(copy) == repr(model)
    assert [file.name for file in tmp_path.iterdir()] == [path.name]
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(model, dataclasses.fields(model)[0].name, None)


@pytest.mark.parametrize("name", FITS)
def test_every_engine_and_budget_gives_the_same_model(name, engine):
    expected = FITS[name](TRAIN)
    rows = TRAIN.reverse()
    for memory in (None, 0) if engine.kind != "spark" else (None,):
        model = FITS[name](engine(rows, memory))
        scored = use(model, engine(NEW)).sort("id")
        assert_frame_equal(scored, use(expected).sort("id"), rel_tol=1e-9, check_dtypes=False)


@pytest.mark.parametrize("name", FITS)
def test_no_rows_is_an_error_and_one_row_a_model(name):
    with pytest.raises(dmsql.InvalidData, match="empty"):
        FITS[name](TRAIN.clear())
    one, few = TRAIN.drop_nulls().head(1), {"k": 1} if name.startswith("k") else {}
    if name == "hierarchical":
        assert FITS[name](one).cut(k=1)["cluster"].to_list() == [1]
        return
    scored = use(FITS[name](one, **few), one)
    expected = {
        "scaler": ("amount", 0),
        "imputer": ("amount", one["amount"][0]),
        "kmeans": ("cluster", 1),
    }
    column, value = expected.get(
        name, ("prediction", one["price" if "regress" in name else "label"][0])
    )
    assert scored[column].to_list() == [value]


@pytest.mark.parametrize("name", ["knn_classifier", "decision_tree"])
def test_one_class_is_certain(name):
    scored = FITS[name](TRAIN.with_columns(label=7)).predict(NEW, probabilities=True)
    assert scored.select("prediction", "p_7").unique().rows() == [(7, 1.0)]


@pytest.mark.parametrize("name", SCORING)
def test_rows_keep_their_place_whatever_the_columns(name, local):
    model = FITS[name](TRAIN)
    expected = use(model)
    assert expected["id"].equals(NEW["id"])
    shuffled = NEW.select(reversed(NEW.columns)).with_columns(x0=1, y=0)
    scored = use(model, local(shuffled.rename({"amount": "AMOUNT"}))).rename({"AMOUNT": "amount"})
    assert_frame_equal(scored.select(expected.columns), expected, rel_tol=1e-9)
    assert_frame_equal(use(model, local(NEW.clear())), expected.clear())
    assert_frame_equal(use(model, local(NEW.tail(1))), expected.tail(1), rel_tol=1e-9)
    for broken, message in [
        (NEW.drop("amount"), "no column 'amount'"),
        (NEW.cast({"amount": pl.String}), "'amount' is String here"),
        (NEW.with_columns(amount=math.inf), "'amount' has an infinite value"),
    ]:
        with pytest.raises(dmsql.Error, match=message):
            use(model, local(broken))


@pytest.mark.parametrize("name", [name for name in MACROS if MACROS[name] != "transform"])
def test_exports_agree_with_predict(name, engine):
    model = FITS[name](TRAIN)
    expected = use(model)[:, -1]
    assert_series_equal(NEW.select(model.to_expr()).to_series(), expected)
    exported = engine.evaluate(model.to_sql(engine.dialect), NEW)
    assert_series_equal(exported, expected, check_names=False, check_dtypes=False)


@pytest.mark.parametrize("name", MACROS)
def test_sql_alone_scores_as_python_does(name, bare):
    model = FITS[name](TRAIN)
    store(bare, t=NEW, m=model.to_frame())
    scored = bare.sql(f"FROM dm_{MACROS[name]}('t', 'm')").pl()
    assert_frame_equal(scored, use(model), check_dtypes=False, rel_tol=1e-9)


@pytest.mark.parametrize("name", FITS)
def test_a_damaged_or_newer_model_is_refused(name, bare):
    whole = FITS[name](TRAIN).to_frame()
    store(bare, t=NEW)
    for number, (frame, message) in enumerate(
        [
            (whole.with_columns(format=2), "format 2.*Upgrade"),
            (whole.head(-1), "damaged"),
            (whole.tail(-1), "damaged"),
            (whole.clear(), "damaged"),
            (pl.concat([whole, whole]), "damaged"),
            (pl.concat([whole.head(-1), whole.slice(1, 1)]), "damaged"),
            (whole.drop("position"), "damaged"),
            (NEW, "not a dmsql model"),
        ]
    ):
        with pytest.raises(dmsql.InvalidModel, match=message):
            dmsql.load(frame)
        if name in MACROS:
            store(bare, **{f"m{number}": frame})
            with pytest.raises(duckdb.Error, match=message):
                bare.sql(f"FROM dm_{MACROS[name]}('t', 'm{number}')").fetchall()


@pytest.mark.parametrize(
    "call",
    [f"{macro}('t', 'm')" for macro in sorted(set(MACROS.values()))]
    + ["tree_rules('m')", "importances('m')", "cut('m', k := 2)"],
)
def test_sql_names_a_model_of_the_wrong_kind(call, bare):
    store(bare, t=NEW, m=FITS["knn_regressor"](TRAIN).to_frame())
    with pytest.raises(duckdb.Error, match="not a knn model"):
        bare.sql(f"FROM dm_{call}").fetchall()


@pytest.mark.parametrize("gap", [None, "NA"])
def test_a_column_of_nothing_but_gaps_may_have_any_type(gap, local):
    model, gaps = FITS["decision_tree"](TRAIN), ["amount", "joined"]
    as_text = NEW.with_columns(pl.lit(gap, pl.String).alias(name) for name in gaps)
    typed = NEW.with_columns(pl.lit(None, NEW.schema[name]).alias(name) for name in gaps)
    assert_series_equal(use(model, local(as_text))["prediction"], use(model, typed)["prediction"])


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    model, path = FITS["scaler"](TRAIN), tmp_path / "m.parquet"
    path.write_text("old")

    def fill_the_disk(_, draft):
        Path(draft).write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", fill_the_disk)
    with pytest.raises(dmsql.EngineError, match="No space left"):
        model.save(path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"m.parquet": "old"}
    with pytest.raises(dmsql.InvalidModel, match="Cannot read a model"):
        dmsql.load(path)


def test_every_released_model_opens_whole():
    """Never rewrite these files: a change of format needs a migration that passes this test."""
    kinds = set()
    for path in STORED.glob("format_*/*.parquet"):
        stored = pl.read_parquet(path)
        if "format" in stored.columns:
            model = dmsql.load(path)
            assert_frame_equal(model.to_frame(), stored, check_exact=True)
            kinds.add(model.kind)
    assert kinds == set(dmsql.Model._kinds)


@pytest.mark.parametrize(("name", "row"), [("scaler", (1.0, 0.0)), ("imputer", (3.0, 20.0, "a"))])
def test_released_transformers_still_transform(name, row):
    new = pl.DataFrame({"x": [3], "y": [20 if name == "scaler" else None], "town": [None]})
    transformed = dmsql.load(STORED / "format_1" / f"{name}.parquet").transform(new)
    assert transformed.row(0)[: len(row)] == row


def test_calls_from_several_threads_at_once(tmp_path):
    TRAIN.write_parquet(path := tmp_path / "train.parquet")
    table = dmsql.table(path)
    names = list(FITS) * 3
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda name: use(FITS[name](table)), names))
    for name, result in zip(names, results, strict=True):
        assert_frame_equal(result, use(FITS[name](TRAIN)), rel_tol=1e-9)
