import datetime
import hashlib
import math
from collections import Counter
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import dmsql
from dmsql.algorithms.split import apportion
from tests.conftest import collect, store

THREE = (0.6, 0.2, 0.2)
PARTS = {2: ["train", "test"], 3: ["train", "validation", "test"]}


def table(rows=1000, seed=0, classes=4, keys=150):
    rng = np.random.default_rng(seed)
    y = np.minimum(rng.geometric(0.45, rows), classes)
    return pl.DataFrame({"id": range(rows), "y": y, "customer": rng.integers(keys, size=rows)})


def ids(parts):
    return [sorted(collect(part)["id"]) for part in parts]


def ids_in_sql(connection, frame, shares, **options):
    connection.register("t", frame.to_arrow())
    named = "".join(f", {name} := {value!r}" for name, value in options.items())
    rows = connection.sql(f"FROM dm_split('t', {list(shares)}{named})").pl()
    assert rows.columns == [*frame.columns, "part"]
    assert rows["id"].equals(frame["id"])
    return [sorted(rows.filter(part=part)["id"]) for part in PARTS[len(shares)]]


def draw(key, seed):
    if isinstance(key, str):
        key = int(hashlib.md5(key.encode()).hexdigest()[:15], 16)
    high, low = divmod(key % 2**62, 2**31)
    x = low ^ ((high * 739982445 + seed * 695872825 + 1759714724) % 2**32)
    x = (x ^ x >> 16) * 569420461 % 2**32
    return (x ^ x >> 15) * 1935289751 % 2**32 * 2**31 + low


def test_shares_are_exact_and_rows_keep_their_kind_and_order(local):
    frame = table().sample(fraction=1, shuffle=True, seed=1)
    rows = local(frame)
    parts = dmsql.split(rows, THREE)
    assert [type(part) for part in parts] == [type(rows)] * 3
    found = [collect(part) for part in parts]
    assert [part.height for part in found] == [600, 200, 200]
    assert sorted(pl.concat(found)["id"]) == list(range(1000))
    for part in found:
        assert_frame_equal(part, frame.filter(pl.col("id").is_in(part["id"].to_list())))
    assert ids(parts) == ids(frame.with_row_index("n", 1).dm.split(THREE, key="n"))


def test_golden_values(source):
    frame = pl.DataFrame({"id": range(1, 11), "name": [*"abcdefghi", "é'"]})
    rows = source(frame)
    assert ids(dmsql.split(rows, THREE, key="id")) == [[1, 2, 5, 6, 7, 9], [8, 10], [3, 4]]
    assert ids(dmsql.split(rows, key="name", seed=7)) == [[1, 2, 3, 4, 5, 6, 8], [7, 9, 10]]


def test_every_engine_gives_the_split_of_a_frame(source):
    frame = table(300).with_columns(pl.col("y").replace(3, None).cast(pl.String))
    for key, memory in [("id", None), ("customer", 0)]:
        rows = source(frame.sample(fraction=1, shuffle=True, seed=2), memory)
        options = {"key": key, "stratify": "y", "seed": 2**32 - 1}
        parts = dmsql.split(rows, THREE, **options)
        assert ids(parts) == ids(frame.dm.split(THREE, **options))
    if source.ordered:
        order = collect(rows)["id"].to_list()
        assert collect(parts[0])["id"].to_list() == sorted(ids(parts)[0], key=order.index)


@pytest.mark.parametrize(
    "keys",
    [
        [n - 20 for n in range(40)],
        [n * 2**31 for n in range(40)],
        [2**63 - 1 - n for n in range(20)] + [n - 2**63 for n in range(20)],
        pl.Series([2**64 - 1 - 3 * n for n in range(40)], dtype=pl.UInt64),
        pl.Series(range(40), dtype=pl.UInt8),
        [float(n - 20) for n in range(40)],
        [Decimal(10**25 + n) for n in range(40)],
        [f"é{n}" for n in range(40)],
        pl.Series([f"c{n}" for n in range(40)], dtype=pl.Categorical),
        [datetime.date(1969, 12, 1) + datetime.timedelta(n) for n in range(40)],
    ],
    ids=range(10),
)
def test_keys_of_every_type_follow_the_shuffle(bare, keys):
    def plain(key):
        if isinstance(key, datetime.date):
            return (key - datetime.date(1970, 1, 1)).days * 86_400_000_000
        return key if isinstance(key, str) else int(key)

    frame = pl.DataFrame({"id": range(40), "k": keys})
    order = sorted(range(40), key=lambda n: draw(plain(keys[n]), 5))
    expected = [sorted(order[:28]), sorted(order[28:])]
    assert ids_in_sql(bare, frame, (0.7, 0.3), key="k", seed=5) == expected
    for rows in (frame, frame.lazy(), bare.table("t")):
        assert ids(dmsql.split(rows, key="k", seed=5)) == expected


