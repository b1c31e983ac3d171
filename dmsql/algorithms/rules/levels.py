"""The itemsets of one size, as sorted rows of item codes, and the candidates that they give."""

from typing import NamedTuple

import numpy as np
import polars as pl

from dmsql.arrays import Codes, Ints


class Level(NamedTuple):
    codes: Codes  # Itemsets by places.
    counts: Ints

    @property
    def size(self) -> int:
        return int(self.codes.shape[1])

    @property
    def items(self) -> Codes:
        return np.flatnonzero(np.bincount(self.codes.ravel())).astype(np.int32)

    def of_kind(self, kind: str, following: Level | None) -> Level:
        """A closed set has no superset that is as common, and a maximal one has none."""
        if following is None or kind == "all":
            return self
        places = _places(self.size)
        kept = _frame(self.codes).with_columns(count=self.counts)
        for dropped in range(following.size):
            parts = _frame(np.delete(following.codes, dropped, axis=1))
            keys = places + ["count"] * (kind == "closed")
            kept = kept.join(parts.with_columns(count=following.counts), on=keys, how="anti")
        return Level(kept[places].to_numpy(), kept["count"].to_numpy())


def joins(codes: Codes) -> int:
    """How many pairs of sets differ only in their last item: the candidates before pruning."""
    family = _frame(codes).group_by(_places(codes.shape[1] - 1)).len()["len"]
    return int((family.cast(pl.Int64) * (family - 1) // 2).sum())


def candidates(codes: Codes) -> Codes:
    """The sets one larger, all of whose parts are among these sets of two or more items."""
    size, level = codes.shape[1], _frame(codes)
    *prefix, last, added = places = _places(size + 1)
    joined = level.join(level.rename({last: added}), on=prefix).filter(pl.col(last) < pl.col(added))
    for dropped in prefix:
        part = [place for place in places if place != dropped]
        joined = joined.join(level, left_on=part, right_on=_places(size), how="semi")
    return joined[places].to_numpy()


def _places(size: int) -> list[str]:
    return [f"item{place}" for place in range(size)]


def _frame(codes: Codes) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(_places(codes.shape[1]), codes.T, strict=True)))
