"""Charts of the rows themselves, which are sampled or binned where they live."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from dmsql import features as feature_kinds
from dmsql import syntax
from dmsql.algorithms.kmeans import samples
from dmsql.algorithms.kmeans.model import KMeans
from dmsql.algorithms.metrics import amounts, regression_metrics
from dmsql.algorithms.model import Model
from dmsql.arrays import Floats
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Names, Source
from dmsql.errors import InvalidArgument, TooLarge
from dmsql.features import Encoding, Training
from dmsql.features.feature import TEMPORAL
from dmsql.plot import style
from dmsql.plot.pages import Chart
from dmsql.queries.metrics import COUNT
from dmsql.syntax import column, fill

_MOST_POINTS = 3_000
_MOST_CLUSTERS = 200
_MOST_LETTERS = 48  # Of all the names written among the points. Longer ones go in the legend.
_COLUMNS, _ROWS = 80, 50  # Of bins.
_LABEL = "__dm_cluster"


def clusters(
    data: Data,
    cluster: KMeans | str,
    features: Names | None = None,
    *,
    categorical: Names | None = None,
) -> Chart:
    """The rows, coloured by a k-means model's clusters or by the column `cluster`.

    Two features are the axes. More are drawn on their first two principal components. A model
    brings its own features, and rows with a gap are left out.
    """
    if isinstance(data, Model) or (features is None and not isinstance(cluster, KMeans)):
        raise InvalidArgument(
            "Call clusters(data, kmeans_model) or clusters(data, column, features)."
        )
    source, own = source_of(data), None
    if isinstance(cluster, KMeans):
        if features is None:
            own, features = cluster.encoding, cluster.encoding.names
            categorical = [feature.name for feature in own if feature.is_category]
        names = source.columns(features, "features")
        source, cluster = source_of(cluster.predict(source, name=_LABEL)), _LABEL
    else:
        names = source.columns([] if features is None else features, "features")
    label = feature_kinds.label(source, source.column(cluster, "cluster"))
    with feature_kinds.learn(
        source.filter(fill(":x IS NOT NULL", x=label)),
        names,
        caller="clusters",
        categorical=categorical,
        scale="zscore",
        missing="drop",
        carry={_LABEL: label},
        hold="never",
    ) as training:
        encoding = own or training.encoding
        centres, drawn = _centres(training, encoding), _sample(training)
    points, means = encoding.matrix(drawn).T, centres.drop(_LABEL, "count").to_numpy()
    axes, (points, means) = _plane(encoding, points, means)

    order = centres[_LABEL]
    tags = labels = pl.Series(style.distinct([style.short(name) for name in order]))
    if max(map(len, labels)) * len(labels) > _MOST_LETTERS and not order.dtype.is_integer():
        tags = pl.int_range(1, len(labels) + 1, eager=True).cast(pl.String)
        labels = tags + ": " + labels
    dots = pl.DataFrame(points, ["x", "y"], orient="row").with_columns(
        cluster=drawn[_LABEL].replace_strict(order, labels)
    )
    marks = pl.DataFrame(means, ["x", "y"], orient="row").with_columns(
        cluster=labels, tag=tags, rows=centres["count"]
    )
    notes = [f"{style.counted(len(order), 'cluster')}, each named at its mean"]
    if training.count > _MOST_POINTS:
        notes.append(f"Showing a sample of {drawn.height:,} points from {training.count:,} rows")
    if left_out := source.count() - training.count:
        notes.append(f"Left out for gaps: {style.counted(left_out, 'row')}")
    return style.chart(_cluster_layers(dots, marks, axes), "Clusters", notes, height=360)


def residuals(data: Data, actual: str, predicted: str = "prediction") -> Chart:
    """Each row's error, predicted - actual, against its prediction. Many rows are binned."""
    source = source_of(data)
    found = regression_metrics(source, actual, predicted).row(0, named=True)
    truth, guess = (amounts(source, source.column(name), "actual") for name in (actual, predicted))
    pairs = source.select(
        {"predicted": guess, "error": fill("__dm_error(:a, :p)", a=truth, p=guess)}
    )
    pairs = pairs.filter(fill(":error IS NOT NULL", error=column("error")))
    scores = ", ".join(
        f"{name.upper()} {style.number(found[name])}" for name in ("me", "mae", "rmse")
    )
    notes = [f"{style.counted(found['count'], 'row')}: {scores}"]

    title = f"Predicted {style.short(actual)}"
    x = alt.X("predicted:Q", axis=alt.Axis(title=title, tickCount=8), scale=alt.Scale(zero=False))
    y = alt.Y("error:Q", title="Error (predicted - actual)")
    if found["count"] <= _MOST_POINTS:
        rows = pairs.collect().sort(pl.all())
        marks = alt.Chart(rows).mark_circle(color=style.BLUE, size=28, opacity=0.5)
        marks = marks.encode(x=x, y=y, tooltip=style.tips(predicted=",.6~r", error=",.6~r"))
    else:
        shade = alt.Color("rows:Q", title="Rows").scale(type="log", scheme="viridis")
        tips = style.tips(predicted=",.4~r", error=",.4~r", rows=",d")
        marks = alt.Chart(_binned(pairs)).mark_rect()
        marks = marks.encode(
            x=x, y=y, x2="predicted_to:Q", y2="error_to:Q", color=shade, tooltip=tips
        )
        notes.append("All the rows are counted in bins")
    zero = alt.Chart(pl.DataFrame({"error": [0]})).mark_rule(color=style.ACCENT).encode(y="error:Q")
    return style.chart([marks, zero], "Residuals", notes)