def test_keys_that_need_converting_on_every_engine(engine):
    frame = table(40).with_columns(
        wide=pl.col("id").cast(pl.Decimal(30, 0)) * 10**18 - 7,
        day=pl.col("customer").cast(pl.Date),
        flag=pl.col("y") > 1,
    )
    rows = engine(frame)
    for options in ({"key": "wide", "stratify": "flag"}, {"key": "day"}):
        assert ids(dmsql.split(rows, **options))[0] == ids(frame.dm.split(**options))[0]
    if not engine.ordered:
        with pytest.raises(dmsql.InvalidArgument, match="Pass key="):
            dmsql.split(rows)


def test_apportioning_meets_both_margins():
    rng = np.random.default_rng(0)
    for _ in range(500):
        weights = rng.integers(1, 8, rng.integers(2, 4))
        shares = weights / weights.sum()
        sizes = rng.integers(math.ceil(1 / shares[0]), 40, rng.integers(1, 12))
        counts = np.array(list(apportion(dict(enumerate(sizes)), list(shares)).values()))
        assert counts.sum(axis=1).tolist() == sizes.tolist()
        assert np.abs(counts - np.outer(sizes, shares)).max() <= 1 + 1e-9
        assert np.abs(counts.sum(axis=0).cumsum() - sizes.sum() * shares.cumsum()).max() < 0.501


def test_strata_are_split_to_one_row_and_the_whole_exactly():
    frame = table(classes=7)
    parts = frame.dm.split(THREE, stratify="y")
    assert [part.height for part in parts] == [600, 200, 200]
    for part, share in zip(parts, THREE, strict=True):
        for value, size in Counter(frame["y"]).items():
            assert abs((part["y"] == value).sum() - share * size) <= 1


def test_many_strata_on_every_source(source, bare):
    frame = table(2000).with_columns(pl.col("customer").replace(3, None))
    expected = ids_in_sql(bare, frame, THREE, key="id", stratify="customer")
    assert [*map(len, expected)] == [1200, 400, 400]
    assert ids(dmsql.split(source(frame), THREE, key="id", stratify="customer")) == expected


def test_the_first_part_sees_every_stratum(bare):
    frame = pl.DataFrame({"id": range(25), "y": [*"abcd", None, *"z" * 20]})
    for seed in range(3):
        found = ids(frame.dm.split((0.2, 0.8), stratify="y", seed=seed))
        assert found[0][:5] == [0, 1, 2, 3, 4]
        assert found == ids_in_sql(bare, frame, (0.2, 0.8), stratify="y", seed=seed)


@pytest.mark.parametrize("stratify", [None, "y"])
def test_rows_that_share_a_key_stay_together(stratify):
    frame = table()
    parts = frame.dm.split(THREE, key="customer", stratify=stratify)
    assert sum(part["customer"].n_unique() for part in parts) == frame["customer"].n_unique()
    largest = max(Counter(frame["customer"]).values())
    slack = largest * (frame["y"].n_unique() if stratify else 1)
    assert [part.height for part in parts] == pytest.approx([600, 200, 200], abs=slack)


def test_the_macro_gives_the_split_of_python(bare):
    rng = np.random.default_rng(1)
    for seed in range(25):
        frame = table(int(rng.choice([0, 1, 3, 17, 90, 2500])), seed, 12, int(rng.integers(1, 90)))
        shares = [THREE, (0.7, 0.3), (0.1, 0.45, 0.45), (0.5, 0.25, 0.25), (0.29, 0.71)][seed % 5]
        options = {
            "key": [None, "id", "customer"][seed % 3],
            "stratify": ["y", "y", None][seed % 4 % 3],
        }
        options = {name: value for name, value in options.items() if value} | {"seed": seed}
        assert ids_in_sql(bare, frame, shares, **options) == ids(frame.dm.split(shares, **options))


