"""The column that a model predicts: numbers, or classes that keep their type."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl

from dmsql import features, syntax
from dmsql.algorithms.model import HEADER, Parts, require
from dmsql.arrays import Ints
from dmsql.engines.source import Source
from dmsql.errors import ContinuousTarget, InvalidData, TooLarge
from dmsql.expr.operands import is_text
from dmsql.features import TARGET, Feature
from dmsql.features.feature import UNSEEN
from dmsql.syntax import Node, fill

MAX_CLASSES = 1_000

# Whole numbers are amounts, not classes, if there are this many and each has so few rows.
_MANY_VALUES, _FEW_ROWS = 50, 10


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    labels: pl.Series | None = None  # The classes, in order and in their own type.
    counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # Training rows.

    # The "class" part of a stored model. Its header holds the name, as `target`.
    LAYOUT: ClassVar[Mapping[str, Any]] = {"label": None, "count": pl.Int64}

    @classmethod
    def learn(cls, rows: Source, name: str, classify: bool) -> Target:
        """From the training rows of `features.learn`."""
        if not classify:
            return cls(name)
        found = rows.aggregate({"count": fill("count(*)")}, [TARGET], limit=MAX_CLASSES + 1)
        found = found.sort(_comparable(found[TARGET]))
        labels, counts = found[TARGET], found["count"].to_numpy()
        if labels.dtype.is_numeric():
            _refuse_amounts(name, labels, int(counts.sum()))
        if len(labels) > MAX_CLASSES:
            raise TooLarge(
                f"The target {name!r} has more than {MAX_CLASSES:,} classes. Group the rare ones."
            )
        return cls(name, labels.alias("label"), counts)

    @property
    def measure(self) -> str:
        """What tuning goes by."""
        return "rmse" if self.labels is None else "accuracy"

    @property
    def precedence(self) -> Ints:
        """The classes in the order in which they win a tie: commonest first, then by label."""
        return np.argsort(-self.counts, kind="stable")

    def read(self, source: Source) -> Node:
        """`code`, from the raw column of rows to validate on."""
        name = source.column(self.name, "target")
        dtype, column = source.schema[name], Feature.of(source, name)
        trained = pl.Float64() if self.labels is None else self.labels.dtype
        if _family(dtype) != _family(trained) and (self.labels is not None or dtype != pl.Boolean):
            raise InvalidData(
                f"The target {name!r} is {dtype} here, but was {trained} in training. "
                "Cast it to the same type."
            )
        return (
            column.read(source) if self.labels is None else self.code(features.label(source, name))
        )

    def code(self, value: Node) -> Node:
        """The number itself, or the class's position from 0 or else UNSEEN. NULL at a gap."""
        if self.labels is None:
            return value
        if is_text(self.labels.dtype):
            value = fill("CAST(:x AS VARCHAR)", x=value)
        elif self.labels.dtype.is_integer():  # A narrow column cannot hold every label.
            value = fill(":x + CAST(0 AS BIGINT)", x=value)
        code = syntax.case([(y, n) for n, y in enumerate(self.labels)], UNSEEN, of=value)
        return fill("CASE WHEN :x IS NOT NULL THEN :code END", x=value, code=code)

    def codes(self, values: pl.Series) -> Ints:
        """`code`, of training rows in Python."""
        assert self.labels is not None
        if is_text(values.dtype):
            codes = _comparable(values).cast(pl.Enum(_comparable(self.labels))).to_physical()
        else:
            codes = self.labels.search_sorted(values)
        return codes.to_numpy().astype(np.int64)

    def label(self, code: Node) -> Node:
        """The reverse of `code`. `Source.cast` restores a type that has no constants."""
        return code if self.labels is None else syntax.case(enumerate(self.labels), of=code)

    def to_frame(self) -> pl.DataFrame:
        labels = pl.Series(dtype=pl.String) if self.labels is None else self.labels
        return pl.DataFrame({"label": labels, "count": self.counts})

    @classmethod
    def from_parts(cls, parts: Parts) -> Target:
        name, (labels, counts) = parts[HEADER]["target"].item(), parts["class"]
        require(name is not None, "it names no target")
        if labels.is_empty():
            return cls(name)
        require(labels.drop_nulls().n_unique() == len(labels), "a class has no label of its own")
        require(_comparable(labels).is_sorted(), "its classes are out of order")
        require((counts > 0).sum() == len(counts), "a class has no count")
        return cls(name, labels, counts.to_numpy())


def _comparable(labels: pl.Series) -> pl.Series:
    """An Enum sorts as its text does, since most engines see only the text."""
    return labels.cast(pl.String) if is_text(labels.dtype) else labels


def _family(dtype: pl.DataType) -> object:
    return "text" if is_text(dtype) else "number" if dtype.is_numeric() else dtype.base_type()


def _refuse_amounts(name: str, labels: pl.Series, rows: int) -> None:
    numbers = labels.cast(pl.Float64)
    fractions = labels.filter((numbers != numbers.floor()) | numbers.is_infinite())
    if len(fractions):
        sign = f"values such as {fractions[0]}"
    elif len(labels) > min(max(_MANY_VALUES, rows / _FEW_ROWS), MAX_CLASSES):
        sign = f"{'over ' * (len(labels) > MAX_CLASSES)}{min(len(labels), MAX_CLASSES):,} values"
    else:
        return
    raise ContinuousTarget(
        f"The target {name!r} looks continuous: it has {sign}. Predict it with knn_regressor or "
        "regression_tree, or cast it to text if these really are classes."
    )
