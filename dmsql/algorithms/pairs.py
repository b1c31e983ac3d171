"""What jobs on all pairs of rows share: the rows in the order of their ids, and room for pairs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dmsql import features, syntax
from dmsql.algorithms import metric_space
from dmsql.algorithms.metric_space import MetricSpace
from dmsql.engines.inputs import source_of
from dmsql.engines.source import Names, Source
from dmsql.errors import InvalidData, TooLarge
from dmsql.features import profiles

_ID = "__dm_id"
_NO_CONCERN = 1 << 26  # Bytes.
_MOST_MEMORY = 10**12  # The pairs of as many clusters as the kernels can number.


class Points(NamedTuple):
    ids: pl.Series  # Ascending, and named as the user's column.
    points: NDArray[np.float64]
    space: MetricSpace


def points_by_id(
    source: Source,
    names: Names,
    id: str | None,
    categorical: Names | None,
    most: int,
    **options: Any,
) -> Points:
    """Sorting comes before scaling, so that no row order or engine changes even a last digit."""
    names = source.columns(names, "features")
    named = isinstance(categorical, pl.Expr) or categorical
    coded = source.columns(categorical, "categorical") if categorical is not None and named else []
    kept = syntax.columns([*names, *coded])
    if id is None:
        id, source = "id", source.select(kept).numbered(_ID)
    else:
        id = source.column(id, "id")
        source = source.select({**kept, _ID: features.label(source, id)})
    if (count := source.count()) > most:
        raise TooLarge(
            f"{options['caller']} takes up to {most:,} rows, not {count:,}. Filter or sample them."
        )
    rows = source.collect()
    _require_unique(rows[_ID], id)
    options |= {"categorical": coded, "carry": syntax.columns([_ID]), "hold": "always"}
    with metric_space.learn(source_of(rows.sort(_ID)), names, **options) as (space, training):
        values = training.rows.collect()
    if space.metric == "euclidean":
        for column, name in zip(space.encoding.columns, space.encoding.names, strict=True):
            profiles.refuse_unsquarable(name, training.profiles[column])
    return Points(values[_ID].alias(id), space.points(values), space)


def _require_unique(ids: pl.Series, name: str) -> None:
    if gaps := ids.null_count():
        raise InvalidData(
            f"The id {name!r} is missing in {gaps:,} of {len(ids):,} rows. Fill it in, or leave "
            "out id to number the rows."
        )
    if ids.n_unique() < len(ids):
        raise InvalidData(
            f"The id {name!r} has the value {ids.filter(ids.is_duplicated()).min()!r} more than "
            "once. Choose a column that tells the rows apart, or leave out id to number them."
        )


@contextmanager
def room_for(rows: int, bytes_a_pair: int, job: str, advice: str) -> Iterator[None]:
    """Refuse a job whose pairs cannot fit, before it allocates them."""
    pairs = rows * (rows - 1) // 2
    size = pairs * bytes_a_pair
    need = f"{job} needs {size / 1e9:,.1f} GB for the {pairs:,} pairs of {rows:,} rows"
    if size > _NO_CONCERN and size > (free := free_memory()):
        raise TooLarge(f"{need}, and {free / 1e9:,.1f} GB of memory is free. {advice}")
    try:
        yield
    except MemoryError as error:
        raise TooLarge(f"{need}, which the system refused. {advice}") from error


def free_memory() -> int:
    """The bytes that this process could still take, as far as the system tells."""
    limits = [_MOST_MEMORY]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(OSError, IndexError):
        status = Path("/proc/meminfo").read_text()
        limits.append(1024 * int(re.findall(r"MemAvailable: *(\d+)", status)[0]))
        # Polars ends the process when it cannot allocate, so `ulimit -v` is heeded beforehand.
        cap = re.findall(r"address space +(\d+)", Path("/proc/self/limits").read_text())[0]
        taken = re.findall(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        limits.append(max(int(cap) - 1024 * int(taken), 0))
    return min(limits)
