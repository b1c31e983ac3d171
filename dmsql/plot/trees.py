"""A decision tree, drawn from left to right so that conditions have room."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from dmsql import arguments
from dmsql.algorithms.trees.model import Tree
from dmsql.errors import InvalidArgument, TooLarge
from dmsql.plot import style
from dmsql.plot.pages import Chart

_USUAL_NODES, _USUAL_DEPTH = 47, 5
_MOST_NODES = 1_023
_BOX, _GAP, _LINE = 176, 24, 50  # Pixels.
_LETTERS = 32  # As many as fit a box.


def tree(model: Tree, *, max_depth: int | None = None) -> Chart:
    """A box a node: the condition that leads to it, its prediction and its rows.

    With no `max_depth`, as many levels as fit a page.
    """
    if not isinstance(model, Tree):
        raise InvalidArgument(
            f"model must come from decision_tree or regression_tree, "
            f"not be a {type(model).__name__}."
        )
    nodes = model.nodes
    reach = np.bincount(nodes["depth"]).cumsum()
    if max_depth is None:
        max_depth = min(int((reach <= _USUAL_NODES).sum()) - 1, _USUAL_DEPTH)
    depth = min(arguments.whole_number("max_depth", max_depth, 0), len(reach) - 1)
    if reach[depth] > _MOST_NODES:
        raise TooLarge(
            f"To depth {depth} the tree has {reach[depth]:,} nodes, and a chart takes "
            f"{_MOST_NODES:,}. Lower max_depth, or read model.rules()."
        )
    boxes = _boxes(nodes.head(reach[depth]), depth, is_regression=model.target.labels is None)
    leaves = style.counted(int(nodes["is_leaf"].sum()), "leaf", "leaves")
    notes = [f"{leaves}, from {style.counted(nodes['count'][0], 'row')}"]
    if boxes.height < nodes.height:
        notes.append(f"Showing {depth} of {len(reach) - 1} levels. Branches marked … go on.")
    width, height = (depth + 1) * (_BOX + _GAP), _LINE * (boxes.height // 2 + 1)
    title = f"Tree for {style.short(model.target.name)}"
    chart = style.chart(_layers(boxes, model), title, notes, width, height)
    return chart.properties(view={"stroke": None})


def _boxes(nodes: pl.DataFrame, depth: int, is_regression: bool) -> pl.DataFrame:
    """Each node's place in pixels, its parent's, and its text."""
    parents = nodes["parent"].fill_null(1).to_numpy() - 1
    # Nodes come level by level, so children follow their parents.
    spans = (nodes["is_leaf"] | (nodes["depth"] == depth)).to_numpy().astype(int)
    for node in range(nodes.height - 1, 0, -1):
        spans[parents[node]] += spans[node]
    tops, used = np.zeros(nodes.height), np.zeros(nodes.height)
    for node in range(1, nodes.height):
        tops[node] = tops[parents[node]] + used[parents[node]]
        used[parents[node]] += spans[node]
    y = (tops + spans / 2) * _LINE

    show: Any = style.number if is_regression else str
    predictions = [show(value) for value in nodes["prediction"]]
    sizes = [style.counted(count, "row") for count in nodes["count"]]
    splits = nodes.select("feature", "threshold")[parents].rows()
    wordings = [
        _worded(text, *split) for text, split in zip(nodes["condition"], splits, strict=True)
    ]
    wordings[0] = ("", nodes["condition"][0])
    x = pl.col("depth").cast(pl.Int64) * (_BOX + _GAP)
    return nodes.select(
        "condition",
        "impurity",
        rows="count",
        prediction=pl.Series(predictions),
        value=pl.col("prediction") if is_regression else pl.Series(predictions),
        feature=pl.Series([style.short(feature, _LETTERS - 4) for feature, _ in wordings]),
        test=pl.Series([style.short(test, _LETTERS) for _, test in wordings]),
        detail=pl.Series(
            f"{style.short(prediction, max(_LETTERS - 2 - len(size), 8))} · {size}"
            for prediction, size in zip(predictions, sizes, strict=True)
        ),
        goes_on=~pl.col("is_leaf") & (pl.col("depth") == depth),
        x=x,
        y=pl.Series(y),
        parent_y=pl.Series(y[parents]),
    )


def _worded(condition: str, feature: str | None, threshold: float | None) -> tuple[str, str]:
    """The feature and its test on a line each, so that a long name cannot hide the threshold."""
    bare = condition[1:-1] if condition.endswith(" or missing)") else condition
    test = bare.removeprefix(f"{feature} ")
    if threshold is not None and abs(threshold) < 1e5:
        test = test.replace(f"{threshold:.15g}", f"{threshold:.7g}")
    return feature or "", test


def _layers(boxes: pl.DataFrame, model: Tree) -> list[Any]:
    def placed(rows: pl.DataFrame, **pixels: pl.Expr) -> Any:
        channels: dict[str, Any] = {"x": alt.X("x:Q", scale=None), "y": alt.Y("y:Q", scale=None)}
        channels |= {name: f"{name}:Q" for name in pixels if name.endswith("2")}
        tips = style.tips(condition="", prediction="", rows=",d", impurity=",.4~r")
        return alt.Chart(rows.with_columns(**pixels)).encode(**channels, tooltip=tips)

    x, y, fork = pl.col("x"), pl.col("y"), pl.col("x") - _GAP / 2
    legend = alt.Legend(title=style.short(model.target.name, 24), orient="bottom")
    if model.target.labels is None:
        colour = alt.Fill("value:Q", scale=alt.Scale(scheme="viridis"), legend=legend)
    else:
        classes = [str(label) for label in model.target.labels]
        shown = [label for label in classes if label in boxes["value"]]
        is_few = len(shown) <= len(style.COLOURS)
        colour = alt.Fill("value:N", scale=style.palette(shown), legend=legend if is_few else None)
    children, parent_y = boxes[1:], pl.col("parent_y")
    edges = [
        placed(children, x=x - _GAP, x2=fork, y=parent_y),
        placed(children, x=fork, y2=parent_y),
        placed(children, x2=fork),
    ]
    text: dict[str, Any] = {"align": "left", "dx": 13, "limit": _BOX - 16, "fontSize": 10}
    return [
        *(edge.mark_rule(color=style.GREY) for edge in edges),
        placed(boxes, x2=x + _BOX, y=y - 22, y2=y + 22).mark_rect(fill="#f4f4f4", stroke="#c8c8c8"),
        placed(boxes, x2=x + 7, y=y - 22, y2=y + 22).mark_rect().encode(fill=colour),
        placed(boxes).mark_text(dy=-13, fontWeight="bold", **text).encode(text="feature:N"),
        placed(boxes).mark_text(**text).encode(text="test:N"),
        placed(boxes).mark_text(dy=13, color="#555555", **text).encode(text="detail:N"),
        placed(boxes.filter("goes_on"), x=x + _BOX + 10).mark_text(text="…", color=style.INK),
    ]
