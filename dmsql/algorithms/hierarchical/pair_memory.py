"""Whether all pairs of some rows fit in this machine's memory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dmsql.errors import TooLarge

_NO_CONCERN = 1 << 26  # Bytes.
_MOST_MEMORY = 10**12  # The pairs of as many clusters as the kernels can number.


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
