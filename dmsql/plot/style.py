"""What the charts share: colours, titles, and reading their input.

Fields have fixed names. A user's text goes only in data and in the titles of charts, axes and
legends, because Vega-Lite pastes a field's own name and title into expressions.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import altair as alt
import polars as pl

from dmsql import syntax
from dmsql.algorithms.model import Model
from dmsql.engines.inputs import Data, source_of
from dmsql.errors import InvalidArgument, InvalidData, UnknownColumn
from dmsql.plot.pages import Chart

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"]
BLUE, ACCENT, GREY, INK = COLOURS[0], COLOURS[5], "#8a8a8a", "#222222"
WIDTH, HEIGHT = 480, 300
# For a vertical axis whose labels may be long.
TITLE_ABOVE: dict[str, Any] = {"titleAngle": 0, "titleAlign": "right", "titleX": -4, "titleY": -6}


def chart(
    layers: Sequence[Any],
    title: str,
    notes: Iterable[str],
    width: int = WIDTH,
    height: int = HEIGHT,
) -> Chart:
    heading = alt.Title(
        title, subtitle=list(notes), anchor="start", fontSize=15, subtitleColor="#555555", offset=12
    )
    return Chart(layer=list(layers), title=heading, width=width, height=height)


def palette(values: Sequence[Any]) -> alt.Scale:
    return alt.Scale(domain=list(values), range=COLOURS)


def read(data: Data, names: Sequence[str], maker: str) -> pl.DataFrame:
    """These columns of a result table, which may come from Python or from SQL."""
    if isinstance(data, Model):
        raise InvalidArgument(f"This chart takes the table from {maker}, not a model.")
    source = source_of(data)
    try:
        columns = {name: syntax.column(source.column(name, "table")) for name in names}
    except UnknownColumn as error:
        raise UnknownColumn(f"{error} This chart takes the table from {maker}.") from None
    table = source.select(columns).collect()
    if table.is_empty():
        raise InvalidData(f"The table from {maker} has no rows, so there is nothing to draw.")
    return table


def short(value: object, most: int = 40) -> str:
    """One line that keeps both ends, since long names often differ only at one."""
    text = " ".join(str(value).splitlines())
    return text if len(text) <= most else f"{text[: most - 1 - most // 3]}…{text[-(most // 3) :]}"


def distinct(labels: Sequence[str]) -> list[str]:
    """The labels, with a number after each repeat, so that a scale does not merge them."""
    seen: Counter[str] = Counter()
    unique = []
    for label in labels:
        seen[label] += 1
        unique.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return unique


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def tips(**formats: str) -> list[alt.Tooltip]:
    """A tooltip line for each field, with its number format, or "" for text."""
    return [
        alt.Tooltip(f"{field}:Q", format=style) if style else alt.Tooltip(f"{field}:N")
        for field, style in formats.items()
    ]


def cluster_colour(clusters: Sequence[Any]) -> alt.Color:
    """Past eight clusters the colours repeat, and a legend of bare numbers would say nothing."""
    is_useful = len(clusters) <= len(COLOURS) or not all(str(each).isdigit() for each in clusters)
    legend = alt.Legend(title="Cluster", symbolOpacity=1, labelLimit=0) if is_useful else None
    return alt.Color("cluster:N", scale=palette(clusters), legend=legend)
