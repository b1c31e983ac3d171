"""A fitted k-NN model: prediction, neighbours, the choice of k, and its stored table."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from dmsql import arguments, features, progress
from dmsql.algorithms import metric_space
from dmsql.algorithms.knn import in_engine
from dmsql.algorithms.knn.voters import Voters
from dmsql.algorithms.metric_space import MetricSpace
from dmsql.algorithms.model import HEADER, Parts, require
from dmsql.algorithms.predictor import TOLERANCE, Predictor, Request, tuning_table
from dmsql.algorithms.target import Target
from dmsql.arrays import Floats
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Source, listing
from dmsql.errors import InvalidArgument, TooLarge, UnknownColumn
from dmsql.features import TARGET, Encoding
from dmsql.syntax import Node, column

MAX_K = 10_000
KS = range(1, 26)
WEIGHTS = ("uniform", "distance")
ID = "__dm_id"
_SMALLEST_BLOCK, _LARGEST_BLOCK = 256, 2**19  # Rows scored at a time.


@dataclass(frozen=True, repr=False, eq=False)
class KNN(Predictor):
    """Holds its training rows, with their scaling and encoding."""

    k: int
    _voters: Voters
    _ids: pl.Series  # NULL for a warehouse table that was given no id.
    _id_name: str | None

    kind: ClassVar = "knn"
    layout: ClassVar = {
        HEADER: {
            "target": pl.String,
            "id_column": pl.String,
            "k": pl.Int64,
            "metric": pl.String,
            "weights": pl.String,
            "seed": pl.Int64,
        },
        "feature": Encoding.LAYOUT,
        "class": Target.LAYOUT,
        "tuning": {"k": pl.Int64, **Predictor.TUNING},
        "row": {"id": None, "values": None, "actual": None},
    }

    @property
    def metric(self) -> str:
        return self._voters.space.metric

    @property
    def weights(self) -> str:
        return WEIGHTS[self._voters.by_distance]

    @property
    def encoding(self) -> Encoding:
        return self._voters.space.encoding

    def neighbors(self, data: Data, *, id: str | None = None) -> pl.DataFrame:
        """For each row, the training rows that vote on it: the k nearest, and all tied with them.

        The columns are `id`, `rank`, `neighbor` (the training row's id), `distance`, `weight` (its
        share of the vote) and `target`. Rows go by the model's id column if they have it.
        """
        if self._id_name is None and self._ids.has_nulls():
            raise InvalidArgument("The training rows have no ids. Fit the model with id=.")
        source = self.encoding.checked(source_of(data))
        if id is None and self._id_name is not None:
            with suppress(UnknownColumn):
                id = source.column(self._id_name)
        source, ids = identified(source, id)
        rows = source.select({**self.encoding.read(source), ID: ids}).collect()
        pairs = self._voters.neighbors(rows.drop(ID), self.k).sort("row", "distance")
        distance, weight, row = pl.col("distance"), pl.col("weight"), pl.col("row")
        farther = (distance > distance.shift() * (1 + TOLERANCE)) | row.ne_missing(row.shift())
        ranked = pairs.with_columns(shell=farther.cum_sum()).select(
            id=rows[ID][pairs["row"]],
            rank=pl.col("shell").rank("min").over(row).cast(pl.Int64),
            neighbor=self._ids[pairs["member"]],
            distance=distance,
            weight=weight / weight.sum().over(row),
            target=self._voters.actual[pairs["member"]],
            row=row,
        )
        return ranked.sort("row", "rank", "neighbor", "target").drop("row")

    def tune(self, validation: Data, *, k: Iterable[int] = KS) -> Self:
        """This model with the k that scores best on `validation`, and a `tuning` table."""
        ks = _candidates(k, self._voters.rows)
        source = self.encoding.checked(source_of(validation))
        rows = source.select({**self.encoding.read(source), TARGET: self.target.read(source)})
        holding = nullcontext(rows) if rows.local else rows.hold(16 * len(self.encoding) + 8)
        with holding as rows:
            if rows.local or rows.held:
                losses, scored = self._losses(rows, ks)
            else:
                losses, scored = in_engine.losses(self._voters, rows, ks)
        tuning = tuning_table(self.target, {"k": ks}, losses, scored)
        return replace(self, k=tuning.filter("chosen")["k"].item(), tuning=tuning)

    def __repr__(self) -> str:
        labels, tuned = self.target.labels, "" if self.tuning is None else ", chosen by tuning"
        lines = [
            f"k-NN {'regressor' if labels is None else 'classifier'} for {self.target.name}, "
            f"on {len(self._ids):,} training rows",
            f"k = {self.k}{tuned}; {self.metric} distance; {self.weights} weights",
            f"features: {listing(self.encoding.names)}",
        ]
        return "\n".join(lines if labels is None else [*lines, f"classes: {listing(list(labels))}"])

    def _score(self, source: Source, request: Request) -> Source:
        source, labels = self.encoding.checked(source), self.target.labels
        values = self.encoding.read(source)
        schema = {request.name: pl.Float64() if labels is None else labels.dtype}
        schema |= dict.fromkeys(request.probabilities, pl.Float64())
        size = self._block_size(source, len(schema))

        def score(block: pl.DataFrame, bar: progress.Bar) -> pl.DataFrame:
            columns = np.concatenate(self._voters.vote(block, [self.k], request, bar))
            prediction, *shares = (pl.Series(each, nan_to_null=True) for each in columns)
            if labels is not None:
                prediction = labels.gather(prediction.cast(pl.UInt32))
            return pl.DataFrame(dict(zip(schema, [prediction, *shares], strict=True)))

        def in_python(rows: pl.DataFrame) -> pl.DataFrame:
            with progress.bar("k-NN", rows.height) as bar:
                blocks = [score(block, bar) for block in rows.iter_slices(size)]
            return pl.concat([pl.DataFrame(schema=schema), *blocks])

        def as_query() -> Source:
            return in_engine.predictions(self._voters, source, self.k, request).cast(schema)

        return source.computed(values, in_python, schema, as_query)

    def _losses(self, rows: Source, ks: Sequence[int]) -> tuple[Floats, int]:
        """For each k, the wrong classes or the squared errors; and the rows that were scored."""
        losses, scored = np.zeros(len(ks)), 0
        with progress.bar("tuning k") as bar:
            for block in rows.batches(self._block_size(rows, len(ks))):
                block = block.drop_nulls(TARGET)
                predictions, _ = self._voters.vote(block.drop(TARGET), ks, Request(), bar)
                errors = (predictions - block[TARGET].to_numpy())[:, ~np.isnan(predictions[0])]
                losses += (errors**2 if self.target.labels is None else errors != 0).sum(axis=1)
                scored += errors.shape[1]
        return losses, scored

    def _block_size(self, source: Source, outputs: int) -> int:
        width = self.encoding.width(self._voters.space.one_hot)
        fitting = min(source.memory, 2**28) // (24 * (width + outputs) + 64)
        return min(max(fitting, _SMALLEST_BLOCK), _LARGEST_BLOCK)

    def _parts(self) -> Parts:
        voters = self._voters
        header = (self.target.name, self._id_name, self.k, self.metric, self.weights, voters.seed)
        values = voters.values.rename(
            dict(zip(voters.values.columns, self.encoding.names, strict=True))
        )
        return {
            HEADER: pl.DataFrame([header], schema=self.layout[HEADER], orient="row"),
            "feature": self.encoding.to_frame(),
            "class": self.target.to_frame(),
            "tuning": self._tuning_part({"k": pl.Int64}),
            "row": pl.DataFrame(
                {"id": self._ids, "values": values.to_struct(), "actual": voters.actual}
            ),
        }

    @classmethod
    def _from_parts(cls, parts: Parts) -> Self:
        _, id_name, k, metric, weights, seed = parts[HEADER].row(0)
        shared, encoding = cls._shared_from(parts), Encoding.from_frame(parts["feature"])
        require(metric in metric_space.METRICS, f"its metric is {metric!r}")
        require(weights in WEIGHTS, f"its weights are {weights!r}")
        ids, values, actual = parts["row"]
        types = [pl.String if feature.is_category else pl.Float64 for feature in encoding]
        require(values.dtype == pl.Struct, "its rows have no values")
        rows = pl.DataFrame(
            list(values.struct.unnest()), dict(zip(encoding.columns, types, strict=True))
        )
        require(not actual.has_nulls(), "a row has no target")
        labels = shared["target"].labels
        require(labels is None or set(actual.unique()) == set(labels), "its classes have changed")
        space = MetricSpace(metric, encoding)
        voters = Voters(space, shared["target"], rows, actual, weights == "distance", seed)
        require(1 <= (k or 0) <= voters.rows, f"its k is {k}")
        return cls(k, voters, ids, id_name, **shared)


def identified(source: Source, id: str | None) -> tuple[Source, Node]:
    """The rows and their ids, which with no column are the row numbers."""
    if id is None:
        return source.numbered(ID), column(ID)
    return source, features.label(source, source.column(id, "id"))


def checked_k(k: object, rows: int) -> int:
    size = arguments.whole_number("k", k)
    if size > rows:
        raise InvalidArgument(
            f"k is {size:,}, but only {rows:,} training rows can be neighbours. Lower k."
        )
    if size > MAX_K:
        raise TooLarge(f"k is {size:,}, and the limit is {MAX_K:,}. Lower k.")
    return size


def _candidates(k: Iterable[int], rows: int) -> list[int]:
    ks = list(k) if isinstance(k, Iterable) else [k]
    if not ks:
        raise InvalidArgument("k must list at least one value to try.")
    if ks == list(KS):  # The default suits any table.
        return ks[:rows]
    return sorted({checked_k(each, rows) for each in ks})
