import duckdb
import polars as pl
import pytest

import dmsql
from tests import basket_oracle as oracle
from tests.conftest import collect, store

RULES = pl.DataFrame(
    [
        (["tea"], ["jam"], 0.6, 1.5),
        (["tea"], ["milk"], 0.6, 2.0),
        (["tea", "bread"], ["jam", "it's"], 0.9, 1.1),
        (["coffee"], ["milk"], 0.7, 1.0),
    ],
    ["antecedent", "consequent", "confidence", "lift"],
    orient="row",
)
CARTS = [["tea", "new"], ["bread", "tea", "jam", "tea"], [], ["milk", "coffee"]]
ADVICE = [
    (1, 1, "milk", ["tea"], 0.6, 2.0),
    (1, 2, "jam", ["tea"], 0.6, 1.5),
    (2, 1, "it's", ["bread", "tea"], 0.9, 1.1),
    (2, 2, "milk", ["tea"], 0.6, 2.0),
]


@pytest.mark.parametrize("seed", range(14))
def test_python_and_sql_agree_with_brute_force(seed, bare):
    baskets, n = oracle.random_baskets(seed), 1 + seed % 4
    rules = oracle.long(baskets[::-2]).dm.association_rules(
        "basket", "item", min_support=0, min_confidence=0.3
    )
    new = baskets[:60]
    expected, rows = oracle.recommendations(new, rules.to_dicts(), n), oracle.long(new, seed)
    assert rows.dm.recommend("basket", "item", rules, n=n).rows() == expected
    store(bare, carts=rows, rules=rules)
    assert (
        bare.sql(f"FROM dm_recommend('carts', 'basket', 'item', 'rules', n := {n})").fetchall()
        == expected
    )


def test_the_result_is_of_the_inputs_kind(source):
    carts = source(oracle.long(CARTS))
    advice = dmsql.recommend(carts, "basket", "item", RULES)
    assert type(advice) is type(carts)
    assert collect(advice).columns == ["basket", "rank", "item", "antecedent", "confidence", "lift"]
    assert collect(advice).rows() == ADVICE


def test_the_query_runs_without_dmsql():
    with duckdb.connect() as connection:
        store(connection, carts=oracle.long(CARTS))
        advice = dmsql.recommend(dmsql.table("carts", connection), "basket", "item", RULES)
        assert connection.sql(advice.sql).fetchall() == ADVICE


def test_lists_are_numbered_from_one(bare):
    carts = pl.DataFrame({"items": CARTS})
    assert carts.dm.recommend(None, "items", RULES).rows() == ADVICE
    store(bare, carts=carts, rules=RULES)
    assert bare.sql("FROM dm_recommend('carts', NULL, 'items', 'rules')").fetchall() == ADVICE


def test_narrow_types_are_kept():
    rows = oracle.long([[1, 2], [1]]).cast(pl.UInt8)
    advice = rows.dm.recommend("basket", "item", rows.dm.association_rules("basket", "item"))
    assert advice.rows() == [(2, 1, 2, [1], 0.5, 1.0)]
    assert advice.schema["basket"] == advice.schema["item"] == pl.UInt8


def test_no_rules_give_no_advice():
    carts = oracle.long(CARTS)
    empty = carts.dm.recommend("basket", "item", RULES.clear())
    assert empty.is_empty()
    assert empty.schema == carts.dm.recommend("basket", "item", RULES).schema
    assert dmsql.explain(RULES.clear()).columns == [*RULES.columns, "sentence"]


@pytest.mark.parametrize(
    ("carts", "rules", "n", "message"),
    [
        (CARTS, RULES, 0, "n must be a whole number"),
        (CARTS, RULES.drop("lift"), 3, "no column 'lift'"),
        (CARTS, RULES.with_columns(antecedent=pl.lit("tea")), 3, "lists of items"),
        (CARTS, RULES.with_columns(lift=float("nan")), 3, "4 of the rules have a gap"),
        ([[1]], RULES, 3, "Cast the item column"),
    ],
)
def test_bad_input(carts, rules, n, message):
    with pytest.raises(dmsql.Error, match=message):
        dmsql.recommend(oracle.long(carts), "basket", "item", rules, n=n)


def test_a_gap_in_the_ids_is_refused(source):
    carts = source(pl.DataFrame({"id": [1, None], "item": ["tea", "tea"]}))
    with pytest.raises(dmsql.Error, match="'id' has gaps"):
        collect(dmsql.recommend(carts, "id", "item", RULES))


def test_the_sentence():
    assert RULES.dm.explain()["sentence"][0] == (
        "When a basket has tea, 60% of the time it also has jam. "
        "That is 50% more likely than in an average basket."
    )


@pytest.mark.parametrize(
    ("confidence", "lift", "often", "likely"),
    [
        (1.0, 1.0, "100%", "just as likely as"),
        (0.999, 0.8, "over 99%", "20% less likely than"),
        (0.001, 1.001, "under 1%", "about as likely as"),
        (0.126, 3.0, "13%", "3 times as likely as"),
        (0.5, 12.34, "50%", "12.3 times as likely as"),
    ],
)
def test_numbers_in_words(confidence, lift, often, likely, bare):
    rules = pl.DataFrame([([1, 2, 3], [4, 5], confidence, lift)], RULES.columns, orient="row")
    explained = dmsql.explain(dmsql.explain(rules))
    assert explained["sentence"].item() == (
        f"When a basket has 1, 2 and 3, {often} of the time it also has 4 and 5. "
        f"That is {likely} in an average basket."
    )
    store(bare, rules=explained)
    assert bare.sql("FROM dm_explain('rules')").pl().equals(explained)
