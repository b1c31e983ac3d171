"""Each macro against its Polars expression, and both against independent answers."""

import inspect
import math
from collections import Counter
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.spatial import distance
from sklearn import metrics

import dmsql.errors
from dmsql import expr

NAN, INF = math.nan, math.inf
NUMERIC_DISTANCES = ["euclidean", "manhattan", "chebyshev", "cosine", "jaccard"]
DISTANCES = [*NUMERIC_DISTANCES, "matching", "taxonomy", "haversine"]
REGRESSION = ["me", "mae", "mape", "rmse", "sse", "r2"]
BY_CLASS = ["precision", "recall", "f1"]

# The columns of `sample` that each formula takes.
ROW_BY_ROW = {
    **dict.fromkeys(DISTANCES, ("u", "v")),
    **dict.fromkeys(["zscore", "minmax"], ("a",)),
}
AGGREGATES = {
    **dict.fromkeys(["support_count", "support"], ("items", "x")),
    **dict.fromkeys(["confidence", "lift"], ("items", "x", "y")),
    **dict.fromkeys(["entropy", "gini", "ssd"], ("a",)),
    **dict.fromkeys([*REGRESSION, "accuracy", "error_rate"], ("a", "b")),
    **dict.fromkeys(BY_CLASS, ("a", "b", "positive")),
}
FORMULAS = ROW_BY_ROW | AGGREGATES
ON_LABELS = [
    *["matching", "taxonomy", "support_count", "support", "confidence", "lift"],
    *["entropy", "gini", "accuracy", "error_rate", *BY_CLASS],
]
NUMBERS = [
    ([0.0, -0.0, 0.1, 2.5, -7.0, NAN], pl.Float64),
    ([0.0, 0.1, 2.5, -7.0, NAN], pl.Float32),
    ([0, 1, 90, -90, 3], pl.Int8),
    ([0, 3, 23, 90], pl.UInt8),
    ([2, 3, 23, 90], pl.UInt64),
    ([Decimal("0.00"), Decimal("0.10"), Decimal("89.99"), Decimal("-89.99")], pl.Decimal(4, 2)),
    ([False, True], pl.Boolean),
]
WORDS = [
    (["tea", "jam", "NaN", ""], dtype)
    for dtype in (pl.String, pl.Categorical, pl.Enum(["tea", "jam", "NaN", ""]))
]


@pytest.fixture(scope="module")
def macros():
    return duckdb.connect().execute(dmsql.engines.macros.script())


def sample(values, dtype, rows):
    random = np.random.default_rng(rows)

    def draw(count, gaps=0.1):
        picks = random.integers(len(values), size=count)
        return [None if random.random() < gaps else values[pick] for pick in picks]

    def lists(lengths):
        drawn = [None if random.random() < 0.1 else draw(length) for length in lengths]
        return pl.Series(drawn, dtype=pl.List(dtype))

    return pl.DataFrame(
        {
            "row": pl.Series(range(rows), dtype=pl.Int64),
            "g": pl.Series([None, 1, *random.integers(2, 9, size=rows)][:rows], dtype=pl.Int64),
            "a": pl.Series(draw(rows), dtype=dtype),
            "b": pl.Series(draw(rows), dtype=dtype),
            "positive": pl.Series([values[1]] * rows, dtype=dtype),
            "u": lists([2] * rows),
            "v": lists([2] * rows),
            "items": lists(random.integers(5, size=rows)),
            "x": pl.Series([[values[0]]] * rows, dtype=pl.List(dtype)),
            "y": pl.Series([[values[1], values[-1]]] * rows, dtype=pl.List(dtype)),
        }
    )


def assert_same(macros, frame, sql, query):
    macros.register("sample", frame.to_arrow())
    expected = macros.sql(sql).pl()
    assert_frame_equal(query(frame), expected, rel_tol=1e-9, abs_tol=1e-12)
    assert_frame_equal(query(frame.lazy()).collect(), expected, rel_tol=1e-9, abs_tol=1e-12)
    assert not expected["result"].cast(pl.Float64).is_nan().any()


