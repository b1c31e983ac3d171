"""One feature: how its column is read, and what was learned about it."""

import datetime
import math
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from dmsql import syntax
from dmsql.arrays import Floats
from dmsql.engines.cells import MARKS
from dmsql.engines.source import Source
from dmsql.errors import InvalidData
from dmsql.expr.operands import is_text
from dmsql.syntax import Node, fill

TEMPORAL = ("date", "timestamp", "timestamptz")
TYPES = ("number", "integer", "boolean", "text", *TEMPORAL)
UNSEEN = -1  # The code of a category or class that training never met.

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROS_A_DAY = 86_400e6

_AS_NUMBER = {
    "number": "__dm_number(:x)",
    "integer": "CAST(:x AS DOUBLE)",
    "boolean": "CAST(CAST(:x AS INTEGER) AS DOUBLE)",
    "date": "__dm_micros(:x) / :day",
    "timestamp": "__dm_micros(:x) / :day",
    "timestamptz": "__dm_utc_micros(:x) / :day",
}
# A code is the same category whether it is stored as 7 or as 7.0.
_CODE_AS_TEXT = """CASE WHEN floor(:x) = :x AND abs(:x) < :largest
    THEN CAST(CAST(CASE WHEN abs(:x) < :largest THEN :x END AS BIGINT) AS VARCHAR)
    ELSE CAST(:x AS VARCHAR) END"""


@dataclass(frozen=True)
class Feature:
    """Its value is a float64 (dates are days since 1970), or text if it has categories."""

    name: str
    type: str  # Of the training column: one of TYPES.
    categories: tuple[str, ...] | None = None  # In the order of their codes, which is text order.
    center: float = 0.0
    scale: float = 1.0
    fill: float | str | None = None

    @classmethod
    def of(cls, source: Source, name: str, categorical: bool = False) -> Feature:
        """A feature of which nothing is learned yet."""
        kind = _type_of(source, name)
        if categorical and kind.startswith("timestamp"):
            raise InvalidData(
                f"The timestamps in {name!r} cannot be categories. Cast them to text."
            )
        return cls(name, kind, () if categorical or kind == "text" else None)

    @property
    def is_category(self) -> bool:
        return self.categories is not None

    def read(self, source: Source | None = None) -> Node:
        """The value from the raw column, NULL at a gap.

        With no source, as in an export, the column has its training name and type, and an
        infinite value counts as a gap because nothing could refuse it.
        """
        name = self.name if source is None else source.column(self.name, "features")
        kind = self.type if source is None else self.type_in(source)
        x = syntax.column(name)
        if kind is None:
            kind, x = "number", fill("CASE WHEN :x IS NULL THEN :nan END", x=x, nan=math.nan)
        if self.is_category:
            if kind == "number":
                return fill(_CODE_AS_TEXT, x=fill("__dm_number(:x)", x=x), largest=1e18)
            return fill("__dm_text(:x)", x=x)
        if source is not None or kind == "boolean":
            return fill(_AS_NUMBER[kind], x=x, day=_MICROS_A_DAY)
        x = fill(_AS_NUMBER[kind if kind in TEMPORAL else "integer"], x=x, day=_MICROS_A_DAY)
        return fill("CASE WHEN __dm_is_finite(:x) THEN :x END", x=x)

    def read_gapless(self, source: Source) -> Node:
        """`read`, of the training column once it is known to have no gap, and so no NaN."""
        if self.type == "number" and not self.is_category:
            return fill("CAST(:x AS DOUBLE)", x=syntax.column(self.name))
        return self.read(source)

    def filled(self, value: Node) -> Node:
        return value if self.fill is None else fill("coalesce(:x, :fill)", x=value, fill=self.fill)

    def scaled(self, value: Node) -> Node:
        if (self.center, self.scale) == (0, 1):
            return value
        return fill("(:x - :center) / :scale", x=value, center=self.center, scale=self.scale)

    def code(self, value: Node) -> Node:
        """The category's position from 0, UNSEEN for a new one, NULL at a gap."""
        codes = [(category, code) for code, category in enumerate(self.categories or ())]
        code = syntax.case(codes, UNSEEN, of=value)
        return fill("CASE WHEN :x IS NOT NULL THEN CAST(:code AS DOUBLE) END", x=value, code=code)

    def codes(self, values: pl.Series) -> Floats:
        """`code`, of values in Python. NaN is a gap."""
        known = values.cast(pl.Enum(self.categories or ()), strict=False).to_physical()
        if known.null_count() > values.null_count():
            known = known.cast(pl.Int32).set(known.is_null() & values.is_not_null(), UNSEEN)
        return known.cast(pl.Float64).to_numpy()

    def indicators(self, value: Node) -> list[Node]:
        """One 0/1 value a category: all 0 for a new one, NULL at a gap."""
        return [
            fill("CAST(CAST(:x = :category AS INTEGER) AS DOUBLE)", x=value, category=category)
            for category in self.categories or ()
        ]

    def restored(self, value: Node) -> Node:
        """Days since 1970 as a date or a time again. A number stays as it is."""
        if self.type == "date":
            micros = fill("floor(:x + 0.5) * :day", x=value, day=_MICROS_A_DAY)
            return fill("CAST(__dm_from_micros(:micros) AS DATE)", micros=micros)
        if self.type in TEMPORAL:
            function = "__dm_from_utc_micros" if self.type == "timestamptz" else "__dm_from_micros"
            return fill(f"{function}(floor(:x * :day + 0.5))", x=value, day=_MICROS_A_DAY)
        return value

    def original(self, value: float) -> float | datetime.date:
        """A value as a person would read it: days since 1970 become a date or a time again."""
        if self.type not in TEMPORAL or self.is_category:
            return value
        moment = _EPOCH + datetime.timedelta(microseconds=round(value * _MICROS_A_DAY))
        if self.type == "timestamptz":
            return moment.replace(tzinfo=datetime.UTC)
        return moment.date() if self.type == "date" and value == math.floor(value) else moment

    def type_in(self, source: Source) -> str | None:
        """The type of its column in rows to score, which must be there and of the same kind.

        None for a column of nothing but gaps, which a reader may have given any type.
        """
        name = source.column(self.name, "features")
        kind, dtype = _type_of(source, name), source.schema[name]
        if self.is_category:
            fits = "text" in (kind, self.type) or {kind, self.type} <= {"number", "integer"}
            fits = (fits and not kind.startswith("timestamp")) or kind == self.type
        else:
            fits = kind != "text" and (kind in TEMPORAL) == (self.type in TEMPORAL)
        if not fits and dtype != pl.Null:
            text = fill("__dm_text(:x)", x=syntax.column(name))
            if not source.filter(fill(":x NOT IN (:marks)", x=text, marks=MARKS)).count():
                return None
            raise InvalidData(
                f"The feature {name!r} is {dtype} here, but was {self.type} in training. "
                "Cast it to the same type."
            )
        return "number" if dtype == pl.Null else kind