@pytest.mark.parametrize("stratify", [{}, {"stratify": "y"}])
def test_the_macro_finds_the_end_of_a_part_among_many_keys(bare, stratify):
    frame, options = table(60_000, keys=12_000), {"key": "customer", **stratify}
    assert ids_in_sql(bare, frame, THREE, **options) == ids(frame.dm.split(THREE, **options))


@pytest.mark.parametrize(
    ("shares", "sizes"),
    [
        ((5e-13, 1 - 5e-13), [1, 9]),
        ((5e-13, 5e-13, 1 - 1e-12), [1, 0, 9]),
        ((1e-13, 0.5, 0.5), [1, 5, 4]),
    ],
)
def test_a_first_share_of_next_to_nothing_gets_one_row(bare, shares, sizes):
    found = ids(table(10).dm.split(shares))
    assert [*map(len, found)] == sizes
    assert found == ids_in_sql(bare, table(10), shares)
    assert ids(table(1).dm.split(shares))[0] == [0]


def test_the_shuffle_is_even_and_seeds_are_independent():
    frame = pl.DataFrame({"id": range(60_000)})
    chosen = np.zeros((4, frame.height), int)
    for seed in range(4):
        chosen[seed, frame.dm.split((0.5, 0.5), seed=seed)[0]["id"]] = 1
    for lag in (1, 2, 7, 256, 1024):
        pairs = np.bincount(2 * chosen[0, lag:] + chosen[0, :-lag])
        assert stats.chisquare(pairs).pvalue > 1e-3
    assert stats.chisquare(np.bincount(2 ** np.arange(4) @ chosen)).pvalue > 1e-3


def test_a_lazy_frame_is_not_read_until_a_part_is():
    reads = []
    lazy = pl.defer(lambda: reads.append(1) or table(), schema=table().schema)
    train, _ = lazy.dm.split(stratify="y")
    assert not reads
    expected = table().dm.split(stratify="y")[0]
    assert_frame_equal(train.head(9).collect(), expected.head(9))
    assert_frame_equal(train.filter(y=2).select("id").collect(), expected.filter(y=2).select("id"))
    assert train.select(pl.len()).collect().item() == 700
    assert pl.concat(train.dm.split(THREE)).collect()["id"].n_unique() == 700


def test_parts_are_disjoint_where_the_row_order_is_not_fixed():
    frame = table(300_000)
    with duckdb.connect() as connection:
        store(connection, t=frame)
        for rows in (
            frame.lazy().group_by("id").len(),
            connection.sql("SELECT DISTINCT id FROM t"),
        ):
            found = pl.concat(map(collect, dmsql.split(rows)))
            assert found.height == found["id"].n_unique() == frame.height


def test_names_cannot_collide(bare):
    frame = table(50).rename({"y": "seed", "customer": "key"}).with_columns(shares=1, size=2)
    bare.register("strata", frame)
    found = bare.sql("FROM dm_split('strata', key := 'KEY', stratify := 'seed')").pl()
    expected = frame.dm.split(key="key", stratify="seed")[0]
    assert_frame_equal(found.filter(part="train").drop("part"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": [0.7, 0.2]}, "add up to 1"),
        ({"shares": [1.0]}, "shares must be two or"),
        ({"shares": [1.0, 0.0]}, "positive numbers"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"key": "nothing"}, "nothing"),
        ({"key": "gappy"}, "'gappy' has gaps"),
        ({"key": "half"}, "'half' must be whole numbers"),
        ({"stratify": "id"}, "more than 1,000 different values"),
    ],
)
def test_bad_input(bare, options, message):
    frame = table(1200).with_columns(gappy=pl.col("y").replace(2, None), half=pl.col("id") / 2)
    store(bare, t=frame)
    for rows in (frame, frame.lazy(), bare.table("t")):
        with pytest.raises(dmsql.Error, match=message):
            ids(dmsql.split(rows, **options))
    named = "".join(f", {name} := {value!r}" for name, value in options.items())
    with pytest.raises(duckdb.Error, match=message):
        bare.sql(f"FROM dm_split('t'{named})").fetchall()


def test_the_macro_overwrites_no_column(bare):
    store(bare, t=table(5).with_columns(Part=1))
    with pytest.raises(duckdb.Error, match="already has a column 'part'"):
        bare.sql("FROM dm_split('t')").fetchall()


def test_a_part_of_a_lazy_split_splits_again():
    train, _ = pl.LazyFrame({"x": range(1000)}).dm.split()
    assert [part.collect().height for part in train.dm.split()] == [490, 210]
