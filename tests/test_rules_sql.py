"""The mining macros, with no Python and after `install`."""

import math
from fractions import Fraction

import duckdb
import numpy as np
import polars as pl
import pytest

from dmsql import kernels
from tests import basket_oracle as oracle
from tests.conftest import store
from tests.test_rules import random_options

NO_PYTHON = ["min_count", "min_confidence", "min_lift", "max_size", "max_consequent"]


@pytest.fixture(params=["bare", "con"])
def either(request):
    return request.getfixturevalue(request.param)


def call(connection, macro, *arguments, **options):
    slots = ["?"] * len(arguments) + [f'"{name}" := ?' for name in options]
    values = [*arguments, *options.values()]
    return connection.sql(f"FROM {macro}({', '.join(slots)})", params=values).pl()


@pytest.mark.parametrize("seed", range(12))
def test_with_no_python_agrees_with_brute_force(seed, bare):
    baskets = oracle.random_baskets(seed)
    options = {k: v for k, v in random_options(baskets, seed).items() if k in NO_PYTHON}
    store(bare, sales=oracle.long(baskets, seed))
    rules = call(bare, "dm_association_rules", "sales", "basket", "item", **options)
    assert rules.to_dicts() == oracle.rules(baskets, **options)
    options = {name: options.get(name) for name in ("min_count", "max_size")}
    sets = call(bare, "dm_frequent_itemsets", "sales", "basket", "item", **options)
    assert sets.rows() == oracle.itemsets(baskets, **options)


@pytest.mark.parametrize("seed", range(8))
def test_after_install_takes_every_option(seed, con):
    baskets = oracle.random_baskets(seed)
    options = random_options(baskets, seed)
    store(con, sales=oracle.long(baskets, seed))
    rules = call(con, "dm_association_rules", "sales", "basket", "item", **options)
    assert rules.to_dicts() == oracle.rules(baskets, **options)
    sets = call(con, "dm_frequent_itemsets", "sales", "basket", "item", min_count=2, kind="closed")
    assert sets.rows() == oracle.itemsets(baskets, 2, kind="closed")


def test_macros_and_kernel_give_the_exact_fractions_rounded_once(bare):
    n = 210
    counts = [
        (x, y, xy)
        for x in range(30, n + 1, 30)
        for y in range(30, n + 1, 30)
        for xy in range(max(0, x + y - n), min(x, y) + 1, 30)
    ]
    expected = []
    for row in counts:
        x, y, xy = (Fraction(count, n) for count in row)
        conviction = float((1 - y) / (1 - xy / x)) if xy < x else math.inf if y < 1 else None
        expected.append((*map(float, [xy, xy / x, xy / x / y, x, y, xy - x * y]), conviction))

    narrow = dict.fromkeys(["x", "y", "xy"], pl.UInt8)
    store(bare, counts=pl.DataFrame(counts, narrow, orient="row").with_columns(n=n))
    by_macros = bare.sql(
        "SELECT __dm_support(xy, n), __dm_confidence(xy, x), __dm_lift(xy, x, y, n), "
        "__dm_support(x, n), __dm_support(y, n), __dm_leverage(xy, x, y, n), "
        "__dm_conviction(xy, x, y, n) FROM counts"
    )
    assert by_macros.fetchall() == expected
    by_kernel = kernels.rule_measures.measure(np.array(counts).T.copy(), n)[1:]
    assert pl.DataFrame(by_kernel).fill_nan(None).rows() == expected


def test_groceries_on_the_boundary(either, data):
    path, options = str(data / "groceries.csv"), {"min_support": 0.002, "min_confidence": 0.2}
    rules = call(either, "dm_association_rules", path, "basket", "item", **options)
    assert rules.height == 5511
    assert rules.equals(pl.read_csv(path).dm.association_rules("basket", "item", **options))


def test_seven_in_a_hundred_from_a_list_column(either):
    either.sql("CREATE TABLE t AS SELECT if(range < 7, [3::SMALLINT], []) AS items FROM range(100)")
    found = either.sql("FROM dm_frequent_itemsets('t', NULL, 'items', min_support := 0.07)")
    assert found.fetchall() == [([3], 7, 0.07)]
    assert list(map(str, found.types)) == ["SMALLINT[]", "BIGINT", "DOUBLE"]
    assert call(either, "dm_association_rules", "t", None, "items", min_support=1).shape == (0, 10)


@pytest.mark.parametrize(
    ("table", "basket", "item"),
    [
        ("source", "item", "basket"),
        ("rules", "min_support", "count"),
        ('my "sales"', "it's", "é.x"),
        ("baskets", "source", "n"),
    ],
)
def test_users_names_do_not_collide(either, table, basket, item):
    baskets = [[1, 2], [1, 2], [1]]
    rows = oracle.long(baskets).rename({"basket": basket, "item": item}).to_arrow()
    quoted = table.replace('"', '""')
    either.from_arrow(rows).query("t", f'CREATE TABLE "{quoted}" AS FROM t')
    rules = call(either, "dm_association_rules", table, basket, item)
    assert rules.to_dicts() == oracle.rules(baskets, 1)
    store(either, n=rules)
    assert call(either, "dm_recommend", table, basket, item, "n").rows() == [
        (3, 1, 2, [1], 2 / 3, 1)
    ]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("t", "b", "i"), {"min_support": 5}, r"For 5%, write (min_support=)?0\.05"),
        (("t", "b", "i"), {"min_confidence": -1}, "min_confidence"),
        (("t", "b", "i"), {"max_size": 0}, "max_size"),
        (("t", "b", "i"), {"max_results": 11}, "more than 11 rules"),
        (("t", "gap", "i"), {}, "has gaps"),
        (("t", "b", "nothing"), {}, "nothing"),
        (("t", None, "i"), {}, "list column"),
        (("t", "b", "sixty"), {}, "min_support.*max_size"),
        (("empty", "b", "i"), {}, "no rows"),
        (("absent", "b", "i"), {}, "absent"),
    ],
)
def test_bad_input_is_an_error(either, arguments, options, message):
    either.sql(
        "CREATE TABLE t AS SELECT 1 b, range i, NULL::INT gap, range(60) sixty FROM range(3)"
    )
    either.sql("CREATE TABLE empty AS FROM t LIMIT 0")
    with pytest.raises(duckdb.Error, match=message):
        call(either, "dm_association_rules", *arguments, **options)


def test_with_no_python_a_dense_explosion_stops(bare):
    bare.sql(
        "CREATE TABLE t AS SELECT b.range AS b, i.range AS i "
        "FROM range(2000) b, range(60) i WHERE hash(b.range * 60 + i.range) % 10 < 7"
    )
    with pytest.raises(duckdb.Error, match=r"min_support.*max_size"):
        call(bare, "dm_frequent_itemsets", "t", "b", "i")
    with pytest.raises(duckdb.Error, match="more than 100 itemsets"):
        call(bare, "dm_frequent_itemsets", "t", "b", "i", max_size=2, max_results=100)
