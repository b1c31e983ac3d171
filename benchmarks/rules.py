"""Itemsets, rules and recommendations, against pyfim, rusket and mlxtend."""

from functools import partial

import duckdb
import numpy as np
import polars as pl

import dmsql
from benchmarks import basket_peers as peers
from benchmarks.job import DATA, Case, Family, Job

FILES = {  # Two supports and a confidence for each.
    "groceries.csv": ((0.002, 0.0005), 0.5),
    "fimi_retail.parquet": ((0.002, 0.0005), 0.5),
    "fimi_t10i4d100k.parquet": ((0.005, 0.001), 0.5),
    "fimi_mushroom.csv": ((0.3, 0.15), 0.9),
    "fimi_chess.csv": ((0.8, 0.6), 0.95),
}


def _read(name):
    return pl.read_csv(DATA / name) if name.endswith(".csv") else pl.read_parquet(DATA / name)


def _ours(function, **options):
    return {"frame": partial(function, basket="basket", item="item", **options)}


def _file_jobs(name, support, confidence, with_mlxtend):
    make, label = partial(_read, name), f"{name.partition('.')[0]} at {100 * support:g}%"
    others = {"rusket": partial(peers.rusket_itemsets, support=support)}
    if with_mlxtend:
        others["mlxtend"] = partial(peers.mlxtend_itemsets, support=support)
    for kind, speedup in [("all", 2), ("closed", 1), ("maximal", 1)]:
        yield Job(
            f"Itemsets ({kind}), {label}",
            make,
            _ours(dmsql.frequent_itemsets, min_support=support, kind=kind),
            peers.pyfim(support, "s" if kind == "all" else kind[0])
            | (others if kind == "all" else {}),
            peers.same_itemsets,
            speedup,
        )
    options = {"min_support": support, "min_confidence": confidence}
    yield Job(
        f"Rules (one consequent), {label}",
        make,
        _ours(dmsql.association_rules, max_consequent=1, **options),  # All that pyfim finds.
        peers.pyfim_rules(support, confidence),
        peers.same_rules(confidence),
        speedup=2,
        megabytes=1500,
    )
    if with_mlxtend:
        yield Job(
            f"Rules (any consequent), {label}",
            make,
            _ours(dmsql.association_rules, **options),
            {
                "rusket": lambda table: peers.rusket_rules(table, support, confidence),
                "mlxtend": lambda table: peers.mlxtend_rules(table, support, confidence),
            },
            peers.same_rules(confidence),
            speedup=2,
        )


def _groceries_with_no_python():
    table, connection = _read("groceries.csv"), duckdb.connect()
    connection.sql(dmsql.engines.macros.script())
    connection.from_arrow(table).create("t")
    return table, connection


def _copies(name, rows):
    """A file's baskets again and again, each time under new ids."""
    table = _read(name).cast({"basket": pl.Int64})
    last = table["basket"].max()
    copies = range(round(rows / table.height))
    return pl.concat(
        [table.with_columns(pl.col("basket") + copy * last) for copy in copies], rechunk=True
    )


def _carts_and_rules(name, rows, **options):
    rules = _read(name).dm.association_rules("basket", "item", top=10_000, by="count", **options)
    return _copies(name, rows), rules


def synthetic(rows, rng):
    """Baskets of popular items and of bundles, and a support that gives thousands of itemsets."""
    items, length = int(rng.choice([60, 1000, 20_000])), int(rng.choice([4, 10, 20]))
    popularity = 1 / (np.arange(items) + 5) ** rng.uniform(0.7, 1.2)
    item = rng.choice(items, rows, p=popularity / popularity.sum())
    bundled = np.flatnonzero(rng.random(rows - 1) < 0.3) + 1
    item[bundled] = (item[bundled - 1] * 7 + 1) % items
    table = pl.DataFrame({"basket": np.cumsum(rng.random(rows) < 1 / length), "item": item})
    text, shuffled = rng.random(2) < 0.4
    table = table.unique(maintain_order=True).sample(fraction=1, shuffle=bool(shuffled), seed=0)
    if text:
        table = table.with_columns(item=pl.format("item {}", "item"))
    support = {4: 0.001, 10: 0.004, 20: 0.02}[length] * (4 if items == 60 else 1)
    support = max(support, 8.5 * length / rows)
    shape = f"{items:,} {'text' if text else 'integer'} items, {length} a basket"
    return table, support, shape + ", shuffled" * bool(shuffled)


def _itemsets(rows, rng):
    table, support, shape = synthetic(rows, rng)
    return Case(
        shape,
        table,
        _ours(dmsql.frequent_itemsets, min_support=support)["frame"],
        peers.pyfim(support) | {"rusket": partial(peers.rusket_itemsets, support=support)},
        peers.same_itemsets,
        f"FROM dm_frequent_itemsets('t', 'basket', 'item', min_support := {support})",
    )


def _rules(rows, rng):
    table, support, shape = synthetic(rows, rng)
    return Case(
        shape,
        table,
        _ours(dmsql.association_rules, min_support=support, max_consequent=1)["frame"],
        peers.pyfim_rules(support, 0.5),
        peers.same_rules(0.5),
        f"FROM dm_association_rules('t', 'basket', 'item', min_support := {support}, "
        "max_consequent := 1)",
    )


_NO_PYTHON = "FROM dm_association_rules('t', 'basket', 'item', min_support := 0.001)"
_RECOMMEND = {"frame": lambda given: dmsql.recommend(given[0], "basket", "item", given[1])}

JOBS = [
    *(
        job
        for name, (supports, confidence) in FILES.items()
        for support in supports
        for job in _file_jobs(name, support, confidence, with_mlxtend=support == supports[0])
    ),
    Job(
        "Rules with no Python, groceries at 0.1%",
        _groceries_with_no_python,
        {"SQL": lambda given: given[1].sql(_NO_PYTHON).pl()},
        {"mlxtend": lambda given: peers.mlxtend_rules(given[0], 0.001, 0.5)},
        peers.same_rules(0.5),
        speedup=1,
    ),
    *(
        Job(
            f"Rules, {millions}M basket rows at 0.1%",
            partial(_copies, "fimi_t10i4d100k.parquet", millions * 10**6),
            _ours(dmsql.association_rules, min_support=0.001),
            megabytes=2000,
        )
        for millions in (1, 10)
    ),
    Job(
        "Recommend, 100,000 sparse baskets from 10,000 rules",
        partial(_carts_and_rules, "groceries.csv", 450_000, min_support=0.001, min_confidence=0.3),
        _RECOMMEND,
        seconds=5,
    ),
    Job(
        "Recommend, 100,000 dense baskets from 10,000 rules",
        partial(_carts_and_rules, "fimi_mushroom.csv", 2_400_000, min_support=0.3),
        _RECOMMEND,
        seconds=5,
    ),
]
GRID = [
    Family("frequent_itemsets", _itemsets, 500_000),
    Family("association_rules", _rules, 500_000),
]