def _centres(training: Training, encoding: Encoding) -> pl.DataFrame:
    """Each cluster's size and mean point, from all the rows."""
    means = {f"mean{n}": fill("avg(:x)", x=x) for n, x in enumerate(encoding.encode())}
    centres = training.rows.aggregate({**COUNT, **means}, [_LABEL], limit=_MOST_CLUSTERS + 1)
    if centres.height > _MOST_CLUSTERS:
        raise TooLarge(f"A chart takes up to {_MOST_CLUSTERS} clusters. Filter the rows to fewer.")
    return centres.sort(_LABEL)


def _sample(training: Training) -> pl.DataFrame:
    names = [*training.encoding.columns, _LABEL]
    if training.count <= _MOST_POINTS:
        return samples.every_row(training.rows, names)
    chance = syntax.literal(_MOST_POINTS / training.count)
    drawn = samples.draw(training, training.rows, names, chance, seed=0)
    return drawn.sample(min(drawn.height, _MOST_POINTS), seed=0)


def _plane(encoding: Encoding, points: Floats, means: Floats) -> tuple[list[str], list[Floats]]:
    """The titles of two axes, and the points and the means on them."""
    if len(encoding) <= 2 and not any(feature.is_category for feature in encoding):
        pair = [0, -1]  # A lone feature lies on the diagonal.
        chosen = [encoding.features[position] for position in pair]
        centers, scales = np.transpose([(feature.center, feature.scale) for feature in chosen])
        titles = [style.short(f.name) + " (days since 1970)" * (f.type in TEMPORAL) for f in chosen]
        return titles, [each[:, pair] * scales + centers for each in (points, means)]
    basis = np.vstack([points, means]) if len(points) < 2 else points
    center = basis.mean(axis=0)
    padded = np.pad(basis - center, [(0, 0), (0, 1)])  # So that there are always two components.
    _, lengths, directions = np.linalg.svd(padded, full_matrices=False)
    directions = directions[:2, :-1]
    directions *= np.where(directions.sum(axis=1, keepdims=True) < 0, -1, 1)
    shares = lengths[:2] ** 2 / ((lengths**2).sum() or 1)
    titles = [f"Principal component {n} ({s:.0%} of the variance)" for n, s in enumerate(shares, 1)]
    return titles, [(each - center) @ directions.T for each in (points, means)]


def _cluster_layers(dots: pl.DataFrame, marks: pl.DataFrame, axes: list[str]) -> list[Any]:
    scale = alt.Scale(zero=False, nice=False, padding=12)
    x = alt.X("x:Q", axis=alt.Axis(title=axes[0], tickCount=8), scale=scale)
    y = alt.Y("y:Q", axis=alt.Axis(title=axes[1], tickCount=8), scale=scale)
    colour = style.cluster_colour(marks["cluster"].to_list())
    tips = style.tips(cluster="", x=",.5~r", y=",.5~r")
    size = 32 if dots.height < 1000 else 14
    names = alt.Chart(marks).encode(x=x, y=y, text="tag:N", tooltip=tips + style.tips(rows=",d"))
    return [
        alt.Chart(dots)
        .mark_circle(size=size, opacity=0.6)
        .encode(x=x, y=y, color=colour, tooltip=tips),
        names.mark_text(
            fontSize=14, fontWeight="bold", stroke="white", strokeWidth=4, strokeJoin="round"
        ),
        names.mark_text(fontSize=14, fontWeight="bold", color=style.INK),
    ]


def _binned(pairs: Source) -> pl.DataFrame:
    """The rows in each cell of a grid over `predicted` and `error`."""
    sizes = {"predicted": _COLUMNS, "error": _ROWS}
    ends = {
        f"{end} {name}": fill(f"{end}(:x)", x=column(name))
        for name in sizes
        for end in ("min", "max")
    }
    found, bins, edges = pairs.aggregate(ends).row(0, named=True), {}, {}
    for name, size in sizes.items():
        low, high = found[f"min {name}"], found[f"max {name}"]
        width = (high - low or abs(low) or 1.0) / size
        position = "least(floor((:x - :low) / :width), :last)"
        bins[name] = fill(position, x=column(name), low=low, width=width, last=size - 1.0)
        edges[name] = low + pl.col(name) * width
        edges[f"{name}_to"] = edges[name] + width
    cells = pairs.select(bins).aggregate(COUNT, list(bins))
    return cells.sort(*bins).select(**edges, rows="count")
