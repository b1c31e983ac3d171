"""What each cutoff on a probability would do to a yes-or-no prediction."""

from typing import NamedTuple

import numpy as np
import polars as pl

from dmsql import features, kernels, syntax
from dmsql.algorithms.metrics import amounts, require_rows
from dmsql.arrays import Floats, Ints
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Source, listing
from dmsql.errors import InvalidArgument, TooLarge
from dmsql.expr.metrics import f1_from_counts
from dmsql.expr.operands import is_text, quotient
from dmsql.queries import metrics as queries
from dmsql.syntax import Node, fill

MAX_CUTOFFS = 20_000_000
_SHOWN = 1_000  # Classes to fetch for a message.


class _Counts(NamedTuple):
    """For each distinct probability, rising: the rows and the positive rows at or above it."""

    cutoffs: Floats
    calls: Ints
    hits: Ints


def cutoff_curve(data: Data, actual: str, probability: str, *, positive: object) -> pl.DataFrame:
    """A row for each distinct probability, rising, taken as the cutoff.

    The columns are `cutoff`, `tp`, `fp`, `fn`, `tn`, `precision`, `recall`, `f1` and `accuracy`.
    A probability at or above the cutoff predicts the class `positive`.
    """
    source = source_of(data)
    actual, probability = source.column(actual, "actual"), source.column(probability, "probability")
    label, score = features.label(source, actual), amounts(source, probability, "probability")
    is_positive = _is_class(label, source.schema[actual], positive)
    pairs = {"probability": score, "is_positive": is_positive}
    with source.hold_if_local(pairs, row_bytes=32) as rows:
        counts = _count_sorted(rows.collect()) if rows.held else _count_groups(rows)
    require_rows(len(counts.cutoffs), actual, probability)
    if len(counts.cutoffs) > MAX_CUTOFFS:
        raise TooLarge(
            f"The column {probability!r} has more than {MAX_CUTOFFS:,} different values, and each "
            "would be a row of the curve. Round it first."
        )
    if counts.hits[0] == 0:
        scored = source.filter(fill("__dm_number(:x) IS NOT NULL", x=score)).select({"y": label})
        classes = scored.aggregate(queries.COUNT, ["y"], limit=_SHOWN)["y"].drop_nulls()
        raise InvalidArgument(
            f"positive is {positive!r}, which must be a class of {actual!r}: "
            f"{listing(sorted(classes))}."
        )
    return _curve(counts)


def _curve(counts: _Counts) -> pl.DataFrame:
    count, positives = int(counts.calls[0]), int(counts.hits[0])
    calls, tp = pl.col("calls"), pl.col("hits")
    fp, fn = calls - tp, positives - tp
    tn = count - positives - fp
    curve = pl.LazyFrame(counts._asdict()).select(
        cutoff="cutoffs",
        tp=tp,
        fp=fp,
        fn=fn,
        tn=tn,
        precision=quotient(tp, calls),
        recall=quotient(tp, positives),
        f1=f1_from_counts(tp, fp + fn),
        accuracy=quotient(tp + tn, count),
    )
    return curve.collect()


def _is_class(label: Node, dtype: pl.DataType, positive: object) -> Node:
    """NULL at a gap. A value of another type is no class, and no engine may try to cast it."""
    value = positive.item() if isinstance(positive, np.generic) else positive
    if is_text(dtype):
        label, fits = fill("__dm_text(:x)", x=label), isinstance(value, str)
    elif dtype == pl.Boolean:
        value, fits = bool(value), value in (0, 1)
    elif dtype.is_numeric():
        value = int(value) if isinstance(value, bool) else value
        fits = isinstance(value, int | float | dtype.to_python())
    else:
        fits = value is not None and type(value) is dtype.to_python()
    if not fits:
        return fill("CASE WHEN :x IS NOT NULL THEN false END", x=label)
    return fill(":x = :value", x=label, value=syntax.literal(value))


def _count_sorted(pairs: pl.DataFrame) -> _Counts:
    """Sorting bare values twice is several times faster than sorting the pairs once."""
    scores, is_positive = pairs.drop_nulls().drop_nans()
    both = [scores.to_numpy(), scores.filter(is_positive).to_numpy()]
    return _Counts(*kernels.metrics.at_or_above(*kernels.threads.map_tasks(np.sort, both)))


def _count_groups(pairs: Source) -> _Counts:
    usable = fill("__dm_number(probability) IS NOT NULL AND is_positive IS NOT NULL")
    groups = pairs.filter(usable).aggregate(queries.OUTCOMES, ["probability"], MAX_CUTOFFS + 1)
    above = groups.sort("probability").with_columns(pl.exclude("probability").cum_sum(reverse=True))
    return _Counts(*(values.to_numpy() for values in above))
