"""The neighbour search as a query: the twin of `kernels.knn_search`.

A warehouse's rows have no number, so a row goes by its feature values, in columns x0, x1, ...
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dmsql import syntax
from dmsql.queries.trees import below, cascade
from dmsql.syntax import ROWS, Columns, Node, column, fill

# The values, size, outcome and perhaps a lot; then the voter's cell, and its place there from 0.
VOTERS = "__dm_voters"
NEAR = "__dm_near"

_RADIANS = math.pi / 180


@dataclass(frozen=True)
class Search:
    metric: str
    is_text: Mapping[str, bool]  # By column of the values.
    coordinates: Sequence[Node]  # From the values.
    width: int  # Of the points that they give.
    most: int  # The largest k.
    tolerance: float
    # A k-d tree, level by level: the coordinate and threshold of each split. Its leaves are cells.
    splits: Sequence[tuple[int, float]]

    @property
    def keys(self) -> list[Node]:
        return [column(name) for name in self.is_text]

    @property
    def axes(self) -> list[str]:
        """The columns of a placed point."""
        return [f"c{position}" for position in range(self.width)]


def steps(search: Search, values: Columns, carried: Sequence[str]) -> dict[str, Node]:
    """Named steps that end in NEAR: the values, then a voter's `distance` and carried columns.

    Sorting every pair would be slow. Instead, the voters of a row's own cell are dealt into k
    buckets. The nearest of each bucket are k voters, so the k nearest of all lie within the
    farthest of those. Only the cells within that radius are searched.
    """
    keys, names = search.keys, list(search.is_text)
    asked = syntax.columns(names, "q")
    distance = _distance(search, [column(axis, "v") for axis in search.axes])
    return {
        "__dm_asked": fill(f"SELECT DISTINCT :values FROM {ROWS}", values=values),
        **_placed(search, VOTERS, "__dm_v", [*names, *carried, "cell", "place"]),
        **_placed(search, "__dm_asked", "__dm_q", names),
        "__dm_buckets": fill(
            """SELECT :asked, min(coalesce(:distance, :infinity)) AS nearest
            FROM __dm_q AS q JOIN __dm_v AS v ON v.cell = :own_cell
            GROUP BY :keys, v.place % :most""",
            asked=asked,
            keys=list(asked.values()),
            distance=distance,
            infinity=math.inf,
            own_cell=_own_cell(search),
            most=search.most,
        ),
        "__dm_radii": fill(
            "SELECT :keys, max(nearest) * :beyond AS radius FROM __dm_buckets GROUP BY :keys",
            keys=keys,
            beyond=1 + search.tolerance,
        ),
        **_placed(search, "__dm_radii", "__dm_r", [*names, "radius"]),
        **_within_reach(search),
        NEAR: fill(
            """SELECT :columns, :distance AS distance
            FROM __dm_reach AS q JOIN __dm_v AS v ON v.cell = q.cell
            WHERE :distance <= q.radius""",
            columns={**asked, **syntax.columns(carried, "v")},
            distance=distance,
        ),
    }


def same_values(search: Search, values: Columns, prefix: str) -> Node:
    """Whether a row's values are in the prefixed columns. Gaps match, and engines can hash it."""
    matches = []
    for name, value in values.items():
        key = "coalesce('=' || :x, '')" if search.is_text[name] else "coalesce(:x, :infinity)"
        a, b = (fill(key, x=x, infinity=math.inf) for x in (value, column(prefix + name)))
        matches.append(fill(":a = :b", a=a, b=b))
    return syntax.all_of(matches)


def _own_cell(search: Search) -> Node:
    def goes(node: int, left: bool) -> Node:
        axis, threshold = search.splits[node]
        return below(column(search.axes[axis], "q"), threshold, left=left, gaps=False)

    inner = len(search.splits)
    lefts = {node: 2 * node + 1 for node in range(inner)}
    return cascade(lefts, goes, {inner + cell: cell for cell in range(inner + 1)})