@pytest.mark.parametrize("name", FORMULAS)
def test_macro_and_expression_agree(macros, name):
    call = f"dm_{name}({', '.join(FORMULAS[name])}) AS result"
    formula = getattr(expr, name)(*map(pl.col, FORMULAS[name])).alias("result")
    for values, dtype in NUMBERS + (WORDS if name in ON_LABELS else []):
        for rows in (0, 1, 60):
            frame = sample(values, dtype, rows)
            assert_same(macros, frame, f"SELECT {call} FROM sample", lambda f: f.select(formula))
            if name in AGGREGATES:
                assert_same(
                    macros,
                    frame,
                    f"SELECT g, {call} FROM sample GROUP BY g ORDER BY g NULLS FIRST",
                    lambda f: f.group_by("g").agg(formula).sort("g"),
                )


@pytest.mark.parametrize("name", ["zscore", "minmax"])
def test_scaling_agrees_within_groups(macros, name):
    for values, dtype in NUMBERS:
        assert_same(
            macros,
            sample(values, dtype, 60),
            f"SELECT dm_{name}(a, per := g) AS result FROM sample ORDER BY row",
            lambda frame: frame.select(result=getattr(expr, name)("a", per="g")),
        )


def test_every_public_macro_has_an_expression_and_an_example(macros):
    catalog = macros.sql(
        "SELECT function_name[4:], parameters, comment FROM duckdb_functions() "
        "WHERE function_type = 'macro' AND starts_with(function_name, 'dm_')"
    ).fetchall()
    assert {name for name, _, _ in catalog} == set(expr.__all__) == set(FORMULAS)
    example = (
        "SELECT 1 AS income, 1 AS region, ['tea'] AS items, 'yes' AS species, 'yes' AS churned, "
        "1 AS price, CAST(NULL AS VARCHAR) AS prediction"
    )
    for name, parameters, comment in catalog:
        signature = list(inspect.signature(getattr(expr, name)).parameters)
        assert signature[: len(parameters)] == parameters
        assert len(macros.sql(f"SELECT {comment.split('Example: ')[1]} FROM ({example})")) == 1


@pytest.fixture(params=["macro", "expression"])
def compute(request, macros):
    """`compute(name, *columns)` gives the formula's values as a list."""

    def run(name, *columns):
        frame = pl.DataFrame({f"c{i}": column for i, column in enumerate(columns)}, strict=False)
        if request.param == "expression":
            return (
                frame.select(getattr(expr, name)(*map(pl.col, frame.columns))).to_series().to_list()
            )
        macros.register("given", frame.to_arrow())
        macro = f"__dm{name}" if name.startswith("_") else f"dm_{name}"
        return (
            macros.sql(f"SELECT {macro}({', '.join(frame.columns)}) FROM given")
            .pl()[:, 0]
            .to_list()
        )

    return run


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        ("zscore", [[0.1, 0.1, 0.1]], [0, 0, 0]),
        ("minmax", [[0.1, 0.1, None]], [0, 0, None]),
        ("zscore", [[5]], [0]),
        ("zscore", [[1e-20, 2e-20, 3e-20]], [-1, 0, 1]),
        ("minmax", [[2.0, NAN, None, 6.0]], [0, None, None, 1]),
        ("minmax", [pl.Series([-128, 127], dtype=pl.Int8)], [0, 1]),
        ("euclidean", [[[1700000000]], [[1700000003]]], [3]),
        ("manhattan", [pl.Series([[-128]], dtype=pl.List(pl.Int8))] * 2, [0]),
        ("jaccard", [[[0, 0], [3, 0, 1]], [[0, 0], [5, 0, 0]]], [0, 0.5]),
        ("taxonomy", [[["food", "dairy", "milk"]], [["food", "dairy", "cheese"]]], [1 / 3]),
        ("taxonomy", [[["food", "other"]] * 2, [["drink", "other"], ["food", "other"]]], [1, 0]),
        ("cosine", [[[0, 0], [1, 1]], [[1, 2], [-2, -2]]], [None, 2]),
        ("haversine", [[[90, 20]], [[0, -160]]], [math.pi / 2 * 6371.0088]),
        ("entropy", [["A", "A", "B", "B"]], [1]),
        ("entropy", [["A", "A"]], [0]),
        ("ssd", [[1e9, 1e9, 1e9 + 1, 1e9 + 1]], [1]),
        ("me", [pl.Series([23], dtype=pl.UInt8), pl.Series([3], dtype=pl.UInt8)], [-20]),
        ("sse", [pl.Series([23], dtype=pl.UInt8), pl.Series([3], dtype=pl.UInt8)], [400]),
        ("mape", [[0, 50], [1, 55]], [None]),
        ("mape", [[0, 50], [None, 55]], [10]),
        ("r2", [[0.1, 0.1, 0.1, 5.0], [1.0, 2.0, 3.0, None]], [None]),
        ("precision", [[1, 1, 0, 0], [0] * 4, [1] * 4], [None]),
        ("recall", [[1, 1, 0, 0], [0] * 4, [1] * 4], [0]),
        ("f1", [[1, 1, 0, 0], [0] * 4, [1] * 4], [0]),
        ("accuracy", [[True, False], [1, 1]], [0.5]),
        ("accuracy", [pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])), ["a", "z"]], [0.5]),
        ("confidence", [[["tea", "jam", "jam"], ["tea"]], [["tea"]] * 2, [["jam"]] * 2], [0.5]),
        ("lift", [[["p", "q"], ["q"], ["r"]], [["p"]] * 3, [["q"]] * 3], [1.5]),
        ("support", [[["p"], [], [None], None], [["p"]] * 4], [0.25]),
    ],
)
def test_right_answers(compute, name, columns, expected):
    assert compute(name, *columns) == [
        value and pytest.approx(value, rel=1e-9) for value in expected
    ]


