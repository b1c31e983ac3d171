"""A tree as one expression, and the histograms of its nodes: the twin of `kernels/tree_rows.py`.

The rows have a float64 column for each feature, named by `feature`, and the target in `y`.
"""

from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from dmsql import syntax
from dmsql.syntax import ROWS, Columns, Node, column, fill

LEAF, MEAN = "__dm_leaf", "__dm_mean"
COUNT = {"rows": fill("count(y)")}
MOMENTS = {**COUNT, "errors": fill("sum(y)"), "squares": fill("sum(y * y)")}

# A row for each value, with the key of its bin. A category is its own bin. A number's bins widen
# away from the middle, which suits any tails, and each step of the formula keeps order under
# rounding, so bins never overlap. That holds whether an engine's cast rounds or truncates.
_VALUES = f"""
    SELECT v.x, :y AS y, h.first_key + coalesce(1 + CAST(CASE WHEN h.spread = 0 THEN v.x ELSE
        h.half + h.half * sign(v.x - h.middle) * (1 - h.spread / (abs(v.x - h.middle) + h.spread))
        END AS BIGINT), 0) AS bin
    FROM (
        SELECT unnest(list_value(:features)) AS feature, unnest(list_value(:values)) AS x, node, y
        FROM {ROWS}
    ) AS v JOIN histograms AS h ON v.node * :width + v.feature = h.histogram"""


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


def histograms(width: int, regression: bool) -> Node:
    """Given `histograms` (histogram, first_key, center, half, middle, spread), `width` a node."""
    cells = f"SELECT v.bin AS part, v.x, v.y FROM ({_VALUES}) AS v"
    return _sums(cells, ["part"], width, range(width), regression)


def refined(width: int, features: Sequence[int], regression: bool) -> Node:
    """Given also `parts` (part, bin, low, high, pieces). No pieces means one a value."""
    cells = f"""
        SELECT p.part, v.x, v.y, CASE WHEN p.pieces = 0 THEN v.x
            ELSE floor((v.x - p.low) / (p.high - p.low) * p.pieces) END AS piece
        FROM ({_VALUES}) AS v JOIN parts AS p ON v.bin = p.bin AND v.x >= p.low AND v.x <= p.high"""
    return _sums(cells, ["part", "piece"], width, features, regression)


def _sums(
    cells: str, keys: list[str], width: int, features: Sequence[int], regression: bool
) -> Node:
    by = syntax.columns(keys if regression else [*keys, "y"])
    measures = {"low": "min(x)", "high": "max(x)", "rows": "count(*)"}
    if regression:
        measures |= {"residuals": "sum(y)", "sizes": "sum(abs(y))", "squares": "sum(y * y)"}
    return fill(
        f"SELECT :columns FROM ({cells}) AS cells GROUP BY :by",
        columns=by | {name: fill(measure) for name, measure in measures.items()},
        by=list(by.values()),
        width=width,
        features=list(features),
        values=[column(feature(position)) for position in features],
        y=fill("v.y - h.center" if regression else "v.y"),
    )
