"""k-NN gives the answers of its definition, of R and of scikit-learn."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import dmsql
from dmsql.algorithms.knn import in_engine
from tests.conftest import collect, store
from tests.knn_oracle import METRICS, Oracle, table

WEIGHTS = ["uniform", "distance"]
CASES = ["amount", "nearest", "random"]


def tables(metric, seed):
    rng = np.random.default_rng(seed)
    train = table(metric, 60, rng, gaps=0.3 if metric == "gower" else 0)
    new = table(metric, 40, rng, gaps=0.15)
    if metric != "haversine":
        new = new.with_columns(pl.col("a").replace("r", "unseen"))
    return train, new, train.columns[:-2]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("k", [1, 4, 55])
def test_against_brute_force(metric, weights, k):
    train, new, features = tables(metric, k)
    rows, options = new.select(features).rows(), {"k": k, "metric": metric, "weights": weights}

    oracle = Oracle(train, features, "amount", **options)
    regressor = train.dm.knn_regressor(features, "amount", **options)
    assert regressor.predict(new)["prediction"].to_list() == pytest.approx(
        [*map(oracle.mean, rows)]
    )

    oracle = Oracle(train, features, "label", **options)
    classifier = train.dm.knn_classifier(features, "label", **options)
    for rule in ({}, {"positive": "y", "cutoff": 0.75}):
        found = classifier.predict(new, probabilities=True, **rule)
        winners, shares = zip(*(oracle.vote(row, **rule) for row in rows), strict=True)
        assert tuple(found["prediction"]) == winners
        for label in "xyz":
            assert found[f"p_{label}"].to_list() == pytest.approx([s[label] for s in shares])

    voters = [sorted(oracle.voters(row)) for row in rows]
    expected = [
        (row, member + 1, distance, weight / sum(voter[3] for voter in own))
        for row, own in enumerate(voters, 1)
        for member, distance, _, weight in own
    ]
    found = classifier.neighbors(new).select("id", "neighbor", "distance", "weight")
    assert found.sort("id", "neighbor").to_numpy() == pytest.approx(np.array(expected))


def fitted(metric, case):
    """A model, rows to score and options for `predict`, which between them take every path."""
    train, new, features = tables(metric, 0)
    new = new.with_columns(index=pl.int_range(pl.len()))
    options = {"k": 4, "metric": metric, "weights": WEIGHTS[len(metric + case) % 2]}
    if case == "amount":
        return train.dm.knn_regressor(features, "amount", **options), new, {}
    request = {"positive": "z", "cutoff": 0.75, "probabilities": True} if case == "nearest" else {}
    return train.dm.knn_classifier(features, "label", ties=case, **options), new, request


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("case", CASES)
def test_the_query_agrees_with_the_kernel(monkeypatch, metric, case):
    monkeypatch.setattr(in_engine, "_VOTERS_A_SEAT", 40 if case == "random" else 1)
    model, new, request = fitted(metric, case)
    with duckdb.connect() as con:
        store(con, new=new)
        scored = model.predict(dmsql.table("new", con), **request)
        assert_frame_equal(con.sql(scored.sql).pl().sort("index"), scored.pl(), rel_tol=1e-9)


@pytest.mark.parametrize(("metric", "case"), list(zip(METRICS, CASES * 3, strict=True)))
def test_every_metric_on_every_engine(monkeypatch, engine, metric, case):
    monkeypatch.setattr(in_engine, "_VOTERS_A_SEAT", 1)  # So that the search has cells to skip.
    model, new, request = fitted(metric, case)
    found = model.predict(engine(new), **request).pl().sort("index")
    assert_frame_equal(found, model.predict(new, **request), rel_tol=1e-9)


def test_the_query_counts_a_rare_pair_of_identical_rows_twice(con):
    x = [0.0, 0.0, 0.0, 0.0, *range(1, 5000)]
    model = pl.DataFrame({"x": x, "y": [6, 6, 6, 2, *x[4:]]}).dm.knn_regressor(["x"], "y", k=1)
    store(con, new=pl.DataFrame({"x": [0.0]}))
    assert con.sql(model.predict(dmsql.table("new", con)).sql).fetchall() == [(0, 5)]


def test_every_source_and_budget_gives_the_same_model(source):
    train, new, features = tables("gower", 1)
    new, options = new.with_columns(index=pl.int_range(pl.len())), {"metric": "gower", "k": 4}
    expected = train.dm.knn_classifier(features, "label", **options)
    model = dmsql.knn_classifier(source(train, memory=0), features, "label", **options)
    assert_frame_equal(
        collect(model.predict(source(new, memory=0), probabilities=True)).sort("index"),
        expected.predict(new, probabilities=True),
        rel_tol=1e-9,
    )
    assert_frame_equal(model.tune(source(new, memory=0)).tuning, expected.tune(new).tuning)


@pytest.mark.parametrize("ties", ["nearest", "random"])
def test_row_order_and_threads_change_nothing(ties, monkeypatch):
    rng = np.random.default_rng(0)
    train, new = table("euclidean", 300, rng), table("euclidean", 3000, rng)

    def predict(train, new):
        model = train.dm.knn_classifier(["a", "b", "c"], "label", k=2, ties=ties)
        return model.predict(new, probabilities=True)

    expected = predict(train, new)
    monkeypatch.setattr(dmsql.kernels.threads, "count", lambda: 1)
    found = predict(train.sample(fraction=1, shuffle=True, seed=1), new.reverse()).reverse()
    assert_frame_equal(found, expected, rel_tol=1e-9)


def test_random_ties_are_fair_and_follow_the_seed():
    train = pl.DataFrame({"x": [0.0, 1.0, 99.0], "y": ["a", "b", "c"]})
    new = pl.DataFrame({"x": np.linspace(-3, 0.4, 2000)})
    first, again, other = (
        train.dm.knn_classifier("x", "y", k=2, ties="random", seed=seed).predict(new)["prediction"]
        for seed in (0, 0, 1)
    )
    assert set(first) == {"a", "b"}
    assert (first == "a").mean() == pytest.approx(0.5, abs=0.05)
    assert first.equals(again)
    assert (first == other).mean() == pytest.approx(0.5, abs=0.05)


def one(fit, x, y, at, probabilities=False, **options):
    model = fit(pl.DataFrame({"x": x, "y": y}), "x", "y", **options)
    return model.predict(pl.DataFrame({"x": [at]}), probabilities=probabilities).row(0)[1:]


def test_a_regression_is_the_mean_of_the_neighbours():
    [mean] = one(dmsql.knn_regressor, [1, 2, 3, 9], [50, 5, 25, 999], 2, k=3)
    assert round(mean, 2) == 26.67


@pytest.mark.parametrize("labels", [["A"] * 10 + ["B"] * 90, ["B"] * 90 + ["A"] * 10])
def test_identical_rows_share_the_votes(labels):
    assert one(dmsql.knn_classifier, [7] * 100, labels, 7, True, k=5) == ("B", 0.1, 0.9)


def test_a_tied_vote_goes_to_the_nearer_then_the_commoner_then_the_first():
    assert one(dmsql.knn_classifier, [1, 4], ["z", "a"], 0, True, k=2) == ("z", 0.5, 0.5)
    assert one(dmsql.knn_classifier, [-1, 1, 9], ["a", "z", "z"], 0, k=2) == ("z",)
    assert one(dmsql.knn_classifier, [-1, 1], ["z", "a"], 0, k=2) == ("a",)


def test_exact_matches_take_all_the_weight():
    assert one(dmsql.knn_regressor, [2, 2, 5], [10, 20, 99], 2, k=3, weights="distance") == (15,)


def test_large_values_do_not_cancel():
    x = [1_700_000_000, 1_700_000_003, 0]
    model = pl.DataFrame({"x": x, "y": [1, 2, 3]}).dm.knn_regressor("x", "y", k=2, scale=None)
    assert model.neighbors(pl.DataFrame({"x": x[:1]}))["distance"].to_list() == [0, 3]


def parts_as_in_r(path):
    rows = pl.read_csv(path, infer_schema_length=None)
    in_training = pl.int_range(pl.len()) % 5 < 3
    return rows.filter(in_training), rows.filter(~in_training)


@pytest.mark.parametrize("k", [1, 3, 5, 7])
def test_loans_agree_with_r(data, reference, k):
    train, test = parts_as_in_r(data / "universal_bank.csv")
    features = pl.exclude("ID", "ZIP Code", "Personal Loan")
    scored = train.dm.knn_classifier(features, "Personal Loan", k=k).predict(test)
    cells = np.bincount(scored["Personal Loan"] * 2 + scored["prediction"]).reshape(2, 2)
    assert cells.tolist() == reference["knn_bank"]["expected"][f"k{k}"]["confusion"]


def test_prices_agree_with_r(data, reference):
    train, test = parts_as_in_r(data / "toyota_corolla.csv")
    case = reference["knnreg_toyota"]
    scored = train.dm.knn_regressor(case["params"]["columns"], "Price").predict(test)
    measures = [dmsql.expr.me, dmsql.expr.mae, dmsql.expr.mape, dmsql.expr.rmse]
    found = [scored.select(measure("Price", "prediction")).item() for measure in measures]
    assert found == pytest.approx(list(case["expected"].values()), rel=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_against_scikit_learn(metric, weights):
    rng = np.random.default_rng(0)
    x, new, y = rng.normal(size=(3000, 6)), rng.normal(size=(500, 6)), rng.integers(4, size=3000)
    train, options = pl.DataFrame(x).with_columns(y=y), {"metric": metric, "weights": weights}
    ours = train.dm.knn_classifier(pl.exclude("y"), "y", k=7, scale=None, **options)
    found = ours.predict(pl.DataFrame(new), probabilities=True)[:, -4:].to_numpy()
    assert found == pytest.approx(KNeighborsClassifier(7, **options).fit(x, y).predict_proba(new))
    ours = train.dm.knn_regressor(pl.exclude("y"), "y", k=7, scale=None, **options)
    found = ours.predict(pl.DataFrame(new))["prediction"].to_numpy()
    assert found == pytest.approx(KNeighborsRegressor(7, **options).fit(x, y).predict(new))


@pytest.mark.parametrize("target", ["label", "amount"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_tuning_scores_each_k_as_its_own_model_would(target, weights):
    train, new, features = tables("euclidean", 3)
    new = new.with_columns(pl.when(pl.int_range(pl.len()) > 2).then(target))
    new = new.with_columns(pl.col("label").replace("x", "unseen"))
    fit = dmsql.knn_classifier if target == "label" else dmsql.knn_regressor
    measure, best = (dmsql.expr.accuracy, max) if target == "label" else (dmsql.expr.rmse, min)
    models = [fit(train, features, target, k=k, weights=weights) for k in range(1, 26)]
    scores = [m.predict(new).select(measure(target, "prediction")).item() for m in models]

    tuned = models[4].tune(new)
    assert tuned.tuning[:, 1].to_list() == pytest.approx(scores, rel=1e-9)
    assert tuned.k == 1 + [round(s, 9) for s in scores].index(round(best(scores), 9))
    assert tuned.tuning.filter("chosen")["k"].item() == tuned.k
    assert_frame_equal(tuned.predict(new), models[tuned.k - 1].predict(new))
    assert (models[4].k, models[4].tuning) == (5, None)
