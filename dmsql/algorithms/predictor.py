"""What k-NN and trees share: the options of `predict`, evaluation, and the tuning table."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl

from dmsql import arguments
from dmsql.algorithms.metrics import classification_metrics, regression_metrics
from dmsql.algorithms.model import Model, Parts
from dmsql.algorithms.target import Target
from dmsql.arrays import Floats, Ints
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Rows, Source, listing
from dmsql.errors import InvalidArgument, InvalidData

TOLERANCE = 1e-10  # Numbers this close, relative to their size, are tied.
_PREDICTED = "a prediction by dmsql"  # A column name that reads well in a message.


@dataclass(frozen=True)
class Request:
    """The options of `predict`, checked. Classes are positions in the target's labels."""

    name: str = "prediction"
    probabilities: Mapping[str, int] = field(default_factory=dict)  # By column name.
    positive: int | None = None
    cutoff: float = 0.5

    def decide(self, shares: Floats, precedence: Ints, costs: Floats | None = None) -> Ints:
        """The class for each row of `shares`. A tie goes to the lowest cost, then by precedence.

        A positive class wins at its cutoff or above, and never below it.
        """
        rivals = shares.copy(order="F")
        if self.positive is not None:
            rivals[:, self.positive] = -1
        leading = rivals >= rivals.max(axis=1, keepdims=True) * (1 - TOLERANCE)
        if costs is not None:
            lowest = np.where(leading, costs, np.inf).min(axis=1, keepdims=True)
            leading &= ~(costs > lowest * (1 + TOLERANCE))
        ranks = np.argsort(precedence)
        winners: Ints = precedence[np.where(leading, ranks, len(ranks) - 1).min(axis=1)]
        if self.positive is not None:
            winners[shares[:, self.positive] >= self.cutoff * (1 - TOLERANCE)] = self.positive
        return winners


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Predictor(Model):
    target: Target
    tuning: pl.DataFrame | None = None  # After `tune`: a row for each setting that it tried.

    # The "tuning" part of a stored model, after the columns of the settings.
    TUNING: ClassVar[Mapping[str, Any]] = {"score": pl.Float64, "chosen": pl.Boolean}

    @abstractmethod
    def _score(self, source: Source, request: Request) -> Source:
        """The rows, followed by the prediction and then the probabilities."""

    def predict(
        self,
        data: Data,
        *,
        probabilities: bool = False,
        positive: object = None,
        cutoff: float | None = None,
        name: str = "prediction",
    ) -> Rows:
        """The rows plus `prediction`, and with `probabilities` a column `p_<class>` a class.

        The class `positive` is predicted where its probability is `cutoff` (0.5) or more, and the
        best other class elsewhere. A row that cannot be scored gets NULL.
        """
        source, request = source_of(data), self._request(name, probabilities, positive, cutoff)
        source.require_new([name], "Pass name= to call the prediction something else.")
        source.require_new(request.probabilities, "Rename it, or leave out probabilities.")
        if source.origin.kind not in ("frame", "lazy"):
            _require_unlike([name, *request.probabilities])
        return self._score(source, request).result()

    def evaluate(
        self, data: Data, *, positive: object = None, cutoff: float | None = None
    ) -> pl.DataFrame:
        """`classification_metrics` or `regression_metrics`, of the predictions for these rows."""
        source, request = source_of(data), self._request(_PREDICTED, False, positive, cutoff)
        self.target.read(source)  # Refuses a target that is absent or of another type.
        measure = regression_metrics if self.target.labels is None else classification_metrics
        return measure(self._score(source, request), self.target.name, _PREDICTED)

    def _request(
        self, name: str, probabilities: bool, positive: object, cutoff: float | None
    ) -> Request:
        labels, with_cutoff = self.target.labels, positive is not None or cutoff is not None
        if not (arguments.flag("probabilities", probabilities) or with_cutoff):
            return Request(name)
        if labels is None:
            raise InvalidArgument(
                "probabilities, positive and cutoff are for classifiers, and this model predicts "
                f"the number {self.target.name!r}. Leave them out."
            )
        texts = labels.cast(pl.String).to_list() if probabilities else []
        columns = {f"p_{text}": position for position, text in enumerate(texts)}
        if isinstance(name, str) and name in columns:
            raise InvalidArgument(f"name={name!r} is a probability's column. Choose another.")
        if not with_cutoff:
            return Request(name, columns)
        classes = labels.to_list()
        if positive is None and classes == [0, 1]:
            positive = 1
        if not isinstance(positive, Hashable) or positive not in classes:
            cause = "cutoff needs positive" if positive is None else f"positive is {positive!r}"
            raise InvalidArgument(
                f"{cause}, which must be a class of {self.target.name!r}: {listing(classes)}."
            )
        cutoff = arguments.number("cutoff", 0.5 if cutoff is None else cutoff, 0, 1)
        return Request(name, columns, classes.index(positive), cutoff)

    def _tuning_part(self, settings: Mapping[str, Any]) -> pl.DataFrame:
        """The stored form of `tuning`. `settings` gives the types of its first columns."""
        if self.tuning is None:
            return pl.DataFrame(schema={**settings, **self.TUNING})
        return self.tuning.rename({self.target.measure: "score"})

    @staticmethod
    def _shared_from(parts: Parts) -> dict[str, Any]:
        """The fields of this class, from a stored model."""
        target, tuning = Target.from_parts(parts), parts["tuning"]
        named = tuning.rename({"score": target.measure})
        return {"target": target, "tuning": named if tuning.height else None}


def _require_unlike(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(name.casefold(), name)) != name:
            raise InvalidArgument(
                f"The new columns {first!r} and {name!r} differ only in case, which SQL ignores. "
                "Score a Polars frame, leave out probabilities, or rename one."
            )


def tuning_table(
    target: Target, settings: Mapping[str, Any], losses: Floats, rows: int
) -> pl.DataFrame:
    """The settings, simplest first, with their scores. The first of the best is `chosen`.

    A loss is the number of wrong classes, or the sum of squared errors, over the validation rows.
    """
    if rows == 0:
        raise InvalidData(
            f"No validation row has both a value of {target.name!r} and features that can be "
            "scored, so there is nothing to tune on."
        )
    if not np.isfinite(losses).all():
        raise InvalidData(f"The target {target.name!r} has an infinite value. Filter it out.")
    scores = np.sqrt(losses / rows) if target.labels is None else (rows - losses) / rows
    best = np.argmax(losses <= losses.min() * (1 + TOLERANCE))
    chosen = np.arange(len(losses)) == best
    return pl.DataFrame({**settings, target.measure: scores, "chosen": chosen})
