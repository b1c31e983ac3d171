"""Charts for choosing a setting: the number of clusters, k or the pruning, and the cutoff."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from dmsql import arguments
from dmsql.algorithms.predictor import Predictor
from dmsql.engines.inputs import Data, source_of
from dmsql.errors import InvalidArgument
from dmsql.plot import style
from dmsql.plot.pages import Chart

_MOST_POINTS = 500
_MARKED_POINTS = 60
_CUTOFF_METRICS = {"precision": "precision", "recall": "recall", "f1": "F1", "accuracy": "accuracy"}


def elbow(table: Data) -> Chart:
    """WSS against k, from the table of `dmsql.elbow`, with the chosen k marked."""
    rows = style.read(table, ["k", "wss", "silhouette", "chosen"], "elbow").sort("k")
    x = alt.X("k:Q", title="Clusters (k)")
    y = alt.Y("wss:Q", title="Within-cluster sum of squares")
    layers, notes = _choice(rows, "k", x, y, style.tips(k="d", wss=",.6~r", silhouette=".3f"))
    chosen = [f"WSS bends most at k = {k}" for k in rows.filter("chosen")["k"]]
    return style.chart(layers, "Elbow", chosen + notes)


def tuning(model: Predictor | Data) -> Chart:
    """The validation score of each k or pruning, from a tuned model or its `tuning` table."""
    if isinstance(model, Predictor):
        if model.tuning is None:
            raise InvalidArgument("This model is not tuned. Pass model.tune(validation).")
        model = model.tuning
    # A table from SQL has both scores, and one of them is empty.
    known = [name for name in ("accuracy", "rmse", "leaves") if name in source_of(model).schema]
    setting = "leaves" if "leaves" in known else "k"
    rows = style.read(model, [setting, "chosen", *(known or ["accuracy"])], "tune").sort(setting)
    score = "accuracy" if "accuracy" in known and rows["accuracy"].count() else "rmse"
    rows = style.read(rows, [setting, score, "chosen"], "tune")

    is_wide = setting == "leaves" and rows[setting][-1] > 100
    x = alt.X(f"{setting}:Q", title="Leaves" if setting == "leaves" else "Neighbours (k)")
    name = "RMSE" if score == "rmse" else score
    y = alt.Y(f"{score}:Q", title=f"Validation {name}", scale=alt.Scale(zero=False))
    tips = style.tips(**{setting: "d", score: ",.4~r"})
    layers, notes = _choice(rows, setting, x, y, tips, logarithmic=is_wide)
    chosen = [
        f"Chosen: {setting} = {value:,}, with {name} {style.number(best)}"
        for value, best, _ in rows.filter("chosen").rows()
    ]
    return style.chart(layers, "Tuning", chosen + notes)


def cutoffs(table: Data, *, cutoff: float | None = None) -> Chart:
    """Precision, recall, F1 and accuracy against the cutoff, from the table of `cutoff_curve`.

    A line marks `cutoff`, or else the cutoff with the best F1.
    """
    rows = style.read(table, ["cutoff", *_CUTOFF_METRICS], "cutoff_curve").sort("cutoff")
    values = rows["cutoff"].to_numpy()
    if cutoff is None:
        at = rows["f1"].arg_max() or 0
        cutoff, lead = values[at], "F1 is best at"
    else:
        cutoff = arguments.number("cutoff", cutoff, min(values[0], 0), max(values[-1], 1))
        at, lead = int(np.searchsorted(values, cutoff)), "At"
    scores = "no row counts as positive"
    if at < len(values):
        scores = ", ".join(f"{name} {rows[of][at]:.3f}" for of, name in _CUTOFF_METRICS.items())
    notes = [f"{lead} {cutoff:.4g}: {scores}"]
    shown = _thinned(rows, values, min(at, len(values) - 1), notes, "cutoffs")
    shown = shown.rename(_CUTOFF_METRICS)

    names = list(_CUTOFF_METRICS.values())
    base = alt.Chart(shown.unpivot(index="cutoff", variable_name="metric")).encode(
        x=alt.X("cutoff:Q", title="Cutoff: the least probability that counts as positive"),
        y=alt.Y("value:Q", title="Score", scale=alt.Scale(domain=[0, 1])),
        color=alt.Color("metric:N", title=None, scale=style.palette(names)),
        tooltip=style.tips(cutoff=".4~r", metric="", value=".3f"),
    )
    # Any cutoff between two probabilities acts like the higher one.
    lines = base.mark_line(interpolate="step-before")
    dots = base.mark_circle(size=30, opacity=float(shown.height <= _MARKED_POINTS))
    marker = alt.Chart(pl.DataFrame({"cutoff": [cutoff]})).encode(x="cutoff:Q")
    rule = marker.mark_rule(color=style.INK, strokeDash=[4, 3])
    return style.chart([lines, dots, rule], "Cutoffs", notes)


def _choice(
    rows: pl.DataFrame,
    setting: str,
    x: alt.X,
    y: alt.Y,
    tips: list[alt.Tooltip],
    logarithmic: bool = False,
) -> tuple[list[Any], list[str]]:
    """A line over whole numbers, with a ring around the chosen one."""
    notes: list[str] = []
    values = rows[setting].to_numpy()
    shown = _thinned(rows, values, rows["chosen"].arg_max() or 0, notes, "settings")
    scale = alt.Scale(type="log" if logarithmic else "linear", nice=False, padding=14, zero=False)
    ticks: Any = values.tolist() if len(values) <= 12 and not logarithmic else alt.Undefined
    x = x.scale(scale).axis(format=",d", values=ticks)
    base = alt.Chart(shown).encode(x=x, y=y, tooltip=tips)
    ring = alt.Chart(shown.filter("chosen")).encode(x=x, y=y, tooltip=tips)
    return [
        base.mark_line(color=style.BLUE),
        base.mark_circle(color=style.BLUE, size=45, opacity=float(shown.height <= _MARKED_POINTS)),
        ring.mark_point(color=style.ACCENT, size=220, strokeWidth=2.5, opacity=1),
    ], notes


def _thinned(rows: pl.DataFrame, x: Any, keep: int, notes: list[str], noun: str) -> pl.DataFrame:
    """Rows spread evenly both by position and along the axis, so that no stretch is bare."""
    if rows.height <= _MOST_POINTS:
        return rows
    by_position = np.linspace(0, rows.height - 1, _MOST_POINTS // 2).astype(int)
    along = np.searchsorted(x, np.linspace(x[0], x[-1], _MOST_POINTS // 2))
    shown = rows[np.unique([*by_position, *along, keep])]
    notes.append(f"Showing {shown.height:,} of {rows.height:,} {noun}")
    return shown
