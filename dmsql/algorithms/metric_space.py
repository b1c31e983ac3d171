"""Features, a metric and a scale: how rows become the points that distances are measured on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from dmsql import arguments, features, kernels
from dmsql.arrays import Flags, Floats
from dmsql.engines.source import Names, Source
from dmsql.errors import InvalidArgument, InvalidData
from dmsql.features import Encoding, Training
from dmsql.syntax import Columns, Node, fill

SCALED = ("euclidean", "manhattan", "chebyshev", "cosine")  # The metrics that `scale` applies to.
METRICS = (*SCALED, "matching", "jaccard", "gower", "taxonomy", "haversine")
CACHED_ROWS = 32_768  # A single pass scales this many at a time, and uses them while in the cache.


@dataclass(frozen=True)
class MetricSpace:
    metric: str
    encoding: Encoding  # For Gower, it scales each number by its range.

    @property
    def code(self) -> int:
        return kernels.distances.CODES[self.metric]

    @property
    def one_hot(self) -> bool:
        """Whether a category is a set of indicators, rather than one code to match."""
        return self.metric in (*SCALED, "jaccard")

    @property
    def width(self) -> int:
        """Of a point. A latitude and a longitude become a point on a sphere."""
        return 3 if self.metric == "haversine" else self.encoding.width(self.one_hot)

    @property
    def numbers(self) -> int:
        """How many of the features are numbers. For Gower, they are the leading coordinates."""
        return sum(not feature.is_category for feature in self.encoding)

    def coordinates(self, values: Columns | None = None) -> list[Node]:
        """What the metric's formula is applied to, from the encoding's values."""
        encoded = self.encoding.encode(values, self.one_hot)
        return [encoded[i] for i in self._numbers_first()] if self.metric == "gower" else encoded

    def points(self, values: pl.DataFrame) -> Floats:
        """A point a row, for the kernels. NaN marks a gap, or a row with no cosine."""
        points = np.empty((values.height, self.width))

        def embed(start: int, stop: int) -> None:
            matrix = self.encoding.matrix(values[start:stop], self.one_hot)
            if self.metric == "gower":
                matrix = matrix[self._numbers_first()]
            if self.metric == "haversine" and len(strays := matrix[0, np.abs(matrix[0]) > 90]):
                raise InvalidData(self._not_a_latitude(f", not {strays[0]:g}"))
            points[start:stop] = kernels.distances.embed(self.code, matrix.T)

        kernels.threads.map_blocks(embed, values.height, CACHED_ROWS)
        return points

    def faults(self, values: Columns) -> dict[str, Node]:
        """What `points` would refuse, for rows that stay in their database."""
        beyond = fill("abs(:latitude) > 90", latitude=next(iter(values.values())))
        return {self._not_a_latitude(): beyond} if self.metric == "haversine" else {}

    def measurable(self, points: Floats) -> Flags:
        """Which points have distances. Gower needs one value, and the other metrics all."""
        gaps = np.isnan(points)
        return np.asarray(~(gaps.all(axis=1) if self.metric == "gower" else gaps.any(axis=1)))

    def _not_a_latitude(self, example: str = "") -> str:
        return (
            f"The latitude {self.encoding.names[0]!r} must be from -90 to 90 degrees{example}. "
            "List the latitude first, then the longitude."
        )

    def _numbers_first(self) -> list[int]:
        return sorted(
            range(len(self.encoding)), key=lambda i: self.encoding.features[i].is_category
        )


@contextmanager
def learn(
    source: Source, names: Names, *, metric: str, scale: str | None, missing: str, **options: Any
) -> Iterator[tuple[MetricSpace, Training]]:
    """`features.learn`, as the metric needs it. Gower keeps gaps unless told to drop or fill."""
    arguments.one_of("metric", metric, METRICS)
    arguments.one_of("scale", scale, features.SCALES)
    arguments.one_of("missing", missing, features.MISSING)
    if metric == "gower":
        scale, missing = "minmax", "keep" if missing == "error" else missing
    elif metric not in SCALED:
        scale = None
    with features.learn(
        source, names, scale=scale, missing=missing, identifiers=metric == "taxonomy", **options
    ) as training:
        encoding = training.encoding
        if metric == "haversine" and [f.is_category for f in encoding] != [False, False]:
            raise InvalidArgument(
                "haversine needs two numeric features, the latitude and then the longitude, "
                f"not {encoding.names}."
            )
        yield MetricSpace(metric, encoding), training