def _within_reach(search: Search) -> dict[str, Node]:
    """Steps that pair each point with the cells whose box lies within its radius.

    No voter is nearer than the box's nearest corner or side, even after rounding.
    """
    ends = {
        f"{end}_{axis}": fill(f"{end}(:x)", x=column(axis))
        for axis in search.axes
        for end in ("min", "max")
    }
    nearest = [fill(f"least(greatest(q.{axis}, min_{axis}), max_{axis})") for axis in search.axes]
    reached = fill(":gap <= q.radius", gap=_distance(search, nearest)) if search.splits else True
    return {
        "__dm_boxes": fill("SELECT cell, :ends FROM __dm_v GROUP BY cell", ends=ends),
        # DISTINCT keeps an engine from joining the voters first.
        "__dm_reach": fill(
            "SELECT DISTINCT q.*, cell FROM __dm_r AS q CROSS JOIN __dm_boxes WHERE :reached",
            reached=reached,
        ),
    }


def _placed(search: Search, table: str, result: str, kept: Sequence[str]) -> dict[str, Node]:
    """Steps that add the point's coordinates c0, c1, ... as `kernels.distances.embed` does."""
    stages = [_named(search.coordinates)]
    point = [column(name) for name in stages[0]]
    if search.metric == "cosine":
        largest = fill("greatest(:sizes, 0)", sizes=[fill("abs(:c)", c=c) for c in point])
        length = fill("sqrt(:sum)", sum=syntax.total([fill(":c * :c", c=c) for c in point]))
        divided = _named([fill(":c / nullif(divisor, 0)", c=c) for c in point])
        for divisor in (largest, length):
            stages += [{**_named(point), "divisor": divisor}, divided]
    elif search.metric == "haversine":
        north, east = (fill(":c * :radians", c=c, radians=_RADIANS) for c in point)
        axes = ["cos(:north) * cos(:east)", "cos(:north) * sin(:east)", "sin(:north)"]
        stages.append(_named([fill(axis, north=north, east=east) for axis in axes]))

    placed = {}
    for number, stage in enumerate(stages, 1):
        name = result if number == len(stages) else f"{result}{number}"
        # The rows are distinct already. Saying so makes an engine compute each column only once.
        columns = {**syntax.columns(kept), **stage}
        placed[name], table = fill(f"SELECT DISTINCT :columns FROM {table}", columns=columns), name
    return placed


def _distance(search: Search, point: Sequence[Node]) -> Node:
    """From the point of q, as `kernels.distances.measure` has it. NULL if undefined."""
    width = len(point)
    pairs = [{"a": column(axis, "q"), "b": b} for axis, b in zip(search.axes, point, strict=True)]

    def each(term: str) -> list[Node]:
        return [fill(term, **pair) for pair in pairs]

    def count(condition: str) -> Node:
        flags = each(f"CAST({condition} AS INTEGER)")
        return fill("CAST(:sum AS DOUBLE)", sum=syntax.total(flags))

    def largest(terms: list[Node]) -> Node:  # `greatest` would skip a gap.
        known = syntax.all_of(each(":a IS NOT NULL"))
        return fill("CASE WHEN :known THEN greatest(:terms, 0) END", known=known, terms=terms)

    match search.metric:
        case "manhattan":
            return syntax.total(each("abs(:a - :b)"))
        case "chebyshev":
            return largest(each("abs(:a - :b)"))
        case "matching":
            return fill(":unlike / :width", unlike=count(":a <> :b"), width=float(width))
        case "jaccard":
            in_one, in_either = count("(:a <> 0) <> (:b <> 0)"), count(":a <> 0 OR :b <> 0")
            return fill(":one / greatest(:either, 1)", one=in_one, either=in_either)
        case "gower":
            numbers = sum(not is_text for is_text in search.is_text.values())
            terms = each("coalesce(abs(:a - :b), 0)")[:numbers]
            terms += each("CASE WHEN :a <> :b THEN 1 ELSE 0 END")[numbers:]
            compared = count("(:a - :b) IS NOT NULL")
            return fill(":sum / nullif(:compared, 0)", sum=syntax.total(terms), compared=compared)
        case "taxonomy":
            share = "CASE WHEN :a <> :b THEN :share ELSE 0 END"
            return largest(
                [fill(share, **p, share=(width - n) / width) for n, p in enumerate(pairs)]
            )
    squares = syntax.total(each("(:a - :b) * (:a - :b)"))
    straight = {
        "euclidean": "sqrt(:squares)",
        "cosine": ":squares / 2",
        "haversine": "__dm_arc(:squares / 4)",
    }
    return fill(straight[search.metric], squares=squares)


def _named(coordinates: Sequence[Node]) -> dict[str, Node]:
    return {f"c{position}": node for position, node in enumerate(coordinates)}
