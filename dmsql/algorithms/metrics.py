"""How good predictions are. Each table uses the rows that have both values."""

import math

import polars as pl

from dmsql import expr, features, kernels, syntax
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Source
from dmsql.errors import InvalidData, TooLarge
from dmsql.expr.operands import is_text, ratio
from dmsql.features import Feature
from dmsql.features.profiles import LARGEST
from dmsql.queries import metrics as queries
from dmsql.syntax import Node, fill

MAX_LABELS = 2_000


def confusion_matrix(data: Data, actual: str, predicted: str) -> pl.DataFrame:
    """A row for each pair of classes, zero cells included: `actual`, `predicted`, `count`."""
    classes, cells = _count_pairs(source_of(data), actual, predicted)
    grid = classes.rename({"class": "actual"}).join(
        classes.rename({"class": "predicted"}), how="cross", maintain_order="left_right"
    )
    filled = grid.join(cells, on=["actual", "predicted"], how="left", maintain_order="left")
    return filled.with_columns(pl.col("count").fill_null(0))


def classification_metrics(data: Data, actual: str, predicted: str) -> pl.DataFrame:
    """A row a class: `class`, `count`, `precision`, `recall`, `f1`.

    `accuracy`, `error_rate` and `baseline`, the accuracy of always predicting the commonest
    class, are overall and the same on every row.
    """
    classes, cells = _count_pairs(source_of(data), actual, predicted)

    def totals(side: str, among: pl.DataFrame) -> pl.Expr:
        sums = among.group_by(side).agg(pl.sum("count"))
        return pl.col("class").replace_strict(sums[side], sums["count"], default=0).cast(pl.Int64)

    count, calls, hits = pl.col("count"), pl.col("calls"), pl.col("hits")
    return classes.with_columns(
        count=totals("actual", cells),
        calls=totals("predicted", cells),
        hits=totals("actual", cells.filter(pl.col("actual") == pl.col("predicted"))),
    ).select(
        "class",
        "count",
        precision=ratio(hits, calls),
        recall=ratio(hits, count),
        f1=expr.metrics.f1_from_counts(hits, count + calls - 2 * hits),
        accuracy=ratio(hits.sum(), count.sum()),
        error_rate=ratio(count.sum() - hits.sum(), count.sum()),
        baseline=ratio(count.max(), count.sum()),
    )


def regression_metrics(data: Data, actual: str, predicted: str) -> pl.DataFrame:
    """One row: `count`, `me`, `mae`, `mape`, `rmse`, `sse`, `r2`. Error is predicted - actual."""
    source = source_of(data)
    names = _sides(source, actual, predicted)
    pairs = {side: amounts(source, name, side) for side, name in names.items()}
    with source.hold_if_local(pairs, row_bytes=16) as rows:
        if rows.held:
            sides = rows.collect().get_columns()
            found = kernels.metrics.regression(
                lambda start, stop: [x.slice(start, stop - start).to_numpy() for x in sides],
                rows.count(),
            )
        else:
            found = rows.aggregate(queries.regression_measures()).row(0, named=True)
        for side, name in names.items():
            if (found[f"largest_{side}"] or 0) >= LARGEST:
                raise InvalidData(
                    f"The column {name!r} has a value that is infinite, or too large to square. "
                    "Filter those rows out, or make it NULL."
                )
        require_rows(int(found["count"]), *names.values())
        if not rows.held:  # A second pass, because dm_r2 would hold all the values.
            ssd = rows.aggregate(queries.variance(found["origin"])).item() * found["count"]
            found["r2"] = 1 - found["sse"] / ssd if ssd else math.nan
    schema = {"count": pl.Int64, **dict.fromkeys(queries.REGRESSION, pl.Float64)}
    return pl.DataFrame({name: [found[name]] for name in schema}, schema).fill_nan(None)


def amounts(source: Source, name: str, argument: str) -> Node:
    """A column of numbers as float64, with any NaN left in it."""
    feature = Feature.of(source, name)
    if feature.type not in ("number", "integer", "boolean"):
        raise InvalidData(
            f"{argument} must be numbers, but the column {name!r} is {feature.type}. "
            "Cast it to a number, or use classification_metrics for classes."
        )
    if feature.type == "boolean":
        return feature.read(source)
    return fill("CAST(:x AS DOUBLE)", x=syntax.column(name))


def require_rows(count: int, first: str, second: str) -> None:
    if count == 0:
        raise InvalidData(f"No row has both {first!r} and {second!r}: there is nothing to judge.")


def _sides(source: Source, actual: str, predicted: str) -> dict[str, str]:
    given = {"actual": actual, "predicted": predicted}
    return {side: source.column(name, side) for side, name in given.items()}


def _count_pairs(source: Source, actual: str, predicted: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The classes of either column in order, and the count of each pair that occurs."""
    names = _sides(source, actual, predicted)
    labels = {side: features.label(source, name) for side, name in names.items()}
    dtype = _common_type(source, *names.values())
    most_cells = (MAX_LABELS + 1) ** 2  # A gap is a group too.
    cells = source.select(labels).aggregate(queries.COUNT, list(labels), limit=most_cells + 1)
    is_cut_off = cells.height > most_cells
    cells = cells.drop_nulls().cast({"actual": dtype, "predicted": dtype})
    require_rows(cells.height + is_cut_off, *names.values())
    for side, name in names.items():
        _refuse_fractions(cells[side], name)
    classes = pl.concat([cells["actual"], cells["predicted"]]).unique().alias("class")
    if len(classes) > MAX_LABELS or is_cut_off:
        raise TooLarge(
            f"{actual!r} and {predicted!r} have more than {MAX_LABELS:,} classes. "
            "Group them, or use regression_metrics for amounts."
        )
    order = pl.col("class").cast(pl.String) if is_text(dtype) else pl.col("class")
    return classes.to_frame().sort(order), cells


def _common_type(source: Source, actual: str, predicted: str) -> pl.DataType:
    first, second = types = source.schema[actual], source.schema[predicted]
    if first == second or pl.Null in types:
        return first
    if all(map(is_text, types)):
        return pl.String()
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        empties = [pl.DataFrame(schema={"class": dtype}) for dtype in types]
        return pl.concat(empties, how="vertical_relaxed").dtypes[0]
    raise InvalidData(
        f"The classes in {actual!r} are {first}, but those in {predicted!r} are {second}. "
        "Cast one to the other's type."
    )


def _refuse_fractions(labels: pl.Series, name: str) -> None:
    if labels.dtype.is_float() or labels.dtype.is_decimal():
        numbers = labels.cast(pl.Float64)
        for value in numbers.filter(numbers != numbers.floor()).sort().head(1):
            raise InvalidData(
                f"The column {name!r} has {value:g}, which is no class. Use regression_metrics "
                "for amounts and cutoff_curve for probabilities, or cast the classes to text."
            )