def label(source: Source, name: str) -> Node:
    """A column of classes or ids, which keeps its type. NaN is a gap."""
    _type_of(source, name)
    if source.schema[name].is_float():
        return fill("CASE WHEN __dm_number(:x) IS NOT NULL THEN :x END", x=syntax.column(name))
    return source.plain(name)


def infinities(source: Source, names: Iterable[str]) -> dict[str, Node]:
    """For `Source.refusing`: a fault for each of the columns that could hold an infinite value."""
    faults = {}
    for name in names:
        kind, x = _type_of(source, name), syntax.column(name)
        if kind in TEMPORAL:
            x = fill(_AS_NUMBER[kind], x=x, day=_MICROS_A_DAY)
        if kind in TEMPORAL or source.schema[name].is_float():
            faults[infinite(name)] = fill("__dm_is_infinite(:x)", x=x)
    return faults


def infinite(name: str) -> str:
    return f"The column {name!r} has an infinite value. Filter those rows out, or make it NULL."


def _type_of(source: Source, name: str) -> str:
    dtype = source.schema[name]
    if is_text(dtype):
        return "text"
    if dtype.is_integer():
        return "integer"
    if dtype.is_numeric() or dtype == pl.Null:
        return "number"
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    if dtype in (pl.Boolean, pl.Date):
        return "boolean" if dtype == pl.Boolean else "date"
    raise InvalidData(
        f"The column {name!r} is {dtype}. Cast it to a number, a boolean, a date or text."
    )
