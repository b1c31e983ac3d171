"""The dendrogram, drawn sideways so that long ids stay readable."""

from typing import Any

import altair as alt
import polars as pl

from dmsql import arguments
from dmsql.algorithms.hierarchical.dendrogram import Dendrogram
from dmsql.errors import InvalidArgument
from dmsql.plot import style
from dmsql.plot.pages import Chart

_MOST_LEAVES = 1_000
_LINE = 14  # Pixels a leaf.


def dendrogram(
    model: Dendrogram, *, k: int | None = None, height: float | None = None, leaves: int = 40
) -> Chart:
    """The merges at their heights. With more than `leaves` rows, only the last merges.

    `k` or `height` draws that cut, and colours its clusters as `model.cut` numbers them.
    """
    if not isinstance(model, Dendrogram):
        raise InvalidArgument(
            f"model must come from hierarchical or linkage, not be a {type(model).__name__}."
        )
    ids, merges = model.ids, model.merges
    count = len(ids)
    hidden = max(count - arguments.whole_number("leaves", leaves, 2, _MOST_LEAVES), 0)
    clusters = None if k is None and height is None else _cut(model, k, height)
    kept = count - (0 if clusters is None else clusters.n_unique())  # The merges under the cut.
    left, right, heights, sizes = (merges[c].to_list() for c in ("left", "right", "height", "size"))

    def cluster_of(node: int) -> int | None:
        if clusters is None or node > count + kept:
            return None
        while node > count:
            node = left[node - count - 1]
        return int(clusters[node - 1])

    # Nodes are numbered as in `merges`. Those made by a hidden merge are drawn as leaves.
    ends: list[dict[str, Any]] = []
    spots: dict[int, tuple[float, float]] = {}
    pending = [2 * count - 1]
    while pending:
        step = (node := pending.pop()) - count - 1
        if step >= hidden:
            pending += [right[step], left[step]]
            continue
        name = str(ids[node - 1]) if step < 0 else f"{sizes[step]:,} rows"
        spots[node] = (0.0, len(ends))
        ends.append({"y": len(ends), "leaf": name, "label": style.short(name)})

    lines = []
    for step in range(hidden, count - 1):
        node, x = count + step + 1, heights[step]
        (_, low), (_, high) = spots[left[step]], spots[right[step]]
        spots[node], merge = (x, (low + high) / 2), (x, sizes[step])
        lines.append((x, low, x, high, cluster_of(node), *merge))
        for child in (left[step], right[step]):
            lines.append((*spots[child], x, spots[child][1], cluster_of(child), *merge))

    notes = [f"{style.counted(count, 'row')}, {model.linkage} linkage"]
    if hidden:
        notes.append(f"Showing the last {count - 1 - hidden:,} merges")
    layers = _layers(lines, ends, model.metric or "given")
    if clusters is not None:
        around = [0.0, *merges["height"].cum_max(), 1.1 * max(heights, default=0)][kept : kept + 2]
        at = sum(around) / 2 if height is None else height
        notes[0] += (
            f". The cut at {style.number(at)} leaves {style.counted(count - kept, 'cluster')}."
        )
        line = alt.Chart(pl.DataFrame({"x": [float(at)]})).encode(x="x:Q")
        layers.append(line.mark_rule(color=style.INK, strokeDash=[4, 3]))
    return style.chart(layers, "Dendrogram", notes, height=max(_LINE * len(ends), 60))


def _cut(model: Dendrogram, k: int | None, height: float | None) -> pl.Series:
    return model.cut(k, height=height, name=f"{model.ids.name}_")[:, 1]


def _layers(lines: list[tuple[Any, ...]], ends: list[dict[str, Any]], metric: str) -> list[Any]:
    schema: dict[str, Any] = dict.fromkeys(["x", "y", "x2", "y2"], pl.Float64)
    schema |= {"cluster": pl.Int64, "height": pl.Float64, "rows": pl.Int64}
    branches = pl.DataFrame(lines, schema, orient="row")
    x = alt.X("x:Q", title=f"Height ({metric} distance)", axis=alt.Axis(tickCount=8))
    y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[len(ends) - 0.5, -0.5], nice=False))

    def drawn(rows: pl.DataFrame) -> Any:
        tips = style.tips(height=",.4~r", rows=",d")
        return alt.Chart(rows).encode(x=x, y=y, x2="x2:Q", y2="y2:Q", tooltip=tips)

    names = alt.Chart(pl.DataFrame(ends)).encode(
        x=alt.value(-5), y=y, text="label:N", tooltip=style.tips(leaf="")
    )
    under = branches.drop_nulls()
    above = drawn(branches.filter(pl.col("cluster").is_null()))
    layers = [
        above.mark_rule(color=style.GREY if under.height else style.BLUE, strokeWidth=1.5),
        names.mark_text(align="right", color=style.INK),
    ]
    if under.height:
        colour = style.cluster_colour(under["cluster"].unique().sort().to_list())
        layers.append(drawn(under).mark_rule(strokeWidth=2).encode(color=colour))
    return layers
