"""The peers of the basket jobs, each from the long table, and how their answers are compared."""

import math

import fim
import numpy as np
import pandas as pd
import polars as pl
import rusket
from mlxtend import frequent_patterns as mlxtend


def needed(table, support):
    return math.ceil(round(support * table["basket"].n_unique(), 6))


def pyfim(support, target="s", **options):
    """Its two fast algorithms. Mode "o" counts a rule's support as everyone else does."""

    def run(algorithm, table):
        baskets = table.group_by("basket").agg("item")["item"].to_list()
        return algorithm(baskets, target, -math.ceil(round(support * len(baskets), 6)), **options)

    return {
        "pyfim fpgrowth": lambda table: run(fim.fpgrowth, table),
        "pyfim eclat": lambda table: run(fim.eclat, table),
    }


def pyfim_rules(support, confidence):
    return pyfim(support, "r", conf=100 * confidence, zmin=2, report="ascl", mode="o")


def rusket_itemsets(table, support):
    """Its streaming miner, which is quicker from a long table than its one-hot route."""
    items = table["item"]
    codes = items if items.dtype.is_integer() else items.cast(pl.Categorical).to_physical()
    miner = rusket.FPMiner(n_items=codes.max() + 1)
    miner.add_chunk(table["basket"].cast(pl.Int64).to_numpy(), codes.cast(pl.Int32).to_numpy())
    return miner.mine(min_support=support, method="fpgrowth")


def rusket_rules(table, support, confidence):
    baskets = table["basket"].n_unique()
    return rusket.association_rules(
        rusket_itemsets(table, support), baskets, min_threshold=confidence
    )


def mlxtend_itemsets(table, support, algorithm="fpgrowth"):
    """Rare items are left out of the one-hot table, or it would not fit in memory."""

    rows = table.with_columns(pl.col("basket").rank("dense") - 1)
    common = rows.filter(pl.len().over("item") >= needed(table, support))
    places = common["item"].rank("dense") - 1
    matrix = np.zeros((rows["basket"].max() + 1, places.max() + 1), bool)
    matrix[common["basket"], places] = True
    return getattr(mlxtend, algorithm)(pd.DataFrame(matrix), min_support=support)


def mlxtend_rules(table, support, confidence, algorithm="fpgrowth"):
    return mlxtend.association_rules(
        mlxtend_itemsets(table, support, algorithm), min_threshold=confidence
    )


def _close(ours, theirs):
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=1e-9, atol=0)


def same_itemsets(ours, theirs):
    if not isinstance(theirs, list):  # With item codes of their own, so compare the supports.
        return _close(np.sort(ours["support"].to_numpy()), np.sort(theirs["support"]))
    # pyfim leaves out a set that every basket holds.
    mine = ours.filter(pl.col("support") < 1).select("itemset", "count").rows()
    return sorted(mine) == sorted((sorted(items), count) for items, count in theirs)


def same_rules(confidence):
    """Peers may lose the rules that sit exactly on the threshold, so leave those out."""

    def clear(confidences):
        return np.sort([value for value in confidences if value > confidence + 1e-9])

    def agree(ours, theirs):
        if not isinstance(theirs, list):
            return _close(clear(ours["confidence"]), clear(theirs["confidence"]))
        mine = ours.filter(pl.col("confidence") > confidence + 1e-9, pl.col("support") < 1)
        return sorted(
            mine.select("antecedent", pl.col("consequent").list.first(), "count").rows()
        ) == sorted(
            (sorted(body), head, count)
            for head, body, count, _, reached, _ in theirs
            if reached > confidence + 1e-9
        )

    return agree
