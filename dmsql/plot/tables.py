"""Charts with a mark for each row of a table: rules, and the confusion matrix."""

from typing import Any

import altair as alt
import polars as pl

from dmsql import arguments
from dmsql.engines.inputs import Data
from dmsql.plot import style
from dmsql.plot.pages import Chart

_MOST_RULES = 200
_MOST_CLASSES = 20
_IS_RIGHT = pl.col("actual") == pl.col("predicted")


def rules(table: Data, *, top: int = 20) -> Chart:
    """The first `top` rules of `association_rules`, as bars of lift shaded by confidence."""
    top = arguments.whole_number("top", top, 1, _MOST_RULES)
    names = ["antecedent", "consequent", "count", "support", "confidence", "lift"]
    found = style.read(table, names, "association_rules")
    sides = [tuple(map(_items, pair)) for pair in found.head(top).select(names[:2]).rows()]
    labels = [f"{style.short(left, 64)} → {style.short(right, 48)}" for left, right in sides]
    rows = found.head(top).select(
        *names[2:],
        rule=pl.Series([f"{left} → {right}" for left, right in sides]),
        label=pl.Series(style.distinct(labels)),
    )
    base = alt.Chart(rows).encode(
        x=alt.X("lift:Q", title="Lift", axis=alt.Axis(tickCount=6)),
        y=alt.Y("label:N", title="Rule", sort=None).axis(
            labelLimit=0, ticks=False, **style.TITLE_ABOVE
        ),
        tooltip=style.tips(rule="", count=",d", support=".3~%", confidence=".1%", lift=".2f"),
    )
    shade = alt.Color("confidence:Q", title="Confidence").scale(scheme="blues", domain=[0, 1])
    bars = base.mark_bar().encode(color=shade.legend(format="%"))
    chance = alt.Chart(pl.DataFrame({"lift": [1]})).encode(x="lift:Q")
    line = chance.mark_rule(color=style.INK, strokeDash=[4, 3])
    count = style.counted(found.height, "rule")
    note = f"The first {top:,} of {count}" if found.height > top else count
    notes = [f"{note}. At the dashed line, the two sides are independent."]
    return style.chart([bars, line], "Association rules", notes, 320, 20 * rows.height)


def confusion(table: Data) -> Chart:
    """The table of `confusion_matrix` as a grid, shaded by the share of each actual class."""
    cells = style.read(table, ["actual", "predicted", "count"], "confusion_matrix")
    cells = cells.cast({"actual": pl.String, "predicted": pl.String})
    total, right = (int(rows["count"].sum()) for rows in (cells, cells.filter(_IS_RIGHT)))
    notes = [f"{right:,} of {style.counted(total, 'row')} are right ({right / max(total, 1):.1%})"]

    classes = pl.concat([cells["actual"], cells["predicted"]]).unique(maintain_order=True)
    rest = len(classes) - (_MOST_CLASSES - 1) if len(classes) > _MOST_CLASSES else 0
    if rest:
        sizes = cells.group_by("actual", maintain_order=True).agg(pl.sum("count"))
        sizes = sizes.sort("count", descending=True, maintain_order=True)
        classes = classes.filter(classes.is_in(sizes["actual"][: _MOST_CLASSES - 1].implode()))
        notes.append(f"The {rest:,} rarest classes are drawn as one")
    names = [*classes, *[f"{rest:,} others"] * bool(rest)]
    labels = style.distinct([style.short(name, 28) for name in names])

    sides = {"row": "actual", "column": "predicted"}
    places = [
        pl.col(side).replace_strict(classes, range(len(classes)), default=len(classes)).alias(axis)
        for axis, side in sides.items()
    ]
    grid = cells.group_by(places).agg(pl.sum("count")).sort(*sides)
    grid = grid.select(
        "count",
        share=(pl.col("count") / pl.sum("count").over("row")).fill_nan(0),
        **{axis: pl.Series(labels)[grid[axis]] for axis in sides},
        **{side: pl.Series(names)[grid[axis]] for axis, side in sides.items()},
    )
    side = max(min(360 // len(names), 90), 12 + 7 * len(f"{max(grid['count']):,}"), 28)
    angle = 0 if 6.5 * max(map(len, labels)) < side else -40
    base = alt.Chart(grid).encode(
        x=alt.X("column:N", title="Predicted", sort=None).axis(labelAngle=angle, labelLimit=0),
        y=alt.Y("row:N", title="Actual", sort=None).axis(labelLimit=0, maxExtent=400),
        tooltip=style.tips(actual="", predicted="", count=",d", share=".1%"),
    )
    shade = alt.Color("share:Q", title="Share of row").scale(scheme="blues", domain=[0, 1])
    ink = alt.when(alt.datum.share > 0.55).then(alt.value("white")).otherwise(alt.value(style.INK))
    layers = [
        base.mark_rect(stroke="white").encode(color=shade.legend(format="%")),
        base.mark_text().encode(text=alt.Text("count:Q", format=",d"), color=ink),
    ]
    return style.chart(layers, "Confusion matrix", notes, side * len(names), side * len(names))


def _items(itemset: Any) -> str:
    return ", ".join(map(str, itemset)) if isinstance(itemset, list) else str(itemset)
