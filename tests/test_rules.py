import math
import random

import polars as pl
import pytest

import dmsql
from dmsql.algorithms.rules.search import Search
from tests import basket_oracle as oracle

CASES = ["groceries_s01_c50", "groceries_s01_c20", "groceries_s001_c80", "groceries_boundary"]
CASES += ["retail", "mushroom", "chess"]


def mine(data, **options):
    data = oracle.long(data) if isinstance(data, list) else data
    return dmsql.association_rules(data, "basket", "item", **options)


def rule(rules, antecedent, consequent):
    sides = [antecedent, consequent]
    return next((row for row in rules.to_dicts() if list(row.values())[:2] == sides), None)


def random_options(baskets, seed):
    rng, items = random.Random(seed), sorted({item for basket in baskets for item in basket})
    choices = {
        "min_confidence": rng.choice([0, 0.2, 0.75, 1]),
        "min_lift": rng.choice([0.9, 1, 1.25]),
        "max_size": rng.randint(1, 5),
        "max_consequent": rng.randint(1, 2),
        "antecedent": rng.sample(items, len(items) * 2 // 3),
        "consequent": rng.sample(items, rng.choice([1, len(items) // 2])),
        "exclude": rng.sample(items, 1),
        "redundant": False,
        "top": rng.choice([1, 7, 100]),
        "by": rng.choice(["confidence", "support", "count", "leverage", "conviction"]),
    }
    chosen = {name: value for name, value in choices.items() if rng.random() < 0.35}
    return {"min_count": rng.choice([1, 2, 4]), **chosen}


@pytest.mark.parametrize("seed", range(120))
def test_every_option_agrees_with_brute_force(seed):
    baskets = oracle.random_baskets(seed)
    options = random_options(baskets, seed)
    expected, rows = oracle.rules(baskets, **options), oracle.long(baskets, seed)
    assert rows.dm.association_rules("basket", "item", **options).to_dicts() == expected
    if seed % 5 == 0:
        memory = [0, 12, 40][seed % 3] * rows.height
        assert mine(dmsql.table(rows, memory=memory), **options).to_dicts() == expected


@pytest.mark.parametrize("memory", [0, None])
def test_on_each_engine(engine, memory):
    baskets = [["tea", "jam", "it's"], ["tea", "jam"], ["tea", "it's", "É"], ["jam"], []] * 2
    options = {"min_count": 2, "consequent": ["jam", "it's"], "exclude": ["É"]}
    found = mine(engine(oracle.long(baskets), memory), **options)
    assert found.to_dicts() == oracle.rules(baskets, **options) != []


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_r(name, data, reference):
    case = reference[f"ar_{name}"]
    expected, path = case["expected"], data / case["file"]
    rows = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
    support = {"min_support": case["params"]["min_support"]}
    sets = rows.dm.frequent_itemsets("basket", "item", **support)
    sizes = sets["itemset"].list.len().value_counts().sort("itemset")["count"]
    assert sizes.to_list() == expected["itemsets_by_size"]
    for kind in ("closed", "maximal"):
        found = rows.dm.frequent_itemsets("basket", "item", kind=kind, **support)
        assert found.height == expected[f"n_{kind}"]

    options = {"min_confidence": case["params"]["min_confidence"], **support}
    assert mine(rows, **options).height == expected["n_rules"]
    single = mine(rows, max_consequent=1, **options)
    assert single.height == expected["n_rules_single_consequent"]
    lean = mine(rows, max_consequent=1, redundant=False, **options)
    assert lean.height == expected["n_nonredundant_single_consequent"]
    as_text = single.cast(dict.fromkeys(["antecedent", "consequent"], pl.List(pl.String)))
    as_text = as_text.with_columns(pl.col("antecedent").list.sort())
    for theirs, lift in zip(expected["top_rules"], single["lift"], strict=False):
        sides = [sorted(map(str, theirs[side])) for side in ("antecedent", "consequent")]
        ours = rule(as_text, *sides)
        for measure in ("count", "support", "confidence", "lift"):
            assert ours[measure] == pytest.approx(theirs[measure], rel=1e-9)
        assert lift == pytest.approx(theirs["lift"], rel=1e-9)


def test_groceries_counted_in_the_engine(data):
    options = {"min_support": 0.002, "min_confidence": 0.2}
    found = mine(dmsql.table(data / "groceries.csv", memory=0), **options)
    assert found.height == 5511
    assert found.equals(mine(data / "groceries.csv", **options))


def test_a_confidence_on_the_threshold_is_kept():
    found = mine([["x", "y"]] * 3 + [["x"]] + [["z"]] * 6, min_confidence=0.75)
    assert rule(found, ["x"], ["y"])["confidence"] == 0.75


def test_a_repeated_item_counts_once():
    assert rule(mine([["tea", "jam", "jam"], ["tea"]]), ["tea"], ["jam"])["confidence"] == 0.5


def test_one_basket_of_three_gives_twelve_rules():
    assert mine([list("pqr")]).height == 12


def test_conviction_is_infinite_or_undefined():
    measures = ["confidence", "lift", "conviction"]
    found = rule(mine([["p", "q"], ["q"], ["r"]]), ["p"], ["q"])
    assert [found[name] for name in measures] == [1, 1.5, math.inf]
    found = rule(mine([["p", "q"], ["q"]]), ["p"], ["q"])
    assert [found[name] for name in measures] == [1, 1, None]


def test_a_rule_is_redundant_beside_a_simpler_one():
    baskets = [list("pqz"), list("pz"), ["q"]]
    assert rule(mine(baskets), ["p", "q"], ["z"])
    lean = mine(baskets, redundant=False)
    assert rule(lean, ["p"], ["z"])
    assert not rule(lean, ["p", "q"], ["z"])


def test_nothing_frequent_keeps_the_columns():
    empty = mine([["a"], ["b"]], min_support=0.9)
    assert empty.is_empty()
    assert empty.schema == mine([["a", "b"]]).schema


def test_top_is_kept_across_batches_and_is_not_refused():
    baskets = [list(range(13)), list(range(6)), [12], [3, 20]]
    everything = mine(baskets, min_confidence=0.3, by="leverage")
    assert everything.height > dmsql.kernels.rules.BATCH
    top = mine(baskets, min_confidence=0.3, by="leverage", top=50, max_results=50)
    assert top.equals(everything.head(50))


@pytest.mark.parametrize("by", ["lift", "confidence", "leverage", "conviction"])
def test_many_rules_come_best_first(by):
    rng = random.Random(0)
    found = mine([rng.sample(range(11), 9) for _ in range(60)], min_confidence=0, by=by)
    assert found.height > 100_000  # Several parts, which are sorted apart.
    measures = list(dict.fromkeys([by, "lift", "count"]))
    descending = [True] * len(measures) + [False, False]
    expected = found.sort(*measures, "antecedent", "consequent", descending=descending)
    assert found.equals(expected)
    assert found.select("antecedent", "consequent").is_unique().all()


def test_a_consequent_prunes_a_search_that_would_explode():
    baskets = [list(range(60)), [0, 1, 100], [0, 100]]
    with pytest.raises(dmsql.TooLarge, match=r"min_support.*max_size"):
        mine(baskets)
    found = mine(baskets, consequent=100)
    assert found["antecedent"].to_list() == [[0], [0, 1], [1]]
    assert found["confidence"].to_list() == [2 / 3, 0.5, 0.5]


def test_too_many_rules_from_few_itemsets(monkeypatch):
    assert mine([list("pqr")], max_results=12).height == 12
    with pytest.raises(dmsql.TooLarge, match=r"more than 11 rules.*min_confidence"):
        mine([list("pqr")], max_results=11)
    monkeypatch.setattr(Search, "most_candidates", 1000)
    with pytest.raises(dmsql.TooLarge, match="candidate rules"):
        mine([list(range(7))], min_lift=2)
    monkeypatch.setattr(dmsql.kernels.rules, "_link", None)  # So many sets are refused before it.
    with pytest.raises(dmsql.TooLarge, match="candidate rules"):
        mine([list(range(9))], max_size=8, top=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_confidence": 80}, r"For 80%, write min_confidence=0\.8"),
        ({"min_lift": -1}, "min_lift"),
        ({"max_consequent": 0}, "max_consequent"),
        ({"top": 0}, "top"),
        ({"by": "luck"}, "by must be one of"),
        ({"redundant": "no"}, "redundant"),
        ({"consequent": ["jamm"]}, "consequent must list an item.*Did you mean 'jam'"),
        ({"antecedent": []}, "antecedent must list an item"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(dmsql.InvalidArgument, match=message):
        mine([["tea", "jam"]], **options)


@pytest.mark.parametrize("items", [["tea"], [1.5], [[1]]])
def test_listed_items_must_have_the_tables_type(items):
    with pytest.raises(dmsql.InvalidArgument, match="exclude must hold items of the table's type"):
        mine([[1, 2]], exclude=items)
