"""What a benchmark is made of. Each topic's module lists its jobs in `JOBS`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("DMSQL_DATA", Path(__file__).parents[2] / "shared" / "data"))

Contender = Callable[[Any], Any]


@dataclass(frozen=True)
class Job:
    """One piece of work, timed from the table to the result on both sides."""

    name: str
    make: Callable[[], Any]  # The input, which every contender is given. Not timed.
    ours: Mapping[str, Contender]  # By interface. The first is the one that targets apply to.
    peers: Mapping[str, Contender] = field(default_factory=dict)
    agree: Callable[[Any, Any], bool] | None = None  # Our first result, and any other.
    speedup: float | None = None  # The target, against the fastest peer.
    seconds: float | None = None  # The target, where it is a time.
    megabytes: float | None = None  # The target for the peak of the whole process.
