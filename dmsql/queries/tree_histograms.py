"""The passes that grow a tree in the engine: the twin of `kernels/tree_rows.py`.

The rows have a float64 column for each feature, named by `feature`, and the target in `y`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dmsql import syntax
from dmsql.syntax import ROWS, Columns, Node, column, fill

NOWHERE = -1  # The node of a row to leave out. With NULL, routing takes a third longer.

_COUNT = {"rows": "count(*)"}
_EXTREMES = {"low": "min(x)", "high": "max(x)"}
_RESIDUALS = {"residuals": "sum(y)", "sizes": "sum(abs(y))", "squares": "sum(y * y)"}

# A number's bins widen away from the middle, which suits any tails. Each step keeps order under
# rounding, so bins never overlap.
_BY_RANGE = ":center + sign(:x - :middle) * (:half - :scale / (abs(:x - :middle) + :spread))"
# A formula a feature is a third faster than a join, until it is too long for Java to compile.
_MOST_UNROLLED = 16


class Binning(NamedTuple):
    """How one feature's values get their keys."""

    position: int
    gap: int  # The key of its gaps. The others follow.
    keys: int
    center: float  # The place of the middle, in bins from the first.
    half: float  # The bins on each side of the middle; 0 for categories.
    middle: float
    spread: float  # Half of those bins lie this near to the middle.
    scale: float  # half * spread.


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
        WHERE node > :nowhere""",
        values=[column(feature(position)) for position in features],
        node=node,
        nowhere=NOWHERE,
    )


def if_within(ranges: Sequence[tuple[int, float, float]], result: int) -> Node:
    """The result for a row that lies in any (feature, low, high), and otherwise NOWHERE."""
    tests = [
        fill(":x >= :low AND :x <= :high", x=column(feature(position)), low=low, high=high)
        for position, low, high in ranges
    ]
    return syntax.case([(syntax.any_of(tests), result)], NOWHERE)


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


def measures(classes: int, *, with_extremes: bool) -> Columns:
    """What to find out about the values `x` and targets `y` of a bin."""
    wanted = _COUNT | (_EXTREMES if with_extremes else {}) | ({} if classes else _RESIDUALS)
    return {name: fill(measure) for name, measure in wanted.items()}


def histograms(bins: Sequence[Binning], size: int, classes: int, sums: Columns) -> Node:
    """The `sums` of each `cell`, given also the `bins` as a table. Their keys are below `size`.

    A cell is group * size + key, where a group is node * classes + class, or a regression's node.
    Engines group by one whole number much sooner than by several.
    """
    cells = _cells(bins, _group(classes), size, with_values="low" in sums)
    return _summed({"__dm_cells": cells}, ["cell"], sums)


def histograms_apart(
    bins: Sequence[Binning], size: int, classes: int, sums: Columns, groups: int
) -> Node:
    """The same, sooner, on an engine `with_arrays`: a GROUP BY for each feature.

    The remainder changes no slot: it tells the planner how long an array must be. A branch that did
    more, such as a join or an unnest, would make DuckDB store the shared rows.
    """
    values, branches = {"y": column("y")}, []
    for each in bins:
        x, slot = feature(each.position), f"slot{each.position}"
        number = fill(
            "CAST(grouped * :keys + 1 + :code AS UINTEGER)", keys=each.keys, code=_code_of(each)
        )
        values |= {x: column(x), slot: number}
        branch = fill(
            """SELECT slot // :keys * CAST(:size AS BIGINT) + :gap + slot % :keys AS cell, :sums
            FROM (SELECT :slot % :slots AS slot, :x AS x, y FROM __dm_slots) AS s GROUP BY slot""",
            slot=column(slot),
            slots=groups * each.keys,
            x=column(x),
            sums=sums,
            size=size,
            **each._asdict(),
        )
        branches.append(branch)
    rows = f"(SELECT *, CAST(:group AS DOUBLE) AS grouped FROM {ROWS}) AS r"
    slots = fill(f"SELECT :values FROM {rows}", values=values, group=_group(classes))
    return syntax.with_steps({"__dm_slots": slots}, syntax.union_all(branches))


def refined(bins: Sequence[Binning], size: int, classes: int) -> Node:
    """Given also `parts` (part, cell, low, high, pieces, spans_scales), whose cells have no class.

    No pieces means one a value. Where a part spans scales, most of its values may be far smaller
    than the largest, so it is cut evenly by their fourth roots. A logarithm might not keep order.
    """
    x, low, high = (f"sign({x}) * sqrt(sqrt(abs({x})))" for x in ("v.x", "p.low", "p.high"))
    pieces = fill(f"""
        SELECT p.part, v.x, v.y, CASE WHEN p.pieces = 0 THEN v.x
            WHEN p.spans_scales THEN floor(({x} - {low}) / ({high} - {low}) * p.pieces)
            ELSE floor((v.x - p.low) / (p.high - p.low) * p.pieces) END AS piece
        FROM __dm_values AS v
        JOIN parts AS p ON v.cell = p.cell AND v.x >= p.low AND v.x <= p.high""")
    values = _cells(bins, fill("node"), size, with_values=True)
    steps = {"__dm_values": values, "__dm_cells": pieces}
    by = ["part", "piece", "y"] if classes else ["part", "piece"]
    return _summed(steps, by, measures(classes, with_extremes=True))


def _group(classes: int) -> Node:
    return fill("node * :classes + y" if classes else "node", classes=classes)


def _cells(bins: Sequence[Binning], group: Node, size: int, *, with_values: bool) -> Node:
    """A row for each value: its `cell`, `y`, and with `with_values` the value itself, as `x`."""
    values = [column(feature(each.position)) for each in bins]
    rows = f"(SELECT *, CAST(:group AS BIGINT) * :size AS first_cell FROM {ROWS}) AS r"
    if len(bins) <= _MOST_UNROLLED:
        cells = [_cell(each.gap, _code_of(each)) for each in bins]
        also = "unnest(list_value(:values)) AS x, " * with_values
        query = f"SELECT unnest(list_value(:cells)) AS cell, {also}y FROM {rows}"
        return fill(query, cells=cells, values=values, group=group, size=size)
    either = f"CASE WHEN :half > 0 THEN {_BY_RANGE} ELSE :x END"
    return fill(
        f"""SELECT :cell AS cell, x, y FROM (
            SELECT unnest(list_value(:places)) AS place, unnest(list_value(:values)) AS x,
                y, first_cell
            FROM {rows}
        ) AS v JOIN bins AS b ON v.place = b.position""",
        cell=_cell(
            column("gap", "b"), _code(either, column("x"), syntax.columns(Binning._fields, "b"))
        ),
        places=[each.position for each in bins],
        values=values,
        group=group,
        size=size,
    )


def _cell(gap: object, code: Node) -> Node:
    return fill("first_cell + (:gap + 1) + CAST(:code AS BIGINT)", gap=gap, code=code)


def _code_of(binning: Binning) -> Node:
    place = _BY_RANGE if binning.half else ":x"
    return _code(place, column(feature(binning.position)), binning._asdict())


def _code(place: str, x: Node, binning: Mapping[str, object]) -> Node:
    """The bin or the category, from 0. A gap's is -1."""
    return fill(f"floor(coalesce({place}, -1))", x=x, **binning)


def _summed(steps: Mapping[str, Node], by: list[str], sums: Columns) -> Node:
    last = fill(
        "SELECT :by, :sums FROM __dm_cells GROUP BY :by", by=list(map(column, by)), sums=sums
    )
    return syntax.with_steps(steps, last)
