import datetime
import logging
import random

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dmsql
from dmsql.algorithms.rules import counting
from dmsql.engines.duckdb import DuckDB
from tests import basket_oracle as oracle

KINDS = ["all", "closed", "maximal"]


def mine(data, **options):
    return dmsql.frequent_itemsets(data, "basket", "item", **options)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_brute_force(seed, kind):
    baskets, rng = oracle.random_baskets(seed), random.Random(seed)
    options = {"min_count": rng.choice([1, 2, 5]), "max_size": rng.choice([None, None, 1, 2, 4])}
    found = oracle.long(baskets, seed).dm.frequent_itemsets("basket", "item", kind=kind, **options)
    assert found.rows() == oracle.itemsets(baskets, kind=kind, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_long_bitsets_that_get_squeezed(kind):
    rng = random.Random(0)
    baskets = [rng.sample(range(36), rng.randint(3, 7)) for _ in range(5000)]
    assert mine(oracle.long(baskets), min_count=2, kind=kind).rows() == oracle.itemsets(
        baskets, 2, kind=kind
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_budget_changes_nothing(seed, monkeypatch):
    monkeypatch.setattr(counting, "_CANDIDATES", [0, 60, 100_000, 0][seed % 4])
    baskets, kind = oracle.random_baskets(seed), KINDS[seed % 3]
    rows = oracle.long(baskets, seed)
    options = {"min_count": 3, "max_size": [None, 3, None, 1, 2][seed % 5], "kind": kind}
    for memory in (0, 12 * rows.height, 40 * rows.height):
        found = mine(dmsql.table(rows, memory=memory), **options)
        assert found.rows() == oracle.itemsets(baskets, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_the_kernel_takes_over_once_the_items_that_matter_fit(kind, caplog):
    noise = [[100 + number % 50] for number in range(500)]
    baskets = [*noise, *[[1, 2, 3, 4]] * 3, *[[1, 2, 5]] * 3, [1], [5], [6, 1], [2, 3]]
    with caplog.at_level(logging.DEBUG, "dmsql"):
        found = mine(dmsql.table(oracle.long(baskets), memory=2000), min_count=3, kind=kind)
    assert found.rows() == oracle.itemsets(baskets, 3, kind=kind)
    assert ["latest" in query for query in caplog.messages[-2:]] == [True, False]


@pytest.mark.parametrize("memory", [0, 60_000, 300_000])
def test_each_pass_keeps_to_the_budget(memory, monkeypatch):
    rng, fetched, fetch = random.Random(0), [], DuckDB.fetch
    noise = [rng.sample(range(10, 50), 3) for _ in range(6000)]
    rows = oracle.long(noise + [[1, 2, 3, 4]] * 300 + [[1, 2, 5]] * 300)
    expected = mine(rows, min_count=200)

    def spy(engine, sql):
        fetched.append(fetch(engine, sql))
        return fetched[-1]

    monkeypatch.setattr(DuckDB, "fetch", spy)
    assert mine(dmsql.table(rows, memory=memory), min_count=200).equals(expected)
    aggregates = 1000  # Bytes: a count for each frequent item or pair.
    assert max(frame.estimated_size() for frame in fetched) <= max(memory, aggregates)
    assert any(frame.height >= 600 for frame in fetched) == (memory == 300_000)


@pytest.mark.parametrize("memory", [0, 6000, None])
def test_on_every_source(source, memory):
    baskets = [basket for seed in (5, 9) for basket in oracle.random_baskets(seed)[:25]]
    assert mine(source(oracle.long(baskets), memory), min_count=2).rows() == oracle.itemsets(
        baskets, 2
    )


@pytest.mark.parametrize("memory", [0, None])
def test_a_list_column_with_and_without_ids(engine, memory):
    rows = pl.DataFrame({"id": [1, 2, 3, 4, 1], "items": [[1, 2, 2], [], None, [None, 2], [3]]})
    table = engine(rows, memory)
    separate = dmsql.frequent_itemsets(table, None, "items")
    assert separate.rows() == oracle.itemsets([[1, 2], [], [], [2], [3]], 1)
    merged = dmsql.frequent_itemsets(table, "id", "items")
    assert merged.rows() == oracle.itemsets([[1, 2, 3], [], [], [2]], 1)


@pytest.mark.parametrize("memory", [0, None])
@pytest.mark.parametrize(
    "items",
    [
        pl.Series([-128, 127], dtype=pl.Int8),
        pl.Series([2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([-(2**63), 2**63 - 1]),
        pl.Series(["b", "a"], dtype=pl.Enum(["b", "c", "a"])),
        pl.Series(["a", "b"], dtype=pl.Categorical),
        pl.Series(["'; DROP TABLE t; --", 'x "${y}" \\']),
        pl.Series([False, True]),
        pl.Series([0.1, 2.5]),
        pl.Series([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=lambda items: str(items.dtype),
)
def test_items_keep_their_type(items, memory):
    rows = pl.DataFrame(
        {"basket": items.gather([0, 0, 1] * 100), "item": items.gather([1, 0, 0] * 100)}
    )
    found = mine(dmsql.table(rows, memory=memory))
    assert found.schema["itemset"] == pl.List(items.dtype)
    assert found.drop("support").rows() == [([items[0]], 2), (items.to_list(), 1), ([items[1]], 1)]


@pytest.mark.parametrize("memory", [0, None])
def test_nan_is_no_item_and_an_array_is_a_list(memory):
    rows = pl.DataFrame(
        {"items": [[1.0, float("nan")], [1.0, 2.0]]}, {"items": pl.Array(pl.Float64, 2)}
    )
    found = dmsql.frequent_itemsets(dmsql.table(rows, memory=memory), None, "items")
    assert found.rows() == oracle.itemsets([[1.0], [1.0, 2.0]], 1)


def test_zero_is_one_item_and_one_basket_whatever_its_sign(source):
    rows = pl.DataFrame({"basket": [0.0, -0.0, 2.0, 2.0, 3.0], "item": [0.0, 1.0, -0.0, 1.0, 0.0]})
    assert mine(source(rows)).rows() == oracle.itemsets([[0.0, 1.0], [0.0, 1.0], [0.0]], 1)


@pytest.mark.parametrize(("holding", "total"), [(7, 100), (5, 6), (1, 3), (29, 100)])
def test_a_support_on_the_threshold_is_frequent(holding, total):
    rows = oracle.long([["tea"]] * holding + [[]] * (total - holding))
    assert mine(rows, min_support=holding / total).rows() == [(["tea"], holding, holding / total)]
    assert mine(rows, min_support=holding / total + 1e-12).is_empty()


def test_a_float32_threshold_means_what_it_prints():
    rows = oracle.long([["tea"]] * 7 + [[]] * 93)
    assert mine(rows, min_support=np.float32(0.07))["count"].to_list() == [7]


@pytest.mark.parametrize("memory", [0, None])
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_frequent_is_an_empty_table(memory, kind):
    found = mine(
        dmsql.table(oracle.long([["a"], ["b"]]), memory=memory), min_support=0.9, kind=kind
    )
    schema = {"itemset": pl.List(pl.String), "count": pl.Int64, "support": pl.Float64}
    assert_frame_equal(found, pl.DataFrame(schema=schema))


def test_one_basket_of_sixty_items():
    rows = oracle.long([list(range(60))])
    with pytest.raises(dmsql.TooLarge, match=r"min_support.*10,000,000.*max_size"):
        mine(rows)
    assert mine(rows, max_size=2).height == 60 + 60 * 59 // 2
    for kind in ("closed", "maximal"):
        assert mine(rows, kind=kind).rows() == [(list(range(60)), 1, 1.0)]


@pytest.mark.parametrize("memory", [0, None])
def test_max_results_refuses_and_never_cuts(memory):
    table = dmsql.table(oracle.long([list("pqr")]), memory=memory)
    assert mine(table, max_results=7).height == 7
    assert mine(table, max_results=1, kind="closed").height == 1
    with pytest.raises(dmsql.TooLarge, match="more than 6 itemsets"):
        mine(table, max_results=6)


@pytest.mark.parametrize("count", [1, 3])
def test_the_thread_count_changes_nothing(count, monkeypatch):
    baskets = [basket for seed in range(0, 12, 2) for basket in oracle.random_baskets(seed)]
    monkeypatch.setattr(dmsql.kernels.threads, "count", lambda: count)
    assert mine(oracle.long(baskets), min_count=2).rows() == oracle.itemsets(baskets, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_support": 5}, r"For 5%, write min_support=0\.05.*min_count=5"),
        ({"min_support": -0.1}, "min_support must be a number from 0 to 1"),
        ({"min_support": float("nan")}, "min_support"),
        ({"min_count": 0.5}, "min_count must be a whole number"),
        ({"max_size": 0}, "max_size"),
        ({"max_results": -1}, "max_results"),
        ({"kind": "open"}, "'closed', 'maximal'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(dmsql.InvalidArgument, match=message):
        mine(oracle.long([[1]]), **options)


@pytest.mark.parametrize("memory", [0, None])
def test_bad_tables(memory):
    rows = pl.DataFrame(
        {"basket": [1, None], "item": ["a", "b"], "nan": [1, float("nan")]}, strict=False
    )
    table = dmsql.table(rows.with_columns(pair=pl.struct("item")), memory=memory)
    for basket, item, message in [
        ("basket", "item", "'basket' has gaps"),
        ("nan", "item", "'nan' has gaps"),
        ("basket", "items", "no column 'items'"),
        (None, "item", "only if item is a list column"),
        ("item", "ITEM", "two columns"),
        ("item", "pair", "Use numbers or text"),
    ]:
        with pytest.raises(dmsql.Error, match=message):
            dmsql.frequent_itemsets(table, basket, item)
    with pytest.raises(dmsql.InvalidData, match="no rows"):
        mine(dmsql.table(rows.clear(), memory=memory))
