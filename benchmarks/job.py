"""What a benchmark is made of. Each topic's module lists its jobs in `JOBS`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

DATA = Path(os.environ.get("DMSQL_DATA", Path(__file__).parents[2] / "shared" / "data"))

type Contender = Callable[[Any], Any]


@dataclass(frozen=True)
class Job:
    """One piece of work, timed from the table to the result on both sides."""

    name: str
    make: Callable[[], Any]  # The input, which every contender is given. Not timed.
    ours: Mapping[str, Contender]  # By interface. The first one races the peers.
    peers: Mapping[str, Contender] = field(default_factory=dict)
    agree: Callable[[Any, Any], bool] | None = None  # Our first result, and any other.
    speedup: float | None = None  # The target, against the fastest peer.
    seconds: float | None = None  # The target, where it is a time.
    megabytes: float | None = None  # The target for the peak of the whole process.
    compare_interfaces: bool = True  # Whether `agree` also takes our other results.
    reading: Mapping[str, Contender] = field(default_factory=dict)  # An interface's bare fetch.
    spread: float | None = None  # The target for each Python interface, in times the best one.
    rounds: int = 1  # The sides take turns, so that neither has the warmer Java to itself.


@dataclass(frozen=True)
class Family:
    """One function over the grid: three sizes, every interface, and a shape drawn from a seed.

    `draw(rows, rng)` picks the width, the options and the kind of data, and returns the case.
    Each topic's module lists its families in `GRID`.
    """

    name: str
    draw: Callable[[int, np.random.Generator], Case]
    rows: int  # The usual size. The grid also runs 1,000 rows and ten times this.


@dataclass(frozen=True)
class Case:
    shape: str  # For the report, such as "12 wide, k=5, blobs".
    table: pl.DataFrame
    ours: Contender  # Takes the table as any kind of source. Row-level results get collected.
    peers: Mapping[str, Contender]  # Take the frame.
    agree: Callable[[Any, Any], bool]  # Our result and a peer's.
    sql: str | None = None  # The same work after `install`, on the table `t`.
    extra: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # More tables for `sql`.
    speedup: float = 2
    spare_bytes: int = 0  # What the limit on memory allows besides, such as a linkage's pairs.
