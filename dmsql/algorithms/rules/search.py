"""What a mining call looks for, and how far it may go."""

from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real

import numpy as np
import polars as pl

from dmsql import arguments
from dmsql.algorithms.rules.rows import plain
from dmsql.arrays import Flags, Ints
from dmsql.engines.source import listing
from dmsql.errors import InvalidArgument, TooLarge

KINDS = ("all", "closed", "maximal")
MAX_RESULTS = 10_000_000
NO_LIMIT = 2**31 - 2
SIDES = ("antecedent", "consequent")


@dataclass(frozen=True)
class Search:
    min_support: float
    min_count: int | None
    max_size: int
    max_itemsets: int
    kind: str
    listed: dict[str, pl.Series]  # The items given as antecedent, consequent and exclude.

    @classmethod
    def of(
        cls,
        min_support: float,
        min_count: int | None,
        max_size: int | None,
        max_itemsets: int,
        kind: str = "all",
        **listed: pl.Series,
    ) -> Search:
        return cls(
            share("min_support", min_support),
            None if min_count is None else limit("min_count", min_count),
            limit("max_size", max_size),
            max_itemsets,
            arguments.one_of("kind", kind, KINDS),
            listed,
        )

    @property
    def room(self) -> int:
        """How many itemsets may be kept on the way to the results."""
        return max(self.max_itemsets, MAX_RESULTS)

    @property
    def deepest(self) -> int:
        """The largest size to count. Closed and maximal sets are judged by larger ones."""
        return self.max_size + (self.kind != "all")

    @property
    def most_candidates(self) -> int:
        return 4 * self.room

    def needed(self, baskets: int) -> int:
        """The least count that is frequent. The product may round up, so the division decides."""
        nearest = round(self.min_support * baskets)
        return self.min_count or max(nearest + (nearest / baskets < self.min_support), 1)

    def hopeless_size(self, most: int) -> int:
        """The size at which the parts of one frequent set are already more than `most`."""
        sizes = range(1, min(self.max_size, 64) + 1) if self.kind == "all" else ()
        return next((size for size in sizes if 2**size - 1 > most), NO_LIMIT)

    def sides(self, names: pl.Series, counts: Ints) -> Flags:
        """A row for each side of a rule: which items may stand on it."""
        sides = np.ones((len(SIDES), len(names)), bool)
        for argument, items in self.listed.items():
            among = plain(names).is_in(items.implode()).to_numpy()
            if argument == "exclude":
                sides &= ~among
            elif counts[among].any():
                sides[SIDES.index(argument)] &= among
            else:
                known = names.filter(counts > 0).cast(pl.String).head(10_000)
                near = [name for item in items[:3] for name in get_close_matches(str(item), known)]
                hint = f" Did you mean {listing(near)}?" if near else ""
                raise InvalidArgument(
                    f"{argument} must list an item that some basket holds, "
                    f"not just [{listing(items.to_list())}].{hint}"
                )
        return sides

    def too_many(self, most: int, what: str, advice: str = "") -> TooLarge:
        given = (
            f"min_count={self.min_count}" if self.min_count else f"min_support={self.min_support}"
        )
        return TooLarge(
            f"{given} gives more than {most:,} {what}. Raise {given.partition('=')[0]}, or set "
            f"max_size to a small number such as 3{advice}. Raise max_results to go on regardless."
        )


def share(name: str, value: object) -> float:
    if isinstance(value, Real) and 1 < float(value) <= 100:
        count = f" For {value} baskets, write min_count={value}." * (name == "min_support")
        raise InvalidArgument(
            f"{name} must be a share from 0 to 1, not {value}. "
            f"For {value}%, write {name}={float(value) / 100:g}.{count}"
        )
    return arguments.number(name, value, 0, 1)


def limit(name: str, value: int | None) -> int:
    return NO_LIMIT if value is None else min(arguments.whole_number(name, value), NO_LIMIT)
