"""A tree as one expression, and the histograms of its nodes: the twin of `kernels/tree_rows.py`.

The rows have a float64 column for each feature, named by `feature`, and the target in `y`.
"""

from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from dmsql import syntax
from dmsql.syntax import ROWS, Columns, Node, column, fill

KEYS = 1 << 17
"""The keys that each histogram has for its bins. The first is for gaps."""
LEAF, MEAN = "__dm_leaf", "__dm_mean"
COUNT = {"rows": fill("count(y)")}
MOMENTS = {**COUNT, "errors": fill("sum(y)"), "squares": fill("sum(y * y)")}

# A row for each value, with the key of its bin.
_VALUES = f"""
    SELECT unnest(list_value(:bins)) AS bin, unnest(list_value(:values)) AS x, :y AS y
    FROM {ROWS} AS r JOIN nodes AS n ON r.node = n.node"""


def feature(position: int) -> str:
    return f"x{position}"


def below(value: Node, threshold: float, *, left: bool, gaps: bool) -> Node:
    """Whether a row goes to this side of a threshold, given whether gaps do."""
    test = fill(":x < :t" if left else ":x >= :t", x=value, t=threshold)
    return fill("coalesce(:test, TRUE)", test=test) if gaps else test


def among(value: Node, members: Sequence[object], *, left: bool, gaps: bool) -> Node:
    """The same for the categories that go left."""
    if not members:  # Then gaps alone go left.
        return fill(":x IS NULL" if left else ":x IS NOT NULL", x=value)
    test = fill(":x IN (:members)", x=value, members=list(members))
    test = test if left else fill("NOT :test", test=test)
    return fill("coalesce(:test, TRUE)", test=test) if gaps else test


def cascade(
    lefts: Mapping[int, int], goes: Callable[[int, bool], Node], results: Mapping[int, object]
) -> Node:
    """The result at the leaf that a row reaches, or NULL where there is none.

    `lefts` has the left child of each inner node, and `goes(node, left)` is the test for a side.
    The larger child continues the same CASE, so the nesting is logarithmic at any depth.
    """
    Chain = tuple[list[tuple[Node, Node]], object, int]  # Its branches from the last, ELSE, size.
    chains: dict[int, Chain] = {leaf: ([], result, 1) for leaf, result in results.items()}
    for node in sorted(lefts, reverse=True):
        left, right = (chains.pop(lefts[node] + side, ([], None, 0)) for side in (0, 1))
        if left == right and not left[0]:  # The split changes nothing.
            chains[node] = left
        elif size := left[2] + right[2]:
            left_first = left[2] <= right[2]
            smaller, (branches, default, _) = (left, right) if left_first else (right, left)
            branches.append((goes(node, left_first), syntax.case(smaller[0][::-1], smaller[1])))
            chains[node] = branches, default, size
    branches, default, _ = chains[0]
    return syntax.case(branches[::-1], default)


def per_row(result: Node, value: Node) -> Node:
    """A tree may be one constant, which Polars would give once and not for each row."""
    if result.find(exp.Column):
        return result
    return fill("CASE WHEN :x IS NULL THEN :result ELSE :result END", x=value, result=result)


def outcomes(actual: Node) -> Columns:
    return {LEAF: column(LEAF), "y": actual}


def errors(actual: Node) -> Columns:
    return outcomes(fill(":actual - :mean", actual=actual, mean=column(MEAN)))


def looked_up(values: Columns, lookups: Sequence[str]) -> Node:
    """The values, with each of the `lookups` coded by an input of its name: (category, code)."""
    joins = "".join(f" LEFT JOIN {name} ON r.{name} = {name}.category" for name in lookups)
    codes = {name: column("code", name) for name in lookups}
    return fill(f"SELECT :values FROM {ROWS} AS r{joins}", values={**values, **codes})


def routed(node: Node) -> Node:
    """The rows that reach an open node, with its number."""
    return fill(
        f"SELECT * FROM (SELECT *, CAST(:node AS BIGINT) AS node FROM {ROWS}) AS routed "
        "WHERE node IS NOT NULL",
        node=node,
    )


def sample(share: float) -> Node:
    """Rows to lay out the first bins by. Which ones come changes no answer."""
    return fill(f"SELECT * FROM {ROWS} WHERE random() < :share", share=share)


def described() -> Node:
    """Given `nodes` (node, center)."""
    return fill(
        "SELECT n.node, sum(r.y - n.center) AS residuals, "
        "sum((r.y - n.center) * (r.y - n.center)) AS squares, min(r.y) AS low, max(r.y) AS high "
        f"FROM {ROWS} AS r JOIN nodes AS n ON r.node = n.node GROUP BY n.node"
    )


def histograms(numeric: Sequence[bool], regression: bool) -> Node:
    """Given `nodes` (node, center, half, and each number's middle and spread)."""
    cells = f"SELECT v.bin AS part, v.x, v.y FROM ({_VALUES}) AS v"
    return _sums(cells, ["part"], numeric, range(len(numeric)), regression)


def refined(numeric: Sequence[bool], features: Sequence[int], regression: bool) -> Node:
    """Given `nodes`, and `parts` (part, bin, low, high, pieces). No pieces means one a value."""
    cells = f"""
        SELECT p.part, v.x, v.y, CASE WHEN p.pieces = 0 THEN v.x
            ELSE floor((v.x - p.low) / (p.high - p.low) * p.pieces) END AS piece
        FROM ({_VALUES}) AS v JOIN parts AS p ON v.bin = p.bin AND v.x >= p.low AND v.x <= p.high"""
    return _sums(cells, ["part", "piece"], numeric, features, regression)


def _sums(
    cells: str, keys: list[str], numeric: Sequence[bool], features: Sequence[int], regression: bool
) -> Node:
    by = syntax.columns(keys if regression else [*keys, "y"])
    measures = {"low": "min(x)", "high": "max(x)", "rows": "count(*)"}
    if regression:
        measures |= {"residuals": "sum(y)", "sizes": "sum(abs(y))", "squares": "sum(y * y)"}
    return fill(
        f"SELECT :columns FROM ({cells}) AS cells GROUP BY :by",
        columns=by | {name: fill(measure) for name, measure in measures.items()},
        by=list(by.values()),
        bins=[_key(position, numeric) for position in features],
        values=[column(feature(position), "r") for position in features],
        y=fill("r.y - n.center" if regression else "r.y"),
    )


def _key(position: int, numeric: Sequence[bool]) -> Node:
    name = feature(position)
    return fill(
        "r.node * :stride + :first + coalesce(CAST(:place AS BIGINT) + 1, 0)",
        stride=len(numeric) * KEYS,
        first=position * KEYS,
        place=_place(name) if numeric[position] else column(name, "r"),
    )


def _place(name: str) -> Node:
    """From 0 to twice `half`. Bins widen away from the middle, which suits any tails.

    Each step of the formula keeps order under rounding, so bins never overlap.
    """
    return fill(
        "floor(n.half + n.half * sign(:x - :middle) "
        "* (1 - :spread / (abs(:x - :middle) + :spread)))",
        x=column(name, "r"),
        middle=column(f"{name}_middle", "n"),
        spread=column(f"{name}_spread", "n"),
    )