@pytest.mark.parametrize("name", DISTANCES)
def test_a_gap_gives_null_and_bad_lists_an_error(compute, name):
    assert compute(name, [[1.0, None], [1.0, NAN], None], [[2.0, 2.0]] * 3) == [None] * 3
    with pytest.raises((dmsql.errors.Error, duckdb.Error), match=r"not 2 and 3|not \[1"):
        compute(name, [[1, 2]], [[1, 2, 3]])


@pytest.mark.parametrize("name", DISTANCES[:-1])
def test_empty_lists(compute, name):
    empty = pl.Series([[]], dtype=pl.List(pl.Float64))
    undefined = name in ("cosine", "matching", "taxonomy")
    assert compute(name, empty, empty) == [None if undefined else 0]


@pytest.mark.parametrize("name", [*NUMERIC_DISTANCES, "haversine", "zscore", "minmax"])
def test_an_infinite_value_is_an_error(compute, name):
    columns = [[[1.0, 2.0]], [[1.0, -INF]]] if name in DISTANCES else [[1.0, INF]]
    with pytest.raises((dmsql.errors.Error, duckdb.Error), match="infinite"):
        compute(name, *columns)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_a_spread_beyond_float64_is_an_error(compute, unit):
    with pytest.raises(
        (dmsql.errors.Error, duckdb.Error), match=r"float64 cannot hold|out of range"
    ):
        compute("zscore", [unit, 2 * unit, 3 * unit])


def test_haversine_refuses_swapped_coordinates(compute):
    with pytest.raises((dmsql.errors.Error, duckdb.Error), match="latitude from -90 to 90"):
        compute("haversine", [[151.2, -33.9]], [[0.0, 0.0]])


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("euclidean", distance.euclidean),
        ("manhattan", distance.cityblock),
        ("chebyshev", distance.chebyshev),
        ("cosine", distance.cosine),
        ("matching", distance.hamming),
        ("jaccard", lambda u, v: distance.jaccard(u != 0, v != 0)),
    ],
)
def test_distances_match_scipy(compute, name, peer):
    a, b = np.random.default_rng(1).integers(-2, 3, size=(2, 50, 9))
    expected = pytest.approx(list(map(peer, a, b, strict=True)), abs=1e-12)
    assert compute(name, a.tolist(), b.tolist()) == expected
    assert compute(name, a, b) == expected  # Fixed-size arrays.


