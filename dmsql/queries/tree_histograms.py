"""The passes that grow a tree in the engine: the twin of `kernels/tree_rows.py`.

The rows have a float64 column for each feature, named by `feature`, and the target in `y`.
"""

from collections.abc import Mapping, Sequence

from dmsql import syntax
from dmsql.syntax import ROWS, Columns, Node, column, fill

_COUNT = {"rows": "count(*)"}
_EXTREMES = {"low": "min(x)", "high": "max(x)"}
_RESIDUALS = {"residuals": "sum(y)", "sizes": "sum(abs(y))", "squares": "sum(y * y)"}


def feature(position: int) -> str:
    return f"x{position}"


def looked_up(values: Columns, lookups: Sequence[str]) -> Node:
    """The values, with each of the `lookups` coded by an input of its name: (category, code)."""
    joins = "".join(f" LEFT JOIN {name} ON r.{name} = {name}.category" for name in lookups)
    codes = {name: column("code", name) for name in lookups}
    return fill(f"SELECT :values FROM {ROWS} AS r{joins}", values={**values, **codes})


def sample(share: float) -> Node:
    """Rows to lay out the bins by. Which ones come changes no answer."""
    return fill(f"SELECT * FROM {ROWS} WHERE random() < :share", share=share)


def routed(node: Node, features: Sequence[int]) -> Node:
    """These features and the target of the rows that get a `node`."""
    return fill(
        f"""SELECT *
        FROM (SELECT :values, y, __dm_once(CAST(:node AS INTEGER)) AS node FROM {ROWS}) AS routed
        WHERE node IS NOT NULL""",
        values=[column(feature(position)) for position in features],
        node=node,
    )


def if_within(ranges: Sequence[tuple[int, float, float]], result: int) -> Node:
    """The result for a row that lies in any (feature, low, high), and otherwise NULL."""
    tests = [
        fill(":x >= :low AND :x <= :high", x=column(feature(position)), low=low, high=high)
        for position, low, high in ranges
    ]
    return syntax.case([(syntax.any_of(tests), result)])


def centered(features: Sequence[int]) -> Node:
    """Routed rows whose `y` is a residual, given `nodes` (node, center)."""
    return fill(
        f"""SELECT :values, r.y - n.center AS y, r.node
        FROM {ROWS} AS r JOIN nodes AS n ON r.node = n.node""",
        values=[column(feature(position), "r") for position in features],
    )


def described() -> Node:
    """Given `nodes` (node, center)."""
    return fill(
        "SELECT n.node, sum(r.y - n.center) AS residuals, "
        "sum((r.y - n.center) * (r.y - n.center)) AS squares, min(r.y) AS low, max(r.y) AS high "
        f"FROM {ROWS} AS r JOIN nodes AS n ON r.node = n.node GROUP BY n.node"
    )


def category_key(position: int, gap: int) -> Node:
    """The key of a value's bin. Gaps have the key `gap`, and the others follow."""
    return _key(fill(":x + :first", x=column(feature(position)), first=gap + 1.0), gap)


def number_key(position: int, gap: int, half: int, middle: float, spread: float) -> Node:
    """The same, for a bin at the middle and `half` on each side.

    They widen away from the middle, which suits any tails. Each step keeps order under rounding,
    so bins never overlap.
    """
    place = fill(
        ":center + sign(:x - :middle) * (:half - :scale / (abs(:x - :middle) + :spread))",
        x=column(feature(position)),
        center=gap + half + 1.5,
        middle=middle,
        half=float(half),
        scale=half * spread,
        spread=spread,
    )
    return _key(place, gap)


def histograms(keys: Mapping[int, Node], size: int, classes: int, *, with_extremes: bool) -> Node:
    """The sums of each `cell`, given each feature's key, which is below `size`.

    A cell is (node * classes + class) * size + key, or for a regression node * size + key.
    Engines group by one whole number much sooner than by several.
    """
    cells = _values("(node * :classes + y)" if classes else "node", with_values=with_extremes)
    measures = _COUNT | (_EXTREMES if with_extremes else {})
    return _sums(cells, ["cell"], measures, keys, size, classes)


def refined(keys: Mapping[int, Node], size: int, classes: int) -> Node:
    """Given `parts` (part, cell, low, high, pieces, spans_scales), with cells as for a regression.

    No pieces means one a value. Where a part spans scales, most of its values may be far smaller
    than the largest, so it is cut evenly by their fourth roots. A logarithm might not keep order.
    """
    x, low, high = (f"sign({x}) * sqrt(sqrt(abs({x})))" for x in ("v.x", "p.low", "p.high"))
    cells = f"""
        SELECT p.part, v.x, v.y, CASE WHEN p.pieces = 0 THEN v.x
            WHEN p.spans_scales THEN floor(({x} - {low}) / ({high} - {low}) * p.pieces)
            ELSE floor((v.x - p.low) / (p.high - p.low) * p.pieces) END AS piece
        FROM ({_values("node", with_values=True)}) AS v
        JOIN parts AS p ON v.cell = p.cell AND v.x >= p.low AND v.x <= p.high"""
    by = ["part", "piece", "y"] if classes else ["part", "piece"]
    return _sums(cells, by, _COUNT | _EXTREMES, keys, size, classes)


def _key(place: Node, gap: int) -> Node:
    return fill("CAST(floor(coalesce(:place, :gap)) AS BIGINT)", place=place, gap=float(gap))


def _values(group: str, *, with_values: bool) -> str:
    """A row for each value: its `cell`, `y`, and perhaps the value itself, as `x`."""
    values = ", unnest(list_value(:values)) AS x" * with_values
    return f"""SELECT unnest(list_value(:cells)) AS cell{values}, y
        FROM (SELECT *, CAST({group} AS BIGINT) * :size AS first_cell FROM {ROWS}) AS r"""


def _sums(
    cells: str,
    by: list[str],
    measures: dict[str, str],
    keys: Mapping[int, Node],
    size: int,
    classes: int,
) -> Node:
    measures = measures if classes else measures | _RESIDUALS
    return fill(
        f"SELECT :by, :measures FROM ({cells}) AS cells GROUP BY :by",
        by=list(map(column, by)),
        measures={name: fill(measure) for name, measure in measures.items()},
        cells=[fill("first_cell + :key", key=key) for key in keys.values()],
        values=[column(feature(position)) for position in keys],
        size=size,
        classes=classes,
    )
