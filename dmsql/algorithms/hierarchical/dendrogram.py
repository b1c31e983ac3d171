"""The tree of merges that hierarchical clustering leaves, and its cuts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import arguments
from dmsql.algorithms.metric_space import MetricSpace
from dmsql.algorithms.model import HEADER, Model, Parts, require
from dmsql.arrays import Floats
from dmsql.errors import InvalidArgument
from dmsql.features import Encoding

LINKAGES = ("single", "complete", "average", "centroid", "ward")

_MERGE = {"left": pl.Int64, "right": pl.Int64, "height": pl.Float64, "size": pl.Int64}
_ROUNDING = 1 + 1e-9  # A merge this near to the height of a cut is at that height.
_SHOWN = 6


@dataclass(frozen=True, repr=False, eq=False)
class Dendrogram(Model):
    """Its n rows are numbered from 1 in the order of their ids, and step s makes cluster n + s."""

    _ids: pl.Series
    _merges: pl.DataFrame
    linkage: str
    _space: MetricSpace | None  # None if the distances were given.

    kind: ClassVar = "dendrogram"
    # `outputs` is an empty struct with one field, from which `dm_cut` takes the id column's name.
    layout: ClassVar = {
        HEADER: {"linkage": pl.String, "metric": pl.String, "outputs": None},
        "feature": Encoding.LAYOUT,
        "leaf": {"id": None},
        "merge": _MERGE,
    }

    @classmethod
    def of(
        cls, ids: pl.Series, merges: Sequence[NDArray[Any]], linkage: str, space: MetricSpace | None
    ) -> Self:
        left, right, heights, sizes = merges
        table = pl.DataFrame([left + 1, right + 1, heights, sizes], schema=_MERGE, orient="col")
        return cls(ids, table, linkage, space)

    @property
    def metric(self) -> str | None:
        return self._space.metric if self._space else None

    @property
    def ids(self) -> pl.Series:
        """The id of each row, in ascending order."""
        return self._ids.clone()

    @property
    def merges(self) -> pl.DataFrame:
        """A row a merge: `step`, the clusters `left` and `right`, `height` and the new `size`."""
        return self._merges.select(pl.int_range(1, pl.len() + 1).alias("step"), pl.all())

    def cut(
        self, k: int | None = None, *, height: float | None = None, name: str = "cluster"
    ) -> pl.DataFrame:
        """Each id and its cluster, with `k` clusters or before the first merge above `height`.

        Clusters are numbered from 1, largest first, and then by their first id.
        """
        if not isinstance(name, str) or name.casefold() in ("", self._ids.name.casefold()):
            raise InvalidArgument(
                f"Pass a name for the clusters that is not the id column's, {self._ids.name!r}, "
                f"instead of name={name!r}."
            )
        count, steps = len(self._ids), self._steps(k, height)
        tops = np.arange(count + steps)
        for side in ("left", "right"):
            tops[self._merges[side].to_numpy()[:steps] - 1] = np.arange(count, count + steps)
        for _ in range(steps.bit_length()):  # Each pass doubles how far up a row has climbed.
            tops = tops[tops]
        _, firsts, clusters, sizes = np.unique_all(tops[:count])
        numbers = np.argsort(np.lexsort((firsts, -sizes))) + 1
        return pl.DataFrame([self._ids, pl.Series(name, numbers[clusters], dtype=pl.Int64)])

    def to_scipy(self) -> Floats:
        """The linkage matrix of `scipy.cluster.hierarchy`. Its observation `i` is `ids[i]`."""
        return np.array(self._merges.to_numpy() - [1, 1, 0, 0], np.float64, order="C")

    def __repr__(self) -> str:
        count = len(self._ids)
        basis = "given distances"
        if self._space:
            basis = f"{self.metric} distances on {', '.join(self._space.encoding.names)}"
        sizes = np.concatenate([np.ones(count, np.int64), self._merges["size"]])
        lines = [f"Dendrogram of {count:,} row{'s' * (count > 1)}: {self.linkage} linkage, {basis}"]
        if count > 1:
            lines.append(f"{'k':>3}  {'height':>10}  splits off")
        for k, (left, right, height, size) in enumerate(self._merges.reverse()[:_SHOWN].rows(), 2):
            part = min(sizes[left - 1], sizes[right - 1])
            lines.append(f"{k:>3}  {height:>10.5g}  {part:,} of {size:,} rows")
        return "\n".join(lines)

    def _steps(self, k: int | None, height: float | None) -> int:
        """How many merges a cut keeps."""
        if (k is None) == (height is None):
            raise InvalidArgument("cut needs either k or height, and not both.")
        if k is not None:
            return len(self._ids) - arguments.whole_number("k", k, 1, len(self._ids))
        # Centroid linkage can merge lower than before, but only on top of that earlier merge.
        reached = self._merges["height"].cum_max()
        return int((reached <= arguments.number("height", height) * _ROUNDING).sum())

    def _parts(self) -> Parts:
        outputs = pl.Series([None], dtype=pl.Struct({self._ids.name: self._ids.dtype}))
        header = {"linkage": [self.linkage], "metric": [self.metric], "outputs": outputs}
        return {
            HEADER: pl.DataFrame(header),
            "feature": (self._space.encoding if self._space else Encoding(())).to_frame(),
            "leaf": self._ids.to_frame("id"),
            "merge": self._merges,
        }

    @classmethod
    def _from_parts(cls, parts: Parts) -> Self:
        linkage, metric, _ = parts[HEADER].row(0)
        ids, merges, outputs = parts["leaf"]["id"], parts["merge"], parts[HEADER].schema["outputs"]
        require(linkage in LINKAGES, f"{linkage!r} is no linkage")
        require(not ids.has_nulls() and ids.is_unique().all(), "an id is missing or repeated")
        require(_is_tree(merges, len(ids)), "its merges do not form a tree")
        if not isinstance(outputs, pl.Struct):
            raise TypeError("its outputs do not name the id column.")
        space = metric and MetricSpace(metric, Encoding.from_frame(parts["feature"]))
        return cls(ids.alias(outputs.fields[0].name), merges, linkage, space)


def _is_tree(merges: pl.DataFrame, count: int) -> bool:
    """Whether every cluster but the last is merged once, after it was made."""
    if merges.height != count - 1 or merges.drop_nulls().height < merges.height:
        return False
    left, right, heights, merged = (column.to_numpy() for column in merges)
    sizes = np.concatenate([np.ones(count), merged])
    return bool(
        np.array_equal(np.sort(np.concatenate([left, right])), np.arange(1, 2 * count - 1))
        and (merged == sizes[left - 1] + sizes[right - 1]).all()
        and (np.maximum(left, right) < np.arange(count + 1, 2 * count)).all()
        and (heights >= 0).all()
    )
