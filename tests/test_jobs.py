"""Four whole jobs on public files, from the file to the answer, in Polars and in SQL."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql


def test_baskets(data, con):
    path = data / "groceries_ragged.csv"
    sales = dmsql.read_baskets(path)
    rules = sales.dm.association_rules("basket", "item", min_confidence=0.2)
    offers = sales.dm.recommend("basket", "item", rules, n=2)

    in_sql = con.sql(f"""
        CREATE TABLE sales AS FROM dm_read_baskets('{path}');
        CREATE TABLE rules AS
            FROM dm_association_rules('sales', 'basket', 'item', min_confidence := 0.2);
        FROM dm_recommend('sales', 'basket', 'item', 'rules', n := 2)""").pl()

    assert rules.height == 234  # As in R.
    assert_frame_equal(in_sql, offers, check_dtypes=False)


def test_segments(data, con):
    path, features = data / "penguins.csv", ["bill_length_mm", "bill_depth_mm", "body_mass_g"]
    model = dmsql.kmeans(path, features, k=3, missing="impute")
    segments = model.predict(path).pl()

    in_sql = con.sql(f"""
        CREATE VIEW penguins AS FROM read_csv('{path}', nullstr = 'NA');
        CREATE TABLE m AS FROM dm_kmeans('penguins', {features}, k := 3, missing := 'impute');
        FROM dm_kmeans_predict('penguins', 'm')""").pl()

    assert segments.filter(species="Gentoo")["cluster"].value_counts()["count"].max() > 115
    assert_frame_equal(in_sql, segments, check_dtypes=False)


def three_parts(path, key):
    return f"""
        CREATE TABLE parts AS FROM dm_split('{path}', [0.6, 0.2, 0.2], key := '{key}');
        CREATE VIEW train AS FROM parts WHERE part = 'train';
        CREATE VIEW validation AS FROM parts WHERE part = 'validation';
        CREATE VIEW test AS FROM parts WHERE part = 'test';"""


def test_loan_acceptance(data, con):
    path, features = data / "universal_bank.csv", ["Income", "Family", "CCAvg", "Education"]
    train, validation, test = dmsql.split(path, (0.6, 0.2, 0.2), key="ID")
    tree = dmsql.decision_tree(train, features, "Personal Loan", complexity=0).tune(validation)
    report = tree.evaluate(test, positive=1, cutoff=0.25)

    in_sql = con.sql(f"""{three_parts(path, "ID")}
        CREATE TABLE grown AS
            FROM dm_decision_tree('train', {features}, 'Personal Loan', complexity := 0);
        CREATE TABLE tree AS FROM dm_tree_tune('validation', 'grown');
        CREATE VIEW scored AS FROM dm_tree_predict('test', 'tree', positive := 1, cutoff := 0.25);
        FROM dm_classification_metrics('scored', 'Personal Loan', 'prediction')""").pl()

    assert report["accuracy"][0] > 0.96 > report["baseline"][0]
    assert_frame_equal(in_sql, report, check_dtypes=False)


def test_prices(data, con):
    path, features = data / "toyota_corolla.csv", ["Age_08_04", "KM", "HP", "Fuel_Type"]
    train, validation, test = pl.read_csv(path).dm.split((0.6, 0.2, 0.2), key="Id")
    model = train.dm.knn_regressor(features, "Price").tune(validation)
    report = model.evaluate(test)

    in_sql = con.sql(f"""{three_parts(path, "Id")}
        CREATE TABLE tuning AS FROM dm_knn_tuning('validation', 'train', {features}, 'Price');
        CREATE VIEW scored AS FROM dm_knn_regress(
            'test', 'train', {features}, 'Price', k := (SELECT k FROM tuning WHERE chosen));
        FROM dm_regression_metrics('scored', 'Price', 'prediction')""").pl()

    assert report["r2"][0] > 0.8
    assert in_sql.row(0) == pytest.approx(report.row(0), rel=1e-9)