def test_haversine_matches_scikit_learn(compute):
    a, b = np.random.default_rng(2).uniform([-90, -180], [90, 180], size=(2, 50, 2))
    angles = metrics.pairwise.haversine_distances(np.radians(a), np.radians(b)).diagonal()
    assert compute("haversine", a.tolist(), b.tolist()) == pytest.approx(angles * 6371.0088, 1e-9)


def test_statistics_match_scipy_and_scikit_learn(compute):
    random = np.random.default_rng(3)
    y, guess = random.normal(10, 3, size=(2, 200))
    label, call = random.integers(3, size=(2, 200))
    shares = np.array(list(Counter(label).values())) / 200
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        label, call, labels=[2], average=None
    )
    for name, columns, expected in [
        ("zscore", [y], stats.zscore(y, ddof=1)),
        ("minmax", [y], (y - y.min()) / np.ptp(y)),
        ("entropy", [label], [stats.entropy(shares, base=2)]),
        ("gini", [label], [1 - shares @ shares]),
        ("ssd", [y], [y.var() * 200]),
        ("me", [y, guess], [guess.mean() - y.mean()]),
        ("mae", [y, guess], [metrics.mean_absolute_error(y, guess)]),
        ("mape", [y, guess], [100 * metrics.mean_absolute_percentage_error(y, guess)]),
        ("rmse", [y, guess], [metrics.root_mean_squared_error(y, guess)]),
        ("sse", [y, guess], [200 * metrics.mean_squared_error(y, guess)]),
        ("r2", [y, guess], [metrics.r2_score(y, guess)]),
        ("accuracy", [label, call], [metrics.accuracy_score(label, call)]),
        ("error_rate", [label, call], [metrics.zero_one_loss(label, call)]),
        ("precision", [label, call, [2] * 200], precision),
        ("recall", [label, call, [2] * 200], recall),
        ("f1", [label, call, [2] * 200], f1),
    ]:
        assert compute(name, *columns) == pytest.approx(list(expected), rel=1e-9), name


@pytest.mark.parametrize("lazy", [False, True])
def test_division_by_a_constant_is_rounded_once(lazy):
    frame = pl.DataFrame({"x": range(50)})
    formulas = {"a": expr.operands.ratio("x", 49), "b": expr.minmax("x")}
    result = (frame.lazy() if lazy else frame).select(**formulas)
    assert result.lazy().collect().rows() == [(x / 49, x / 49) for x in range(50)]


def test_scaling_macros_keep_the_order_of_many_rows(macros):
    macros.sql("CREATE TEMP TABLE many AS FROM range(500000) AS t(i)")
    result = macros.sql("SELECT i, dm_zscore(i), dm_minmax(i) FROM many").pl()
    assert result["i"].is_sorted()


@pytest.mark.parametrize("name", ["^a$", "*", "a b", "é.x"])
def test_a_string_names_one_column(name):
    frame = pl.DataFrame({"a": [9, 1], name: [1, 3], "ab": [2, 3]})
    assert frame.dm.normalize(name, method="minmax")[:, 1].to_list() == [0, 1]
    assert frame.select(expr.me(name, "ab")).item() == 0.5


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["jam", "tea"])])
def test_items_and_classes_are_plain_values(dtype):
    baskets = pl.Series([["tea", "jam"], ["tea"], []], dtype=pl.List(dtype))
    frame = pl.DataFrame({"items": baskets, "a": pl.Series(["tea", "tea", "jam"], dtype=dtype)})
    assert frame.select(
        n=expr.support_count("items", ["tea"]),
        unknown=expr.support_count("items", ["gin"]),
        literal=expr.support_count("items", pl.lit(["jam", "tea"])),
        lift=expr.lift("items", ["tea"], ["jam"]),
        recall=expr.recall("a", pl.lit("tea"), "tea"),
    ).row(0) == (2, 0, 1, 1.5, 1)


def test_a_list_of_columns_and_constants_is_a_vector():
    frame = pl.DataFrame({"x": [3, 0], "y": [4.0, 0.0]})
    assert frame.select(expr.euclidean(["x", "y"], [0, 0])).to_series().to_list() == [5, 0]
    assert frame.select(expr.matching([3, 9], ["x", "y"])).to_series().to_list() == [0.5, 1]
